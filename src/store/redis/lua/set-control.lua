#!lua flags=allow-oom
-- Stores a queue's control, over the version that was read.
-- ARGV: that version, '1' if paused, the queue's limits, each lane's, the layers.
-- Result: 1 if it was stored.
-- Uses: keys

local stored = redis.call('HMGET', key('queue'), 'version', 'perLane')
if (stored[1] or '0') ~= ARGV[1] then return 0 end
redis.call('HSET', key('queue'), 'version', ARGV[1] + 1, 'paused', ARGV[2], 'limits', ARGV[3], 'perLane', ARGV[4], 'layers', ARGV[5])
-- New limits may open any closed lane, so all fall due at once. Claims then look at them, a bounded number at a time.
if stored[2] ~= ARGV[4] then redis.call('ZUNIONSTORE', key('closed'), 1, key('closed'), 'WEIGHTS', 0) end
redis.call('PUBLISH', KEYS[1], '')
return 1
