-- Makes one or more swaps, each on its own. A swap writes all of its keys if each still holds what
-- the client saw, and otherwise none. swap.rs describes the arguments and the reply.
local KEYS, ARGV, call, try = KEYS, ARGV, redis.call, redis.pcall -- Locals are faster.
local slack, signs, LAST = tonumber(ARGV[1]), ARGV[2], string.byte('.')
local reply, found, first, is_same = {0}, {}, 1, true
for i = 1, #KEYS do
  local content, ttl, seen_ttl = try('GET', KEYS[i]), -1, tonumber(ARGV[4 * i])
  if not content then
    content = ''
  elseif type(content) == 'string' then
    content, ttl = '=' .. content, call('PTTL', KEYS[i])
  else
    local kind = call('TYPE', KEYS[i]).ok
    if kind == 'string' or kind == 'none' then return content end
    content = '#' .. kind
  end
  local count = 2 * (i - first + 1)
  found[count - 1], found[count] = content, ttl
  is_same = is_same and content == ARGV[4 * i - 1]
    and (ttl < 0) == (seen_ttl < 0) and ttl - seen_ttl <= slack and seen_ttl - ttl <= slack
  if signs:byte(i) == LAST then
    if is_same then
      -- SET deletes too, so that an ACL allows either every write or none.
      for j = first, i do
        local value, how = ARGV[4 * j + 1], ARGV[4 * j + 2]
        if how == 'keep' then call('SET', KEYS[j], value, 'KEEPTTL')
        elseif how == 'never' then call('SET', KEYS[j], value)
        elseif how == 'delete' then call('SET', KEYS[j], '', 'PXAT', 1)
        elseif how ~= '' then call('SET', KEYS[j], value, 'PX', how) end
      end
    else
      reply[1], reply[#reply + 1] = 1, {first - 1, unpack(found, 1, count)}
    end
    first, is_same = i + 1, true
  end
end
return reply
