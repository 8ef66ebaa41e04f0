-- A lane as it is stored, and its line of ready jobs.

local NO_STARTS = {}
-- Where a lane is filed, if not in `closed` under a time.
local IN_LINE, UNFILED = 0, -1

local function unpack_lane(name, packed)
  local ready, scheduled, running, filed, turn, paused, held_until, strikes, cool_until, head, override, starts
  if packed then
    ready, scheduled, running, filed, turn, paused, held_until, strikes, cool_until, head, override, starts =
      cmsgpack.unpack(packed)
  end
  return {
    name = name, stored = packed, ready = ready or 0, scheduled = scheduled or 0, running = running or 0,
    filed = filed or UNFILED, turn = turn, paused = paused or false, held_until = held_until or 0,
    strikes = strikes or 0, cool_until = cool_until or 0, head = head or '', override = override or '',
    starts = starts or NO_STARTS,
  }
end

local function pack_lane(lane)
  if not lane.paused and live_until(lane) == 0 and lane.head == '' and lane.override == '' then
    return cmsgpack.pack(lane.ready, lane.scheduled, lane.running, lane.filed, lane.turn)
  end
  return cmsgpack.pack(lane.ready, lane.scheduled, lane.running, lane.filed, lane.turn,
    lane.paused, lane.held_until, lane.strikes, lane.cool_until, lane.head, lane.override, lane.starts)
end

-- A score is a band for the priority, and within it a place, which is negative for the front.
local BAND = 1e13

local function line_score(priority, place)
  return whole((100 - (priority or 0) + 0.5) * BAND + place)
end

-- The first job at each priority, found by hopping from band to band.
local function fronts(lane_name)
  local found, from = {}, 0
  while true do
    local first = redis.call('ZRANGE', key('line:' .. lane_name), whole(from), '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')
    if #first == 0 then return found end
    local band = math.floor(first[2] / BAND)
    found[#found + 1] = { id = first[1], place = first[2] - band * BAND }
    from = (band + 1) * BAND
  end
end
