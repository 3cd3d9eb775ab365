import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { catchError, createTestRouter, getValues, nextIteration, range, runProgram } from './support.js';

const ONE_HOUR_MS = 3_600_000;
const createBatch = (size) => ({ size, maxWait: ONE_HOUR_MS });

function publishRange(router, count) {
  return range(count).map((index) => router.publish('row', index));
}

const SUBSCRIBERS = {
  handler: (router, onBatch, options) => router.subscribe('*', onBatch, options),
  loop(router, onBatch, options) {
    const subscription = router.subscribe('*', options);
    void (async () => {
      for await (const messages of subscription) await onBatch(messages);
    })();
    return subscription;
  },
};

describe.each(Object.entries(SUBSCRIBERS))('a %s with batch', (_name, subscribe) => {
  function collectBatches(router, options, blocker?) {
    const batches = [];
    const onBatch = async (messages) => {
      await (blocker ?? nextIteration());
      batches.push(getValues(messages));
    };
    return { batches, subscription: subscribe(router, onBatch, options) };
  }

  test('receives full batches, and the partial one before close resolves', async () => {
    const router = createTestRouter();
    const { batches, subscription } = collectBatches(router, { batch: createBatch(3) });
    publishRange(router, 7);
    expect([subscription.delivered, subscription.queued, router.stats().pending]).toEqual([3, 4, 7]);
    await vi.waitFor(() => expect(batches).toHaveLength(2));
    await router.close();
    expect(batches).toEqual([[0, 1, 2], [3, 4, 5], [6]]);
    expect(router.stats()).toMatchObject({ delivered: 7, pending: 0 });
  });

  test('receives a partial batch after 100 ms by default', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const router = createTestRouter();
    const { subscription } = collectBatches(router, { batch: { size: 10 } });
    router.publish('row', 0);
    vi.advanceTimersByTime(99);
    router.publish('row', 1);
    expect(subscription.delivered).toBe(0);
    vi.advanceTimersByTime(1);
    expect(subscription.delivered).toBe(2);
  });

  test.each([
    [1000, { maxQueued: 8 }],
    [1000, { maxQueued: 1 }],
    [1000, { maxQueuedBytes: 4096 }],
    [12, { maxQueued: 40 }],
  ])('of size %i under %o neither stalls a producer nor drops', async (size, limits) => {
    const router = createTestRouter();
    const { batches } = collectBatches(router, { batch: createBatch(size), ...limits });
    // Disables the timeout after which a producer resumes above the low-water mark.
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    for (const index of range(300)) if (!router.publish('row', index)) await router.flush();
    vi.useRealTimers();
    await router.close();
    expect(batches.flat()).toEqual(range(300));
  });

  test.each([
    ['drop-oldest', [6, 7, 8, 9], { overflow: 4 }],
    ['latest', [8, 9], { superseded: 6 }],
  ])('applies %s while it is busy', async (overflow, expected, dropped) => {
    const router = createTestRouter();
    const { promise, resolve } = Promise.withResolvers();
    const { batches } = collectBatches(router, { batch: createBatch(2), maxQueued: 4, overflow }, promise);
    for (const index of range(10)) expect(router.publish(`row.${index % 2}`, index)).toBe(true);
    resolve();
    await router.close();
    expect(batches.flat()).toEqual([0, 1, ...expected]);
    expect(router.stats().dropped).toMatchObject(dropped);
  });

  test('receives the replay without waiting, and then live messages', async () => {
    const router = createTestRouter({ topics: { row: { retain: 5 } } });
    publishRange(router, 5);
    const { batches } = collectBatches(router, { batch: createBatch(3), replay: 5 });
    router.publish('row', 5);
    await vi.waitFor(() => expect(batches).toHaveLength(2));
    await router.close();
    expect(batches).toEqual([[0, 1, 2], [3, 4], [5]]);
  });

  test('drops and counts a partial batch when its signal aborts', async () => {
    const router = createTestRouter();
    const controller = new AbortController();
    const { batches, subscription } = collectBatches(router, { batch: createBatch(3), signal: controller.signal });
    publishRange(router, 2);
    controller.abort();
    await router.close();
    expect([batches, subscription.dropped]).toEqual([[], 2]);
  });

  test('still receives batches of what other handlers publish during close', async () => {
    const router = createTestRouter();
    const { batches } = collectBatches(router, { batch: createBatch(10) });
    router.subscribe('start', () => publishRange(router, 3), { batch: createBatch(10) });
    router.publish('start', 'start');
    await router.close();
    expect(batches.flat()).toEqual(['start', 0, 1, 2]);
    expect(batches.at(-1).slice(-3)).toEqual([0, 1, 2]);
  });
});

test('concurrency counts calls, and a failed call counts its messages and is reported once', async () => {
  const contexts = [];
  const router = createTestRouter({ onError: (_error, { message }) => contexts.push(message.value) });
  const handler = async (messages) => {
    messages.length = 0;
    await nextIteration();
    throw new Error('The sink is unavailable');
  };
  const subscription = router.subscribe('row', handler, { batch: createBatch(2), concurrency: 2 });
  publishRange(router, 6);
  expect(subscription.delivered).toBe(4);
  await router.close();
  expect([subscription.failed, contexts]).toEqual([6, [0, 2, 4]]);
});

test('a batch handler runs in no context of a publisher or of the subscriber', async () => {
  const router = createTestRouter();
  const storage = new AsyncLocalStorage();
  const stores = [];
  storage.run('subscriber', () =>
    router.subscribe('row', () => stores.push(storage.getStore()), { batch: { size: 2 } }),
  );
  storage.run('publisher', () => publishRange(router, 3));
  await storage.run('closer', () => router.close());
  expect(stores).toEqual([undefined, undefined]);
});

test('an iterator yields its partial batch after unsubscribe, and before an overflow error', async () => {
  const router = createTestRouter();
  const ended = router.subscribe('row', { batch: createBatch(10) });
  const overflowed = router.subscribe('row', { batch: createBatch(3), maxQueued: 4 });
  const pending = ended.next();
  publishRange(router, 5);
  ended.unsubscribe();
  expect(getValues((await pending).value)).toEqual(range(5));
  expect((await ended.next()).done).toBe(true);
  expect(getValues((await overflowed.next()).value)).toEqual([0, 1, 2]);
  expect(getValues((await overflowed.next()).value)).toEqual([3]);
  await expect(overflowed.next()).rejects.toMatchObject({ code: 'ERR_OVERFLOW' });
});

test('a subscriber terminal takes batch, and its handler may await close', async () => {
  const router = createTestRouter();
  const { promise, resolve } = Promise.withResolvers();
  const handler = async (messages) => {
    await router.close();
    resolve(getValues(messages));
  };
  router
    .terminal({ standpoint: 'subscriber', name: 'sink', address: '[row]' })
    .subscribe(handler, { batch: { size: 2 } });
  publishRange(router, 2);
  expect(await promise).toEqual([0, 1]);
});

test('a partial batch keeps the process alive until it is delivered', async () => {
  const { stdout } = await runProgram(`
    const router = createRouter();
    router.subscribe('row', (messages) => console.log(String(messages.length)), { batch: { size: 10 } });
    router.publish('row', 1);`);
  expect(stdout).toBe('1\n');
});

test.each([5, null, {}, { size: 0 }, { size: 2 ** 21 }, { size: 1, maxWait: -1 }, { size: 1, wait: 1 }])(
  'batch: %o is rejected',
  (batch) => expect(catchError(() => createTestRouter().subscribe('row', { batch })).code).toBe('ERR_ARGUMENT'),
);
