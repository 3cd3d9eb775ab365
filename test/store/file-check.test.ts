import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { createRouter } from 'hotrail';
import { expect, test } from 'vitest';
import { checkLmdbFile } from '#internal/store/file-check.js';
import { range, runProgram } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';

const topics = { '*': { persistent: true, retain: 2 } };
const PAGE_BYTES = 4096;

test('the file passes the check after every commit', async () => {
  const change = fc.record({
    first: fc.nat(600),
    count: fc.nat(300),
    valueBytes: fc.constantFrom(0, 0, 5, 100, 2001, 9000),
  });
  await fc.assert(
    fc.property(fc.array(change, { minLength: 12, maxLength: 12 }), async (changes) => {
      const store = createTemporaryDirectory();
      await using router = createRouter({ store, topics });
      for (const { first, count, valueBytes } of changes) {
        for (const index of range(count)) {
          if (valueBytes === 0) router.clear(`t.${first + index}`);
          else router.publish(`t.${first + index}`, 'x'.repeat(valueBytes + index));
        }
        await router.flush();
        expect(checkLmdbFile(join(store, 'data.mdb'))).toBe(true);
      }
    }),
    { numRuns: 3 },
  );
});

test('a store with a damaged page is rejected, or can be read and written', async () => {
  const store = createTemporaryDirectory();
  const router = createRouter({ store, topics });
  for (const round of range(4)) {
    for (const index of range(40)) router.publish(`t.${index}`, 'x'.repeat(index % 20 ? 100 + round : 5000));
    await router.flush();
  }
  await router.close();
  const original = readFileSync(join(store, 'data.mdb'));
  writeFileSync(join(store, 'original'), original);
  // Headers and node offsets are at the start of a page, and its first nodes at the end.
  const offset = fc.oneof(fc.nat(40), fc.nat(160), fc.integer({ min: PAGE_BYTES - 100, max: PAGE_BYTES - 1 }));
  const damages = await fc.sample(fc.tuple(fc.nat(original.length / PAGE_BYTES - 1), offset, fc.nat(7)), 150);
  const { stdout } = await runProgram(`
    import { readFileSync, writeFileSync } from 'node:fs';
    const store = ${JSON.stringify(store)};
    const outcomes = new Set();
    for (const [page, offset, bit] of ${JSON.stringify(damages)}) {
      const bytes = readFileSync(store + '/original');
      bytes[page * ${PAGE_BYTES} + offset] ^= 1 << bit;
      writeFileSync(store + '/data.mdb', bytes);
      try {
        await using router = createRouter({ store, topics: ${JSON.stringify(topics)} });
        outcomes.add(router.stats().retention.declaredTopics);
        for (let index = 0; index < 40; index++) index % 2 ? router.clear('t.' + index) : router.publish('t.' + index, 1);
      } catch (error) {
        outcomes.add(error.code);
      }
    }
    console.log([...outcomes].sort().join());`);
  expect(stdout).toBe('40,ERR_STORE_CORRUPT\n');
});
