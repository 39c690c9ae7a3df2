-- A retry-safe hold on stock, as CL.TAKE key stock ID id HOLD ms makes it.
-- KEYS: a hash of the levels and the ids, the holds by deadline, and ended ids by when they go.
-- ARGV: id, cost, hold in ms, keep in ms.
local stock, holds, kept, id, cost = KEYS[1], KEYS[2], KEYS[3], ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local levels = redis.call('HMGET', stock, 'available', 'held', 'sold', 'id:' .. id)
if not levels[1] then
    return {1, 0, 0, -1, -1, 0, 'missing'}
end
local available, held, first = tonumber(levels[1]), tonumber(levels[2]), levels[4]

for _, gone in ipairs(redis.call('ZRANGEBYSCORE', holds, 0, now, 'LIMIT', 0, 8)) do
    local units, keep = string.match(redis.call('HGET', stock, 'id:' .. gone), '(%d+) (%d+)')
    available, held = available + units, held - units
    redis.call('HSET', stock, 'available', available, 'held', held, 'id:' .. gone, 'expired')
    redis.call('ZREM', holds, gone)
    redis.call('ZADD', kept, now + keep, gone)
    first = gone == id and 'expired' or first
end
for _, gone in ipairs(redis.call('ZRANGEBYSCORE', kept, 0, now, 'LIMIT', 0, 8)) do
    redis.call('HDEL', stock, 'id:' .. gone)
    redis.call('ZREM', kept, gone)
end

local limit = available + held + levels[3]
if first == 'expired' then
    return {1, limit, available, -1, -1, 0, 'expired'}
elseif first then
    return {0, limit, available, 0, -1, cost, 'replayed'}
elseif available < cost then
    return {1, limit, available, -1, -1, 0, 'limited'}
end
local record = cost .. ' ' .. ARGV[4]
redis.call('HSET', stock, 'available', available - cost, 'held', held + cost, 'id:' .. id, record)
redis.call('ZADD', holds, now + ARGV[3], id)
return {0, limit, available - cost, 0, -1, cost, 'ok'}
