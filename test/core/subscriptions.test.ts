import { getEventListeners } from 'node:events';
import { ClosedError, OverflowError, TimeoutError } from 'hotrail';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import {
  collectMessages,
  createBlockingHandler,
  createTestRouter,
  getValues,
  nextIteration,
  range,
} from './support.js';

const publishAll = (router, values, topic = 'a') => values.map((value) => router.publish(topic, value));

async function readInto(values, stream) {
  for await (const { value } of stream) values.push(value);
  return values;
}

describe('ending a subscription', () => {
  test('unsubscribe(pattern) ends every subscription with exactly that pattern', () => {
    const router = createTestRouter();
    const subscriptions = ['a.*', 'a.*', 'a.b', '[a>'].map((pattern) => router.subscribe(pattern, () => {}));
    expect(['*', 'a.*', 'a.*'].map((pattern) => router.unsubscribe(pattern))).toEqual([false, true, false]);
    expect(subscriptions.map(({ active }) => active)).toEqual([false, false, true, true]);
    router.subscribeMeta('a.b', () => {});
    expect([router.unsubscribeMeta('a.b'), router.unsubscribeMeta('a.b')]).toEqual([true, false]);
    expect(subscriptions[2].active).toBe(true);
  });

  test('by a signal, whose listener is then removed', async () => {
    const router = createTestRouter();
    const controller = new AbortController();
    const { signal } = controller;
    router.subscribe('a', () => {}, { signal }).unsubscribe();
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    const received = collectMessages(router, 'a', { signal });
    const reading = readInto([], router.subscribe('a', { signal }));
    router.publish('a', 1);
    controller.abort();
    router.publish('a', 2);
    expect([getValues(received), await reading]).toEqual([[1], [1]]);
    expect(router.subscribe('a', { signal }).active).toBe(false);
    expect(router.stats().subscriptions).toBe(0);
  });

  test('one signal can end many subscriptions without a warning', async () => {
    const router = createTestRouter();
    const warnings = [];
    const recordWarning = (warning) => warnings.push(warning);
    process.on('warning', recordWarning);
    const controller = new AbortController();
    for (const index of range(100)) router.subscribe(`a.${index}`, () => {}, { signal: controller.signal });
    await nextIteration();
    process.off('warning', recordWarning);
    controller.abort();
    expect([warnings, router.stats().subscriptions]).toEqual([[], 0]);
  });

  test('by disposal, which counts the queued messages as dropped', () => {
    const router = createTestRouter();
    const stream = router.subscribe('a');
    publishAll(router, [1, 2]);
    stream[Symbol.dispose]();
    expect(stream).toMatchObject({ active: false, dropped: 2, queued: 0 });
    expect(router.stats().dropped.unsubscribed).toBe(2);
  });
});

describe('an iterator', () => {
  test('yields its queued messages after unsubscribe, then ends', async () => {
    const router = createTestRouter();
    const stream = router.subscribe('a');
    publishAll(router, [1, 2, 3]);
    stream.unsubscribe();
    router.publish('a', 4);
    expect(await readInto([], stream)).toEqual([1, 2, 3]);
  });

  test('ends with its loop, and serves waiting readers in order', async () => {
    const router = createTestRouter();
    const stream = router.subscribe('a');
    const steps = [stream.next(), stream.next()];
    publishAll(router, [1, 2, 3, 4]);
    expect((await Promise.all(steps)).map((step) => step.value.value)).toEqual([1, 2]);
    for await (const _ of stream) break;
    expect(stream).toMatchObject({ active: false, delivered: 3, dropped: 1 });
  });

  test('throws after the messages that precede the first drop', async () => {
    const router = createTestRouter();
    const stream = router.subscribe('a', { maxQueued: 4 });
    const healthy = collectMessages(router, 'a');
    expect(publishAll(router, range(6)).slice(0, 4)).toEqual([true, true, false, false]);
    const values = [];
    await expect(readInto(values, stream)).rejects.toThrow(OverflowError);
    expect([values, stream.dropped, healthy.length]).toEqual([range(4), 2, 6]);
  });
});

describe('an async handler', () => {
  test.for([1, 3])('has at most %i calls in flight, started in order', async (concurrency) => {
    const router = createTestRouter();
    const { received, handler, release, releaseAll } = createBlockingHandler();
    const subscription = router.subscribe('a', handler, concurrency > 1 ? { concurrency } : undefined);
    publishAll(router, range(8));
    expect([received, subscription.queued, router.stats().pending]).toEqual([range(concurrency), 8 - concurrency, 8]);
    await release();
    expect(received).toEqual(range(concurrency + 1));
    await releaseAll();
    expect([received, router.stats().pending]).toEqual([range(8), 0]);
  });

  test.for([
    ['error', [0, 1, 2], 1],
    ['drop-oldest', [0, 4, 5], 0],
  ])("overflows by '%s'", async ([overflow, expected, errors]) => {
    const router = createTestRouter();
    const { received, handler, releaseAll } = createBlockingHandler();
    const subscription = router.subscribe('a', handler, { maxQueued: 2, overflow });
    publishAll(router, range(6));
    await releaseAll();
    expect([received, subscription.dropped, router.stats().dropped.overflow]).toEqual([expected, 3, 3]);
    expect(router.errors).toEqual(Array(errors).fill(expect.any(OverflowError)));
    router.publish('a', 9);
    expect(received.at(-1)).toBe(9);
    await releaseAll();
  });

  test("under 'latest' gets the newest value of each topic, in the order first skipped", async () => {
    const router = createTestRouter();
    const { received, handler, releaseAll } = createBlockingHandler();
    router.subscribe('?', handler, { overflow: 'latest' });
    for (const value of ['a1', 'b1', 'a2', 'b2', 'c1', 'a3']) expect(router.publish(value[0], value)).toBe(true);
    await releaseAll();
    expect([received, router.stats().dropped.superseded]).toEqual([['a1', 'b2', 'a3', 'c1'], 2]);
  });

  test('has a queue that is bounded in bytes too', () => {
    const router = createTestRouter();
    const subscription = router.subscribe('a', createBlockingHandler().handler, { maxQueuedBytes: 10_000 });
    publishAll(router, Array(6).fill(Buffer.alloc(4000)));
    expect(subscription).toMatchObject({ delivered: 1, queued: 2, dropped: 3 });
  });
});

describe('backpressure', () => {
  test('a long loop that ignores false loses nothing, inside a handler or outside', async () => {
    const router = createTestRouter();
    const subscription = router.subscribe('row', async () => {});
    const publishBurst = () => range(100_000).map((value) => router.publish('row', value));
    router.subscribe('file', publishBurst);
    expect(publishBurst().indexOf(false)).toBe(32_769);
    router.publish('file', 0);
    await router.close();
    expect([subscription.delivered, router.errors]).toEqual([200_000, []]);
  });

  test('a queue releases the size that it recorded, even if the value was transferred', async () => {
    const router = createTestRouter();
    const stream = router.subscribe('a', { maxQueuedBytes: 2000 });
    router.publish('a', 0);
    for (const _ of range(10)) {
      const bytes = new Uint8Array(400);
      router.publish('a', bytes);
      structuredClone(bytes, { transfer: [bytes.buffer] });
      await stream.next();
    }
    expect(stream.dropped).toBe(0);
  });

  test('publishers that flush on false lose nothing', async () => {
    const router = createTestRouter();
    const handled = [];
    router.subscribe('a', ({ value }) => nextIteration().then(() => handled.push(value)), { maxQueued: 16 });
    const reading = readInto([], router.subscribe('a', { maxQueued: 16 }));
    await Promise.all(
      range(3).map(async () => {
        for (const value of range(500)) if (!router.publish('a', value)) await router.flush();
      }),
    );
    await router.close();
    expect([handled.length, (await reading).length, router.errors]).toEqual([1500, 1500, []]);
  });

  async function publishOnFakeTime(router, count, milliseconds) {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const publishing = (async () => {
      for (const value of range(count)) if (!router.publish('a', value)) await router.flush();
    })();
    await Promise.all([publishing, vi.advanceTimersByTimeAsync(milliseconds)]);
  }

  test('a very slow consumer paces the publisher, and no flush times out', async () => {
    const router = createTestRouter();
    const slow = router.subscribe('a', () => new Promise((resolve) => setTimeout(resolve, 3000)), { maxQueued: 100 });
    await publishOnFakeTime(router, 150, 500_000);
    expect(slow).toMatchObject({ delivered: 150, dropped: 0 });
  });

  test('a consumer that stalls for 20 s blocks the publisher, and loses nothing', async () => {
    const router = createTestRouter();
    const handler = ({ value }) => new Promise((resolve) => setTimeout(resolve, value === 0 ? 20_000 : 1));
    const stalled = router.subscribe('a', handler, { maxQueued: 8 });
    await publishOnFakeTime(router, 100, 25_000);
    expect([stalled.delivered, stalled.dropped, router.errors]).toEqual([100, 0, []]);
  });
});

describe('once', () => {
  test('resolves to the next message, or a retained one', async () => {
    const router = createTestRouter();
    const next = router.once('a.*');
    publishAll(router, [1, 2]);
    expect(await next).toMatchObject({ value: 1, retained: false });
    expect(await router.once('a', { replay: true })).toMatchObject({ value: 2, retained: true });
    expect(router.stats().subscriptions).toBe(0);
  });

  test('rejects on a timeout, a signal or a close', async () => {
    const router = createTestRouter();
    await expect(router.once('a', { timeout: 1 })).rejects.toThrow(TimeoutError);
    await expect(router.once('a', { signal: AbortSignal.abort('enough') })).rejects.toBe('enough');
    const rejected = expect(router.once('a')).rejects.toThrow(ClosedError);
    await router.close();
    await rejected;
  });
});
