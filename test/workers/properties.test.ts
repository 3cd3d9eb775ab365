import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createSharedFlags, getValues, subscribeWorker } from './support.js';

const SOURCE = `
  export default ({ value: [n, action] }, { data, publish }) => {
    Atomics.add(data, n, 1);
    if (action === 'throw') throw new Error('No');
    if (action === 'exit') process.exit();
    if (action === 'flood') publish('bulk', Buffer.alloc(1 << 20));
    if (action === 'spin') for (const end = performance.now() + 3; performance.now() < end; );
    return action === 'sleep' ? sleep(1).then(() => publish('out', n)) : publish('out', n);
  }`;

const createWeightedAction = (action, weight) => ({ arbitrary: fc.constant(action), weight });
const action = fc.oneof(
  ...Object.entries({ plain: 300, sleep: 30, throw: 10, flood: 10, spin: 5, exit: 1 }).map((pair) =>
    createWeightedAction(...pair),
  ),
);
const scenario = fc.record({
  threads: fc.integer({ min: 1, max: 3 }),
  concurrency: fc.constantFrom(1, 3, 100),
  key: fc.constantFrom(undefined, ({ value }) => value[0] % 5),
  overflow: fc.constantFrom('error', 'drop-oldest'),
  maxQueued: fc.constantFrom(50, 100_000),
  bursts: fc.array(fc.array(action, { maxLength: 150, size: 'max' }), { minLength: 3, maxLength: 6 }),
});

test('for any handler behavior, each message runs at most once and is completed, reported or counted', async () => {
  const property = fc.property(scenario, async ({ bursts, ...options }) => {
    const runs = createSharedFlags(900);
    const { router, sub, out, failures } = await subscribeWorker(SOURCE, { ...options, data: runs });
    let count = 0;
    for (const burst of bursts) {
      for (const each of burst) router.publish('in', [count++, each]);
      await (count % 2 ? router.flush({ timeout: 15_000 }) : new Promise(setImmediate));
    }
    await router.close();
    const failed = failures.filter(({ error, message }) => message && error.code !== 'ERR_OVERFLOW');
    const accounted = new Set([...getValues(out), ...failed.map(({ message }) => message.value[0])]);
    expect([...runs.subarray(0, count)]).toEqual(Array.from({ length: count }, (_, n) => Number(accounted.has(n))));
    expect([sub.delivered, sub.dropped, sub.queued]).toEqual([accounted.size, count - accounted.size, 0]);
    if (options.maxQueued > count) expect(sub.dropped).toBe(0);
  });
  await fc.assert(property, { numRuns: Number(process.env.RUNS ?? 6), endOnFailure: true });
});
