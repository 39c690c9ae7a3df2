-- KEYS: the window. ARGV: count, period in ms, and 1 if windows end on multiples of the period.
local count, period = tonumber(ARGV[1]), tonumber(ARGV[2])
local used = tonumber(redis.call('GET', KEYS[1])) or 0
if used >= count then
    return {1, count, 0, redis.call('PTTL', KEYS[1])}
end
if redis.call('INCR', KEYS[1]) == 1 then
    local elapsed = ARGV[3] * redis.call('TIME')[1] * 1000 % period
    redis.call('PEXPIRE', KEYS[1], period - elapsed)
end
return {0, count, count - used - 1, redis.call('PTTL', KEYS[1])}
