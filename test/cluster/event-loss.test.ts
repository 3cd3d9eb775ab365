import { execFileSync } from 'node:child_process';
import { GapError } from 'hotrail';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { waitUntil } from '../support/wait-until.js';
import { connectNode, createNode, startCluster } from '../transports/nats-support.js';
import {
  collectMessages,
  createMinimalBus,
  createTestRouter,
  startProxy,
  startTestBroker,
  TRANSPORTS,
  waitForDelivery,
  waitForStatus,
} from './support.js';

const SLOW_CONSUMER_CONFIGS = {
  redis: 'client-output-buffer-limit pubsub 2mb 0 0',
  nats: 'max_pending: 2MB\nwrite_deadline: "100ms"',
};
/** No periodic heartbeat hides a missing step of the protocol. */
const NO_HEARTBEAT = { heartbeat: 3_600_000 };

const getGapErrors = (router) => router.errors.filter(({ code }) => code === 'ERR_GAP');
const getMissedCount = (router) => router.stats().network.missed;

function publishMany(router, topic, count, options?) {
  for (let index = 0; index < count; index++) router.publish(topic, index, options);
}

function advanceClock(durationMs) {
  const readClock = performance.now.bind(performance);
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => readClock() + durationMs);
  onTestFinished(() => clock.mockRestore());
}

for (const [name, createTransport] of Object.entries(TRANSPORTS)) {
  describe.skipIf(!hasBroker(name))(name, () => {
    const connectRouter = ({ url }, options = {}) =>
      createTestRouter({ transport: createTransport(url), ...NO_HEARTBEAT, ...options });

    /** A publisher and a subscriber that know each other. Only the subscriber goes through `proxy`. */
    async function createPair(options = {}) {
      const broker = await startTestBroker(name);
      const proxy = await startProxy(broker);
      const [publisher, subscriber] = [connectRouter(broker, options), connectRouter(proxy)];
      await waitForStatus(publisher, 'connected');
      await waitForDelivery(publisher, subscriber);
      await waitForDelivery(subscriber, publisher);
      async function runOutage(action) {
        proxy.isRejecting = true;
        proxy.cut();
        await waitForStatus(subscriber, 'disconnected');
        await action();
        proxy.isRejecting = false;
        await waitForStatus(subscriber, 'connected');
      }
      return { broker, proxy, publisher, subscriber, runOutage };
    }

    test.each([
      ['a new segment', 0, 'binary'],
      ['a used segment', 1, 'binary'],
      ['json', 0, 'json'],
    ])(
      'after a restart, buffered events wait for a subscriber that reconnects later: %s',
      async (_, earlierCount, serializer) => {
        const { broker, proxy, publisher, subscriber } = await createPair({ serializer });
        const { messages } = await collectMessages(subscriber, 'alert.*');
        publishMany(publisher, 'alert.x', earlierCount);
        await publisher.flush();
        await waitForDelivery(publisher, subscriber);
        await publisher.flush();
        proxy.isRejecting = true;
        await broker.stop();
        await waitForStatus(publisher, 'disconnected');
        publishMany(publisher, 'alert.x', 1000);
        await broker.start();
        await waitForStatus(publisher, 'connected');
        proxy.isRejecting = false;
        await publisher.flush();
        await waitUntil(() => expect(messages).toHaveLength(earlierCount + 1000));
        expect(subscriber.stats().network).toMatchObject({ missed: 0, duplicates: 0, junk: 0 });
      },
    );

    // It waits for the whole resubscription timeout, which does not depend on the broker.
    if (name === 'redis') {
      test('a subscriber that stays disconnected delays events once but not requests, and then counts the missed events', async () => {
        const { broker, publisher, subscriber, runOutage } = await createPair();
        const { messages } = await collectMessages(subscriber, 'alert.*');
        await publisher.handle('work', () => 'done').ready;
        await publisher.flush();
        await runOutage(async () => {
          await broker.stop();
          await waitForStatus(publisher, 'disconnected');
          publishMany(publisher, 'alert.x', 1000);
          const { sent } = publisher.stats().network;
          await broker.start();
          expect(await publisher.request('work')).toBe('done');
          expect(publisher.stats().network.sent).toBeLessThan(sent + 1000);
          await publisher.flush();
        });
        await waitUntil(() => expect(getMissedCount(subscriber)).toBe(1000));
        expect(messages).toEqual([]);
      });
    }

    test.each(['?.x', 'a.x'])('missed counts exactly what followed ready, for the pattern %s', async (pattern) => {
      const { broker, publisher, subscriber, runOutage } = await createPair();
      publishMany(publisher, 'a.x', 10_000);
      await publisher.flush();
      const subscriptions = [await collectMessages(subscriber, pattern), await collectMessages(subscriber, 'b.x')];
      // A publisher counts as newer than a subscription only if it is so by more than the latency of one query.
      advanceClock(60_000);
      await runOutage(async () => {
        const newPublisher = connectRouter(broker);
        publishMany(publisher, 'a.x', 1);
        publishMany(publisher, 'b.x', 20);
        publishMany(newPublisher, 'a.x', 300);
        await Promise.all([publisher.flush(), newPublisher.flush()]);
      });
      await waitUntil(() => expect(getMissedCount(subscriber)).toBe(321));
      publisher.publish('a.x', 'after');
      await waitUntil(() => expect(subscriptions[0].values()).toEqual(['after']));
      expect(subscriber.stats().network).toMatchObject({ missed: 321, gaps: 1 });
    });

    test('events between two subscriptions, or before one that began in an outage, are not missed', async () => {
      const { publisher, subscriber, runOutage } = await createPair();
      const first = await collectMessages(subscriber, 'a.*');
      publisher.publish('a.x', 'first');
      await waitUntil(() => expect(first.messages).toHaveLength(1));
      first.subscription.unsubscribe();
      let second;
      await runOutage(async () => {
        second = collectMessages(subscriber, 'a.*');
        publishMany(publisher, 'a.x', 50);
        await publisher.flush();
      });
      const { values } = await second;
      publisher.publish('a.x', 'second');
      await waitUntil(() => expect(values()).toEqual(['second']));
      await waitForDelivery(subscriber, publisher);
      await waitForDelivery(publisher, subscriber);
      expect(subscriber.stats().network).toMatchObject({ missed: 0, gaps: 0 });
    });

    test('an outage is a gap whose range covers the events that cannot be counted', async () => {
      const { broker, publisher, subscriber, runOutage } = await createPair();
      await collectMessages(subscriber, 'a.*');
      let publishedAt;
      await runOutage(async () => {
        const shortLived = connectRouter(broker);
        publishedAt = Date.now();
        publishMany(shortLived, 'a.x', 5);
        publishMany(publisher, 'a.x', 5, { serializer: 'json' });
        await Promise.all([shortLived.close(), publisher.flush()]);
      });
      const [error, ...others] = getGapErrors(subscriber);
      expect(error).toBeInstanceOf(GapError);
      expect(+error.from).toBeLessThanOrEqual(publishedAt);
      expect(+error.to).toBeGreaterThanOrEqual(publishedAt);
      expect([others, subscriber.stats().network]).toMatchObject([[], { gaps: 1, missed: 0 }]);
    });

    test('closing during an outage reports the gap, unless the node has no subscriptions', async () => {
      const { broker, publisher, subscriber } = await createPair();
      await collectMessages(subscriber, 'a.*');
      await publisher.flush();
      await broker.stop();
      for (const router of [publisher, subscriber]) await waitForStatus(router, 'disconnected');
      await Promise.allSettled([publisher.close(), subscriber.close()]);
      expect([getGapErrors(publisher).length, getGapErrors(subscriber).length]).toEqual([0, 1]);
    });

    test('a blocked subscriber that the broker disconnects reports the batch job that it lost', async () => {
      const broker = await startTestBroker(name, SLOW_CONSUMER_CONFIGS[name]);
      const statuses: string[] = [];
      const subscriber = connectRouter(broker, { onStatus: (status) => statuses.push(status) });
      const { messages } = await collectMessages(subscriber, 'job.*');
      await waitForStatus(subscriber, 'connected');
      const startedAt = Date.now();
      execFileSync(process.execPath, [`${import.meta.dirname}/batch-publisher.js`, name, broker.url, '3000']);
      const endedAt = Date.now();
      await waitUntil(() => expect(statuses).toEqual(['connected', 'disconnected', 'connected']));
      const [{ from, to }] = getGapErrors(subscriber);
      expect(messages.length).toBeLessThan(3000);
      expect([+from <= startedAt, +to >= endedAt, subscriber.stats().network.gaps]).toEqual([true, true, 1]);
    });
  });
}

test.skipIf(!hasBroker('nats'))(
  'a new node that joins a running stream on a NATS cluster gets all that follows ready',
  async () => {
    const [first, second] = await startCluster(10);
    const publisher = await connectNode(first.url);
    let publishedCount = 0;
    const timer = setInterval(() => publisher.publish('a.x', publishedCount++), 1);
    onTestFinished(() => clearInterval(timer));
    await waitUntil(() => expect(publishedCount).toBeGreaterThan(20));
    const subscriber = createNode(second.url);
    const { values } = await collectMessages(subscriber, 'a.*');
    const firstExpected = publishedCount;
    await waitUntil(() => expect(values()).toContain(firstExpected + 19));
    const expected = Array.from({ length: 20 }, (_, index) => firstExpected + index);
    expect(values()).toEqual(expect.arrayContaining(expected));
    expect([subscriber.stats().network, subscriber.errors]).toMatchObject([{ missed: 0, gaps: 0 }, []]);
  },
);

test('a publisher that sends no membership messages, like 0.1.0, is counted from its first frame', async () => {
  const bus = createMinimalBus();
  const transport = bus.transport();
  let isDropping = false;
  const send = async (kind, ...args) => kind === 'EVENT' && !isDropping && transport.send(kind, ...args);
  const publisher = createTestRouter({ transport: { ...transport, send } });
  const subscriber = createTestRouter({ transport: bus.transport() });
  publishMany(publisher, 'a.x', 100);
  await publisher.flush();
  const { values } = await collectMessages(subscriber, 'a.x');
  for (const value of ['first', 'lost', 'last']) {
    isDropping = value === 'lost';
    publisher.publish('a.x', value);
    await publisher.flush();
  }
  await waitUntil(() => expect(values()).toEqual(['first', 'last']));
  expect([subscriber.stats().network, subscriber.errors]).toMatchObject([{ missed: 1, gaps: 0, junk: 0 }, []]);
});

describe('loss without a disconnection', () => {
  /** Two nodes of a cluster. While `route.isDown`, the broker confirms the publisher's messages and drops them. */
  async function createPartitionablePair(options = {}) {
    const bus = createMinimalBus();
    const route = { isDown: false, droppedCount: 0 };
    const transport = bus.transport();
    const send = async (...args) => (route.isDown ? route.droppedCount++ : transport.send(...args));
    const publisher = createTestRouter({ transport: { ...transport, send }, heartbeat: 20, ...options });
    const subscriber = createTestRouter({ transport: { ...bus.transport(), isClustered: true }, ...NO_HEARTBEAT });
    const received = await collectMessages(subscriber, 'a.x');
    async function loseEvents(count) {
      route.isDown = true;
      publishMany(publisher, 'a.x', count);
      await waitUntil(() => expect(route.droppedCount).toBeGreaterThan(count + 3));
      route.isDown = false;
    }
    return { bus, publisher, subscriber, route, loseEvents, ...received };
  }

  test('the only frame of a stream is counted, although its sequence heartbeat was lost too', async () => {
    const { subscriber, loseEvents } = await createPartitionablePair();
    await loseEvents(3);
    await waitUntil(() => expect(getMissedCount(subscriber)).toBe(3));
    expect(subscriber.errors).toEqual([]);
  });

  test('json events that were published in a partition are a gap', async () => {
    const { subscriber, loseEvents } = await createPartitionablePair({ serializer: 'json' });
    await loseEvents(3);
    await waitUntil(() => expect(getGapErrors(subscriber)).toHaveLength(1));
    expect(subscriber.stats().network).toMatchObject({ gaps: 1, missed: 0 });
  });

  test('a publisher that times out on a cluster is a gap, and one that closes is not', async () => {
    const { bus, publisher, route } = await createPartitionablePair({ heartbeat: 100 });
    const closing = createTestRouter({ transport: bus.transport(), heartbeat: 100 });
    const observer = createTestRouter({ transport: { ...bus.transport(), isClustered: true }, heartbeat: 100 });
    const { messages } = await collectMessages(observer, 'a.x');
    for (const router of [publisher, closing]) router.publish('a.x', 1);
    await waitUntil(() => expect(messages).toHaveLength(2));
    await closing.close();
    route.isDown = true;
    const { droppedCount } = route;
    await waitUntil(() => expect(route.droppedCount).toBeGreaterThan(droppedCount + 8));
    expect(getGapErrors(observer)).toHaveLength(1);
  });

  test('an unresponsive node does not keep a subscription from becoming ready', async () => {
    const { subscriber, route } = await createPartitionablePair();
    route.isDown = true;
    const { messages } = await collectMessages(subscriber, 'b.x');
    subscriber.publish('b.x', 1);
    expect(messages).toHaveLength(1);
  });
});
