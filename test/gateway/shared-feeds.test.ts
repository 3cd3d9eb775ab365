import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { EventLog } from '#internal/adapters/gateway/queues/event-log.js';
import { FeedTable } from '#internal/adapters/gateway/queues/feed-table.js';
import { ItemWriter } from '#internal/adapters/gateway/queues/item-writer.js';
import { LogReader } from '#internal/adapters/gateway/queues/log-reader.js';
import { SlabPool } from '#internal/adapters/gateway/slab-pool.js';
import { takeRecords } from '#internal/channels/lwes/record-backlog.js';
import { ByteBudget } from '#internal/common/byte-budget.js';
import { SharedPayload } from '#internal/common/shared-payload.js';
import { createMessage, NO_HEADERS } from '#internal/core/message.js';
import { serializeMessageValue, stringifyMessage } from '#internal/core/message-json.js';
import { packBatch } from '#internal/engine/kernels/record.js';
import { defaultEngine } from '#internal/engine/load.js';
import { createRecordView } from '#internal/lwes/view.js';
import { createValueFilters } from '../filters/support.js';
import { anyDatagram } from '../lwes/support.js';
import { range, setUp, waitUntil } from './harness.js';

const RECEIPT = { time: 1_700_000_000_123_456, address: [10, 1, 2, 3], port: 4000 };

test('each reader of a log gets the events since it opened, and the log frees what all have read', async () => {
  const operation = fc.oneof(
    fc.record({ size: fc.oneof(fc.nat(50), fc.constantFrom(16_381, 16_382, 40_000)), isPayload: fc.boolean() }),
    fc.record({ readerIndex: fc.nat(2), count: fc.integer({ min: 1, max: 4 }), isReopened: fc.nat(5) }),
  );
  await fc.assert(
    fc.property(fc.array(operation, { maxLength: 80, size: 'max' }), (operations) => {
      const budget = new ByteBudget(Infinity);
      const blocks = new Set();
      const pool = new SlabPool();
      const log = new EventLog({
        acquire(byteCount) {
          const block = pool.acquire(byteCount);
          blocks.add(block);
          return block;
        },
        release: (block) => blocks.delete(block) && pool.release(block),
      });
      const openReader = () => ({ reader: new LogReader(log), expected: [] });
      const clients = range(3).map(openReader);
      for (const [index, { size, isPayload, readerIndex, count, isReopened }] of operations.entries()) {
        if (size !== undefined) {
          const text = String(index % 10).repeat(size + 1);
          if (isPayload) log.appendPayload(new SharedPayload(Buffer.from(text), budget, () => {}));
          else log.append(Buffer.from(`${text},`), text.length + 1);
          for (const { expected } of clients) expected.push(text);
          continue;
        }
        const { reader, expected } = clients[readerIndex];
        const takenCount = Math.min(count, reader.payloadIndex ?? reader.count);
        expect(reader.count).toBe(expected.length);
        if (isReopened === 0) {
          reader.close();
          clients[readerIndex] = openReader();
        } else if (reader.payloadIndex === 0) {
          const payload = reader.takePayload();
          expect(String(payload.data)).toBe(expected.shift());
          payload.release();
        } else if (takenCount > 0) {
          const target = Buffer.alloc(reader.measureBytes(takenCount) + 2, ' ');
          reader.take(takenCount, target, 1);
          expect(String(target)).toBe(` ${expected.splice(0, takenCount).join()} `);
        }
        const backlogBytes = Math.max(...clients.map(({ reader }) => reader.byteLength - reader.sharedBytes));
        expect(blocks.size).toBeLessThan(backlogBytes / 16_384 + 2);
        expect(budget.totalBytes).toBe(Math.max(...clients.map(({ reader }) => reader.sharedBytes)));
      }
      for (const { reader } of clients) reader.close();
      expect([blocks.size, budget.totalBytes]).toEqual([0, 0]);
    }),
  );
});

describe('an item', () => {
  const writers = [false, true].map((marksBigints) => new ItemWriter(defaultEngine.lwes, Infinity, marksBigints));
  const writeItem = (writer, message) => {
    const item = writer.writeItem(message);
    return String(typeof item === 'number' ? writer.buffer.subarray(0, item) : item);
  };

  test('has the text of stringifyMessage', async () => {
    const text = fc.oneof(fc.string(), fc.string({ unit: 'binary' }), fc.constantFrom('\ud800', 'é'.repeat(70_000)));
    const timestamp = fc.oneof(fc.maxSafeInteger(), fc.double({ noNaN: true, noDefaultInfinity: true }));
    const value = fc.oneof(text, fc.jsonValue(), fc.anything({ withBigInt: true, withDate: true, withMap: true }));
    const headers = fc.dictionary(fc.string(), fc.string());
    const fields = fc.tuple(text, value, timestamp, headers, fc.boolean(), fc.option(text, { nil: undefined }));
    await fc.assert(
      fc.property(fields, (parameters) => {
        const message = createMessage(...parameters);
        expect(writeItem(writers[0], message)).toBe(stringifyMessage(message));
      }),
      { numRuns: 300 },
    );
  });

  test("has the values of a view's toJSON, and marks its 64-bit integers on request", async () => {
    // Adding 0 converts -0, which `JSON.stringify` writes as 0.
    const parseItem = (json) =>
      JSON.parse(json, (_key, value, { source }) =>
        typeof value !== 'number' ? value : source.endsWith('E0') ? BigInt(source.slice(0, -2)) : value + 0,
      );
    await fc.assert(
      fc.property(anyDatagram, fc.boolean(), fc.boolean(), (bytes, hasReceipt, marksBigints) => {
        const view = createRecordView(defaultEngine, packBatch([bytes], hasReceipt ? RECEIPT : undefined));
        const message = createMessage('a', view, 1, NO_HEADERS, false);
        const { value } = parseItem(writeItem(writers[Number(marksBigints)], message));
        expect(value).toEqual(parseItem(serializeMessageValue(message, Infinity, marksBigints)));
      }),
      { numRuns: 400 },
    );
  });

  test("has an error if its view's bytes have been overwritten", () => {
    const bytes = lwes.encode('E', { n: 1 });
    const view = lwes.view(bytes);
    bytes.fill(255);
    const item = JSON.parse(writeItem(writers[0], createMessage('a', view, 1, NO_HEADERS, false)));
    expect(item).toEqual({ topic: 'a', error: expect.any(String), timestamp: 1, retained: false });
  });
});

describe.each(['channel', 'topic'])('clients with the same selection by %s', (path) => {
  test('each get the events since their config, in their own batches, while others join and leave', async () => {
    const { router, gateway, channel, emit, subscribe } = await setUp({ expose: ['lwes.*'] });
    const listener = await lwes.listen(router, channel);
    const addClient = (batchSize) =>
      subscribe(path === 'topic' ? JSON.stringify({ subscribe: ['lwes.*'], batchSize }) : { batchSize });
    let sentCount = 0;
    const emitEvents = async (count) => {
      for (const _ of range(count)) await emit('E', { n: sentCount++ });
      await waitUntil(() => expect(listener.stats().events).toBe(sentCount));
    };
    const first = await addClient(4);
    await emitEvents(3);
    const second = await addClient(2);
    await emitEvents(3);
    const third = await addClient(5);
    await emitEvents(1);
    await second.received(4);
    second.ws.close();
    await emitEvents(1);
    await first.received(8);
    first.ws.close();
    await waitUntil(() => expect(gateway.stats()).toMatchObject({ clients: 1, waiting: 2 }));
    await emitEvents(4);
    await gateway.close();
    const getBatches = ({ messages }) =>
      messages.map(({ data }) => data.map((item) => (item.value ?? item).attrs.n).join(' '));
    expect(getBatches(first)).toEqual(['0 1 2 3', '4 5 6 7']);
    expect(getBatches(second)).toEqual(['3 4', '5 6']);
    expect(getBatches(third)).toEqual(['6 7 8 9 10', '11']);
  });
});

test('a message is sent once for overlapping patterns, and only if it is exposed', async () => {
  const { router, gateway, subscribe } = await setUp({ expose: ['a.?', 'b.*'] });
  const client = await subscribe(JSON.stringify({ subscribe: ['a.x', 'a.y', 'a.*', 'b.?.z', 'b.x.?', 'b.*.z'] }));
  for (const topic of ['a.x', 'a.y', 'a.z', 'a.x.y', 'b.x.z', 'b.y.z', 'b.x.y', 'b.y.y.z']) router.publish(topic, 1);
  await gateway.close();
  expect(client.events().map(({ topic }) => topic)).toEqual([
    'a.x',
    'a.y',
    'a.z',
    'b.x.z',
    'b.y.z',
    'b.x.y',
    'b.y.y.z',
  ]);
});

test("a client that connects after router.unsubscribe ended an earlier client's subscription gets messages", async () => {
  const { router, gateway, subscribe } = await setUp({ expose: ['a.*'] });
  const addClient = () => subscribe(JSON.stringify({ subscribe: ['a.x', 'a.y'] }));
  const first = await addClient();
  router.unsubscribe('a.y');
  const second = await addClient();
  first.ws.close();
  await waitUntil(() => expect(gateway.stats().clients).toBe(1));
  const third = await addClient();
  const { delivered } = router.stats();
  router.publish('a.y', 1);
  expect(router.stats().delivered - delivered).toBe(1);
  await gateway.close();
  for (const client of [second, third]) expect(client.events()).toMatchObject([{ topic: 'a.y', value: 1 }]);
});

test.each(['(?u)a.*', 'a.*|.*c.{20}'])(
  'a client that joins a feed while %s compiles gets only the later events',
  async (pattern) => {
    const { router, channel, emit } = await setUp();
    const feeds = new FeedTable({ router, memory: { slabs: new SlabPool() } }, { limits: {} });
    const source = { ...channel, requests: new Map([['', []]]), filters: createValueFilters(pattern) };
    const openings = [];
    const leaving = new AbortController();
    const openQueue = (signal) => feeds.openChannelQueue(source, 'plain', { signal, batchSize: 1, onEvents() {} });
    for (const index of range(3)) {
      openings.push(openQueue(new AbortController().signal));
      await waitUntil(() => expect(router.stats().doors.lwes.channels).toBe(1));
      for (const v of [`a${index}`, `b${index}`]) await emit('E', { v });
      await waitUntil(() => expect(router.stats().doors.lwes.events).toBe(2 * index + 2));
    }
    const abandoned = openQueue(leaving.signal);
    leaving.abort();
    await abandoned;
    const texts = [];
    for (const queue of await Promise.all(openings)) {
      await queue.waitForPending();
      texts.push(JSON.parse(`[${takeRecords(queue)}]`).map(({ attrs }) => attrs.v));
      queue.close();
    }
    expect(texts).toEqual([['a0', 'a1', 'a2'], ['a1', 'a2'], ['a2']]);
  },
);

test("a new channel client does not move another client's large backlog, and later clients share its feed", async () => {
  const { router, channel, emit } = await setUp();
  const feeds = new FeedTable({ router, memory: { slabs: new SlabPool() } }, { limits: {} });
  const source = { ...channel, requests: new Map([['', []]]), filters: [] };
  const openQueue = () =>
    feeds.openChannelQueue(source, 'plain', { signal: new AbortController().signal, batchSize: 1, onEvents() {} });
  const stalled = await openQueue();
  for (const count of range(18)) {
    await emit('E', { text: 'x'.repeat(60_000) });
    await waitUntil(() => expect(stalled.count).toBe(count + 1));
  }
  const second = await openQueue();
  expect(stalled.tail?.count).toBe(18);
  stalled.close();
  const third = await openQueue();
  await emit('E', { n: 1 });
  await waitUntil(() => expect([second.count, third.count]).toEqual([1, 1]));
  expect([second.tail, third.tail]).toEqual([undefined, undefined]);
  for (const queue of [second, third]) queue.close();
});
