-- The choice of jobs for one claim.

-- Bounds on one script's work.
local MAX_GATHERED, MAX_IDLE_VISITS = 1000, 1000

-- Answers with the ids of the leased jobs, and with when a job that it had to leave may be free.
local function pick(request, marks)
  local picked, gathered, gathered_count, runs, next_at = {}, {}, 0, 0, NEVER
  local slots = math.min(request.limit, allowance(queue, limits))
  if slots == 0 then return picked, next_at end
  local any_expiring = redis.call('EXISTS', key('expiring')) == 1

  local function lease(id, tenant, rides)
    picked[#picked + 1] = id
    later('HSET', 'mark', id, marks(rides))
    tally(tenant, nil, RUNNING, 1)
  end

  local function gather(leader, facts)
    local fixed = redis.call('HGET', key('bundle-ids'), leader)
    local members = fixed and redis.call('ZRANGE', key('bundle:' .. fixed), 0, -1)
      or redis.call('ZRANGE', key(bundling(facts)), 0, request.maxBundle - 1)
    local riders = {}
    for _, id in ipairs(members) do
      if id ~= leader and (fixed or #riders < request.maxBundle - 1) then riders[#riders + 1] = id end
    end
    local function join(id)
      gathered[id], gathered_count = true, gathered_count + 1
      if fixed then return end
      later('ZREM', bundling(facts), id)
      later('HSET', 'bundle-ids', id, leader)
      later('ZADD', 'bundle:' .. leader, '0', id)
    end
    join(leader)
    local rider_marks, texts = fetch('mark', riders), fetch('facts', riders)
    for at, id in ipairs(riders) do
      local state = mark_of(rider_marks[at]).state
      if state < RUNNING then
        unfile(id, facts_of(texts[at]), state)
        lease(id, facts.tenant, true)
        join(id)
      end
    end
    -- The next bundle of this name must not find these.
    flush()
  end

  -- `text` is read only if it may name a bundle.
  local function serve(lane, id, text, from)
    if gathered[id] or gathered_count >= MAX_GATHERED then return end
    later('ZREM', from, id)
    if any_expiring then later('ZREM', 'expiring', id) end
    tally(lane.tenant, lane, READY, -1)
    lease(id, lane.tenant, false)
    if text and string.find(text, '"bundle":', 1, true) then gather(id, facts_of(text)) end
    lane.head = limits_of(lane).ordered and id or ''
    lane.served, runs = (lane.served or 0) + 1, runs + 1
  end

  local function go_to_back(lane)
    if not lane.served then return end
    admit(lane, limits_of(lane), lane.served)
    lane.turn = next_number()
  end

  local function pick_solo()
    local ids = redis.call('ZRANGE', key('solo'), 0, MAX_IDLE_VISITS - 1)
    for at, text in ipairs(fetch('facts', ids)) do
      local lane = lane_named(facts_of(text).lane)
      local closed = closed_until(lane, limits_of(lane))
      next_at = math.min(next_at, closed or NEVER)
      if not closed and not (limits_of(lane).ordered and lane.head ~= '' and lane.head ~= ids[at]) then
        serve(lane, ids[at], text, 'solo')
        return go_to_back(lane)
      end
    end
  end

  local function next_in_line(lane, share)
    if not limits_of(lane).ordered then return redis.call('ZRANGE', key(lane.line), '0', whole(share - 1)) end
    if lane.head ~= '' then return { redis.call('ZSCORE', key(lane.line), lane.head) and lane.head or nil } end
    local found = fronts(lane.name)
    table.sort(found, function(one, other) return one.place < other.place end)
    return { found[1] and found[1].id }
  end

  local function deal(names)
    local hands, capacities = {}, {}
    for at, packed in ipairs(fetch('lanes', names)) do
      local lane = lane_named(names[at], packed)
      hands[at], capacities[at] = lane, math.min(lane.ready, allowance(lane, limits_of(lane)))
    end
    local ids, owners, uneven = {}, {}, false
    local dealt = shares(capacities, slots - runs)
    for at, lane in ipairs(hands) do
      lane.order, uneven = dealt[at] * #hands + at, uneven or dealt[at] ~= dealt[1]
      if dealt[at] > 0 then
        local line = next_in_line(lane, dealt[at])
        lane.stalled = #line == 0
        for _, id in ipairs(line) do ids[#ids + 1], owners[#ids + 1] = id, lane end
      end
    end
    for at, text in ipairs(fetch('facts', ids)) do serve(owners[at], ids[at], text, owners[at].line) end
    -- The lanes that got the most go to the back last, as if the slots were dealt one at a time.
    if uneven then table.sort(hands, function(one, other) return one.order < other.order end) end
    for _, lane in ipairs(hands) do go_to_back(lane) end
  end

  if request.solo then
    flush()
    pick_solo()
  end
  local visits = 0
  while runs < slots do
    if gathered_count >= MAX_GATHERED or visits >= slots + MAX_IDLE_VISITS then
      next_at = now
      break
    end
    save_lanes()
    local names = redis.call('ZRANGE', key('turns'), 0, slots - runs - 1)
    if #names == 0 then break end
    visits = visits + #names
    deal(names)
  end
  if runs > 0 then admit(queue, limits, runs) end
  return picked, next_at
end
