#!lua
-- Stores jobs. With no flags, it is refused whole when Redis is out of memory.
-- ARGV: for each run of alike jobs their facts, status and number, then each one's id and data. A run's ids ascend.
-- Result: the time, then for each job that another stands in for, its position and that job's id.
-- Uses: keys batch gate lane queue job filing

local ids, runs = {}, {}
local from = 1
while ARGV[from] do
  local past = from + 3 + 2 * ARGV[from + 2]
  local before = #ids
  for at = from + 3, past - 1, 2 do ids[before + (at - from - 1) / 2] = ARGV[at] end
  runs[#runs + 1], from = from, past
end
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

local function store(new, facts_text, status_text)
  local facts, status = facts_of(facts_text), status_of(status_text)
  later_each('HSET', 'mark', new, mark_for(status.state))
  if facts ~= PLAIN then later_each('HSET', 'facts', new, facts_text) end
  later_each('HSET', 'status', new, status_text)
  for _, name in ipairs(listings(facts)) do later_each('ZADD', name, new, '0') end
  if status.bundleId then
    later_each('HSET', 'bundle-ids', new, status.bundleId)
    later_each('ZADD', 'bundle:' .. status.bundleId, new, '0')
  end
  file(new, facts, status, false, status.bundleId)
end

local seen, position = {}, 0
for _, run in ipairs(runs) do
  local facts, new, size = facts_of(ARGV[run]), {}, 0
  local named = facts.idempotencyKey or facts.unique
  for at = run + 3, run + 1 + 2 * ARGV[run + 2], 2 do
    local id = ARGV[at]
    position = position + 1
    if not marks[position] and not seen[id] then
      local other = named and holder(id, facts, status_of(ARGV[run + 1]))
      if other then
        result[#result + 1] = { position - 1, other }
      else
        size = size + 1
        seen[id], new[size] = true, id
        later('HSET', 'data', id, ARGV[at + 1])
      end
    end
  end
  if size > 0 then store(new, ARGV[run], ARGV[run + 1]) end
end
save_queue()
return result
