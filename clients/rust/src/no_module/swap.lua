-- Writes every key if each still holds what the client saw, and returns {0}. Otherwise it writes
-- none, and returns 1 and then each key's content and PTTL. swap.rs describes the arguments.
local found, is_same, slack = {1}, true, tonumber(ARGV[1])
for i, key in ipairs(KEYS) do
  local content, ttl, seen_ttl = redis.pcall('GET', key), -1, tonumber(ARGV[4 * i - 1])
  if type(content) == 'table' then
    local kind = redis.call('TYPE', key).ok
    if kind == 'string' or kind == 'none' then return content end
    content = '#' .. kind
  elseif content then
    content, ttl = '=' .. content, redis.call('PTTL', key)
  end
  found[2 * i], found[2 * i + 1] = content or '', ttl
  is_same = is_same and found[2 * i] == ARGV[4 * i - 2]
    and (ttl < 0) == (seen_ttl < 0) and math.abs(ttl - seen_ttl) <= slack
end
if not is_same then return found end
-- SET deletes too, so that an ACL allows either every write or none.
for i, key in ipairs(KEYS) do
  local value, how = ARGV[4 * i], ARGV[4 * i + 1]
  if how == 'keep' then redis.call('SET', key, value, 'KEEPTTL')
  elseif how == 'never' then redis.call('SET', key, value)
  elseif how == 'delete' then redis.call('SET', key, '', 'PXAT', 1)
  elseif how ~= '' then redis.call('SET', key, value, 'PX', how) end
end
return {0}
