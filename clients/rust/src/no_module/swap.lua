-- Makes one or more swaps, each on its own. A swap writes all of its keys if each still holds what
-- the client saw, and otherwise none. swap.rs describes the arguments and the reply.
local slack, ends, LAST = tonumber(ARGV[1]), ARGV[2], string.byte('.')
local reply, found, first, is_same = {0}, {}, 1, true
for i, key in ipairs(KEYS) do
  local content, ttl, seen_ttl = redis.pcall('GET', key), -1, tonumber(ARGV[4 * i])
  if type(content) == 'table' then
    local kind = redis.call('TYPE', key).ok
    if kind == 'string' or kind == 'none' then return content end
    content = '#' .. kind
  elseif content then
    content, ttl = '=' .. content, redis.call('PTTL', key)
  end
  found[2 * i - 1], found[2 * i] = content or '', ttl
  is_same = is_same and found[2 * i - 1] == ARGV[4 * i - 1]
    and (ttl < 0) == (seen_ttl < 0) and ttl - seen_ttl <= slack and seen_ttl - ttl <= slack
  if ends:byte(i) == LAST then
    if is_same then
      -- SET deletes too, so that an ACL allows either every write or none.
      for j = first, i do
        local value, how = ARGV[4 * j + 1], ARGV[4 * j + 2]
        if how == 'keep' then redis.call('SET', KEYS[j], value, 'KEEPTTL')
        elseif how == 'never' then redis.call('SET', KEYS[j], value)
        elseif how == 'delete' then redis.call('SET', KEYS[j], '', 'PXAT', 1)
        elseif how ~= '' then redis.call('SET', KEYS[j], value, 'PX', how) end
      end
    else
      reply[1], reply[#reply + 1] = 1, {first - 1, unpack(found, 2 * first - 1, 2 * i)}
    end
    first, is_same = i + 1, true
  end
end
return reply
