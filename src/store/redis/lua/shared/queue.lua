-- A queue for the length of one script: its gate, lanes and tallies, read once and saved together.

local SCHEDULED, READY, RUNNING = 0, 1, 2

local stored = redis.call('HMGET', key('queue'), 'version', 'paused', 'limits', 'perLane', 'running', 'starts', 'counter')
local limits = stored[3] and cjson.decode(stored[3]) or NO_LIMITS
local per_lane = stored[4] and cjson.decode(stored[4]) or NO_LIMITS
local queue = {
  control_version = tonumber(stored[1]) or 0, paused = stored[2] == '1', running = tonumber(stored[5]) or 0,
  starts = stored[6] and cmsgpack.unpack(stored[6]) or NO_STARTS, held_until = 0, strikes = 0, cool_until = 0,
  counter = tonumber(stored[7]) or 0, wake = false,
}

-- A number above every version, place and turn so far.
local function next_number()
  queue.counter = queue.counter + 1
  return queue.counter
end

local lanes, tallies = {}, {}

local function lane_named(name, packed)
  local lane = lanes[name]
  if not lane then
    lane = unpack_lane(name, packed == nil and redis.call('HGET', key('lanes'), name) or packed)
    lane.turn = lane.turn or next_number()
    lanes[name] = lane
  end
  return lane
end

local function limits_of(lane)
  local base = lane.name == '\n' and NO_LIMITS or per_lane
  if lane.override == '' then return base end
  lane.limits = lane.limits or setmetatable(cjson.decode(lane.override), { __index = base })
  return lane.limits
end

-- `lane` is nil for a final state.
local function tally(tenant, lane, state, by)
  local counts = tallies[tenant] or {}
  tallies[tenant], counts[state] = counts, (counts[state] or 0) + by
  if state == READY then lane.ready = lane.ready + by end
  if state == SCHEDULED then lane.scheduled = lane.scheduled + by end
end

local function save_lane(lane)
  local filed, gone = UNFILED, false
  if lane.ready > 0 then
    -- New limits may open a stalled lane too, and they look among the closed.
    filed = lane.stalled and NEVER or closed_until(lane, limits_of(lane)) or IN_LINE
  elseif lane.scheduled == 0 and lane.running == 0 and not lane.paused and lane.override == '' then
    -- A claim visits the lane when its gate has nothing left to remember, and so deletes it.
    gone = live_until(lane) <= now
    if not gone then filed = live_until(lane) end
  end
  if filed ~= lane.filed or lane.served then
    if lane.filed == IN_LINE and filed ~= IN_LINE then later('ZREM', 'turns', lane.name) end
    if lane.filed > IN_LINE then later('ZREM', 'closed', lane.name) end
    if filed == IN_LINE then later('ZADD', 'turns', whole(lane.turn), lane.name) end
    if filed > IN_LINE then later('ZADD', 'closed', whole(filed), lane.name) end
  end
  lane.filed = filed
  if gone then
    later('HDEL', 'lanes', lane.name)
    later('ZREM', 'lane-names', lane.name)
  else
    later('HSET', 'lanes', lane.name, pack_lane(lane))
    if not lane.stored then later('ZADD', 'lane-names', '0', lane.name) end
  end
end

local function save_lanes()
  for _, lane in pairs(lanes) do save_lane(lane) end
  lanes = {}
  flush()
end

local function adjust(field, by)
  if by ~= 0 and redis.call('HINCRBY', key('counts'), field, by) == 0 then redis.call('HDEL', key('counts'), field) end
end

-- An idle claim writes nothing.
local function save_queue()
  save_lanes()
  local totals = {}
  for tenant, counts in pairs(tallies) do
    for state, by in pairs(counts) do
      adjust(whole(state) .. ':' .. tenant, by)
      totals[state] = (totals[state] or 0) + by
    end
  end
  for state, by in pairs(totals) do adjust(whole(state), by) end
  if queue.counter ~= (tonumber(stored[7]) or 0) then
    redis.call('HSET', key('queue'), 'running', queue.running, 'starts', cmsgpack.pack(queue.starts), 'counter', whole(queue.counter))
  end
  if queue.wake then redis.call('PUBLISH', KEYS[1], '') end
end
