import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { RecordArena } from '#internal/store/arena.js';
import { readTopics } from '#internal/store/load.js';
import { createDeclarationKey, encodeDeclaration, encodeEntry, readKey, writeKey } from '#internal/store/records.js';

const declaration = { address: 'a', retain: 3, metaSnapshot: 'meta', declaredAt: 1, inherited: false };
function encodeKey(key) {
  const bytes = Buffer.alloc(16);
  return bytes.subarray(0, writeKey(key, bytes, 0));
}
const createValidRecords = () =>
  [1, 2].flatMap((id) => [
    { key: encodeKey(createDeclarationKey(id)), value: encodeDeclaration(id, declaration) },
    ...[7, 'short', 'long'.repeat(200)].map((value, sequence) => ({
      key: encodeKey({ id, slot: sequence }),
      value: Buffer.from(encodeEntry(new RecordArena(), id, sequence, { timestamp: 5, value, details: 'details' })),
    })),
  ]);
function read(records) {
  const getRange = () => records.map(({ key, value }) => ({ key: readKey(key, 0, key.length), value }));
  return [...readTopics({ getStats: () => ({ entryCount: records.length + 1 }), getRange })];
}

test('a record with a changed or missing byte is rejected with a reason, never misread', async () => {
  expect(read(createValidRecords()).map(({ entries }) => entries.length)).toEqual([3, 3]);
  const damage = fc.tuple(fc.nat(7), fc.constantFrom('key', 'value'), fc.nat(), fc.nat(255));
  await fc.assert(
    fc.property(damage, ([index, part, position, flip]) => {
      const records = createValidRecords();
      const bytes = records[index][part];
      const offset = position % bytes.length;
      if (flip % 4 === 0) records[index][part] = bytes.subarray(0, offset);
      else bytes[offset] ^= flip;
      expect(() => read(records)).toThrow(/^a record /);
    }),
    { seed: 3, numRuns: 500 },
  );
});
