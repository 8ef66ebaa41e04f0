#!lua
-- Writes records, each under its fence.
-- KEYS: the namespace. ARGV: for each record its key, the version that must be stored or '', and its value or '' to delete.
-- Result: 1 or 0 for each.
-- Uses: keys

local applied = {}
for at = 1, #ARGV, 3 do
  local name, expected, value = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  local holds = expected == '' or string.match(redis.call('HGET', key('records'), name) or '0', '^%d+') == expected
  applied[#applied + 1] = holds and 1 or 0
  if holds and value == '' then
    redis.call('HDEL', key('records'), name)
    redis.call('ZREM', key('record-keys'), name)
  elseif holds then
    redis.call('HSET', key('records'), name, whole(redis.call('INCR', key('record-version'))) .. '\n' .. value)
    redis.call('ZADD', key('record-keys'), 0, name)
  end
end
return applied
