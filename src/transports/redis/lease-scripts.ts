// The Lua scripts of `redeliver`. Each leased element has an ID in three keys: `leases` scores it by its expiry in
// server time, `elements` holds its bytes, and `retries` counts its expired leases (absent means 0).
//
// Redis does not roll back a script that fails, so every write that can fail precedes the first removal. Over
// `maxmemory`, Redis rejects a script's writes unless the first one is a removal, so each starts with a no-op removal.
// Workers of 0.1.0 share these keys. They keep the ID when they take over a lease, and always increment `retries`.

const PRELUDE = `local leases, elements, retries = KEYS[1], KEYS[2], KEYS[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREM', leases, '')`;

/** The score of an element that was returned with `retries` decremented. 0.1.0 scores it 0 and does not decrement. */
const RETURNED_SCORE = 1;

/**
 * KEYS[4...] are the lists. ARGV: lease duration, maximum count, worker ID, prefix of new IDs. Returns the elements
 * taken over as {id, element, retry count}, the popped elements, and the number of leases that had no element. The ID
 * of a popped element is the prefix and its index.
 */
export const TAKE_SCRIPT = `${PRELUDE}
local expiry, maxCount, workerId, idPrefix = tostring(now + ARGV[1]), tonumber(ARGV[2]), ARGV[3], ARGV[4]
local takenOver, popped, missingCount, lists = {}, {}, 0, {}
local expired = redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'WITHSCORES', 'LIMIT', 0, maxCount)
for index = 4, #KEYS do
  if redis.call('LLEN', KEYS[index]) > 0 then lists[#lists + 1] = KEYS[index] end
end
if #expired + #lists == 0 then return {takenOver, popped, 0} end

-- Fails now if an ACL or a key's type would fail a later command, including those that acknowledge an element.
redis.call('ZADD', leases, 'XX', 0, '')
redis.call('HMGET', retries, '')
redis.call('HDEL', elements, '')
redis.call('HSET', elements, '', '')
redis.call('HDEL', elements, '')

for index = 1, #expired, 2 do
  local id, score = expired[index], tonumber(expired[index + 1])
  local element, newId = redis.call('HMGET', elements, id)[1], id
  if element then
    local retryCount = tonumber(redis.call('HMGET', retries, id)[1] or 0)
    -- A worker resumes its own expired lease. Any other gets a new ID, which fences the previous holder.
    if score <= ${RETURNED_SCORE} or id:sub(1, #workerId) ~= workerId then
      newId = idPrefix .. 'r' .. index
      if score > 0 then retryCount = retryCount + 1 end
      redis.call('HSET', elements, newId, element)
      redis.call('HSET', retries, newId, retryCount)
    end
    redis.call('ZADD', leases, expiry, newId)
    takenOver[#takenOver + 1] = {newId, element, retryCount}
  else
    missingCount = missingCount + 1
  end
  if newId ~= id or not element then
    redis.call('ZREM', leases, id)
    redis.call('HDEL', elements, id)
    redis.call('HDEL', retries, id)
  end
end

local scores, fields = {}, {}
for _, list in ipairs(lists) do
  local capacity = maxCount - #takenOver - #popped
  for _, element in ipairs(capacity > 0 and redis.call('RPOP', list, capacity) or {}) do
    local count = #popped
    local id = string.format('%s%d', idPrefix, count)
    scores[2 * count + 1], scores[2 * count + 2] = expiry, id
    fields[2 * count + 1], fields[2 * count + 2] = id, element
    popped[count + 1] = element
  end
end
if #popped > 0 then
  redis.call('ZADD', leases, unpack(scores))
  redis.call('HSET', elements, unpack(fields))
end
return {takenOver, popped, missingCount}`;

/** ARGV: lease duration, the retry count that the worker was given, IDs. `ids` are those that 0.1.0 has not taken. */
const UPDATE_PRELUDE = `${PRELUDE}
local ids, retryCount = {}, ARGV[2]
for index, count in ipairs(redis.call('HMGET', retries, unpack(ARGV, 3))) do
  if (count or '0') == retryCount then ids[#ids + 1] = ARGV[index + 2] end
end
if #ids == 0 then return 0 end`;

export const RENEW_SCRIPT = `${UPDATE_PRELUDE}
for _, id in ipairs(ids) do redis.call('ZADD', leases, 'XX', now + ARGV[1], id) end`;

/** Returns the number of leases that the worker still held. */
export const ACKNOWLEDGE_SCRIPT = `${UPDATE_PRELUDE}
redis.call('HDEL', elements, unpack(ids))
redis.call('HDEL', retries, unpack(ids))
return redis.call('ZREM', leases, unpack(ids))`;

/** The decrement cancels the increment of the next takeover, by either version. */
export const RETURN_SCRIPT = `${UPDATE_PRELUDE}
for _, id in ipairs(ids) do
  if redis.call('ZADD', leases, 'XX', 'CH', ${RETURNED_SCORE}, id) == 1 then
    redis.call('HSET', retries, id, retryCount - 1)
  end
end
return #ids`;
