-- KEYS: a sorted set of takes. ARGV: count, period in ms.
local time = redis.call('TIME')
local now, count = time[1] * 1000 + math.floor(time[2] / 1000), tonumber(ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - ARGV[2])
local used = redis.call('ZCARD', KEYS[1])
if used >= count then
    return {1, count, 0}
end
redis.call('ZADD', KEYS[1], now, now .. ':' .. used)
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {0, count, count - used - 1}
