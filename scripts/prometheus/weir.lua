-- For redis_exporter's --script option, which exports each pair as redis_script_values{key=...}.
-- rules.yml turns those into series with labels.
local pairs_out = {}
local function export(key, number)
    table.insert(pairs_out, key)
    table.insert(pairs_out, string.format('%.0f', number))
end

-- A replica may run without the module. An error here would mark the whole node as down.
local digest = string.match(redis.call('INFO', 'weir'), 'weir_policy_digest:(%x+)')
if not digest then
    return {}
end

local function export_rows(prefix, rows)
    for row = 1, #rows, 2 do
        local name, fields = rows[row], rows[row + 1]
        for field = 1, #fields, 2 do
            export(prefix .. fields[field] .. '/' .. name, fields[field + 1])
        end
    end
end

export_rows('weir/', redis.call('CL.STATS'))
-- A node that is yet to be upgraded answers with an error, which has no rows.
export_rows('weir/refused_as_', redis.pcall('CL.STATS', 'REASONS'))
export('weir/policy_digest', tonumber(digest, 16))
return pairs_out
