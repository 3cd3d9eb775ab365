import { once } from 'node:events';
import { setImmediate as nextIteration } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { MIB, measureLiveBytes } from '../support/memory.js';
import { connect, range, setUp, waitUntil } from './harness.js';

const KIB = 1 << 10;

async function startTopicGateway(options = {}) {
  const setup = await setUp({ expose: ['*'], ...options });
  const subscribeTopics = (config = {}, clientOptions = {}) =>
    setup.subscribe(JSON.stringify({ subscribe: ['*'], ...config }), '/', clientOptions);
  return { ...setup, subscribeTopics };
}

const getIndexes = (client) => client.events().map(({ value }) => value.index);
const countClosed = (gateway) => Object.values<number>(gateway.stats().closed).reduce((sum, count) => sum + count);

async function publishWithBackpressure(router, count: number, text: string) {
  let flushCount = 0;
  for (let index = 0; index < count; index++) {
    if (router.publish('t', { index, text })) continue;
    flushCount++;
    await router.flush();
  }
  return flushCount;
}

describe('a batch that is large in bytes', () => {
  test.each([20 * KIB, 200 * KIB])('is sent short, for topic values of %d bytes', async (size) => {
    const { router, gateway, subscribeTopics } = await startTopicGateway({ maxClientBytes: MIB });
    const client = await subscribeTopics();
    await publishWithBackpressure(router, 100, 'é'.repeat(size / 2));
    await client.received(90);
    expect(countClosed(gateway)).toBe(0);
    await gateway.close();
    expect(getIndexes(client)).toEqual(range(100));
    expect(new Set(client.events().map(({ value }) => value.text))).toEqual(new Set(['é'.repeat(size / 2)]));
    expect(Math.max(...client.frames.map((frame) => Buffer.byteLength(frame)))).toBeLessThan(257 * KIB);
  });

  test('is sent short for a channel, whatever batchSize is', async () => {
    const { gateway, subscribe, emit } = await setUp({ maxClientBytes: MIB });
    const [client, pacer] = [await subscribe({ batchSize: 2 ** 31 - 1 }), await subscribe({ requests: { E: ['n'] } })];
    for (const n of range(100))
      await Promise.all([once(pacer.ws, 'message'), emit('E', { n, text: 'x'.repeat(30_000) })]);
    await client.received(96);
    expect(countClosed(gateway)).toBe(0);
    await gateway.close();
    expect(client.values('n')).toEqual(range(100));
  });

  test('keeps the partial batches of many clients within maxTotalBytes', async () => {
    const { router, gateway, subscribeTopics } = await startTopicGateway({ maxTotalBytes: 2 * MIB });
    const clients = [];
    for (const _ of range(10)) clients.push(await subscribeTopics({ batchSize: 10_000 }));
    await publishWithBackpressure(router, 1000, 'x'.repeat(KIB));
    expect(countClosed(gateway)).toBe(0);
    await gateway.close();
    for (const client of clients) expect(getIndexes(client)).toEqual(range(1000));
  });
});

describe('one large value', () => {
  test.each([
    ['string', 'x'.repeat(MIB), {}],
    ['multi-byte string', '€'.repeat(MIB / 2), {}],
    ['nested Buffer', { frame: Buffer.alloc(MIB) }, {}],
    ['header', 0, { headers: { large: 'x'.repeat(MIB) } }],
  ])('past the limit (%s) becomes an item with error, live and replayed', async (_, value, options) => {
    const { router, gateway, subscribeTopics } = await startTopicGateway({ maxClientBytes: MIB });
    const live = await subscribeTopics({ batchSize: 1 });
    router.publish('large', value, options);
    const late = await subscribeTopics({ batchSize: 1 });
    router.publish('small', 1);
    for (const client of [live, late]) {
      await client.received(2);
      expect(client.events()).toEqual([
        { topic: 'large', error: expect.any(String), timestamp: expect.any(Number), retained: client === late },
        expect.objectContaining({ topic: 'small', value: 1 }),
      ]);
    }
    expect([gateway.stats().unsendable, countClosed(gateway)]).toEqual([2, 0]);
  });

  test('is stored once for all clients, live and replayed', async () => {
    const { router, gateway, subscribeTopics } = await startTopicGateway({ maxTotalBytes: 20 * MIB });
    const clients = [];
    for (const _ of range(3)) clients.push(await subscribeTopics());
    for (const { ws } of clients) ws.pause();
    const text = 'x'.repeat(8 * MIB);
    router.publish('t', text);
    for (const _ of range(3)) {
      const client = await connect(gateway.url);
      client.configure({ subscribe: ['t'] });
      client.ws.pause();
      clients.push(client);
    }
    await waitUntil(() => expect(gateway.stats().sent + gateway.stats().waiting).toBe(6));
    for (const { ws } of clients) ws.resume();
    for (const client of clients) {
      await client.received(1);
      expect(client.events()[0].value === text).toBe(true);
    }
    await waitUntil(() => expect(gateway.stats().bufferedBytes).toBe(0));
    expect(countClosed(gateway)).toBe(0);
  });

  test('is completed before the error message of a client that is closed while receiving it', async () => {
    const { router, gateway, subscribeTopics } = await startTopicGateway();
    const client = await subscribeTopics();
    for (const index of range(3)) router.publish('t', { index, text: 'x'.repeat(12 * MIB) });
    expect((await client.closed).code).toBe(1008);
    expect([getIndexes(client), client.errors().length, gateway.stats().dropped.slow]).toEqual([[0], 1, 2]);
    await waitUntil(() => expect(gateway.stats()).toMatchObject({ clients: 0, bufferedBytes: 0 }));
  });
});

describe('a publisher that obeys backpressure', () => {
  test('bursts without closing a client that reads', async () => {
    const { router, gateway, subscribeTopics } = await startTopicGateway({ maxClientBytes: MIB });
    const client = await subscribeTopics();
    expect(await publishWithBackpressure(router, 10_000, 'x'.repeat(2000))).toBeGreaterThan(0);
    expect(countClosed(gateway)).toBe(0);
    await gateway.close();
    expect(getIndexes(client)).toEqual(range(10_000));
  });

  test('is not blocked by a stalled client past drainTimeout', async () => {
    const options = { maxClientBytes: MIB, drainTimeout: 500 };
    const { router, gateway, subscribeTopics } = await startTopicGateway(options);
    const [healthy, stalled] = [await subscribeTopics({ batchSize: 10 }), await subscribeTopics()];
    stalled.ws.pause();
    await publishWithBackpressure(router, 1000, 'x'.repeat(20_000));
    await healthy.received(990);
    expect([gateway.stats().closed.slow, countClosed(gateway)]).toEqual([1, 1]);
    expect(getIndexes(healthy).slice(0, 990)).toEqual(range(990));
  });

  test('is blocked for one drainTimeout in total by stalled clients that keep reconnecting', async () => {
    const { router, subscribeTopics } = await startTopicGateway({ drainTimeout: 300 });
    // Replaying this value congests each new client without any live traffic.
    router.publish('large', 'x'.repeat(12 * MIB));
    let flushCount = 0;
    for (const _ of range(6)) {
      const client = await subscribeTopics({}, { isPaused: true });
      flushCount += await publishWithBackpressure(router, 1, 'small');
      client.ws.terminate();
    }
    expect(flushCount).toBeLessThanOrEqual(2);
  });

  test('is not blocked on a topic that matches the pattern of a congested client but is not exposed', async () => {
    const { router, subscribeTopics } = await startTopicGateway({ expose: ['a.?'], drainTimeout: 600_000 });
    const client = await subscribeTopics({ subscribe: ['a.*'] }, { isPaused: true });
    while (router.publish('a.b', 'x'.repeat(20_000)));
    expect([router.publish('a.b.private', 1), router.publish('a.b', 1)]).toEqual([true, false]);
    client.ws.terminate();
  });

  test('is released when the congested client disconnects', async () => {
    const { router, gateway, subscribeTopics } = await startTopicGateway({ drainTimeout: 600_000 });
    const client = await subscribeTopics();
    client.ws.pause();
    while (router.publish('t', 'x'.repeat(20_000)));
    const flushed = router.flush();
    client.ws.terminate();
    await flushed;
    expect(gateway.stats().subscribed).toBe(0);
  });
});

describe('maxTotalBytes', () => {
  test('closes stalled channel clients, keeps a healthy one, and accounts for every event', async () => {
    const { gateway, subscribe, emit } = await setUp({ maxTotalBytes: 4 * MIB });
    const stalled = [await subscribe(), await subscribe(), await subscribe()];
    const healthy = await subscribe({ requests: { E: ['n'] } });
    for (const { ws } of stalled) ws.pause();
    let count = 0;
    while (gateway.stats().closed.totalBytes < stalled.length) {
      await Promise.all([once(healthy.ws, 'message'), emit('E', { n: count++, text: 'x'.repeat(30_000) })]);
      expect(gateway.stats().bufferedBytes).toBeLessThanOrEqual(4 * MIB);
      expect(count).toBeLessThan(2000);
    }
    expect([healthy.values('n'), countClosed(gateway)]).toEqual([range(count), 3]);
    let receivedCount = count;
    for (const client of stalled) {
      client.ws.resume();
      expect(await client.closed).toEqual({ code: 1008, reason: expect.stringContaining('--max-total-bytes') });
      expect(client.values('n')).toEqual(range(client.events().length));
      receivedCount += client.events().length;
    }
    expect(gateway.stats().sent).toBe(receivedCount);
    expect(gateway.stats().dropped.totalBytes).toBeGreaterThan(0);
  });

  test.each([
    ['tiny', (index: number) => index],
    ['two-byte', (index: number) => `€${'x'.repeat(500)}${index}`],
    ['large', (index: number) => `${'x'.repeat(100_000)}${index}`],
  ])('counts at least half of the memory that %s values keep alive', async (_, createValue) => {
    const { router, gateway, subscribeTopics } = await startTopicGateway();
    (await subscribeTopics()).ws.pause();
    const bytesBefore = await measureLiveBytes();
    for (let index = 0; gateway.stats().bufferedBytes < 8 * MIB;) {
      for (const _ of range(50)) router.publish('t', createValue(index++));
    }
    await nextIteration();
    expect((await measureLiveBytes()) - bytesBefore).toBeLessThan(2 * gateway.stats().bufferedBytes);
  });

  test('counts filter tables', async () => {
    const { gateway, subscribe } = await setUp();
    await subscribe({ filters: [{ name: 'E', attribute: 'text', value: 'abcdefghij'.repeat(100) }] });
    expect(gateway.stats().bufferedBytes).toBeGreaterThan(20_000);
  });
});
