import { expect, test } from 'vitest';
import { createSharedFlags, getBlockCount, getValues, range, release, subscribeWorker, waitUntil } from './support.js';

const ECHO_BATCH = `export default (messages, { publish }) => publish('out', messages.map(({ value }) => value))`;
const NO_TIMEOUT_MS = 600_000;

test('a worker gets full batches, and close() delivers the partial one', async () => {
  const { router, sub, out } = await subscribeWorker(ECHO_BATCH, { batch: { size: 4, maxWait: NO_TIMEOUT_MS } });
  for (const index of range(10)) router.publish('in.a', index);
  await waitUntil(() => expect(out).toHaveLength(2));
  await waitUntil(() => expect([sub.delivered, sub.queued, router.stats().workers.pending]).toEqual([8, 2, 2]));
  await router.close();
  expect(getValues(out)).toEqual([
    [0, 1, 2, 3],
    [4, 5, 6, 7],
    [8, 9],
  ]);
  expect(sub.delivered).toBe(10);
});

test('a partial batch is delivered after maxWait, and keeps filling while the thread is busy', async () => {
  const flags = createSharedFlags();
  const source = `export default (messages, { data, publish }) => { block(data); publish('out', messages.length); }`;
  const { router, out } = await subscribeWorker(source, { batch: { size: 100, maxWait: 0 }, data: flags });
  router.publish('in.a', 0);
  await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
  for (const index of range(5)) {
    router.publish('in.a', index);
    await new Promise((resolve) => setTimeout(resolve, 1));
  }
  release(flags);
  await waitUntil(() => expect(getValues(out)).toEqual([1, 5]));
  await router.flush();
  expect(router.stats().workers).toMatchObject({ pending: 0, pendingBytes: 0 });
});

test('each key stays in order, and its calls never overlap', async () => {
  const source = `const runningKeys = new Set();
    export default async (messages, { publish, thread }) => {
      const keys = new Set(messages.map(({ value }) => value.user));
      if (!keys.isDisjointFrom(runningKeys)) throw new Error('overlap');
      for (const key of keys) runningKeys.add(key);
      await sleep(messages[0].value.index % 3);
      for (const { value } of messages) publish('out', { ...value, thread });
      for (const key of keys) runningKeys.delete(key);
    }`;
  const options = { key: 'user', threads: 2, concurrency: 3, batch: { size: 7 } };
  const { router, out, failures } = await subscribeWorker(source, options);
  for (const index of range(1000)) if (!router.publish('in.a', { user: index % 20, index })) await router.flush();
  await router.close();
  expect(failures).toEqual([]);
  for (const user of range(20)) {
    const values = getValues(out).filter((value) => value.user === user);
    expect(values).toEqual(range(50).map((round) => ({ user, index: round * 20 + user, thread: values[0].thread })));
  }
});

test.each([`throw new Error('bad')`, 'process.exit(1)'])('after %s, only that batch fails', async (statement) => {
  const source = `export default (messages, { publish }) => {
    if (messages[0].value === 3) ${statement};
    for (const { value } of messages) publish('out', value);
  }`;
  const { router, sub, out, failures } = await subscribeWorker(source, { batch: { size: 3 } });
  for (const index of range(9)) router.publish('in.a', index);
  await router.flush();
  expect(getValues(out)).toEqual([0, 1, 2, 6, 7, 8]);
  expect(failures).toMatchObject([{ message: { value: 3 } }]);
  expect([sub.delivered, sub.failed, sub.queued]).toEqual([9, 3, 0]);
});

test.each([{ maxQueued: 40 }, { maxQueuedBytes: 4000 }])(
  'a batch larger than %o does not stall its producer',
  async (limits) => {
    const { router, out } = await subscribeWorker(ECHO_BATCH, {
      batch: { size: 1000, maxWait: NO_TIMEOUT_MS },
      ...limits,
    });
    const producer = router.createProducer({ name: 'source' });
    for (const index of range(500)) if (!producer.publish('in.a', index)) await producer.flush();
    await router.close();
    expect(getValues(out).flat()).toEqual(range(500));
  },
);

test('a lossy subscription fills its batches from the backlog', async () => {
  const options = { batch: { size: 50, maxWait: NO_TIMEOUT_MS }, overflow: 'drop-oldest' };
  const { router, out } = await subscribeWorker(ECHO_BATCH, options);
  for (const index of range(1010)) router.publish('in.a', index);
  await router.close();
  expect(getValues(out).flat()).toEqual(range(1010));
  expect(out).toHaveLength(21);
});

test('unsubscribe() counts a partial batch as dropped', async () => {
  const { router, sub, out } = await subscribeWorker(ECHO_BATCH, { batch: { size: 10, maxWait: NO_TIMEOUT_MS } });
  for (const index of range(3)) router.publish('in.a', index);
  sub.unsubscribe();
  await router.close();
  expect([out.length, sub.dropped, sub.queued]).toEqual([0, 3, 0]);
});
