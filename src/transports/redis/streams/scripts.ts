// The Lua scripts of streams; docs/redis.md describes the keys. KEYS[1] is the stream's hash, and its other keys are
// that name and a suffix. Redis does not roll back a script that fails, so a write that can fail precedes the others.
// Over `maxmemory`, Redis rejects a script's writes unless the first is a removal, so draining scripts start with one.

import { createHash } from 'node:crypto';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

/** What Redis keeps per record beyond its bytes: the stream entry and the index entry. It counts toward `maxBytes`. */
export const RECORD_OVERHEAD_BYTES = 192;
/** The most records that one script selects or deletes in a partition, so that it does not block the server. */
const MAX_RECORDS_PER_CALL = 2048;
/** Up to this size, copying a cursor's records through Lua is faster than a second round trip. */
const MAX_INLINE_BYTES = 4 << 10;
const WRITER_RETENTION_MICROS = 7 * 86_400 * 1e6;

const createScript = (source: string): Script => ({ source, sha: createHash('sha1').update(source).digest('hex') });

/** ARGV[1] is the ID of the stream that the caller opened. */
const createLogScript = (body: string): Script =>
  createScript(`local key = KEYS[1]
if redis.call('HGET', key, 'id') ~= ARGV[1] then return redis.error_reply('DELETED stream') end
local function format(number) return string.format('%.0f', number) end
local function getNumber(field) return tonumber(redis.call('HGET', key, field) or 0) end
local function getTime()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end
-- Returns a record's position, message count and size, and its partition's message and byte totals before it.
local function parseEntry(entry)
  local position, count, size, countBefore, sizeBefore = entry:match('(%d+) (%d+) (%d+) (%d+) (%d+)')
  return position + 0, count + 0, size + 0, countBefore + 0, sizeBefore + 0
end
local function findEntries(partition, min, max, limit)
  return redis.call('ZRANGEBYSCORE', key .. ':index:' .. partition, min, max, 'LIMIT', 0, limit)
end
${body}`);

/** KEYS[2] is the set of names. ARGV: the name, then the fields to create the stream with, if any. */
export const OPEN = createScript(`if #ARGV > 1 and redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('SADD', KEYS[2], ARGV[1])
  redis.call('HSET', KEYS[1], unpack(ARGV, 2))
end
return redis.call('HMGET', KEYS[1], 'id', 'partitionCount', 'maxBytes', 'replicas', 'metadata')`);

/** KEYS[2] is the set of names, and ARGV[1] the name. */
export const DELETE = createScript(`local key = KEYS[1]
local id, partitionCount = unpack(redis.call('HMGET', key, 'id', 'partitionCount'))
if not id then return 0 end
redis.call('SREM', KEYS[2], '')
for partition = 0, partitionCount - 1 do
  redis.call('UNLINK', key .. ':log:' .. partition, key .. ':index:' .. partition)
end
redis.call('UNLINK', key, key .. ':documents', key .. ':writers')
redis.call('SREM', KEYS[2], ARGV[1])
redis.pcall('PUBLISH', key .. ':' .. id, '')
return 1`);

/**
 * ARGV: ID, writer, sequence, then partition, message count and bytes of each record. A position is the server's time
 * in microseconds, so that a replica that is promoted without the latest records does not reuse their positions.
 */
export const APPEND = createLogScript(`local writers, now = key .. ':writers', getTime()
local previous = redis.call('HGET', writers, ARGV[2])
local lastSequence, sequence = tonumber(previous and previous:match('%d+') or -1), tonumber(ARGV[3])
local writerState = format(math.max(lastSequence, sequence)) .. ' ' .. format(now)
-- An attempt on an abandoned connection can arrive after later appends.
if sequence <= lastSequence then
  -- The write makes a following WAIT cover the earlier attempt.
  return redis.call('HSET', writers, ARGV[2], writerState)
end
local byteCount = getNumber('bytes')
for index = 6, #ARGV, 3 do byteCount = byteCount + #ARGV[index] + ${RECORD_OVERHEAD_BYTES} end
if byteCount > getNumber('maxBytes') then return redis.error_reply('FULL stream') end
redis.call('HSET', key, 'id', ARGV[1])
redis.call('ZADD', key .. ':index:0', 'XX', 0, '')
local position, partitions = math.max(now - 1, getNumber('position')), {}
for index = 4, #ARGV, 3 do
  local partition, count, bytes = ARGV[index], ARGV[index + 1], ARGV[index + 2]
  local size = #bytes + ${RECORD_OVERHEAD_BYTES}
  position = position + 1
  local id = format(position)
  redis.call('XADD', key .. ':log:' .. partition, id .. '-0', 'record', bytes)
  local countBefore = redis.call('HINCRBY', key, 'messages:' .. partition, count) - count
  local sizeBefore = redis.call('HINCRBY', key, 'bytes:' .. partition, size) - size
  local entry = string.format('%s %s %.0f %.0f %.0f', id, count, size, countBefore, sizeBefore)
  redis.call('ZADD', key .. ':index:' .. partition, id, entry)
  partitions[#partitions + 1] = partition
end
redis.call('HSET', key, 'position', format(position), 'bytes', format(byteCount))
redis.call('HSET', writers, ARGV[2], writerState)
if not previous then
  local sample = redis.pcall('HRANDFIELD', writers, 8, 'WITHVALUES')
  for index = 1, #sample, 2 do
    local idleTime = now - sample[index + 1]:match(' (%d+)')
    if idleTime > ${WRITER_RETENTION_MICROS} then redis.pcall('HDEL', writers, sample[index]) end
  end
end
redis.pcall('PUBLISH', key .. ':' .. ARGV[1], table.concat(partitions, ' '))
return 1`);

/**
 * ARGV: ID, the byte limit per cursor, then partition and position of each cursor. Returns, for each cursor, the
 * position and message count of each record to read; 1 if those are the partition's last, else 0; and, if they are
 * small, the records. Larger ones are read outside Lua, which would copy and hash them.
 */
export const SELECT = createLogScript(`local selections = {}
for index = 3, #ARGV, 2 do
  local selection, remainingBytes, min, limit = {}, ARGV[2] + 0, ARGV[index + 1], 16
  local isEnd
  repeat
    local entries = findEntries(ARGV[index], min, '+inf', limit)
    for _, entry in ipairs(entries) do
      local position, count, size = parseEntry(entry)
      selection[#selection + 1] = position
      selection[#selection + 1] = count
      remainingBytes = remainingBytes - size
      if remainingBytes <= 0 then break end
    end
    isEnd = #entries < limit and remainingBytes > 0
    local hasMore = #entries == limit and remainingBytes > 0 and limit * 2 < ${MAX_RECORDS_PER_CALL}
    if hasMore then min, limit = format(selection[#selection - 1] + 1), limit * 2 end
  until not hasMore
  local result = {selection, isEnd and 1 or 0}
  if #selection > 0 and ARGV[2] - remainingBytes <= ${MAX_INLINE_BYTES} then
    result[3] = redis.call('XRANGE', key .. ':log:' .. ARGV[index], format(selection[1]), format(selection[#selection - 1]))
  end
  selections[#selections + 1] = result
end
return selections`);

/** ARGV: ID, then partition and position of each cursor. Returns message count, byte count and first position. */
export const MEASURE = createLogScript(`local sizes = {}
for index = 2, #ARGV, 2 do
  local partition, size = ARGV[index], {0, 0}
  local entry = findEntries(partition, ARGV[index + 1], '+inf', 1)[1]
  if entry then
    local position, _, _, countBefore, sizeBefore = parseEntry(entry)
    size = {getNumber('messages:' .. partition) - countBefore, getNumber('bytes:' .. partition) - sizeBefore, position}
  end
  sizes[#sizes + 1] = size
end
return sizes`);

export const GET_END = createLogScript(`return getNumber('position') + 1`);

/** ARGV: ID, then partition and position of each cursor. Returns 1 if it must be called again. */
export const TRIM = createLogScript(`redis.call('HDEL', key, '')
for index = 2, #ARGV, 2 do
  local partition = ARGV[index]
  local entries = findEntries(partition, 0, '(' .. ARGV[index + 1], ${MAX_RECORDS_PER_CALL})
  if #entries > 0 then
    local _, _, _, _, startSize = parseEntry(entries[1])
    local position, _, size, _, sizeBefore = parseEntry(entries[#entries])
    redis.call('XTRIM', key .. ':log:' .. partition, 'MINID', format(position + 1))
    redis.call('ZREMRANGEBYSCORE', key .. ':index:' .. partition, 0, format(position))
    redis.call('HINCRBY', key, 'bytes', format(startSize - sizeBefore - size))
    if #entries == ${MAX_RECORDS_PER_CALL} then return 1 end
  end
end
return 0`);

/** ARGV: ID, maxBytes, metadata. */
export const RECONFIGURE = createLogScript(`redis.call('HDEL', key, '')
return redis.call('HSET', key, 'maxBytes', ARGV[2], 'metadata', ARGV[3])`);

export const LIST_DOCUMENTS = createLogScript(`return redis.call('HKEYS', key .. ':documents')`);

/** ARGV: ID, name. A document is stored as its revision, a space and its text. */
export const READ_DOCUMENT = createLogScript(`return redis.call('HGET', key .. ':documents', ARGV[2])`);

/** ARGV: ID, name, text, expected revision. Returns the new revision, or 0. */
export const WRITE_DOCUMENT = createLogScript(`local documents = key .. ':documents'
if (redis.call('HGET', documents, ARGV[2]) or '0'):match('%d+') ~= ARGV[4] then return 0 end
local revision = math.max(getTime(), getNumber('revision') + 1)
redis.call('HDEL', key, '')
redis.call('HSET', key, 'revision', format(revision))
redis.call('HSET', documents, ARGV[2], format(revision) .. ' ' .. ARGV[3])
return revision`);

/** ARGV: ID, name. */
export const DELETE_DOCUMENT = createLogScript(`return redis.call('HDEL', key .. ':documents', ARGV[2])`);
