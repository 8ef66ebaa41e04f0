-- Puts a job into, or takes it out of, the indexes that depend on its status.

local function file_failure(id, tenant, status, by)
  for _, scope in ipairs({ '', ':' .. tenant }) do
    local group = scope .. '\n' .. status.fingerprint
    if by > 0 then
      later('ZADD', 'failed' .. group, whole(status.failedAt), id)
      if not status.tried then later('ZADD', 'untried' .. group, whole(status.failedAt), id) end
    else
      later('ZREM', 'failed' .. group, id)
      later('ZREM', 'untried' .. group, id)
    end
    if tonumber(redis.call('ZINCRBY', key('failures' .. scope), by, status.fingerprint)) == 0 then
      redis.call('ZREM', key('failures' .. scope), status.fingerprint)
    end
  end
end

local FINISHED = {}
for state = 3, 7 do FINISHED[state] = 'finished:' .. state end
local score_text = remembering(whole)

local function bundling(facts)
  return 'bundling:' .. facts.tenant .. '\n' .. facts.bundle
end

local function file(id, facts, status, at_front, in_bundle)
  local state = status.state
  if status.fingerprint then file_failure(id, facts.tenant, status, 1) end
  if state > RUNNING then
    tally(facts.tenant, nil, state, 1)
    return later('ZADD', FINISHED[state], score_text(status.changedAt), id)
  end
  local lane = lane_named(facts.lane)
  tally(facts.tenant, lane, state, 1)
  if state == SCHEDULED then
    later('ZADD', 'scheduled', score_text(status.runAt), id)
  elseif status.solo then
    later('ZADD', 'solo', score_text(status.runAt), id)
  else
    later('ZADD', lane.line, line_score(facts.priority, at_front and -next_number() or next_number()), id)
  end
  if status.expiresAt then later('ZADD', 'expiring', whole(status.expiresAt), id) end
  if facts.bundle and not in_bundle then later('ZADD', bundling(facts), '0', id) end
  queue.wake = true
end

-- For a job in any state but running. Its failure stays filed, since a claim does not resolve that.
local function unfile(id, facts, state)
  if state > RUNNING then
    tally(facts.tenant, nil, state, -1)
    return later('ZREM', FINISHED[state], id)
  end
  local lane = lane_named(facts.lane)
  tally(facts.tenant, lane, state, -1)
  for _, name in ipairs(state == SCHEDULED and { 'scheduled' } or { lane.line, 'solo' }) do later('ZREM', name, id) end
  later('ZREM', 'expiring', id)
  if facts.bundle then later('ZREM', bundling(facts), id) end
end

-- The indexes that `list` walks, which change only when a job is added or deleted.
local function listings(facts)
  local names = { 'ids' }
  local lane_key = string.sub(facts.lane, #facts.tenant + 2)
  if facts.tenant ~= '' then names[#names + 1] = 'tenant:' .. facts.tenant end
  if lane_key ~= '' then names[#names + 1] = 'key:' .. lane_key end
  if facts.group then names[#names + 1] = 'group:' .. facts.group end
  return names
end
listings = remembering(listings)

-- Moves scheduled jobs that have fallen due to the back of their lanes. Answers whether more are due.
local function promote_due()
  local due = up_to('scheduled', now, 1000)
  local marks, texts = fetch('mark', due), fetch('facts', due)
  for at, id in ipairs(due) do
    local facts = facts_of(texts[at])
    local lane = lane_named(facts.lane)
    tally(facts.tenant, lane, SCHEDULED, -1)
    tally(facts.tenant, lane, READY, 1)
    later('ZREM', 'scheduled', id)
    later('ZADD', lane.line, line_score(facts.priority, next_number()), id)
    later('HSET', 'mark', id, '1' .. string.sub(marks[at], 2))
  end
  return #due == 1000
end
