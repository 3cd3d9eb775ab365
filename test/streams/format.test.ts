import { createMemoryBus, createRouter, lwes } from 'hotrail';
import { expect, onTestFinished, test } from 'vitest';
import { getPartition } from '#internal/streams/partitioner.js';
import { readVectors } from '../support/vectors.js';
import { collect, readAll, waitForCount } from './behavior/harness.js';

const VECTORS = readVectors('streams');

async function setUp() {
  const transport: any = createMemoryBus().transport();
  const router = createRouter({ transport });
  onTestFinished(() => router.close());
  return { router, storage: await transport.openStreams() };
}

test.each<any>(VECTORS.keys)('the partition of the key $key is its CRC-32 modulo the partition count', (vector) => {
  const { key, partitionOf16, partitionOf7 } = vector;
  const partitions = [getPartition(key, 16), getPartition(Buffer.from(key), 16), getPartition(key, 7)];
  expect(partitions).toEqual([partitionOf16, partitionOf16, partitionOf7]);
});

test('a key is the same as a property, an attribute, a number or a topic', async () => {
  const { router } = await setUp();
  const [byUser, byTopic] = [await router.openStream('users', { key: 'user' }), await router.openStream('topics')];
  const view = lwes.view(lwes.encode('Event', { user: 7 }));
  for (const value of [{ user: 7 }, { user: 7n }, { user: '7' }, view]) byUser.publish('event', value);
  byTopic.publish('7', 'any');
  await router.flush();
  const { partitionOf16 } = VECTORS.keys.find(({ key }) => key === '7');
  const messages = [...(await readAll(byUser)), ...(await readAll(byTopic))];
  expect(messages.map(({ partition }) => partition)).toEqual(Array(5).fill(partitionOf16));
});

test('format 1 is read whole', async () => {
  const { router, storage } = await setUp();
  const log = await storage.open('events', {
    id: 'abc',
    partitionCount: 1,
    maxBytes: 1 << 20,
    metadata: VECTORS.metadata,
  });
  await log.append('writer', 1, [{ partition: 0, messageCount: 4, bytes: Buffer.from(VECTORS.record, 'hex') }]);
  await log.writeDocument('main', VECTORS.group, 0);
  const stream = await router.openStream('events', { key: 'user' });
  const all = await readAll(stream);
  expect(all).toMatchObject([
    {
      id: 'abc-7add280b-1-0',
      topic: 'ad.click',
      value: { user: 'é', price: 1.5 },
      timestamp: 1000,
      headers: { trace: '1' },
      type: 'Click',
    },
    { id: 'abc-7add280b-1-1', topic: 'log', value: 'text', timestamp: 2000 },
    { id: 'abc-7add280b-1-2', topic: 'raw', value: Buffer.from([0, 255]), timestamp: 3000 },
    { id: 'abc-7add280b-1-3', topic: 'lwes.Ad', timestamp: 4000 },
  ]);
  expect(all[3].value.get('user')).toBe('a');
  const { messages } = collect(stream);
  await waitForCount(messages, 3);
  expect(messages.map(({ id, attempt }) => [id, attempt])).toEqual([
    ['abc-7add280b-1-1', 3],
    ['abc-7add280b-1-2', 1],
    ['abc-7add280b-1-3', 1],
  ]);
});

test('a compressed record of format 1 is read whole', async () => {
  const { router, storage } = await setUp();
  const config = { id: 'abc', partitionCount: 1, maxBytes: 1 << 20, metadata: VECTORS.metadata };
  const log = await storage.open('events', config);
  const bytes = Buffer.from(VECTORS.compressedRecord, 'hex');
  await log.append('writer', 1, [{ partition: 0, messageCount: 2, bytes }]);
  expect(await readAll(await router.openStream('events'))).toMatchObject([
    { topic: 'log', value: 'ab'.repeat(1024), timestamp: 1000 },
    { topic: 'ad.click', value: { user: 'é' }, timestamp: 2000 },
  ]);
});

test('a stream of a newer format is not opened', async () => {
  const { router, storage } = await setUp();
  await storage.open('events', { id: 'abc', partitionCount: 1, maxBytes: 1 << 20, metadata: '{"version":2}' });
  await expect(router.openStream('events')).rejects.toMatchObject({ code: 'ERR_STREAM_CORRUPT' });
});
