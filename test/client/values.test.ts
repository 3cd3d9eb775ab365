import { lwes } from 'hotrail';
import { connectGateway } from 'hotrail/client';
import { expect, test } from 'vitest';
import { connect, JAVA_PATH, setUp, waitUntil } from '../gateway/harness.js';
import { formatBatch, startClient, startMockServer } from './support.js';

const ATTRIBUTES = {
  small: 5n,
  min: -(2n ** 63n),
  max: 2n ** 64n - 1n,
  list: [0n, 2n ** 53n + 1n],
  text: '18446744073709551615',
  marker: '5E0',
  double: 1e20,
  int: 5,
};

test('an LWES event has a bigint for each 64-bit integer, and for nothing else', async () => {
  const { gateway, channel, emit } = await setUp();
  const { readMessage, waitForSubscription } = startClient(gateway.pageUrl, { channel: `127.0.0.1:${channel.port}` });
  await waitForSubscription();
  await emit('A', ATTRIBUTES);
  const receipt = { ReceiptTime: expect.any(BigInt), SenderIP: '127.0.0.1', SenderPort: expect.any(Number) };
  expect(await readMessage()).toEqual({ name: 'A', attrs: { ...ATTRIBUTES, ...receipt } });
});

test('requests and filters select events, and unsafe integers stay exact on the Java path', async () => {
  const { gateway, channel, emit } = await setUp();
  const { readMessage, waitForSubscription } = startClient(gateway.url + JAVA_PATH, {
    channel,
    requests: { A: ['small', 'max', 'double'] },
    filters: [{ name: 'A', attribute: 'int', value: '5' }],
  });
  await waitForSubscription();
  await emit('A', { int: 4 });
  await emit('A', ATTRIBUTES);
  expect(await readMessage()).toEqual({ name: 'A', attrs: { small: 5, max: ATTRIBUTES.max, double: 1e20 } });
});

test('topic values keep their bigints, while another client gets the default format', async () => {
  const { router, gateway } = await setUp({ expose: ['*'] });
  const value = { ...ATTRIBUTES, huge: 10n ** 400n };
  router.publish('retained', value);
  const exact = startClient(gateway.url, { subscribe: ['*'] });
  const plain = startClient(gateway.url, { subscribe: ['*'], bigints: false, replay: false });
  await Promise.all([exact.waitForSubscription(), plain.waitForSubscription()]);
  router.publish('live', [5n, 2n ** 60n]);
  router.publish('view', lwes.view(lwes.encode('A', ATTRIBUTES)));
  expect(await exact.readMessage()).toEqual({
    topic: 'retained',
    value,
    retained: true,
    timestamp: expect.any(Number),
  });
  expect((await exact.readMessage()).value).toEqual([5n, 2n ** 60n]);
  expect((await exact.readMessage()).value).toEqual({ name: 'A', attrs: ATTRIBUTES });
  expect((await plain.readMessage()).value).toEqual([5, '1152921504606846976']);
});

test('maxMillis sends a partial batch and no empty one, after the acknowledgement', async () => {
  const { router, gateway } = await setUp({ expose: ['*'] });
  router.publish('a', 1);
  const client = await connect(gateway.url);
  client.configure({ subscribe: ['*'], maxMillis: 1, acknowledge: true });
  await client.received(1);
  await client.roundTrip();
  router.publish('a', 2);
  await client.received(2);
  await client.roundTrip();
  expect(client.frames[0]).toBe('{"type":"ack","msg":"","data":[]}');
  expect(client.messages.slice(1).map(({ data }) => data.map(({ value }) => value))).toEqual([[1], [2]]);
});

test.each([{ maxMillis: 0 }, { acknowledge: 1 }, { bigints: 'yes' }, { burst: 0 }, { label: 5 }])(
  'the gateway rejects %j',
  async (config) => {
    const { getConfigError } = await setUp();
    expect(await getConfigError(config)).toMatch(new RegExp(`^${Object.keys(config)[0]} must be`));
  },
);

test('the default config asks for a 100 ms wait, and works with a server that ignores the new keys', async () => {
  const configs = [];
  const url = await startMockServer((ws, configText) => {
    configs.push(JSON.parse(configText));
    ws.send(formatBatch(''));
    ws.send(formatBatch('{"topic":"a","value":1},{"topic":"a","value":2}'));
  });
  const client = connectGateway(url, { subscribe: ['a'] });
  for await (const batch of client.batches()) {
    expect([client.status.state, batch.map(({ value }) => value)]).toEqual(['subscribed', [1, 2]]);
    break;
  }
  expect(client.status).toEqual({ state: 'closed' });
  expect(configs).toEqual([{ subscribe: ['a'], maxSecs: 1, maxMillis: 100, acknowledge: true, bigints: true }]);
});

test('an abort ends a waiting iteration and disconnects', async () => {
  const { gateway } = await setUp({ expose: ['*'] });
  const controller = new AbortController();
  const { iterator, waitForSubscription } = startClient(gateway.url, { subscribe: ['*'], signal: controller.signal });
  const result = iterator.next();
  await waitForSubscription();
  controller.abort();
  expect((await result).done).toBe(true);
  await waitUntil(() => expect(gateway.stats().closed.left).toBe(1));
  expect(await Array.fromAsync(connectGateway(gateway.url, { subscribe: ['*'], signal: controller.signal }))).toEqual(
    [],
  );
  expect(gateway.stats().accepted).toBe(1);
});

test.each([
  ['ws://127.0.0.1:1', {}],
  ['ws://127.0.0.1:1', { subscribe: ['a'], channel: '127.0.0.1:1' }],
  ['ws://127.0.0.1:1', { subscribe: 'a' }],
  ['ws://127.0.0.1:1', { subscribe: ['a'], maxWait: 0 }],
  ['ws://127.0.0.1:1', { subscribe: ['a'], maxwait: 1 }],
  ['ws://127.0.0.1:1', { subscribe: ['a'], signal: {} }],
  ['ws://127.0.0.1:1', { channel: '9191' }],
  ['127.0.0.1:1/?token=sesame', { subscribe: ['a'] }],
])('connectGateway(%s, %j) throws', (url, options: any) => {
  expect(() => connectGateway(url, options)).toThrow(
    expect.objectContaining({ code: 'ERR_ARGUMENT', message: expect.not.stringContaining('sesame') }),
  );
});
