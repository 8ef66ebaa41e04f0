#!lua flags=no-writes
-- Reads a range of lanes.
-- ARGV: the two ends, as ZRANGEBYLEX takes them, and the most to read.
-- Result: the fields of each.
-- Uses: keys gate lane

local names, rows = redis.call('ZRANGEBYLEX', key('lane-names'), ARGV[1], ARGV[2], 'LIMIT', 0, ARGV[3]), {}
for at, packed in ipairs(fetch('lanes', names)) do
  local lane = unpack_lane(names[at], packed)
  rows[at] = {
    lane.name, lane.ready, lane.scheduled, lane.running, lane.paused and 1 or 0,
    lane.held_until, lane.strikes, lane.cool_until, lane.head, lane.override, lane.starts,
  }
end
return rows
