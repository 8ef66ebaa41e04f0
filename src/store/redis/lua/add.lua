#!lua
-- Stores jobs. With no flags, it is refused whole when Redis is out of memory.
-- ARGV: for each job its id, facts, status and data.
-- Result: the time, then for each job that another stands in for, its position and that job's id.
-- Uses: keys batch gate lane queue job filing

local ids = {}
for at = 1, #ARGV, 4 do ids[#ids + 1] = ARGV[at] end
local marks, result = fetch('mark', ids), { now }
local version = whole(next_number())
local mark_for = remembering(function(state) return whole(state) .. ',' .. version end)

-- Takes the job's names, or answers with the job that has one of them.
local function holder(id, facts, status)
  local idempotent = facts.idempotencyKey and facts.tenant .. '\n' .. facts.idempotencyKey
  local unique = facts.unique and status.state < RUNNING and facts.tenant .. '\n' .. facts.unique
  local other = idempotent and redis.call('HGET', key('idempotent'), idempotent)
    or unique and redis.call('HGET', key('unique'), unique)
  if other then return other end
  if idempotent then redis.call('HSET', key('idempotent'), idempotent, id) end
  if unique then redis.call('HSET', key('unique'), unique, id) end
end

local function store(id, facts, status, at)
  later('HSET', 'mark', id, mark_for(status.state))
  if facts ~= PLAIN then later('HSET', 'facts', id, ARGV[at + 1]) end
  later('HSET', 'status', id, ARGV[at + 2])
  later('HSET', 'data', id, ARGV[at + 3])
  for _, name in ipairs(listings(facts)) do later('ZADD', name, '0', id) end
  if status.bundleId then
    later('HSET', 'bundle-ids', id, status.bundleId)
    later('ZADD', 'bundle:' .. status.bundleId, '0', id)
  end
  file(id, facts, status, false, status.bundleId)
end

local seen = {}
for n, id in ipairs(ids) do
  if not marks[n] and not seen[id] then
    local at = 4 * n - 3
    local facts, status = facts_of(ARGV[at + 1]), status_of(ARGV[at + 2])
    local other = holder(id, facts, status)
    seen[id] = not other
    if other then result[#result + 1] = { n - 1, other } else store(id, facts, status, at) end
  end
end
save_queue()
return result
