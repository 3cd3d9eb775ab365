import { ArgumentError, lwes } from 'hotrail';
import { expect, test } from 'vitest';
import {
  collectMessages,
  createModuleUrl,
  createSharedFlags,
  createTestRouter,
  ECHO,
  getBlockCount,
  getValues,
  range,
  release,
  subscribeWorker,
  waitUntil,
} from './support.js';

test('a thread gets the message that a handler gets, as it was at publish', async () => {
  const source = `export default (message, { publish }) => publish('out', message)`;
  const { router, sub, out } = await subscribeWorker(source, {}, { name: 'ingest' });
  const here = collectMessages(router, 'in.*');
  const values = [undefined, 'é', Buffer.from('bytes'), { at: new Date(5), big: 2n ** 70n, map: new Map([[1, -0]]) }];
  for (const value of values) router.publish('in.a', value);
  router.publish('in.b', 1, { headers: { trace: 'x' }, type: 'Count', timestamp: 7 });
  router.terminal({ standpoint: 'publisher', name: 'oven', address: '[in>c]' }).publish(2);
  await router.flush();
  expect(getValues(out)).toStrictEqual(here);

  const reused = { n: 1 };
  router.publish('in.d', reused);
  reused.n = 2;
  await router.flush();
  expect(out.at(-1).value.value).toEqual({ n: 1 });
  expect([sub.delivered, sub.dropped, sub.failed, sub.queued]).toEqual([7, 0, 0, 0]);
});

test('an LWES event arrives as a view, and an attribute can be its key', async () => {
  const source = `export default ({ value }, { publish, thread }) => publish('out', [value.get('user'), thread, value])`;
  const { router, out } = await subscribeWorker(source, { threads: 2, key: 'user' });
  for (const n of range(400)) router.publish('in', lwes.view(lwes.encode('Ad::Click', { user: BigInt(n % 20), n })));
  await router.flush();
  const seen = getValues(out);
  expect(new Set(seen.map(([user, thread]) => `${user} ${thread}`)).size).toBe(20);
  expect(new Set(seen.map(([, thread]) => thread)).size).toBe(2);
  expect(seen.map(([, , view]) => view.get('n')).sort((a, b) => a - b)).toEqual(range(400));
});

test('a single message is sent before its publisher yields', async () => {
  const flags = createSharedFlags();
  const { router } = await subscribeWorker('export default (_, { data }) => block(data)', { data: flags });
  router.publish('in', 1);
  Atomics.wait(flags, 1, 0, 20_000);
  expect(getBlockCount(flags)).toBe(1);
  release(flags);
});

test('under saturation each key stays on one thread, in order, and never overlaps itself', async () => {
  const source = `
    const busy = new Set();
    export default async ({ value: [key, n] }, { publish, thread }) => {
      if (busy.has(key)) throw new Error('overlap');
      busy.add(key);
      await (n % 500 === 0 ? sleep(1) : n % 3 === 0 ? new Promise(setImmediate) : undefined);
      publish('out', [key, n, thread, busy.size]);
      busy.delete(key);
    }`;
  const options = { threads: 3, key: ({ value }) => value[0], maxQueuedBytes: 100_000 };
  const { router, sub, out, failures } = await subscribeWorker(source, options);
  let waits = 0;
  for (const n of range(30_000)) {
    if (router.publish('in', [n % 4 === 0 ? 'hot' : n % 37, n])) continue;
    waits++;
    await router.flush();
  }
  await router.flush();
  const last = new Map();
  const misplaced = getValues(out).filter(([key, n, thread]) => {
    const before = last.get(key);
    last.set(key, { n, thread });
    return before && (before.n >= n || before.thread !== thread);
  });
  expect({ misplaced, failures, dropped: sub.dropped }).toEqual({ misplaced: [], failures: [], dropped: 0 });
  expect(out).toHaveLength(30_000);
  expect(waits).toBeGreaterThan(10);
  expect(getValues(out).some(([, , , together]) => together > 1)).toBe(true);
});

test('with no key, messages bypass a blocked thread', async () => {
  const flags = createSharedFlags();
  const source = `export default ({ value }, { data, publish }) => (value === 'stick' ? block(data) : publish('out', value))`;
  const { router, out } = await subscribeWorker(source, { threads: 2, data: flags });
  // Fast threads receive batches in advance, which must then be recalled.
  for (const n of range(2000)) router.publish('in', n);
  await router.flush();
  router.publish('in', 'stick');
  await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
  for (const n of range(5000)) router.publish('in', 2000 + n);
  await waitUntil(() => expect(out).toHaveLength(7000));
  release(flags);
  await router.flush();
  expect(getValues(out).sort((a, b) => a - b)).toEqual(range(7000));
});

test('async handlers run one at a time unless concurrency is set', async () => {
  const source = `
    let running = 0;
    export default async (_, { publish }) => { publish('out', ++running); await sleep(2); running--; }`;
  for (const concurrency of [undefined, 4]) {
    const { router, out } = await subscribeWorker(source, { concurrency });
    while (!getValues(out).includes(concurrency ?? 1)) {
      for (const n of range(20)) router.publish('in', n);
      await router.flush();
    }
    expect(Math.max(...getValues(out))).toBe(concurrency ?? 1);
  }
});

test('a full queue applies backpressure, then drops and counts for that subscription only', async () => {
  const flags = createSharedFlags();
  const source = `export default ({ value }, { data, publish }) => { block(data); publish('out', value[0]); }`;
  const { router, sub, out, failures } = await subscribeWorker(source, { data: flags, maxQueuedBytes: 10_500 });
  const here = collectMessages(router, 'in');
  const rooms = range(30).map((n) => router.publish('in', Buffer.alloc(1000, n)));
  expect(rooms).toEqual(range(30).map((n) => n < 5));
  expect(router.stats().workers).toEqual({ pools: 1, threads: 1, pending: 10, pendingBytes: 10_320, restarts: 0 });
  release(flags);
  await router.flush();
  expect(getValues(out)).toEqual(range(10));
  expect([sub.dropped, router.stats().dropped.overflow, here.length]).toEqual([20, 20, 30]);
  expect(failures.map(({ error }) => error.code)).toEqual(['ERR_OVERFLOW']);
  expect(router.publish('in', Buffer.alloc(10))).toBe(true);
});

test.each([
  ['drop-oldest', [0, 95, 96, 97, 98, 99]],
  ['latest', [0, 99, 98]],
])('overflow: %s keeps the newest', async (overflow, kept) => {
  const flags = createSharedFlags();
  const source = `export default ({ value }, { data, publish }) => { block(data); publish('out', value.n); }`;
  const { router, sub, out, failures } = await subscribeWorker(source, { data: flags, overflow, maxQueued: 5 });
  const reused = { n: 0 };
  for (; reused.n < 100; reused.n++) expect(router.publish(`in.${reused.n % 2}`, reused)).toBe(true);
  release(flags);
  await router.flush();
  expect([getValues(out), sub.dropped, failures]).toEqual([kept, 100 - kept.length, []]);
});

test('a replay larger than the queue is delivered completely, before live messages', async () => {
  const router = createTestRouter({ topics: { in: { retain: 3000 } } });
  const out = collectMessages(router, 'out');
  for (const n of range(3000)) router.publish('in', n);
  const worker = createModuleUrl(
    `export default ({ value, retained }, { publish }) => publish('out', [value, retained])`,
  );
  router.subscribe('in', { worker, threads: 1, replay: 3000, maxQueuedBytes: 5000 });
  router.publish('in', 3000);
  await router.flush();
  expect(getValues(out)).toEqual(range(3001).map((n) => [n, n < 3000]));
  expect(router.errors).toEqual([]);
});

test('setup gets data and publish, timers run while idle, and teardown runs at close', async () => {
  const source = `
    let context;
    export async function setup(given) {
      await sleep(1);
      context = given;
      given.publish('out', given.data.keys[0].toString('hex'), { headers: { from: given.pattern } });
      setTimeout(() => given.publish('out', 'timer'), 5);
    }
    export const teardown = async () => { await sleep(1); context.publish('out', 'teardown'); };
    export default () => {};`;
  const { router, out } = await subscribeWorker(source, { data: { keys: [Buffer.from([0xab])] } });
  await waitUntil(() => expect(getValues(out)).toEqual(['ab', 'timer']));
  expect(out[0].headers).toEqual({ from: 'in.*' });
  await router.close();
  expect(getValues(out)).toEqual(['ab', 'timer', 'teardown']);
  expect(router.stats().workers).toMatchObject({ pools: 0, threads: 0 });
});

test('close drains a chain of pools, what a teardown publishes included', async () => {
  const router = createTestRouter();
  const out = collectMessages(router, 'out');
  const sum = `
    let total = 0;
    export default ({ value }, { publish }) => { total += value; publish('middle', value); };
    export const teardown = ({ publish }) => publish('middle', total);`;
  router.subscribe('middle', { worker: createModuleUrl(ECHO), threads: 1 });
  router.subscribe('in', { worker: createModuleUrl(sum), threads: 1 });
  for (const n of range(100)) router.publish('in', n);
  await router.close();
  expect([getValues(out), router.errors]).toEqual([[...range(100), 4950], []]);
});

test('a thread that publishes more than the next subscription takes is slowed, and nothing is dropped', async () => {
  const router = createTestRouter();
  let count = 0;
  const slow = async () => ++count % 50 === 0 && new Promise(setImmediate);
  const next = router.subscribe('out', slow, { maxQueued: 20_000 });
  const worker = createModuleUrl(
    `export default (_, { publish }) => { for (let n = 0; n < 100; n++) publish('out', n); }`,
  );
  router.subscribe('in', { worker, threads: 1 });
  for (const n of range(1000)) router.publish('in', n);
  await router.close({ timeout: 25_000 });
  expect([count, next.dropped, router.errors]).toEqual([100_000, 0, []]);
});

test('a loop in a thread can wait for capacity', async () => {
  const source = `
    export default async (_, { publish, flush }) => {
      let waits = 0;
      for (let n = 0; n < 20; n++) if (!publish('bulk', Buffer.alloc(200_000))) await flush(waits++);
      publish('out', waits);
    }`;
  const { router, out } = await subscribeWorker(source);
  const bulk = collectMessages(router, 'bulk');
  router.publish('in', 1);
  await router.flush();
  expect(bulk).toHaveLength(20);
  expect(out[0].value).toBeGreaterThan(1);
});

test('flush waits for earlier messages, and not for later ones', async () => {
  const [first, second] = [createSharedFlags(), createSharedFlags()];
  const { router, sub } = await subscribeWorker('export default ({ value }, { data }) => block(data[value])', {
    data: [first, second],
  });
  router.publish('in', 0);
  await expect(router.flush({ timeout: 20 })).rejects.toThrow('workers: 1');
  const flushed = router.flush();
  router.publish('in', 1);
  release(first);
  await flushed;
  release(second);
  await router.flush();
  expect(sub.delivered).toBe(2);
});

test('after unsubscribe no handler starts, the running one ends, and the rest are counted', async () => {
  const flags = createSharedFlags();
  const source = `
    export default ({ value }, { data, publish }) => { block(data); publish('out', value); };
    export const teardown = ({ publish }) => publish('out', 'teardown');`;
  const { router, sub, out, failures } = await subscribeWorker(source, { data: flags });
  for (const n of range(100)) router.publish('in', n);
  await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
  sub.unsubscribe();
  release(flags);
  await router.flush();
  expect([sub.delivered, sub.dropped, sub.queued, router.stats().dropped.unsubscribed]).toEqual([1, 99, 0, 99]);
  expect([getValues(out), failures]).toEqual([[0, 'teardown'], []]);
  await waitUntil(() => expect(router.stats().workers.pools).toBe(0));
});

test('invalid options are rejected by name, and start no thread', () => {
  const router = createTestRouter();
  const worker = createModuleUrl(ECHO);
  for (const [options, optionName] of [
    [{ worker: () => {} }, 'worker'],
    [{ worker: undefined }, 'worker'],
    [{ worker, threads: 0 }, 'threads'],
    [{ worker, thread: 2 }, "'thread'"],
    [{ worker, key: 3 }, 'key'],
    [{ worker, data: { run() {} } }, 'data'],
    [{ worker, resourceLimits: { heap: 1 } }, "'heap'"],
  ]) {
    for (const open of [() => router.subscribe('in', options), () => router.handle('in', options)]) {
      expect(open).toThrow(ArgumentError);
      expect(open).toThrow(optionName);
    }
  }
  expect(() => router.subscribe('[in', { worker })).toThrow();
  router.subscribe('in', { worker, signal: AbortSignal.abort() });
  expect(router.stats().workers.pools).toBe(0);
});

test('large values are intact in both directions', async () => {
  const { router, out } = await subscribeWorker(ECHO, { threads: 2 });
  const reused = Buffer.alloc(3 << 20);
  for (const n of range(4)) router.publish('in', reused.fill(n));
  await router.flush();
  const values = getValues(out).sort(Buffer.compare);
  expect(range(4).map((n) => values[n].equals(reused.fill(n)))).toEqual([true, true, true, true]);
});
