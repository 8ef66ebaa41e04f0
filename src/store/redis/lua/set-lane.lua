#!lua flags=allow-oom
-- Pauses or resumes a lane, or sets its override.
-- ARGV: the lane, and JSON with `paused`, `override` (as text, '' for none) or both.
-- Uses: keys batch gate lane queue

local lane, patch = lane_named(ARGV[1]), cjson.decode(ARGV[2])
if patch.paused ~= nil then lane.paused = patch.paused end
lane.override = patch.override or lane.override
queue.wake = true
save_queue()
