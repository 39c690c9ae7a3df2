-- KEYS: the quota. ARGV: count.
local count = tonumber(ARGV[1])
if (tonumber(redis.call('GET', KEYS[1])) or 0) >= count then
    return {1, count, 0}
end
return {0, count, count - redis.call('INCR', KEYS[1])}
