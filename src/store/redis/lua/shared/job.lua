-- The parts of a job. See wire.ts for their text.

local PLAIN = { lane = '\n', tenant = '' }

local facts_of = remembering(function(text)
  if not text or text == '' then return PLAIN end
  local facts = cjson.decode(text)
  facts.tenant = tenant_of(facts.lane)
  return facts
end)

local status_of = remembering(function(text)
  return cjson.decode(string.match(text, '^[^\n]*'))
end)

local mark_of = remembering(function(text)
  if not text then return {} end
  local state, version, lease = string.match(text, '^(%d),(%d+)(.*)')
  local ends, rider, token = string.match(lease, '^,(%d+),(%d),%d+,([^\n]*)')
  return { state = tonumber(state), version = version, ends = tonumber(ends), rider = rider == '1', token = token }
end)

local function load_jobs(ids, with_data)
  return { ids, fetch('mark', ids), fetch('facts', ids), fetch('status', ids), fetch('bundle-ids', ids), with_data and fetch('data', ids) or {} }
end

-- The jobs that are still running under a token, and their marks.
local function leased_under(token)
  local listed = cmsgpack.unpack(redis.call('HGET', key('leased'), token) or cmsgpack.pack({}))
  local ids, marks = {}, {}
  for at, text in ipairs(fetch('mark', listed)) do
    if mark_of(text).token == token then ids[#ids + 1], marks[#ids + 1] = listed[at], mark_of(text) end
  end
  return ids, marks
end
