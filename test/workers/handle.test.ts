import { setTimeout } from 'node:timers/promises';
import { RemoteError } from 'hotrail';
import { expect, test } from 'vitest';
import {
  collectMessages,
  createModuleUrl,
  createSharedFlags,
  createTestRouter,
  getBlockCount,
  getValues,
  range,
  release,
  waitUntil,
} from './support.js';

async function startHandler(source, options = {}) {
  const router = createTestRouter({ name: 'shop' });
  const handle = router.handle('work', { worker: createModuleUrl(source), threads: 1, ...options });
  await handle.ready;
  return { router, handle };
}

test('a thread receives the same request as a handler, and replies with headers', async () => {
  const { router } = await startHandler(`
    export default async (value, request) => {
      request.answerHeaders = { seen: 'yes' };
      return value && { value, ...request };
    }`);
  const options = { headers: { trace: 'x' }, type: 'Query', details: true };
  const { value, headers } = await router.request('work', Buffer.from('a'), options);
  expect(headers).toEqual({ seen: 'yes' });
  expect(value).toMatchObject({ value: Buffer.from('a'), kind: 'request', target: 'work', type: 'Query', attempt: 1 });
  expect(value).toMatchObject({ source: router.nodeId, sender: { name: 'shop' }, headers: { trace: 'x' } });
  expect(value.deadline).toBeGreaterThan(Date.now());
  expect(await router.request('work')).toBeUndefined();
  expect(await router.broadcast('work', 1)).toMatchObject({ kind: 'broadcast' });
});

test('concurrent requests, also on a terminal, each receive their own reply', async () => {
  const router = createTestRouter();
  const terminal = router.terminal({ standpoint: 'responder', name: 'double', address: '[math>double]' });
  terminal.handle({ worker: createModuleUrl('export default (n) => n * 2'), threads: 2 });
  const replies = await Promise.all(range(5000).map((n) => router.request('[math>double]', n)));
  expect(replies).toEqual(range(5000).map((n) => n * 2));
});

test('an exception, an unencodable reply and a thread exit each fail one request', async () => {
  const { router } = await startHandler(`
    export default (value) => {
      if (value === 'throw') throw Object.assign(new TypeError('No stock'), { code: 'E_STOCK' });
      if (value === 'exit') process.exit();
      return value === 'function' ? () => {} : value;
    }`);
  const calls = [1, 'throw', 'function', 'exit', Symbol(), 2].map((value) => router.request('work', value));
  const results = await Promise.all(calls.map((call) => call.catch((error) => error)));
  const codes = [1, 'E_STOCK', 'ERR_SERIALIZATION', 'ERR_WORKER_DIED', 'ERR_SERIALIZATION', 2];
  expect(results.map((result) => result.code ?? result)).toEqual(codes);
  expect(results[1]).toBeInstanceOf(RemoteError);
  expect(results[1]).toMatchObject({ remoteName: 'TypeError', thrown: { stack: expect.stringContaining('data:') } });
});

test('requests of one key run in order, one at a time', async () => {
  const source = `
    const balances = new Map();
    export default async ({ account }) => {
      const balance = balances.get(account) ?? 0;
      await new Promise(setImmediate);
      balances.set(account, balance + 1);
      return balance;
    }`;
  const { router } = await startHandler(source, { threads: 2, key: 'account' });
  const replies = await Promise.all(range(2000).map((n) => router.request('work', { account: n % 10 })));
  expect(replies).toEqual(range(2000).map((n) => Math.floor(n / 10)));
});

test("the signal aborts with the caller's, and an expired request never starts", async () => {
  const flags = createSharedFlags();
  const source = `
    let context;
    export const setup = (given) => { context = given; };
    export default (value, request) => {
      context.publish('out', value);
      if (value === 'block') block(context.data);
      if (value === 'wait') return sleep(60_000, 0, request).catch(() => context.publish('out', request.signal.reason.code));
    }`;
  const { router } = await startHandler(source, { data: flags });
  const out = collectMessages(router, 'out');
  const controller = new AbortController();
  const waiting = router.request('work', 'wait', { signal: controller.signal });
  await waitUntil(() => expect(out).toHaveLength(1));
  controller.abort();
  await expect(waiting).rejects.toThrow();
  await waitUntil(() => expect(getValues(out)).toEqual(['wait', 'ERR_CANCELLED']));

  await router.send('work', 'block');
  await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
  await expect(router.request('work', 'late', { timeout: 10 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  const expiredAt = Date.now();
  await waitUntil(() => expect(Date.now()).toBeGreaterThan(expiredAt + 100));
  release(flags);
  await router.close();
  expect(getValues(out).slice(2)).toEqual(['block']);
});

test('while the pool is full, no more requests start', async () => {
  const flags = createSharedFlags();
  const source = `let flags; export const setup = ({ data }) => { flags = data; }; export default (bytes) => (block(flags), bytes[0])`;
  const { router } = await startHandler(source, { data: flags, maxQueuedBytes: 3000 });
  const calls = range(20).map((n) => router.request('work', Buffer.alloc(1000, n)));
  expect([router.stats().workers.pending, router.stats().requests.started]).toEqual([3, 3]);
  release(flags);
  expect(await Promise.all(calls)).toEqual(range(20));
});

test('closing a handler finishes its jobs and tears its threads down', async () => {
  const source = `
    let count = 0;
    export default async () => { await sleep(1); count++; return () => 'nobody gets this'; };
    export const teardown = ({ publish }) => publish('out', count);`;
  for (const closesRouter of [false, true]) {
    const { router, handle } = await startHandler(source);
    const out = collectMessages(router, 'out');
    for (const n of range(50)) await router.send('work', n);
    await (closesRouter ? router : handle).close();
    expect([getValues(out), router.errors, router.stats().workers.pools]).toEqual([[50], [], 0]);
  }
});

test('a module that fails to load rejects ready and queued requests, and releases the target', async () => {
  const router = createTestRouter();
  const handle = router.handle('work', { worker: './no-such-worker.js', threads: 1 });
  const early = router.request('work', 1).catch((error) => error);
  await expect(handle.ready).rejects.toMatchObject({ cause: { code: 'ERR_MODULE_NOT_FOUND' } });
  expect(await early).toMatchObject({ code: 'ERR_WORKER_START' });
  await waitUntil(() => expect(router.stats().requests.handlers).toBe(0));
});

test('a request that is aborted or expires while it waits for a thread never starts, and is counted', async () => {
  const flags = createSharedFlags();
  const source = `
    let flags;
    export const setup = ({ data }) => { flags = data; };
    export default (value) => (block(flags), value)`;
  const { router } = await startHandler(source, { data: flags, concurrency: 8 });
  const first = router.request('work', 'first');
  await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
  const controller = new AbortController();
  const aborted = range(3).map((n) => router.request('work', n, { signal: controller.signal }));
  const late = router.broadcast('work', 'late', { timeout: 50 });
  controller.abort();
  await Promise.allSettled([...aborted, late]);
  await setTimeout(2);
  release(flags);
  const later = range(40).map((n) => router.request('work', n));
  expect(await Promise.all([first, ...later])).toEqual(['first', ...range(40)]);
  expect([getBlockCount(flags), router.errors]).toEqual([41, []]);
  const { started, failed, dropped } = router.stats().requests;
  expect([started, failed, dropped.cancelled + dropped.expired]).toEqual([41, 0, 4]);
});
