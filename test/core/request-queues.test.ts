import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate } from 'node:timers/promises';
import { createMemoryBus } from 'hotrail';
import { expect, test } from 'vitest';
import { createTestRouter } from '../cluster/support.js';
import { MIB } from '../support/memory.js';
import { range } from '../support/range.js';

const TENANTS = ['a', 'b', 'c', 'd'];
const storage = new AsyncLocalStorage<string>();

async function readTenant() {
  const tenant = storage.getStore();
  await setImmediate();
  return [tenant, storage.getStore()];
}

const requestAsEachTenant = (router) =>
  Promise.all(TENANTS.map((tenant) => storage.run(tenant, () => router.request('job', tenant))));

test.each(['before', 'after'])("a queued request runs in its caller's context (handler added %s)", async (order) => {
  const router = createTestRouter();
  const addHandler = () => storage.run('owner', () => router.handle('job', readTenant, { concurrency: 1 }));
  if (order === 'before') addHandler();
  const replies = requestAsEachTenant(router);
  if (order === 'after') addHandler();
  expect(await replies).toEqual(TENANTS.map((tenant) => [tenant, tenant]));
});

test('a request from a transport runs in an empty context, even after a handler calls enterWith', async () => {
  const bus = createMemoryBus();
  const [caller, worker] = range(2).map(() => createTestRouter({ transport: bus.transport() }));
  const handler = (tenant) => {
    const inheritedTenant = storage.getStore();
    storage.enterWith(tenant);
    return inheritedTenant ?? 'none';
  };
  await storage.run('owner', () => worker.handle('job', handler)).ready;
  expect(await requestAsEachTenant(caller)).toEqual(TENANTS.map(() => 'none'));
});

test('queued requests are bounded by maxQueuedBytes, and the queue accepts more once it drains', async () => {
  const router = createTestRouter();
  const { promise, resolve } = Promise.withResolvers<void>();
  router.handle('job', () => promise, { concurrency: 1, maxQueuedBytes: 4 * MIB });
  const results = Promise.allSettled(range(8).map(() => router.request('job', Buffer.alloc(MIB))));
  resolve();
  expect((await results).map((result: any) => result.reason?.code)).toEqual([
    ...Array(5).fill(undefined),
    ...Array(3).fill('SERVER_BUSY'),
  ]);
  await Promise.all(range(5).map(() => router.request('job', Buffer.alloc(MIB))));
  expect(router.stats().requests.dropped.busy).toBe(3);
});

test('jobs with no handler are bounded in bytes, and every confirmed one runs under a smaller handler limit', async () => {
  const router = createTestRouter();
  const results = await Promise.allSettled(range(100).map(() => router.send('job', Buffer.alloc(MIB))));
  const confirmedCount = results.filter(({ status }) => status === 'fulfilled').length;
  expect(confirmedCount).toBe(32);
  expect(results.at(-1)).toMatchObject({ reason: { code: 'ERR_LIMIT', limit: 'maxQueuedBytes' } });
  let runCount = 0;
  router.handle('job', async () => void runCount++, { concurrency: 1, maxQueued: 1 });
  await setImmediate();
  await router.close();
  expect(runCount).toBe(confirmedCount);
});

test.each(['before', 'after'])(
  'a thread gets a queued value as it was at the call (handler added %s)',
  async (order) => {
    const router = createTestRouter();
    const worker = 'data:text/javascript,export default (row) => row.id';
    const addHandler = () => router.handle('job', { worker, threads: 1, concurrency: 1 });
    if (order === 'before') addHandler();
    const row = { id: 0 };
    const replies = [1, 2, 3].map((id) => router.request('job', Object.assign(row, { id })));
    row.id = -1;
    if (order === 'after') addHandler();
    expect(await Promise.all(replies)).toEqual([1, 2, 3]);
  },
);
