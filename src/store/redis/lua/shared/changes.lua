-- Applies the changes in ARGV from `first` on. Each is four arguments: the id, the version that must be
-- stored, the next status or '' to delete, and JSON with the lane effect and the job's present failure.

local extra_of = remembering(cjson.decode)

local function end_lease(token, jobs)
  if redis.call('HINCRBY', key('lease-sizes'), token, -jobs) > 0 then return end
  later('HDEL', 'lease-sizes', token)
  later('HDEL', 'leased', token)
  later('ZREM', 'leases', token)
end

local function leave_lane(id, facts, mark, finishes, effect)
  local lane = lane_named(facts.lane)
  if finishes and lane.head == id then lane.head, queue.wake = '', true end
  if mark.state ~= RUNNING or mark.rider then return end
  local own = limits_of(lane)
  queue.running = queue.running - 1
  give_back(lane, own, effect)
  if limits.maxRunning > 0 or lane.ready > 0 and (own.maxRunning > 0 or own.ordered or own.maxStrikes > 0) then
    queue.wake = true
  end
end

local function delete(id, facts)
  for _, name in ipairs({ 'mark', 'status', 'data', 'facts' }) do later('HDEL', name, id) end
  for _, name in ipairs(listings(facts)) do later('ZREM', name, id) end
  if facts.idempotencyKey then later('HDEL', 'idempotent', facts.tenant .. '\n' .. facts.idempotencyKey) end
  local bundle_id = facts.bundle and redis.call('HGET', key('bundle-ids'), id)
  if bundle_id then
    later('HDEL', 'bundle-ids', id)
    later('ZREM', 'bundle:' .. bundle_id, id)
  end
end

local function apply_changes(first)
  local ids, written, ended = {}, {}, {}
  for at = first, #ARGV, 4 do ids[#ids + 1] = ARGV[at] end
  if #ids == 0 then return written end
  local marks, texts = fetch('mark', ids), fetch('facts', ids)
  local version = next_number()
  local mark_for = remembering(function(state) return whole(state) .. ',' .. whole(version) end)

  local function apply(id, mark_text, facts, expected, text, extra)
    local mark = mark_of(mark_text)
    if mark.version ~= expected then return 'stale' end
    local status = text ~= '' and status_of(text)
    if status and status.state == RUNNING then
      later('HSET', 'status', id, text)
      later('HSET', 'mark', id, (string.gsub(mark_text, '^2,%d+', '2,' .. whole(version))))
      return version
    end

    local was_final, finishes = mark.state > RUNNING, not status or status.state > RUNNING
    if facts.unique and was_final ~= finishes then
      local name = facts.tenant .. '\n' .. facts.unique
      if finishes then
        redis.call('HDEL', key('unique'), name)
      elseif redis.call('HSETNX', key('unique'), name, id) == 0 then
        return 'taken'
      end
    end

    if mark.state == RUNNING then
      tally(facts.tenant, nil, RUNNING, -1)
      ended[mark.token] = (ended[mark.token] or 0) + 1
    else
      unfile(id, facts, mark.state)
    end
    if extra.fingerprint then file_failure(id, facts.tenant, extra, -1) end
    if not was_final then leave_lane(id, facts, mark, finishes, extra) end
    if status then
      later('HSET', 'status', id, text)
      later('HSET', 'mark', id, mark_for(status.state))
      file(id, facts, status, mark.state == RUNNING, facts.bundle and redis.call('HEXISTS', key('bundle-ids'), id) == 1)
    else
      delete(id, facts)
    end
    return version
  end

  for n, id in ipairs(ids) do
    local at = first + 4 * (n - 1)
    written[n] = apply(id, marks[n], facts_of(texts[n]), ARGV[at + 1], ARGV[at + 2], extra_of(ARGV[at + 3]))
  end
  for token, jobs in pairs(ended) do end_lease(token, jobs) end
  flush()
  return written
end
