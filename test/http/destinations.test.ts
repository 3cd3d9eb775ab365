import { createMemoryBus } from 'hotrail';
import { connectGateway } from 'hotrail/client';
import { startGateway } from 'hotrail/gateway';
import { listenHttp } from 'hotrail/http';
import { expect, test } from 'vitest';
import { connect } from '../gateway/harness.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { createTestRouter, getValues, waitForStatus } from '../support/router.js';
import { waitUntil } from '../support/wait-until.js';
import { post, startSource, toJsonLines } from './harness.js';

const BODY = '{\r\n "price": 1.50,\r\n "__proto__": {"a": "é\\n"}\r\n}\n{"id":9007199254740993,"__proto__":1}\n"text"';
const EXPECTED = [{ price: 1.5, ['__proto__']: { a: 'é\n' } }, { id: 2n ** 53n + 1n, ['__proto__']: 1 }, 'text'];

/** Subscribes a handler that mutates each value and publishes it again, and then posts `BODY`. */
async function postBody(router, options = {}) {
  router.subscribe('http.a', ({ value }) => {
    if (value.price) router.publish('mutated', Object.assign(value, { price: 0 }));
  });
  const { url } = await listenHttp(router, { port: 0, ...options });
  expect((await post(`${url}/a`, BODY)).status).toBe(202);
}

test('a stream stores the text, and has it when the response arrives', async () => {
  const router = createTestRouter({ store: createTemporaryDirectory() });
  const stream = await router.openStream('events');
  await postBody(router, { stream });
  expect(router.stats().streams.events).toMatchObject({ appended: 3, bufferedBytes: 0 });
  expect(getValues(await Array.fromAsync(stream.read()))).toStrictEqual(EXPECTED);
});

test.each(['user', ({ value }) => value.user])('the key %s selects the same partition as in publish', async (key) => {
  const router = createTestRouter({ store: createTemporaryDirectory(), topics: { 'http.c': { retain: 1 } } });
  const stream = await router.openStream('events', { key });
  const liveValues: unknown[] = [];
  router.subscribe('http.b', ({ value }) => void liveValues.push(value));
  const { url } = await listenHttp(router, { port: 0, stream, topicField: 'kind' });
  const values = ['ann', 'é"\n', 7.5, true].flatMap((user) =>
    [...'abc'].map((kind) => ({ n: { user: 1 }, user, kind })),
  );
  await post(url, toJsonLines(values) + toJsonLines(values).replaceAll('user', '\\u0075ser'));
  expect(liveValues).toEqual([...values, ...values].filter(({ kind }) => kind === 'b'));
  expect(router.history('http.c', 1)[0].value).toEqual(values.at(-1));
  for (const value of values) stream.publish(`http.${value.kind}`, value);
  await stream.flush();
  const stored = (await Array.fromAsync(stream.read())).map(({ partition, topic, value }) => ({
    partition,
    topic,
    value,
  }));
  const copies = Map.groupBy(stored, (message) => JSON.stringify(message));
  expect([...copies.values()].map(({ length }) => length)).toEqual(values.map(() => 3));
});

test('threads receive the values', async () => {
  const router = createTestRouter();
  const echoed: any[] = [];
  router.subscribe('echo', ({ value }) => void echoed.push(value));
  router.subscribe('http.*', { worker: new URL('./echo-worker.mjs', import.meta.url), threads: 1 });
  await postBody(router);
  await waitUntil(() => expect(echoed).toStrictEqual(EXPECTED));
});

test('WebSocket clients receive the original text on one line', async () => {
  const router = createTestRouter();
  const gateway = await startGateway(router, { port: 0, expose: ['*'] });
  const client = await connect(gateway.url);
  client.ws.send(JSON.stringify({ subscribe: ['*'], batchSize: 1 }));
  await waitUntil(() => expect(router.stats().subscriptions).toBeGreaterThan(0));
  await postBody(router);
  await waitUntil(() => expect(client.events()).toHaveLength(4));
  expect(client.frames.join()).toContain('"value":{"price": 1.50,"__proto__": {"a": "é\\n"}}');
  expect(getValues(client.events())).toMatchObject([{ price: 1.5 }, { price: 0 }, { id: '9007199254740993' }, 'text']);
});

test('hotrail/client receives the original text, unless it would read a number as a bigint', async () => {
  const router = createTestRouter();
  const gateway = await startGateway(router, { port: 0, expose: ['*'] });
  const { url } = await listenHttp(router, { port: 0 });
  const client = connectGateway(gateway.url, { subscribe: ['*'], batchSize: 1, parseBatch: (json) => [json] });
  await waitUntil(() => expect(client.status.state).toBe('subscribed'));
  await post(`${url}/a`, '{"price": 1.50}\n{"count": 5E0}');
  const batches: string[] = [];
  for await (const json of client) if (batches.push(json) === 2) break;
  expect(batches).toEqual([expect.stringContaining('{"price": 1.50}'), expect.stringContaining('{"count":5}')]);
});

test('the producer of the source is not a named producer', async () => {
  const { router, send } = await startSource();
  await send('1');
  expect(router.stats().producers.http.published).toBe(1);
  expect(router.stats().namedProducers).toEqual({});
});

test('invalid percent-encoding is rejected with the topic in the error', async () => {
  const { send } = await startSource();
  expect(await send('1', {}, '/a%zz')).toMatchObject({ status: 400, error: expect.stringContaining('a%zz') });
});

test.each([undefined, 'json', 'cbor'])('other nodes receive the values with the serializer %s', async (serializer) => {
  const bus = createMemoryBus();
  const [router, peer] = [0, 1].map(() => createTestRouter({ transport: bus.transport(), serializer }));
  const received: any[] = [];
  await peer.subscribe('http.a', ({ value }) => void received.push(value)).ready;
  await waitForStatus(router);
  await postBody(router);
  await waitUntil(() => expect(received).toStrictEqual(EXPECTED));
});

test('the last value is not affected by a handler', async () => {
  const router = createTestRouter();
  router.subscribe('http.a', ({ value }) => void Object.assign(value, { price: 0 }));
  const { url } = await listenHttp(router, { port: 0 });
  await post(`${url}/a`, '{"price":1.5,"__proto__":{"a":"é\\n"}}');
  const { value: message } = await router.subscribe('http.a', { replay: true }).next();
  expect(message.value).toStrictEqual(EXPECTED[0]);
});
