import * as fc from 'fast-check';
import { createRouter, lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { waitUntil } from '../support/wait-until.js';
import { collectMessages, createNodeFactory, describeTransports, waitForDelivery } from './support.js';

const createSegmentsArbitrary = (...choices) => fc.array(fc.constantFrom(...choices), { minLength: 1, maxLength: 3 });
const terminal = fc
  .tuple(createSegmentsArbitrary('a', 'A', 'b', '', 'a.b', 'é *'), fc.boolean())
  .map(([parts, open]) => `[${parts.join('>')}${open || parts.at(-1) === '' ? '>' : ']'}`)
  .filter((text) => text.length > 2);
const address = fc.oneof(
  createSegmentsArbitrary('a', 'A', 'b', '', '*', '?', 'é *').map((parts) => parts.join('.')),
  terminal,
);

describeTransports((createBus) => {
  describe.each(['binary', 'json', 'cbor'])('%s', (serializer) => {
    test('the sender and other nodes receive the same messages as a standalone router', async () => {
      const createNode = createNodeFactory(createBus(), { serializer });
      const addresses = await fc.sample(address, { numRuns: 120 });
      const patterns = [...(await fc.sample(address, { numRuns: 30, seed: 7 })), '*'];
      const [standalone, sender, all] = [createRouter(), createNode(), createNode()];
      // One node subscribes to every pattern, so that they overlap; the others have one each, so few destinations.
      const narrowNodes = [createNode(), createNode(), createNode()];
      const routersByPattern = patterns.map((_, index) => [
        standalone,
        sender,
        all,
        ...narrowNodes.slice(index, index + 1),
      ]);
      const received = await Promise.all(
        patterns.map((pattern, index) =>
          Promise.all(routersByPattern[index].map((router) => collectMessages(router, pattern))),
        ),
      );
      for (const router of [standalone, sender]) addresses.forEach((text, index) => void router.publish(text, index));
      for (const router of [all, ...narrowNodes]) await waitForDelivery(sender, router);
      const getSortedValues = ({ values, messages }) =>
        values()
          .filter((_, index) => !messages[index].topic.startsWith('settle-'))
          .sort();
      for (const [index, [expected, ...others]] of received.entries()) {
        for (const other of others) expect(getSortedValues(other), patterns[index]).toEqual(getSortedValues(expected));
      }
      expect(all.stats().network).toMatchObject({ missed: 0, junk: 0 });
    });

    test('a message keeps its metadata, its order, and its value at the time of publish', async () => {
      const createNode = createNodeFactory(createBus());
      const [a, b] = [createNode({ serializer, name: 'oven', nodeId: 'a' }), createNode()];
      const { messages, values } = await collectMessages(b, 'plant.*');
      const value = { n: 0 };
      a.terminal({ standpoint: 'publisher', name: 'heat', address: '[plant>oven]' }).publish(undefined, {
        timestamp: 1.5,
        headers: { trace: 'x' },
        type: 'reading',
      });
      for (; value.n < 3000; value.n++) a.publish(`plant.${value.n % 7}`, value);
      await waitUntil(() => expect(messages).toHaveLength(3001));
      const sender = { name: 'oven', description: '', nodeId: 'a' };
      expect(messages[0]).toEqual({
        topic: '[plant>oven]',
        value: undefined,
        timestamp: 1.5,
        headers: { trace: 'x' },
        retained: false,
        type: 'reading',
        sender: { ...sender, terminal: { name: 'heat', description: '', address: '[plant>oven]' } },
      });
      expect(messages.at(-1)).toMatchObject({ type: undefined, sender });
      expect(messages.at(-1).headers).toEqual({});
      expect(values().slice(1)).toEqual(Array.from({ length: 3000 }, (_, n) => ({ n })));
    });

    test('an LWES view arrives as a view', async () => {
      const createNode = createNodeFactory(createBus(), { serializer });
      const [a, b] = [createNode(), createNode()];
      const { values } = await collectMessages(b, 'lwes.*');
      a.publish('lwes.Click', lwes.view(lwes.encode('Click', { url: '/a' })));
      await waitUntil(() => expect(values()[0].get('url')).toBe('/a'));
    });
  });

  test('a subscription receives only its first segment, and decodes only matching events', async () => {
    const createNode = createNodeFactory(createBus());
    const [a, b] = [createNode(), createNode()];
    const { values, subscription } = await collectMessages(b, 'sensor.?.temp');
    for (const topic of ['orders.new', 'sensor.1.temp', 'sensor.1.volts']) a.publish(topic, topic);
    await waitForDelivery(a, b);
    expect([values(), b.stats().network.unwanted]).toEqual([['sensor.1.temp'], 1]);

    subscription.unsubscribe();
    await waitForDelivery(a, b);
    a.publish('sensor.1.temp', 'unmatched');
    await a.flush();
    const again = await collectMessages(b, 'sensor.*');
    a.publish('sensor.1.temp', 'matched');
    await waitForDelivery(a, b);
    expect([again.values(), b.stats().network]).toMatchObject([['matched'], { unwanted: 1, missed: 0 }]);
  });

  test('local messages and subscriptions stay on their node, and nothing is forwarded twice', async () => {
    const createNode = createNodeFactory(createBus());
    const [a, b] = [createNode(), createNode()];
    const [own, open, closed] = [
      await collectMessages(a, 'x'),
      await collectMessages(b, 'x'),
      await collectMessages(b, 'x', { local: true }),
    ];
    a.publish('x', 1, { local: true });
    a.publish('x', 2);
    await waitForDelivery(a, b);
    await waitForDelivery(b, a);
    expect([own.values(), open.values(), closed.values()]).toEqual([[1, 2], [2], []]);
  });

  test('a rejected value is not delivered, and does not affect other messages', async () => {
    const createNode = createNodeFactory(createBus(), { maxMessageBytes: 1000 });
    const [a, b] = [createNode(), createNode()];
    const [own, other] = [await collectMessages(a, 'x'), await collectMessages(b, 'x')];
    a.publish('x', 1);
    expect(() => a.publish('x', { f() {} })).toThrow(expect.objectContaining({ code: 'ERR_SERIALIZATION' }));
    expect(() => a.publish('x', new Date(), { serializer: 'json' })).toThrow(
      expect.objectContaining({ code: 'ERR_SERIALIZATION' }),
    );
    expect(() => a.publish('x', Buffer.alloc(1001))).toThrow(expect.objectContaining({ limit: 'maxMessageBytes' }));
    a.publish('x', 2, { serializer: 'json' });
    a.publish('x', 3);
    await waitForDelivery(a, b);
    expect([own.values(), other.values(), b.stats().network.missed]).toEqual([[1, 2, 3], [1, 2, 3], 0]);
  });

  test('publish signals backpressure, and close sends the buffered events', async () => {
    const createNode = createNodeFactory(createBus());
    const [a, b] = [createNode(), createNode()];
    const { messages } = await collectMessages(b, 'x');
    let count = 1;
    while (a.publish('x', Buffer.alloc(10_000))) count++;
    await a.flush();
    expect(a.stats().network.sent).toBe(count);
    expect(a.publish('x', 'last')).toBe(true);
    await a.close();
    await waitUntil(() => expect(messages).toHaveLength(count + 1));
  });

  test('a late subscriber gets the meta and values of declared topics, but none that were local', async () => {
    const createNode = createNodeFactory(createBus());
    const [a, b] = [createNode(), createNode()];
    a.publishMeta('s.temp', { unit: 'C', retain: 3 });
    a.publish('s.secret', 'from before its declaration', { local: true });
    a.publishMeta('s.secret', { unit: 'none', retain: 2 }, { local: true });
    for (const value of [1, 2, 3]) a.publish('s.temp', value);
    a.publish('s.secret', 'key', { local: true });
    a.publish('s.undeclared', 0);
    await a.flush();
    const received = [
      await collectMessages(b, 's.*'),
      await collectMessages(b, '[S>', { replay: 2 }),
      await collectMessages(b, 's.*', { replay: false }),
      await collectMessages(b, 's.*', {}, 'subscribeMeta'),
    ];
    await waitUntil(() => expect(received[3].messages).toHaveLength(1));
    a.publishMeta('s.volts', { unit: 'V' });
    await waitForDelivery(a, b);
    expect(received.map(({ values }) => values())).toMatchObject([[3], [2, 3], [], [{ unit: 'C' }, { unit: 'V' }]]);
    expect(received[0].messages[0]).toMatchObject({ topic: 's.temp', retained: true });
  });

  test("a pattern's meta reaches other nodes once, ahead of the topic's first shared message", async () => {
    const createNode = createNodeFactory(createBus());
    const [a, b] = [createNode({ topics: { 's.*': { unit: 'C' } } }), createNode()];
    const seen: string[] = [];
    await b.subscribeMeta('s.*', ({ topic, value }) => void seen.push(`${topic} ${value.unit}`)).ready;
    await b.subscribe('s.*', ({ topic, value }) => void seen.push(`${topic} ${value}`)).ready;
    a.publish('s.a', 1);
    a.publish('s.a', 2);
    a.publish('s.secret', 3, { local: true });
    a.publish('s.b', 4, { local: true });
    await waitForDelivery(a, b);
    a.publish('s.a', 5);
    a.publish('s.b', 6);
    await waitForDelivery(a, b);
    expect(seen).toEqual(['s.a C', 's.a 1', 's.a 2', 's.b C', 's.a 5', 's.b 6']);

    await collectMessages(a, 's.c');
    b.publish('s.c', 7);
    await waitUntil(() => expect(seen.slice(6)).toEqual(['s.c 7', 's.c C']));
    const late = await collectMessages(b, 's.*', {}, 'subscribeMeta');
    await waitUntil(() => expect(late.messages.map(({ topic }) => topic)).toEqual(['s.a', 's.b', 's.c']));
  });

  test('a retained value never follows a live one, and is not repeated by each replica', async () => {
    const createNode = createNodeFactory(createBus(), { topics: { 's.*': { retain: 1 } } });
    const [a, replica, b] = [createNode(), createNode(), createNode({ topics: {} })];
    await collectMessages(replica, 's.*');
    a.publish('s.1', 'old');
    a.publish('s.2', 'only');
    await waitForDelivery(a, replica);
    // The owners do not receive the newer value, so they reply with the old one.
    replica.unsubscribe('s.*');
    const { values } = await collectMessages(b, 's.*');
    b.publish('s.1', 'new', { timestamp: 0 });
    await waitUntil(() => expect(values()).toContain('only'));
    for (const owner of [a, replica]) await waitForDelivery(b, owner).then(() => waitForDelivery(owner, b));
    expect(values()).toEqual(['new', 'only']);
  });

  test('the cached match result of a topic follows subscription changes', async () => {
    const createNode = createNodeFactory(createBus());
    const [owner, a, b] = [createNode({ topics: { 's.1': { retain: 1 } } }), createNode(), createNode()];
    const send = (value) => a.publish('s.1', value, { timestamp: 0 }) && waitForDelivery(a, b);
    owner.publish('s.1', 'old');
    await owner.flush();
    await collectMessages(b, 's.other');
    await send('unmatched');
    const first = await collectMessages(b, 's.1', { replay: false });
    await send('matched');
    const joining = collectMessages(b, 's.1');
    await send('new');
    const second = await joining;
    await waitForDelivery(b, owner).then(() => waitForDelivery(owner, b));
    b.unsubscribe('s.1');
    const { unwanted } = b.stats().network;
    await send('unmatched');
    expect([first.values(), second.values().at(-1)]).toEqual([['matched', 'new'], 'new']);
    expect(b.stats().network.unwanted).toBe(unwanted + 1);
  });

  test('a replay larger than maxBufferedBytes is complete', async () => {
    const createNode = createNodeFactory(createBus(), { maxBufferedBytes: 200_000 });
    const [a, b] = [createNode({ topics: { '*': { retain: 1 } } }), createNode()];
    for (let n = 0; n < 1000; n++) a.publish(`s.${n}`, 'x'.repeat(1000)) || (await a.flush());
    await a.flush();
    const { messages } = await collectMessages(b, 's.*');
    await waitUntil(() => expect(messages).toHaveLength(1000));
  });
});
