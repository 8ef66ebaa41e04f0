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

local MAX_JOINED = 1024 * 1024

-- One text for a batch costs the client far less than one for each job. A repeat is a ditto mark.
-- Large cells stay apart, since joining copies them and a client's text has a limit.
local function column(values)
  local size, last = 0, nil
  for at = 1, #values do
    local value = values[at] or ''
    values[at], last, size = value == last and '"' or value, value, size + #value
  end
  return size > MAX_JOINED and values or table.concat(values, '\0')
end

local function load_jobs(ids, with_data)
  if #ids == 0 then return {} end
  return {
    table.concat(ids, '\0'),
    column(fetch('mark', ids)),
    column(fetch_if_any('facts', ids)),
    column(fetch('status', ids)),
    column(fetch_if_any('bundle-ids', ids)),
    with_data and column(fetch('data', ids)) or '',
  }
end

-- The jobs that are still running under a token, and their marks.
local function leased_under(token)
  local packed = redis.call('HGET', key('leased'), token)
  local listed = packed and cmsgpack.unpack(packed) or {}
  local ids, marks = {}, {}
  for at, text in ipairs(fetch('mark', listed)) do
    if mark_of(text).token == token then ids[#ids + 1], marks[#ids + 1] = listed[at], mark_of(text) end
  end
  return ids, marks
end
