#!lua flags=allow-oom
-- Applies changes, then leases ready jobs.
-- ARGV: the request as JSON, then the changes as in shared/changes.lua.
-- Result: the time, what was written, the jobs, nextAt, overdueAt, whether a solo job waits, the control's version.
-- Uses: keys batch gate lane queue job filing changes picking

local request = cjson.decode(ARGV[1])
local written = apply_changes(2)
promote_due()
-- Saving a lane files it anew, so reading one is enough to open it.
for _, name in ipairs(up_to('closed', now, 1000)) do lane_named(name).served = 0 end
save_lanes()

local ends, version = whole(now + request.lease), nil
local marks = remembering(function(rides)
  version = version or whole(next_number())
  return table.concat({ '2', version, ends, rides and '1' or '0', whole(now), request.token .. '\n' .. request.worker }, ',')
end)

-- Checked on every claim, since a first send may arrive after its repeat.
local ids, held = leased_under(request.token)
local next_at = NEVER
for at, id in ipairs(ids) do later('HSET', 'mark', id, marks(held[at].rider)) end
if #ids == 0 then ids, next_at = pick(request, marks) end
if #ids > 0 then
  later('HSET', 'leased', request.token, cmsgpack.pack(ids))
  later('HSET', 'lease-sizes', request.token, whole(#ids))
  later('ZADD', 'leases', ends, request.token)
end
save_queue()

return {
  now,
  written,
  load_jobs(ids, true),
  math.min(next_at, least_score('scheduled'), least_score('closed'), closed_until(queue, limits) or NEVER),
  math.min(least_score('leases'), least_score('expiring')),
  redis.call('EXISTS', key('solo')),
  queue.control_version,
}
