-- The choice of jobs for one claim.

-- Bounds on one script's work.
local MAX_GATHERED, MAX_IDLE_VISITS = 1000, 1000
local NONE = {}
local index_text = remembering(whole)

local names_bundle = remembering(function(text)
  return text and string.find(text, '"bundle":', 1, true)
end)

-- Answers with the ids of the leased jobs, and with when a job that it had to leave may be free.
local function pick(request, marks)
  local picked, gathered, gathered_count, runs, next_at = {}, {}, 0, 0, NEVER
  local slots = math.min(request.limit, allowance(queue, limits))
  if slots == 0 then return picked, next_at end
  local any_expiring = redis.call('EXISTS', key('expiring')) == 1

  local function lease(ids, rides)
    if #ids == 0 then return end
    local before = #picked
    for n = 1, #ids do picked[before + n] = ids[n] end
    later_each('HSET', 'mark', ids, marks(rides))
    if any_expiring then later_each('ZREM', 'expiring', ids) end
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
        unfile({ id }, facts_of(texts[at]), state)
        lease({ id }, true)
        tally(facts.tenant, nil, RUNNING, 1)
        join(id)
      end
    end
    -- The next bundle of this name must not find these.
    flush()
  end

  -- The caller leases them, with those of other lanes.
  local function serve(lane, ids, from)
    redis.call('ZREM', key(from), unpack(ids))
    tally(lane.tenant, lane, READY, -#ids)
    tally(lane.tenant, nil, RUNNING, #ids)
    local head = limits_of(lane).ordered and ids[1] or ''
    if lane.head ~= head then lane.head = head end
    lane.served, runs = (lane.served or 0) + #ids, runs + #ids
  end

  -- For a job that may lead a bundle, or have been gathered into one.
  local function serve_one(lane, id, text, from)
    if gathered[id] or gathered_count >= MAX_GATHERED then return end
    serve(lane, { id }, from)
    lease({ id }, false)
    if names_bundle(text) then gather(id, facts_of(text)) end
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
        serve_one(lane, ids[at], text, 'solo')
        return go_to_back(lane)
      end
    end
  end

  local function next_in_line(lane, share)
    if not limits_of(lane).ordered then return redis.call('ZRANGE', key(lane.line), '0', index_text(share - 1)) end
    if lane.head ~= '' then return { redis.call('ZSCORE', key(lane.line), lane.head) and lane.head or nil } end
    local found = fronts(lane.name)
    table.sort(found, function(one, other) return one.place < other.place end)
    return { found[1] and found[1].id }
  end

  local function deal(names)
    local hands, capacities = {}, {}
    for at, packed in ipairs(fetch('lanes', names)) do
      local lane = lane_named(names[at], packed)
      hands[at], capacities[at] = lane, math.min(lane.ready, CHUNK, allowance(lane, limits_of(lane)))
    end
    local ids, uneven = {}, false
    local dealt = shares(capacities, slots - runs)
    for at, lane in ipairs(hands) do
      lane.order, uneven = dealt[at] * #hands + at, uneven or dealt[at] ~= dealt[1]
      local picks, before = dealt[at] > 0 and next_in_line(lane, dealt[at]) or NONE, #ids
      lane.picks, lane.stalled = picks, dealt[at] > 0 and #picks == 0
      for n = 1, #picks do ids[before + n] = picks[n] end
    end
    local texts, bundled, at = fetch_if_any('facts', ids), gathered_count > 0, 0
    for n = 1, #texts do bundled = bundled or names_bundle(texts[n]) end
    for _, lane in ipairs(hands) do
      if bundled then
        for n, id in ipairs(lane.picks) do serve_one(lane, id, texts[at + n], lane.line) end
      elseif #lane.picks > 0 then
        serve(lane, lane.picks, lane.line)
      end
      at = at + #lane.picks
    end
    if not bundled then lease(ids, false) end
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
