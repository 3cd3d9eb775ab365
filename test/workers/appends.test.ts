import { expect, test } from 'vitest';
import { blockAppends, fillStream, getCodes, readAll } from '../streams/behavior/harness.js';
import { setUpStream } from './stream-support.js';
import { collectMessages, createModuleUrl, getValues, range, waitUntil } from './support.js';

const APPEND = `export default ({ value }, { publish }) => publish('copy', value, { stream: 'target' })`;

test("a live worker's append reaches the stream and the subscribers, and flush() waits until it is durable", async () => {
  const { router, target } = await setUpStream();
  const copies = collectMessages(router, 'copy');
  const options = { timestamp: 5, type: 'T', headers: { a: 'b' } };
  const source = APPEND.replace('{ stream', `{ ...${JSON.stringify(options)}, stream`);
  router.subscribe('in', { worker: createModuleUrl(source), threads: 1 });
  for (const index of range(3)) router.publish('in', index);
  await router.flush();
  expect(router.stats().streams.target.appended).toBe(3);
  const expected = range(3).map((value) => ({ topic: 'copy', value, ...options }));
  expect(await readAll(target)).toMatchObject(expected);
  expect(copies).toMatchObject(expected);
});

test("a request handler's and a teardown's appends are durable after close()", async () => {
  const { router, openRouter } = await setUpStream();
  const worker = createModuleUrl(`let publish;
    export const setup = (context) => ({ publish } = context);
    export default (value) => publish('copy', value, { stream: 'target' });
    export const teardown = () => publish('copy', 'last', { stream: 'target' });`);
  router.handle('store', { worker, threads: 1 });
  await router.request('store', 'first');
  await router.close();
  expect(getValues(await readAll(await openRouter().openStream('target')))).toEqual(['first', 'last']);
});

test('a slow stream slows the producer that feeds the worker', async () => {
  const { router, target } = await setUpStream();
  const unblock = blockAppends(router, target);
  router.subscribe('in', { worker: createModuleUrl(APPEND), threads: 1, maxQueuedBytes: 4 << 20 });
  const producer = router.createProducer({ name: 'source' });
  const publishAll = async () => {
    for (const _ of range(280)) if (!producer.publish('in', Buffer.alloc(250_000))) await producer.flush();
  };
  const publishing = publishAll();
  await waitUntil(() => expect(router.stats().streams.target.bufferedBytes).toBeGreaterThan(16 << 20));
  expect(router.stats().producers.source.published).toBeLessThan(120);
  unblock();
  await publishing;
  await router.flush();
  expect(router.errors).toEqual([]);
  expect(router.stats().streams.target.appended).toBe(280);
});

test("a live worker's appends wait while their stream is full", async () => {
  const { router } = await setUpStream();
  const target = await router.openStream('target', { maxBytes: 65_536 });
  await fillStream(target);
  const subscription = router.subscribe('in', { worker: createModuleUrl(APPEND), threads: 1 });
  const values = range(200).map((index) => `${index}`.padEnd(1000));
  for (const value of values) router.publish('in', value);
  await waitUntil(() => expect([subscription.delivered, router.stats().workers.pending]).toEqual([200, 0]));
  const copies = [];
  target.subscribe('copy', ({ value }) => void copies.push(value), { group: 'main' });
  await waitUntil(() => expect(copies).toHaveLength(200));
  expect(copies).toEqual(values);
  expect(router.stats().dropped.refused).toBe(0);
});

test('an append to an unknown stream is counted and reported, and a stream that is not a name throws', async () => {
  const { router } = await setUpStream();
  const worker = createModuleUrl(`export default ({ value }, { publish }) => publish('copy', 1, { stream: value })`);
  router.subscribe('in', { worker, threads: 1 });
  for (const stream of ['unknown', 7]) router.publish('in', stream);
  await router.flush();
  expect(getCodes(router.errors)).toEqual(['ERR_STREAM_NOT_FOUND', 'ERR_ARGUMENT']);
  expect(router.stats().dropped.refused).toBe(1);
});
