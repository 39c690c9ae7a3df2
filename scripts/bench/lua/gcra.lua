-- KEYS: the limiter. ARGV: max_burst, count, period in seconds. Replies as CL.THROTTLE does.
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
local limit, interval = ARGV[1] + 1, ARGV[3] * 1e6 / ARGV[2]
local debt = math.max((tonumber(redis.call('GET', KEYS[1])) or 0) - now, 0)
local excess = debt + interval - interval * limit
if excess > 0 then
    return {1, limit, 0, math.ceil(excess / 1e6), math.ceil(debt / 1e6)}
end
debt = debt + interval
redis.call('SET', KEYS[1], string.format('%d', now + debt), 'PX', math.ceil(debt / 1e3))
return {0, limit, math.floor(limit - debt / interval), -1, math.ceil(debt / 1e6)}
