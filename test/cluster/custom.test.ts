import { setTimeout as sleep } from 'node:timers/promises';
import { deserialize, serialize } from 'node:v8';
import * as fc from 'fast-check';
import { createMemoryBus } from 'hotrail';
import { expect, test } from 'vitest';
import { FrameWriter } from '#internal/codec/frame-writer.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import {
  captureError,
  collectMessages,
  createGate,
  createMinimalBus,
  createNodeFactory,
  createTestRouter,
  waitForDelivery,
} from './support.js';

test('a minimal transport supports events, requests and terminals, and handlers never run on its stack', async () => {
  const bus = createMinimalBus();
  const createNode = createNodeFactory(bus.transport);
  const [a, b] = [createNode(), createNode()];
  const { values } = await collectMessages(b, 'sensor.?');
  a.publish('sensor.1', 'x'.repeat(70_000));
  expect(values()).toEqual([]);
  await Promise.all(['work', '[work>'].map((target) => b.handle(target, () => target).ready));
  expect([await a.request('work'), await a.broadcast('work'), await a.request('[work]')]).toEqual([
    'work',
    'work',
    '[work>',
  ]);
  expect(values()).toHaveLength(1);
});

test("the message handler's promise resolves after processing, and rejects if the request must be redelivered", async () => {
  const bus = createMinimalBus();
  const createNode = createNodeFactory(bus.transport);
  const [caller, worker] = [createNode(), createNode()];
  const [started, done] = [createGate(), createGate()];
  const handle = worker.handle('work', () => started.open() ?? done.opened);
  await handle.ready;
  await caller.send('work');
  await started.opened;
  await waitForDelivery(caller, worker);
  expect(bus.outcomes).toEqual([]);
  done.open();
  await handle.close();
  await caller.send('work');
  await waitUntil(() => expect(bus.outcomes).toEqual(['ack', 'nack']));
});

test("with queues, the message handler's promise also resolves after processing, so the bytes can be reused", async () => {
  const bus = createMemoryBus();
  const inner = bus.transport();
  const recycling = {
    queues: inner.queues,
    send: inner.send.bind(inner),
    subscribe: inner.subscribe.bind(inner),
    close: inner.close.bind(inner),
    setMessageHandler: (handler) =>
      inner.setMessageHandler(async (bytes) => {
        const copy = Buffer.from(bytes);
        await handler(copy);
        copy.fill(0);
      }),
  };
  // `deserialize` returns a Buffer as a view of the message.
  const serializer = { encode: serialize, decode: deserialize };
  const [caller, worker] = [bus.transport(), recycling].map((transport) => createTestRouter({ transport, serializer }));
  await worker.handle('read', (bytes) => sleep(0).then(() => `${bytes}`)).ready;
  expect(await caller.broadcast('read', Buffer.from('intact'))).toBe('intact');
});

test('features that a minimal transport lacks are rejected', () => {
  const router = createNodeFactory(createMinimalBus().transport)();
  expect(() => router.subscribe('*.temp', () => {})).toThrow(expect.objectContaining({ code: 'ERR_UNSUPPORTED' }));
  expect(() => router.handle('x', () => {}, { redeliver: true })).toThrow(
    expect.objectContaining({ code: 'ERR_UNSUPPORTED' }),
  );
  router.subscribe('*.temp', () => {}, { local: true });
  expect(router.stats().subscriptions).toBe(1);
});

test('a transport that throws fails the call, the flush and the subscription', async () => {
  const transport = createMinimalBus().transport();
  const router = createTestRouter({ transport });
  await collectMessages(router, 'x');
  transport.send = transport.subscribe = () => {
    throw new Error('broken');
  };
  router.publish('x', 1);
  const failures = await Promise.all(
    [router.flush(), router.request('x'), collectMessages(router, 'y')].map(captureError),
  );
  expect(failures.map(({ code }) => code)).toEqual(['ERR_OUTCOME_UNKNOWN', 'ERR_OUTCOME_UNKNOWN', 'ERR_TRANSPORT']);
});

test.each([false, true])(
  'a loss after a flush timeout rejects the next flush (already waiting: %s)',
  async (isWaiting) => {
    const transport: any = createMinimalBus().transport();
    const router = createTestRouter({ transport, heartbeat: 3_600_000 });
    await collectMessages(router, 'x');
    const { send } = transport;
    const { promise, reject } = Promise.withResolvers();
    transport.send = () => promise;
    router.publish('x', 1);
    await expect(router.flush({ timeout: 1 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
    const pendingFlush = isWaiting ? captureError(router.flush()) : undefined;
    transport.send = send;
    reject(new Error('The connection was reset'));
    await waitUntil(() => expect(router.stats().network.unconfirmed).toBe(1));
    expect(await (pendingFlush ?? captureError(router.flush()))).toMatchObject({ code: 'ERR_OUTCOME_UNKNOWN' });
    await router.flush();
  },
);

test('messages that share a confirmation are each counted by its outcome', async () => {
  const transport: any = createMinimalBus().transport();
  const router = createTestRouter({ transport, serializer: 'json', heartbeat: 3_600_000 });
  await collectMessages(router, 'x');
  await router.flush();
  const { sent } = router.stats().network;
  const [confirmation, interruption] = [createGate(), createGate()];
  const failed = interruption.opened.then(() => Promise.reject(new Error('The broker died')));
  transport.send = (_kind, destination) => (destination === 'lost' ? failed : confirmation.opened);
  for (const topic of ['kept', 'kept', 'lost', 'lost', 'lost', 'kept', 'lost']) router.publish(topic, 1);
  const flushed = captureError(router.flush());
  interruption.open();
  await waitUntil(() => expect(router.stats().network).toMatchObject({ sent, unconfirmed: 4 }));
  confirmation.open();
  expect((await flushed).code).toBe('ERR_OUTCOME_UNKNOWN');
  expect(router.stats().network).toMatchObject({ sent: sent + 3, unconfirmed: 4, unsent: 0, bufferedBytes: 0 });
});

test('a custom serializer encodes its own types, and its node still decodes the standard formats', async () => {
  const createNode = createNodeFactory(createMemoryBus().transport);
  const serializer = { encode: serialize, decode: deserialize };
  const [a, b, plain] = [createNode({ serializer }), createNode({ serializer }), createNode({ serializer: 'json' })];
  b.handle('echo', (value) => value);
  expect(await a.request('echo', new TypeError('kept'))).toEqual(new TypeError('kept'));
  expect(await plain.request('echo', [1])).toEqual([1]);
  expect((await captureError(a.request('echo', () => {}))).code).toBe('ERR_SERIALIZATION');
});

test('invalid network options are rejected', () => {
  const createArgumentErrorMatcher = (name) =>
    expect.objectContaining({ code: 'ERR_ARGUMENT', message: expect.stringContaining(name) });
  const transport = createMemoryBus().transport();
  expect(() => createTestRouter({ transport: 'redis://:secret@host' })).toThrow(/^(?!.*secret).*redisTransport\(url\)/);
  expect(() => createTestRouter({ transport: {} })).toThrow(createArgumentErrorMatcher('transport'));
  expect(() => createTestRouter({ transport, serializer: 'xml' })).toThrow(createArgumentErrorMatcher('serializer'));
  expect(() => createTestRouter({ transport, nodeId: 'x'.repeat(256) })).toThrow(createArgumentErrorMatcher('nodeId'));
  createTestRouter({ transport });
  expect(() => createTestRouter({ transport })).toThrow(createArgumentErrorMatcher('transport'));
});

/** Wraps `send` to count the bytes, and to drop messages silently while `isDropping`. */
function wrapTransport(transport) {
  const { send } = transport;
  const wrapper = { transport, bytes: 0, isDropping: false };
  transport.send = async (kind, destination, bytes) => {
    wrapper.bytes += bytes.length;
    if (!wrapper.isDropping) await send(kind, destination, bytes);
  };
  return wrapper;
}

test('a loss at the end of a burst is counted without a disconnection', async () => {
  const bus = createMinimalBus();
  const wrapper = wrapTransport(bus.transport());
  const [a, b] = [
    createTestRouter({ transport: wrapper.transport, heartbeat: 10 }),
    createTestRouter({ transport: bus.transport() }),
  ];
  const { values } = await collectMessages(b, 'x');
  a.publish('x', 'first');
  await a.flush();
  wrapper.isDropping = true;
  for (let n = 0; n < 7; n++) a.publish('x', n);
  await a.flush();
  wrapper.isDropping = false;
  await waitUntil(() => expect([values(), b.stats().network]).toMatchObject([['first'], { missed: 7, junk: 0 }]));
});

test('each terminal announcement has a constant size, and a lost update is repaired', async () => {
  const bus = createMinimalBus();
  const wrapper = wrapTransport(bus.transport());
  const [a, b] = [wrapper.transport, bus.transport()].map((transport) =>
    createTestRouter({ transport, heartbeat: 3_600_000 }),
  );
  const open = (n) => a.terminal({ standpoint: 'responder', name: `t${n}`, address: `[t>${n}]` });
  const first = open('first');
  for (let n = 0; n < 300; n++) await open(n).handle(() => n).ready;
  expect(wrapper.bytes / 300).toBeLessThan(1000);
  expect([await b.request('[t>299]'), b.terminals().length]).toEqual([299, 301]);

  wrapper.isDropping = true;
  first.close();
  await sleep(0);
  await a.flush();
  wrapper.isDropping = false;
  const last = open('last');
  await waitUntil(() => expect(b.terminals()).toEqual(a.terminals()));
  last.close();
  await waitUntil(() => expect(b.terminals()).toHaveLength(300));
});

test('meta that was local stays so after a restart', async () => {
  const createNode = createNodeFactory(createMemoryBus().transport);
  const options = { store: createTemporaryDirectory(), topics: { 'p.*': { persistent: true } } };
  const before = createNode(options);
  before.publishMeta('a.secret', { persistent: true }, { local: true });
  before.publish('a.secret', 1);
  for (const topic of ['p.secret', 'p.shared']) before.publish(topic, 1, { local: true });
  await before.flush();
  before.publish('p.shared', 2);
  await before.close();

  const [after, other] = [createNode(options), createNode()];
  await collectMessages(after, 'x');
  const { messages } = await collectMessages(other, '*', {}, 'subscribeMeta');
  await waitUntil(() => expect(messages).not.toEqual([]));
  await waitForDelivery(after, other);
  expect([messages.map(({ topic }) => topic), after.topics().length]).toEqual([['p.shared'], 3]);
});

test('valid frames with random contents are counted as decode errors and have no other effect', async () => {
  const bus = createMemoryBus();
  const [router, other, raw] = [
    createNodeFactory(bus.transport)({ topics: { x: { retain: 1 } } }),
    createNodeFactory(bus.transport)(),
    bus.transport(),
  ];
  const { messages } = await collectMessages(router, '*');
  await Promise.all([
    collectMessages(router, '*', {}, 'subscribeMeta'),
    router.handle('x', () => 'fine').ready,
    router.handle('[x>', () => 0).ready,
  ]);
  const key = fc.constantFrom('type', 'headers', 'sender', 'instance', 'listings', 'target', 'heartbeat', 'code');
  const value = fc.anything({ key, maxDepth: 2 });
  const address = fc.constantFrom(
    'x',
    '',
    '[',
    '[x]',
    'here',
    'change',
    'back',
    'hello',
    'beat',
    'echo',
    'x.'.repeat(900),
  );
  const envelope = fc.tuple(
    fc.nat(15),
    address,
    fc.double(),
    fc.oneof(fc.nat(3), fc.double()),
    value,
    fc.option(value, { nil: undefined }),
  );
  for (const fields of await fc.sample(envelope, { numRuns: 3000 })) {
    const writer = new FrameWriter({ source: 'unknown-node', origin: 7 });
    (writer.add as any)(...fields);
    raw.send('BROADCAST_REQUEST', '~hotrail.control', writer.take());
  }
  await waitUntil(() => expect(router.stats().network.junk).toBeGreaterThan(500));
  expect([await other.request('x'), router.terminals(), router.stats().requests.working]).toEqual(['fine', [], 0]);
  expect(
    messages.every(({ type = '', headers }) =>
      [type, ...Object.values(headers)].every((text) => typeof text === 'string'),
    ),
  ).toBe(true);
  await raw.close();
});
