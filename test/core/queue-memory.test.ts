import { lwes } from 'hotrail';
import mqemitter from 'hotrail/mqemitter';
import { describe, expect, test } from 'vitest';
import { createText, MIB, measureLiveBytes } from '../support/memory.js';
import { collectMessages, createBlockingHandler, createTestRouter, nextIteration, range } from './support.js';

const LIMIT_BYTES = 4 * MIB;

/** Each publishes several times `LIMIT_BYTES` of live memory. */
const WORKLOADS = {
  numbers: [100_000, (index) => ['a', index]],
  headers: [300, () => ['a', 0, { headers: { trace: createText() } }]],
  topics: [30_000, () => [`a.${createText(800)}`, 0]],
  'sliced strings': [300, (index) => [`a.${index}`, createText().slice(0, 100)]],
  'Buffer views': [300, (index) => [`a.${index}`, Buffer.alloc(65_536).subarray(0, 10)]],
};

describe.each(Object.keys(WORKLOADS))('with %s, memory stays within twice the limit', (name) => {
  const [count, createArguments] = WORKLOADS[name];

  test.each(['error', 'drop-oldest', 'latest'])("of a subscription under overflow '%s'", async (overflow) => {
    const router = createTestRouter({ retain: 0 });
    const options = { overflow, maxQueued: 2 ** 20, maxQueuedBytes: LIMIT_BYTES };
    const subscription = router.subscribe('a.*', createBlockingHandler().handler, options);
    for (const index of range(count)) router.publish(...createArguments(index));
    const fullBytes = await measureLiveBytes();
    expect(subscription.delivered + subscription.queued + subscription.dropped).toBe(count);
    subscription.unsubscribe();
    expect(fullBytes - (await measureLiveBytes())).toBeLessThan(2 * LIMIT_BYTES);
  });
});

test('nested messages are bounded in bytes, with false first and every drop counted', () => {
  const router = createTestRouter({ maxNestedBytes: 10.5 * MIB });
  const received = collectMessages(router, 'chunk');
  let results;
  router.subscribe('file', () => {
    results = range(15).map(() => router.publish('chunk', Buffer.alloc(MIB)));
  });
  router.publish('file', 0);
  expect([results.indexOf(false), received.length, router.stats().dropped.nested]).toEqual([5, 10, 5]);
  expect(router.errors).toMatchObject([{ code: 'ERR_OVERFLOW' }]);
});

test('a queued LWES event does not keep the slab of its neighbours alive', async () => {
  const router = createTestRouter();
  const rare = router.subscribe('lwes.Rare');
  router.subscribe('lwes.Common', () => {});
  const { port } = await lwes.listen(router, { port: 0 });
  const emitter = await lwes.createEmitter({ port });
  emitter.emit('Common', { text: createText(1000) });
  emitter.emit('Rare', { id: 'x' });
  await emitter.close();
  await expect.poll(() => rare.queued).toBe(1);
  const { value: message } = await rare.next();
  expect(message.value.bytes.buffer.byteLength).toBeLessThan(256);
});

test("mqemitter's queue is bounded in bytes", () => {
  const emitter = mqemitter({ concurrency: 1, maxQueuedBytes: 3.5 * MIB }).on('a', (_message, _done) => {});
  const errors = [];
  for (const _ of range(6)) emitter.emit({ topic: 'a', payload: Buffer.alloc(MIB) }, (error) => errors.push(error));
  expect([emitter.length, emitter.refused]).toEqual([3, 2]);
  expect(errors).toMatchObject(Array(2).fill({ code: 'ERR_LIMIT', limit: 'maxQueuedBytes' }));
});

test.each(['handler', 'loop'])('a long replay to a %s lets the event loop run, and keeps its order', async (kind) => {
  const router = createTestRouter();
  for (const index of range(2000)) router.publish(`a.${String(index).padStart(4, '0')}`, index);
  const values = [];
  const handler = ({ value }) => {
    for (const endTime = performance.now() + 0.02; performance.now() < endTime;);
    values.push(value);
  };
  if (kind === 'handler') router.subscribe('a.*', handler, { replay: true });
  else {
    (async () => {
      for await (const message of router.subscribe('a.*', { replay: true })) handler(message);
    })();
  }
  await nextIteration();
  expect(values.length).toBeLessThan(2000);
  router.publish('a.live', 2000);
  await router.close();
  expect(values).toEqual(range(2001));
});
