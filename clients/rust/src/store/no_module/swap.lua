-- Makes a swap: it writes all of its keys if each still holds what the client saw, and otherwise
-- none. swap.rs describes the argument and the reply, and turns.rs the turns.
local KEYS, call, try = KEYS, redis.call, redis.pcall -- Locals are faster.
local abs, type, unpack = math.abs, type, unpack
local ITEMS_OF_A_SWAP, ITEMS_OF_A_KEY = 6, 3
local items = cmsgpack.unpack(ARGV[1])
local key_count, client_ms, slack_ms, has_writes, is_full, own_turn = unpack(items, 1, ITEMS_OF_A_SWAP)
local turns_key = KEYS[key_count + 1]

-- Reading keys

local function read(name)
  local value = try('GET', name)
  if not value then return '' end
  if type(value) == 'string' then return '=' .. value end
  local kind = call('TYPE', name).ok
  -- Then GET itself was refused, and this raises that error.
  if kind == 'string' or kind == 'none' then call('GET', name) end
  if kind ~= 'zset' then return '#' .. kind end
  return '*' .. call('ZCARD', name) .. ' ' .. call('ZRANGE', name, 0, 0)[1]
end

local function members(name, probe, count)
  local low, high, is_backward = '[' .. probe[1], '(' .. probe[2], probe[3]
  if is_backward then return call('ZRANGE', name, high, low, 'BYLEX', 'REV', 'LIMIT', 0, count) end
  return call('ZRANGE', name, low, high, 'BYLEX', 'LIMIT', 0, count)
end

local function has_members(name, probes)
  for _, probe in ipairs(probes) do
    local depth, seen = probe[4], probe[6]
    local found = depth > 0 and members(name, probe, depth) or seen
    for i = 1, math.max(#found, #seen) do
      if found[i] ~= seen[i] then return false end
    end
  end
  return true
end

local function has_ttl(name, seen_ttl)
  local ttl = call('PTTL', name)
  return (ttl < 0) == (seen_ttl < 0) and abs(ttl - seen_ttl) <= slack_ms + 1000
end

-- What the key holds, if that is not what its plan says that the client saw.
local function difference(name, plan)
  local seen, seen_ttl, set = plan[1], plan[2], plan[6]
  local content, probes = read(name), set and set[1]
  if content == seen and (not seen_ttl or content == '' or has_ttl(name, seen_ttl))
    and (not probes or has_members(name, probes)) then return nil end
  local lists = {}
  if probes and content:sub(1, 1) == '*' then
    for i, probe in ipairs(probes) do lists[i] = members(name, probe, probe[5]) end
  end
  return {content, math.max(call('PTTL', name), -1), lists}
end

-- Writing keys

-- Lua can pass only so many arguments at once.
local function for_each_part(command, name, words)
  for first = 1, #words, 1000 do
    call(command, name, unpack(words, first, math.min(first + 999, #words)))
  end
end

local function write(name, plan)
  local seen, _, how, ttl, value, set = unpack(plan)
  if how ~= 'edit' and set and seen:sub(1, 1) == '*' then
    call('UNLINK', name)
  elseif how == 'delete' or how == 'set' then
    -- SET deletes too, and unlike UNLINK it doesn't open a full server to the writes that follow.
    call('SET', name, '', 'PXAT', 1)
  end
  if how == 'string' then
    if ttl == 'keep' then call('SET', name, value, 'KEEPTTL')
    elseif ttl == 'never' then call('SET', name, value)
    else call('SET', name, value, 'PX', ttl) end
  elseif how ~= 'delete' then
    local add, remove, scored = set[2], set[3], {}
    for i, member in ipairs(add) do scored[2 * i - 1], scored[2 * i] = '0', member end
    for_each_part('ZADD', name, scored)
    for_each_part('ZREM', name, remove)
    if ttl == 'never' then call('PERSIST', name)
    elseif ttl ~= 'keep' then call('PEXPIRE', name, ttl) end
  end
end

-- Turns. Each is {token, milliseconds left, set of key names}, and their key's PTTL is their clock.

local TURNS_LAST_MS, MOST_CLAIMED = 5000, 8
local turns = {}
local stored_turns = turns_key and try('GET', turns_key)
if type(stored_turns) == 'string' then
  -- Turns are only for fairness, so a value that somebody else has put there means that there are none.
  pcall(function()
    local age_ms = TURNS_LAST_MS - call('PTTL', turns_key)
    for _, turn in ipairs(cmsgpack.unpack(stored_turns)) do
      if turn[2] > age_ms then turns[#turns + 1] = {turn[1], turn[2] - age_ms, turn[3]} end
    end
  end)
end

local token, lease_ms, may_claim = unpack(own_turn or {})
local place = 1
while turns[place] and turns[place][1] ~= token do place = place + 1 end

local function store_turns()
  if not turns_key then return end
  if turns[1] then try('SET', turns_key, cmsgpack.pack(turns), 'PX', TURNS_LAST_MS)
  else try('SET', turns_key, '', 'PXAT', 1) end
end

local function claim(names)
  local claimed = turns[place] and turns[place][3] or {}
  for i = 1, math.min(#names, MOST_CLAIMED) do claimed[names[i]] = true end
  turns[place] = {token, lease_ms, claimed}
  store_turns()
end

-- How many turns before this swap's have claimed any of its keys, and those keys.
local function turns_ahead()
  local count, names = 0, {}
  for earlier = 1, place - 1 do
    local claimed, known = turns[earlier][3], #names
    for i = 1, key_count do
      if claimed[KEYS[i]] then names[#names + 1] = KEYS[i] end
    end
    if #names > known then count = count + 1 end
  end
  return count, names
end

-- The swap. Every key is checked before any is written, so that an error leaves nothing half done.

local time = try('TIME') -- Some hosts refuse it.
if time[1] and client_ms > 0 and abs(time[1] * 1000 + time[2] / 1000 - client_ms) > slack_ms then
  return {1, 'clock'}
end

if has_writes and place > 1 then
  local ahead, names = turns_ahead()
  if ahead > 0 then
    if own_turn then claim(names) end
    return {1, 'wait', ahead}
  end
end

local FIRST_AT, NO_PLAN = ITEMS_OF_A_SWAP + 1, {}
local miss, names = {1, 'found'}, {}
for i = 0, key_count - 1 do
  local name, at, found = KEYS[i + 1], FIRST_AT + i * ITEMS_OF_A_KEY
  local is_usual = items[at + 1]
  if not is_usual then found = difference(name, items[at])
  elseif try('GET', name) ~= items[at] then found = difference(name, NO_PLAN) end
  if found then miss[#miss + 1], names[#names + 1] = {i, unpack(found)}, name end
end
if names[1] then
  if may_claim or turns[place] then claim(names) end
  return miss
end

for i = 0, key_count - 1 do
  local name, at = KEYS[i + 1], FIRST_AT + i * ITEMS_OF_A_KEY
  local usual_value = items[at + 1]
  if usual_value or items[at][3] ~= '' then
    -- A full server refuses only a script's first write, and no write that can only free memory.
    if is_full then try('ZREM', name, '') end
    if usual_value then call('SET', name, usual_value, 'PX', items[at + 2])
    else write(name, items[at]) end
  end
end
if turns[place] then
  table.remove(turns, place)
  store_turns()
end
return {0}
