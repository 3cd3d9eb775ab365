import { execFileSync } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { createMemoryBus, lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { createTestRouter, waitForDelivery } from '../cluster/support.js';
import { connect, range, setUp, waitUntil } from './harness.js';

async function startTopicGateway(expose: string[], options = {}, routerOptions = {}) {
  const setup = await setUp({ expose, ...options }, undefined, routerOptions);
  const createConfig = (subscribe, more) => JSON.stringify({ subscribe, batchSize: 1, ...more });
  return {
    ...setup,
    subscribeTopics: (patterns, more = {}) => setup.subscribe(createConfig(patterns, more)),
    getTopicError: (patterns, more = {}) => setup.getConfigError(createConfig(patterns, more)),
  };
}

const summarizeEvents = (client) => client.events().map(({ topic, value, retained }) => [topic, value, retained]);

describe('a client of router topics', () => {
  test('gets the retained messages first, then live ones, each once, in batches that span both', async () => {
    const { router, subscribeTopics } = await startTopicGateway(['plant.*']);
    router.publish('plant.oven.temp', 1);
    router.publish('plant.oven.temp', 2);
    router.publish('plant.fan.rpm', 3);
    router.publish('plant.fan.é', 4);
    const client = await subscribeTopics(['plant.?.temp', 'plant.*'], { batchSize: 2 });
    for (const value of [5, 6, 7]) router.publish(value === 6 ? 'plant.fan.rpm' : 'plant.oven.temp', value);
    await client.received(6);
    expect(summarizeEvents(client)).toEqual([
      ['plant.fan.rpm', 3, true],
      ['plant.fan.é', 4, true],
      ['plant.oven.temp', 2, true],
      ['plant.oven.temp', 5, false],
      ['plant.fan.rpm', 6, false],
      ['plant.oven.temp', 7, false],
    ]);
    expect(client.messages.map(({ data }) => data.length)).toEqual([2, 2, 2]);
  });

  test('can disable the replay, sees values as they were published, and leaves no subscription', async () => {
    const { router, subscribeTopics } = await startTopicGateway(['[plant>']);
    router.publish('plant.oven', 0);
    const client = await subscribeTopics(['[PLANT>oven]'], { replay: false });
    const value = { n: 1 };
    router.publish('[plant>oven]', value, { timestamp: 5, headers: { unit: 'C' }, type: 'Reading' });
    value.n = 2;
    await client.received(1);
    expect(client.events()).toEqual([
      {
        topic: '[plant>oven]',
        value: { n: 1 },
        timestamp: 5,
        retained: false,
        headers: { unit: 'C' },
        type: 'Reading',
      },
    ]);
    client.ws.close();
    await waitUntil(() => expect(router.stats().subscriptions).toBe(0));
  });

  test('gets non-JSON values converted, and an error in place of a cycle', async () => {
    const { router, subscribeTopics, reported } = await startTopicGateway(['*']);
    const client = await subscribeTopics(['v']);
    const cycle: any = {};
    cycle.self = cycle;
    const shared = new Set([1]);
    const cases = [
      [undefined, null],
      [
        [5n, 2n ** 63n, NaN, -Infinity],
        [5, '9223372036854775808', 'NaN', '-Infinity'],
      ],
      [
        { bytes: Buffer.from([0, 255]), wide: new BigInt64Array([1n]) },
        { bytes: [0, 255], wide: [1] },
      ],
      [Buffer.from([1]), [1]],
      [{ gone: undefined, kept: [undefined, shared, shared] }, { kept: [null, [1], [1]] }],
      [new Map([[1, new Set(['a'])]]), [[1, ['a']]]],
      [new Date(0), '1970-01-01T00:00:00.000Z'],
      [lwes.view(lwes.encode('E', { n: 1n })), { name: 'E', attrs: { n: 1 } }],
      ['"\\\ud800', '"\\\ud800'],
    ];
    for (const [value] of [...cases, [cycle]]) router.publish('v', value);
    await client.received(cases.length + 1);
    expect(client.events().slice(0, -1)).toMatchObject(cases.map(([, value]) => ({ value })));
    expect([client.events().at(-1).error, reported]).toEqual([expect.stringContaining('circular'), []]);
  });

  test('receives a replay far larger than its byte limit', async () => {
    const { router, subscribeTopics } = await startTopicGateway(['*'], { maxClientBytes: 1 << 20 });
    for (const n of range(3000)) router.publish(`t.${n}`, 'x'.repeat(5000));
    const client = await subscribeTopics(['*'], { batchSize: 10 });
    await client.received(3000);
    expect(new Set(client.events().map(({ topic }) => topic)).size).toBe(3000);
  });

  test('that stops reading is closed at its limit, even by a publisher that never yields', async () => {
    const { router, gateway, subscribeTopics } = await startTopicGateway(['*'], { maxClientBytes: 1 << 20 });
    const client = await subscribeTopics(['t']);
    let count = 0;
    for (; router.stats().subscriptions > 0 && count < 10_000; count++)
      router.publish('t', [count, 'x'.repeat(10_000)]);
    expect((await client.closed).code).toBe(1008);
    const { dropped } = gateway.stats();
    expect(dropped.slow).toBeGreaterThan(0);
    expect(client.events().map(({ value }) => value[0])).toEqual(range(count - dropped.slow));
  });

  test("gets other nodes' last values once, whether they came before the gateway or before the client", async () => {
    const bus = createMemoryBus();
    const other = createTestRouter({ transport: bus.transport(), topics: { 't.declared.*': {} } });
    other.publish('t.declared.early', 1);
    await other.flush();
    const { router, gateway, subscribeTopics } = await startTopicGateway(
      ['t.*'],
      {},
      { transport: bus.transport(), topics: { 't.own': {} } },
    );
    await waitForDelivery(other, router);
    router.publish('t.own', 2);
    other.publish('t.declared.late', 3);
    other.publish('t.plain', 4);
    await waitForDelivery(other, router);
    const client = await subscribeTopics(['t.*']);
    await client.received(4);
    other.publish('t.plain', 5);
    await client.received(5);
    const values = client.events().map(({ value }) => value);
    expect([values.slice(0, 3).sort(), values.slice(3)]).toEqual([
      [2, 3, 4],
      [1, 5],
    ]);
    await gateway.close();
    expect(router.stats().subscriptions).toBe(0);
  });

  test('gets its last partial batch at shutdown', async () => {
    const { router, subscribeTopics } = await startTopicGateway(['*']);
    const client = await subscribeTopics(['t'], { batchSize: 100 });
    router.publish('t', 1);
    await router.close();
    expect([(await client.closed).code, summarizeEvents(client)]).toEqual([1001, [['t', 1, false]]]);
  });

  test('gets what a producer publishes in onClose', async () => {
    const { router, subscribeTopics } = await startTopicGateway(['*']);
    const client = await subscribeTopics(['t']);
    const onClose = () => setTimeout(20).then(() => producer.publish('t', 'last'));
    const producer = router.createProducer({ name: 'source', onClose });
    await router.close();
    expect([(await client.closed).code, summarizeEvents(client)]).toEqual([1001, [['t', 'last', false]]]);
  });

  test('gets the events that a listener had yet to publish when the router closed', async () => {
    const { router, subscribeTopics, channel } = await startTopicGateway(['*']);
    await lwes.listen(router, channel);
    const client = await subscribeTopics(['lwes.*']);
    execFileSync(process.execPath, ['dist/cli/main.js', 'emit', 'E', '-n', '20', '--to', `127.0.0.1:${channel.port}`]);
    await router.close();
    expect([(await client.closed).code, client.events().length]).toEqual([1001, 20]);
  });
});

describe('expose', () => {
  test('is empty by default, and the error names the flag', async () => {
    expect(await (await startTopicGateway([])).getTopicError(['a'])).toMatch(
      /^subscribe\[0] is not exposed.*--expose 'a'/,
    );
    const { getTopicError, router } = await startTopicGateway(['a.*']);
    expect(await getTopicError(['a.b', '*'])).toMatch(/^subscribe\[1] is not exposed/);
    expect(router.stats().subscriptions).toBe(0);
  });

  test.each([
    ['open.?', 'open.*'],
    ['[open>a]', '[>>'],
  ])('of %s cannot be widened by %s', async (exposed, requested) => {
    const { router, subscribeTopics } = await startTopicGateway([exposed]);
    const publishAll = () => ['open.a.secret', 'secret.a', 'open.a'].map((topic) => router.publish(topic, 0));
    publishAll();
    const client = await subscribeTopics([requested]);
    publishAll();
    await client.received(2);
    expect(client.events().map(({ topic }) => topic)).toEqual(['open.a', 'open.a']);
  });

  test('that is malformed stops the gateway from starting', async () => {
    await expect(startTopicGateway(['[a>]'])).rejects.toMatchObject({
      code: 'ERR_ARGUMENT',
      message: expect.stringMatching(/^expose\[0]/),
    });
  });

  test.each([
    ['a', {}, /^subscribe /],
    [[], {}, /^subscribe /],
    [['a', '[b'], {}, /^subscribe\[1]/],
    [range(65).map(String), {}, /--max-filters/],
    [['a'], { filters: [] }, /^filters /],
    [['a'], { replay: 1 }, /^replay /],
    [['a'], { maxRate: 0 }, /^maxRate /],
  ])('does not bypass the validation of %j with %j', async (patterns, more, message) => {
    expect(await (await startTopicGateway(['*'])).getTopicError(patterns, more)).toMatch(message);
  });
});

describe('maxRate', () => {
  test('sends the first events of a burst, counts the rest, and recovers', async () => {
    const { gateway, subscribe, emit } = await setUp();
    const [sampled, whole] = [await subscribe({ maxRate: 10 }), await subscribe()];
    const start = performance.now();
    await Promise.all(range(100).map((n) => emit('E', { n, text: 'é' })));
    await whole.received(100);
    await sampled.roundTrip();
    const receivedValues = sampled.values('n');
    expect(receivedValues.slice(0, 10)).toEqual(range(10));
    expect(receivedValues.length).toBeLessThanOrEqual(10 + (performance.now() - start) / 100);
    expect(gateway.stats()).toMatchObject({
      skipped: 100 - receivedValues.length,
      sent: 100 + receivedValues.length,
      waiting: 0,
    });
    await waitUntil(async () => {
      await emit('Later');
      expect(sampled.events().at(-1).name).toBe('Later');
    });
  });

  test('applies to topics too', async () => {
    const { router, gateway } = await startTopicGateway(['*']);
    for (const n of range(1000)) router.publish(`t.${n}`, n);
    const client = await connect(gateway.url);
    client.configure({ subscribe: ['*'], maxRate: 3, batchSize: 3 });
    await client.received(3);
    await waitUntil(() => {
      const { sent, waiting, skipped } = gateway.stats();
      expect(sent + waiting + skipped).toBe(1000);
    });
    expect(gateway.stats().skipped).toBeGreaterThan(990);
  });
});
