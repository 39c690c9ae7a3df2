-- Makes one or more swaps, each on its own. A swap writes all of its keys if each still holds what
-- the client saw, and otherwise none. swap.rs describes the arguments and the reply, and turns.rs
-- the turns.
local KEYS, call, try = KEYS, redis.call, redis.pcall -- Locals are faster.
local swaps, turns_key, is_full = {cmsgpack.unpack(ARGV[1])}, KEYS[ARGV[2] + 1], ARGV[3] == 'full'

-- Reading keys

local function read(name)
  local value = try('GET', name)
  if not value then return '', -1 end
  if type(value) == 'string' then return '=' .. value, call('PTTL', name) end
  local kind = call('TYPE', name).ok
  -- Then GET itself was refused, and this raises that error.
  if kind == 'string' or kind == 'none' then call('GET', name) end
  if kind ~= 'zset' then return '#' .. kind, -1 end
  return '*' .. call('ZCARD', name) .. ' ' .. call('ZRANGE', name, 0, 0)[1], call('PTTL', name)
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

-- What the key holds, if that is not what the client saw.
local function difference(name, key, slack_ms)
  local seen, seen_ttl, probes = key[1], key[2], key[6]
  local content, ttl = read(name)
  if content == seen and (ttl < 0) == (seen_ttl < 0)
    and ttl - seen_ttl <= slack_ms and seen_ttl - ttl <= slack_ms
    and (not probes or has_members(name, probes)) then return nil end
  local lists = {}
  if probes and content:sub(1, 1) == '*' then
    for i, probe in ipairs(probes) do lists[i] = members(name, probe, probe[5]) end
  end
  return {content, ttl, lists}
end

-- Writing keys

-- Lua can pass only so many arguments at once.
local function for_each_part(command, name, words)
  for first = 1, #words, 1000 do
    call(command, name, unpack(words, first, math.min(first + 999, #words)))
  end
end

local function write(name, key)
  local seen, how, ttl, value, add, remove = key[1], key[3], key[4], key[5], key[7], key[8]
  if how ~= 'edit' and key[6] and seen:sub(1, 1) == '*' then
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
    local scored = {}
    for i, member in ipairs(add) do scored[2 * i - 1], scored[2 * i] = '0', member end
    for_each_part('ZADD', name, scored)
    for_each_part('ZREM', name, remove)
    if ttl == 'never' then call('PERSIST', name)
    elseif ttl ~= 'keep' then call('PEXPIRE', name, ttl) end
  end
end

-- Turns. Each is {token, milliseconds left, set of key names}, and their key's PTTL is their clock.

local TURNS_LAST_MS, MOST_CLAIMED = 5000, 8
local turns, have_turns_changed = {}, false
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

local function place_of(token)
  for place, turn in ipairs(turns) do
    if turn[1] == token then return place end
  end
  return #turns + 1
end

local function claim(place, token, lease_ms, names)
  local claimed = turns[place] and turns[place][3] or {}
  for i = 1, math.min(#names, MOST_CLAIMED) do claimed[names[i]] = true end
  turns[place], have_turns_changed = {token, lease_ms, claimed}, true
end

-- How many turns before `place` have claimed any of the keys from `first` to `last`, and those keys.
local function turns_ahead(place, first, last)
  local count, names = 0, {}
  for earlier = 1, place - 1 do
    local claimed, known = turns[earlier][3], #names
    for i = first, last do
      if claimed[KEYS[i]] then names[#names + 1] = KEYS[i] end
    end
    if #names > known then count = count + 1 end
  end
  return count, names
end

-- The swaps. All are checked before any is written, so that an error leaves nothing half done.

local time = try('TIME') -- Some hosts refuse it.
local now_ms = time[1] and time[1] * 1000 + time[2] / 1000
local to_write, is_taken = {}, {}

-- Why the swap whose keys start at `first` can't be made, or nil.
local function check(swap, first)
  local keys, client_ms, slack_ms, has_writes, token, lease_ms, may_claim = unpack(swap)
  if now_ms and client_ms > 0 and math.abs(now_ms - client_ms) > slack_ms then return {'clock'} end
  local place = place_of(token)
  if has_writes and place > 1 then
    local ahead, names = turns_ahead(place, first, first + #keys - 1)
    if ahead > 0 then
      claim(place, token, lease_ms, names)
      return {'wait', ahead}
    end
  end
  local miss, names
  for i, key in ipairs(keys) do
    local name = KEYS[first + i - 1]
    if is_taken[name] then return {'wait', 0} end
    local found = difference(name, key, slack_ms + 1000)
    if found then
      miss, names = miss or {'found'}, names or {}
      miss[#miss + 1], names[#names + 1] = {i - 1, unpack(found)}, name
    end
  end
  if miss then
    if may_claim or turns[place] then claim(place, token, lease_ms, names) end
    return miss
  end
  if turns[place] then
    table.remove(turns, place)
    have_turns_changed = true
  end
  for i, key in ipairs(keys) do
    if key[3] ~= '' then
      local name = KEYS[first + i - 1]
      to_write[#to_write + 1], is_taken[name] = name, key
    end
  end
end

local reply, first = {0}, 1
for index, swap in ipairs(swaps) do
  local miss = check(swap, first)
  if miss then reply[1], reply[#reply + 1] = 1, {index - 1, miss} end
  first = first + #swap[1]
end
-- A full server refuses only a script's first write, and no write that can only free memory.
if is_full and to_write[1] then try('ZREM', to_write[1], '') end
for _, name in ipairs(to_write) do write(name, is_taken[name]) end
if have_turns_changed and turns_key then
  if turns[1] then try('SET', turns_key, cmsgpack.pack(turns), 'PX', TURNS_LAST_MS)
  else try('SET', turns_key, '', 'PXAT', 1) end
end
return reply
