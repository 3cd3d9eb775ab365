import { deepStrictEqual, ok, rejects } from 'node:assert';
import type { MessageKind } from '../transport.js';
import { type TestHarness, toBytes, toText, waitUntilEqual } from './harness.js';

const FAN_OUT_KINDS: MessageKind[] = ['EVENT', 'BROADCAST_REQUEST', 'RESPONSE'];
const SPECIAL_SUFFIXES = [
  '',
  '.',
  '..a',
  '.a',
  '.A',
  '.*',
  '.?',
  '.>',
  ' a',
  '\r\n',
  '%20a',
  '/a',
  '\\',
  '[a>>',
  'é',
  '.東京',
];

const createSequence = (count: number) => Array.from({ length: count }, (_, index) => `${index}`);

type Cases = Record<string, (harness: TestHarness) => Promise<void>>;

export const REQUIRED_CASES: Cases = {
  async 'events, broadcasts and responses reach every subscriber once, including the sender'(harness) {
    const [a, b] = [await harness.createNode(), await harness.createNode()];
    for (const kind of FAN_OUT_KINDS) {
      for (const { transport } of [a, b]) await transport.subscribe(kind, harness.destination);
      await a.transport.send(kind, harness.destination, toBytes(kind));
      deepStrictEqual([await harness.drainReceived(a, a), await harness.drainReceived(a, b)], [[kind], [kind]]);
    }
  },

  async 'each kind has its own namespace'(harness) {
    const [a, b] = [await harness.createNode(), await harness.createNode()];
    await b.transport.subscribe('BROADCAST_REQUEST', harness.destination);
    for (const kind of FAN_OUT_KINDS) await a.transport.send(kind, harness.destination, toBytes(kind));
    deepStrictEqual(await harness.drainReceived(a, b), ['BROADCAST_REQUEST']);
  },

  async 'every string is a distinct destination, and none is a wildcard'(harness) {
    const [a, b] = [await harness.createNode(), await harness.createNode()];
    const destinations = [...SPECIAL_SUFFIXES, 'é'.repeat(500), `${'é'.repeat(500)}x`].map(
      (suffix) => harness.destination + suffix,
    );
    await Promise.all(destinations.map((destination) => b.transport.subscribe('EVENT', destination)));
    for (const [index, destination] of destinations.entries())
      await a.transport.send('EVENT', destination, toBytes(`${index}`));
    deepStrictEqual(await harness.drainReceived(a, b), createSequence(destinations.length));
  },

  async 'bytes arrive unchanged'(harness) {
    const [a, b] = [await harness.createNode(), await harness.createNode()];
    await b.transport.subscribe('EVENT', harness.destination);
    const size = Math.min(300_000, a.transport.maxMessageBytes ?? Infinity);
    const sent = Uint8Array.from({ length: size + 1 }, (_, index) => index).subarray(1);
    await a.transport.send('EVENT', harness.destination, sent);
    const received = await harness.drainReceived(a, b);
    ok(received.length === 1 && received[0] === toText(sent), 'the bytes differ');
  },

  async 'messages keep their order, even if their sends are not awaited'(harness) {
    const [a, b] = [await harness.createNode(), await harness.createNode()];
    await b.transport.subscribe('EVENT', harness.destination);
    await Promise.all(createSequence(500).map((text) => a.transport.send('EVENT', harness.destination, toBytes(text))));
    deepStrictEqual(await harness.drainReceived(a, b), createSequence(500));
  },

  async 'each request reaches one subscriber'(harness) {
    const [caller, a, b] = [await harness.createNode(), await harness.createNode(), await harness.createNode()];
    for (const { transport } of [a, b]) await transport.subscribe('REQUEST', harness.destination);
    for (const text of createSequence(40)) await caller.transport.send('REQUEST', harness.destination, toBytes(text));
    await waitUntilEqual(() => a.received.length + b.received.length >= 40, true);
    deepStrictEqual(
      [...(await harness.drainReceived(caller, a)), ...(await harness.drainReceived(caller, b))].sort(),
      createSequence(40).sort(),
    );
  },

  async 'a handler that rejects does not stop later messages'(harness) {
    const [a, b] = [await harness.createNode(), await harness.createNode()];
    b.transport.setMessageHandler(async (bytes) => {
      if (b.received.push(toText(bytes)) === 1) throw new Error('Rejected');
    });
    await b.transport.subscribe('EVENT', harness.destination);
    for (const text of createSequence(2)) await a.transport.send('EVENT', harness.destination, toBytes(text));
    await waitUntilEqual(() => b.received.includes('1'), true);
  },

  async 'closing ends deliveries and sends, can be repeated, and leaves others connected'(harness) {
    const [a, b] = [await harness.createNode(), await harness.createNode()];
    for (const { transport } of [a, b]) await transport.subscribe('EVENT', harness.destination);
    await b.transport.close();
    await b.transport.close();
    await rejects(async () => b.transport.send('EVENT', harness.destination, toBytes('closed')));
    await a.transport.send('EVENT', harness.destination, toBytes('open'));
    deepStrictEqual([await harness.drainReceived(a, a), b.received], [['open'], []]);
  },
};

/** Each case returns immediately if the transport does not implement the member that it tests. */
export const OPTIONAL_CASES: Cases = {
  async 'unsubscribe, if present, ends one subscription'(harness) {
    const { transport, received } = await harness.createNode();
    if (!transport.unsubscribe) return;
    for (const suffix of 'ab') await transport.subscribe('EVENT', harness.destination + suffix);
    transport.unsubscribe('EVENT', `${harness.destination}a`);
    await transport.subscribe('EVENT', `${harness.destination}c`);
    for (const suffix of 'abc') await transport.send('EVENT', harness.destination + suffix, toBytes(suffix));
    await waitUntilEqual(() => received, ['b', 'c']);
  },

  async 'subscribePrefix, if present, matches a first segment in any case, or every event'(harness) {
    const [a, narrow, broad] = [await harness.createNode(), await harness.createNode(), await harness.createNode()];
    if (!narrow.transport.subscribePrefix) return;
    const segment = `${harness.destination}[x]*`;
    await narrow.transport.subscribePrefix(segment);
    await broad.transport.subscribePrefix?.(undefined);
    const destinations = [
      segment,
      `${segment.toUpperCase()}.a.b`,
      `${segment}y`,
      `${harness.destination}x`,
      `a.${segment}`,
    ];
    for (const destination of destinations) await a.transport.send('EVENT', destination, toBytes(destination));
    await a.transport.send('BROADCAST_REQUEST', segment, toBytes(segment));
    deepStrictEqual(await harness.drainReceived(a, narrow), destinations.slice(0, 2));
    deepStrictEqual(
      (await harness.drainReceived(a, broad)).filter((text) => text.toLowerCase().includes(harness.destination)),
      destinations,
    );
  },

  async 'setStatusHandler, if present, reports an established connection'(harness) {
    const { transport } = await harness.createNode();
    if (!transport.setStatusHandler) return;
    let status = false;
    transport.setStatusHandler((connected) => (status = connected));
    await waitUntilEqual(() => status, true);
  },

  async 'queues, if present, deliver at most the requested count, in order, until the reader stops'(harness) {
    const [caller, worker] = [await harness.createNode(), await harness.createNode()];
    const reader = worker.transport.queues?.open([`${harness.destination}-other`, harness.destination], {
      redeliver: false,
    });
    if (!reader) return;
    await reader.ready;
    const taking = (async () => {
      while (worker.received.length < 10) {
        const taken = await reader.take(3);
        ok(taken.length <= 3, `take(3) returned ${taken.length} elements`);
        worker.received.push(...taken.map(({ bytes }) => toText(bytes)));
      }
    })();
    const offering = (async () => {
      const remaining = createSequence(10).map(toBytes);
      while (remaining.length > 0)
        remaining.splice(0, await caller.transport.queues?.offer(harness.destination, [...remaining]));
    })();
    await Promise.all([taking, offering]);
    const last = reader.take(1);
    reader.stop();
    deepStrictEqual([worker.received, await last], [createSequence(10), []]);
    reader.close();
  },
};
