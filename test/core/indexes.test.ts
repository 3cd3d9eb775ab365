import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { DEFAULT_SYNTAX } from '#internal/address/syntax.js';
import { HashIndex } from '#internal/core/retention/hash-index.js';
import { NameTree } from '#internal/core/retention/name-tree.js';
import { ReplayOrder } from '#internal/core/retention/replay-order.js';
import { getPatternShape } from '#internal/core/retention/topic-key.js';
import { range } from '../support/range.js';

const SEEDED = { seed: 9, numRuns: 100 };
const sorted = (items) => [...items].sort();

test('the hash index finds what a scan does, however the hashes crowd together', async () => {
  const hashOf = (id) => [-1, -2, 0, 1, 2 ** 31 - 1, -(2 ** 31), 64, id][id % 8];
  const property = fc.property(fc.array(fc.integer({ min: 1, max: 300 }), { maxLength: 300, size: 'max' }), (ids) => {
    const index = new HashIndex();
    const held = new Set();
    for (const id of ids) {
      if (held.delete(id)) index.remove(id);
      else {
        held.add(id);
        index.add(hashOf(id), id);
      }
    }
    for (const hash of new Set(ids.map(hashOf))) {
      const found = [];
      for (let id = index.findFirst(hash); id !== 0; id = index.findNext(id)) found.push(id);
      expect(sorted(found)).toEqual(sorted([...held].filter((id) => hashOf(id) === hash)));
    }
  });
  await fc.assert(property, SEEDED);
});

test('the name tree holds what a Set does, as names come and go', async () => {
  const segments = fc.array(fc.constantFrom('a', 'A', 'b', 'c', ''), { minLength: 1, maxLength: 3 });
  const name = fc.oneof(
    segments.map((parts) => parts.join('.')),
    segments.map((parts) => `[${parts.join('>')}>x.y]`),
    segments.map((parts) => `[${parts.join('>')}x>`),
  );
  const property = fc.property(fc.array(name, { maxLength: 400, size: 'max' }), (names) => {
    const tree = new NameTree((item) => item);
    const held = new Set();
    for (const text of names) {
      if (held.delete(text)) tree.remove(text);
      else {
        held.add(text);
        tree.add(text);
      }
    }
    const all = tree.findCandidates(getPatternShape('*', DEFAULT_SYNTAX));
    expect([sorted(all), tree.size]).toEqual([sorted(held), held.size]);
    expect(names.map((text) => tree.get(text))).toEqual(names.map((text) => (held.has(text) ? text : undefined)));
  });
  await fc.assert(property, SEEDED);
});

test('the name tree gives back its room once most names have gone, and keeps the rest', () => {
  const tree = new NameTree((item) => item);
  const names = range(20_000).map((number) => `job.${number}.${number % 2 ? 'done' : 'failed'}`);
  const kept = ['[job>', 'JOB.0.failed', ...names.slice(0, 100)];
  for (const name of new Set([...kept, ...names])) tree.add(name);
  expect(tree.nodes.capacity).toBeGreaterThan(40_000);
  for (const name of names.slice(100)) tree.remove(name);
  expect(tree.nodes.capacity).toBeLessThanOrEqual(4096);
  expect([tree.size, kept.map((name) => tree.get(name))]).toEqual([kept.length, kept]);
  const failed = tree.findCandidates(getPatternShape('*.failed', DEFAULT_SYNTAX));
  expect(sorted(failed)).toEqual(sorted(kept.filter((name) => !name.endsWith('done'))));
});

test('the order of replay does not depend on the order of arrival', async () => {
  const names = ['2', '10', 'a', 'a.2', 'a.10', 'a.b', 'b.1', 'a.b.a'];
  const property = fc.property(fc.shuffledSubarray(names), (arrivals) => {
    const order = new ReplayOrder((name) => name);
    for (const name of arrivals) order.add(name);
    expect([...order.drain()]).toEqual(names.filter((name) => arrivals.includes(name)));
  });
  await fc.assert(property, SEEDED);
});
