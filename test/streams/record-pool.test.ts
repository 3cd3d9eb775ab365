import { expect, test } from 'vitest';
import { RecordPool } from '#internal/streams/record-pool.js';

test('a buffer is reused only after its release, and only once', () => {
  const pool = new RecordPool();
  const first = pool.allocate(22_000);
  expect(pool.allocate(22_000).buffer).not.toBe(first.buffer);
  pool.release(first);
  const reused = pool.allocate(23_000);
  expect(reused.buffer).toBe(first.buffer);
  expect(reused.length).toBe(23_000);
  expect(pool.allocate(22_000).buffer).not.toBe(first.buffer);
});

test('at most 4 MiB of idle buffers are kept', () => {
  const pool = new RecordPool();
  const allocateRecords = () => Array.from({ length: 12 }, () => pool.allocate(1 << 20));
  const records = allocateRecords();
  for (const record of records) pool.release(record);
  const released = new Set(records.map(({ buffer }) => buffer));
  expect(allocateRecords().filter(({ buffer }) => released.has(buffer)).length).toBe(4);
});
