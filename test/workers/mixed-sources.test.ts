// One slow subscription is fed by a producer that waits and by a source that cannot.

import { expect, test } from 'vitest';
import { createModuleUrl, createSharedFlags, createTestRouter, ECHO, range, release, waitUntil } from './support.js';

const PADDING = 'x'.repeat(30_000);

function createSources() {
  const router = createTestRouter({ onError() {} });
  return { router, paced: router.createProducer(), unpaced: router.createProducer({ canWait: false }) };
}

/** Subscribes a handler that blocks until `resolve` is called, and collects the values that are numbers. */
function subscribeStalled(router, pattern, options) {
  const { promise, resolve } = Promise.withResolvers();
  const numbers = [];
  const collect = ({ value }) => {
    if (typeof value === 'number') numbers.push(value);
    return promise;
  };
  return { subscription: router.subscribe(pattern, collect, options), numbers, resolve };
}

test.each([{ maxQueued: 10 }, { maxQueuedBytes: 1 << 20 }])(
  'with %j, a queue that an unpaced source has filled accepts the message of a waiting producer',
  async (limits) => {
    const { router, paced, unpaced } = createSources();
    const { subscription, resolve } = subscribeStalled(router, 'in', limits);
    for (const _ of range(100)) unpaced.publish('in', Buffer.from(PADDING));
    const { dropped } = subscription;
    expect(dropped).toBeGreaterThan(0);
    expect([paced.publish('in', Buffer.alloc(700_000)), subscription.dropped]).toEqual([false, dropped]);
    resolve();
    await router.close();
    expect(subscription.delivered).toBe(101 - dropped);
  },
);

test('the reserve is half of the limit, and exists only while the queue has unpaced input', async () => {
  const { router, paced, unpaced } = createSources();
  const { subscription, resolve } = subscribeStalled(router, 'in', { maxQueued: 10 });
  for (const index of range(20)) unpaced.publish('in', index);
  for (const index of range(20)) paced.publish('in', index);
  expect(subscription.queued).toBe(15);
  resolve();
  await waitUntil(() => expect(router.stats().pending).toBe(0));
  for (const index of range(20)) paced.publish('in', index);
  expect(subscription.queued).toBe(10);
});

test('a pool that an unpaced source has filled accepts the message of a waiting producer', async () => {
  const { router, paced, unpaced } = createSources();
  const flags = createSharedFlags();
  const worker = createModuleUrl('export default (_, { data }) => block(data)');
  const subscription = router.subscribe('in', { worker, threads: 1, maxQueued: 10, data: flags });
  await subscription.ready;
  for (const index of range(30)) unpaced.publish('in', index);
  expect([paced.publish('in', 0), subscription.dropped]).toEqual([false, 20]);
  release(flags);
  await router.close();
  expect(subscription.delivered).toBe(11);
});

test('behind a worker, a waiting producer loses nothing while an unpaced source overflows the subscription', async () => {
  const { router, paced, unpaced } = createSources();
  await router.subscribe('in', { worker: createModuleUrl(ECHO), threads: 1, maxQueuedBytes: 8 << 20 }).ready;
  const fast = router.subscribe('out', () => {});
  const { subscription, numbers, resolve } = subscribeStalled(router, 'out.*', { maxQueued: 100 });
  for (const index of range(100)) paced.publish('in', index);
  await waitUntil(() => expect(fast.delivered).toBe(52));
  for (const _ of range(230)) unpaced.publish('in', PADDING);
  await waitUntil(() => expect(fast.delivered).toBe(330));

  // The pool is empty, so only the stalled subscription can make the producer wait.
  expect(paced.publish('in', 100)).toBe(false);
  await expect(paced.flush({ timeout: 20 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT', subscriptions: ['out.*'] });

  // The last message is behind more unpaced input than the subscription's reserve holds.
  const { dropped } = subscription;
  for (const _ of range(230)) unpaced.publish('in', PADDING);
  router.createProducer().publish('in', 101);
  await waitUntil(() => expect(subscription.dropped).toBeGreaterThan(dropped + 50));
  resolve();
  await router.close();
  expect([numbers, fast.delivered]).toEqual([range(102), 562]);
});
