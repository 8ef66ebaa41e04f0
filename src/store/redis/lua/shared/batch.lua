-- Writes wait here, so that a script sends one command for each key and not for each job.
-- A flush removes before it adds, so a member that leaves a set and joins it again stays.

local pending = { ZREM = {}, HDEL = {}, ZADD = {}, HSET = {} }

local function later(command, name, first, second)
  local values = pending[command][name]
  if not values then
    values = { size = 0 }
    pending[command][name] = values
  end
  local size = values.size
  values[size + 1], values[size + 2] = first, second
  values.size = size + (second and 2 or 1)
end

local function flush()
  for _, command in ipairs({ 'ZREM', 'HDEL', 'ZADD', 'HSET' }) do
    for name, values in pairs(pending[command]) do
      for from = 1, values.size, CHUNK do
        redis.call(command, key(name), unpack(values, from, math.min(from + CHUNK - 1, values.size)))
      end
    end
    pending[command] = {}
  end
end
