import { once } from 'node:events';
import { connect } from 'node:net';
import { createMemoryBus } from 'hotrail';
import { listenHttp } from 'hotrail/http';
import { expect, test } from 'vitest';
import { range } from '../support/range.js';
import { createTestRouter, getValues } from '../support/router.js';
import { waitUntil } from '../support/wait-until.js';
import { beginRequest, post, startSource, toJsonLines } from './harness.js';

/** Subscribes a handler with a short queue, which is blocked until `release` is called. */
function addBlockedHandler(router) {
  const { promise, resolve: release } = Promise.withResolvers<void>();
  const values: unknown[] = [];
  router.subscribe('*', ({ value }) => promise.then(() => values.push(value)), { maxQueued: 10 });
  return { values, release };
}

/** Opens a stream on a memory bus. Its appends wait for `control.gate`. */
async function openGatedStream(options = {}) {
  const control: any = {};
  const transport: any = createMemoryBus().transport();
  const storage = await transport.openStreams();
  const open = storage.open.bind(storage);
  transport.openStreams = async () => storage;
  storage.open = async (...openArguments) => {
    const log = await open(...openArguments);
    const append = log.append.bind(log);
    log.append = async (...appendArguments) => {
      await control.gate;
      return append(...appendArguments);
    };
    return log;
  };
  const router = createTestRouter({ transport });
  return { router, control, stream: await router.openStream('events', options) };
}

test('a request that is larger than a queue loses nothing, and others get 503 meanwhile', async () => {
  const { router, send, messages } = await startSource();
  const { values, release } = addBlockedHandler(router);
  const first = send(toJsonLines(range(100)));
  await waitUntil(() => expect(messages).not.toEqual([]));
  const second = await send('-1');
  expect(second).toMatchObject({ status: 503, accepted: 0, reason: 'capacity' });
  expect(second.headers.get('retry-after')).toBe('1');
  release();
  expect(await first).toMatchObject({ status: 202, accepted: 100 });
  await waitUntil(() => expect(values).toEqual(range(100)));
  expect((await send('100')).status).toBe(202);
});

test('a request that times out behind a subscriber says so, and is still published whole before close', async () => {
  const { router, send, listener } = await startSource({ flushTimeout: 20 });
  const { values, release } = addBlockedHandler(router);
  expect(await send(toJsonLines(range(100)))).toMatchObject({ status: 503, accepted: 100, code: 'ERR_TIMEOUT' });
  const closed = router.close();
  release();
  await closed;
  expect(values).toEqual(range(100));
  expect(listener.stats()).toMatchObject({ unconfirmed: 1, published: 100, abandoned: 0 });
});

test('the values that a stopped router did not take are counted', async () => {
  const { router, send, messages, listener } = await startSource();
  const { release } = addBlockedHandler(router);
  const response = send(toJsonLines(range(100)));
  await waitUntil(() => expect(messages).not.toEqual([]));
  router.stop();
  release();
  expect(await response).toMatchObject({ status: 503, accepted: messages.length });
  expect(await send('1')).toMatchObject({ status: 503, accepted: 0, reason: 'unavailable' });
  expect(listener.stats().abandoned).toBe(100 - messages.length);
});

test('during an outage of the stream, one request is unconfirmed and its retries are not accepted', async () => {
  const { router, stream, control } = await openGatedStream();
  const { send } = await startSource({ stream, flushTimeout: 200 }, router);
  const { promise, resolve } = Promise.withResolvers<void>();
  control.gate = promise;
  expect(await send('1 2')).toMatchObject({ status: 503, accepted: 2 });
  expect(await send('1 2')).toMatchObject({ status: 503, accepted: 0 });
  resolve();
  await stream.flush();
  await send('3');
  await stream.flush();
  expect(getValues(await Array.fromAsync(stream.read()))).toEqual([1, 2, 3]);
});

test('a full stream gives 503, and stores exactly the accepted values', async () => {
  const { router, stream } = await openGatedStream({ maxBytes: 65_536 });
  const { send } = await startSource({ stream }, router);
  const responses: any[] = [];
  for (const id of range(12)) responses.push(await send(JSON.stringify({ id, text: 'x'.repeat(10_000) })));
  expect(responses.at(-1)).toMatchObject({ status: 503, accepted: 0, reason: 'capacity', code: 'ERR_STREAM_FULL' });
  const ids: number[] = [];
  stream.subscribe('*', ({ value }) => void ids.push(value.id), { group: 'sink' });
  await waitUntil(() => expect(ids).toEqual(range(12).filter((id) => responses[id].accepted === 1)));
});

test('incomplete bodies share maxBufferedBytes, which their connections release', async () => {
  const { listener, send } = await startSource({ maxBodyBytes: 20_000, maxBufferedBytes: 100_000 });
  const requests = await Promise.all(range(20).map(() => beginRequest(listener.port, 20_000, ' '.repeat(19_000))));
  await waitUntil(() => expect(listener.stats().rejected.capacity).toBeGreaterThanOrEqual(16));
  expect(listener.stats().bufferedBytes).toBeLessThanOrEqual(100_000);
  for (const { socket } of requests) socket.destroy();
  await waitUntil(() => expect(listener.stats()).toMatchObject({ pending: 0, bufferedBytes: 0, published: 0 }));
  expect(listener.stats().aborted + listener.stats().rejected.capacity).toBe(20);
  expect((await send('1')).status).toBe(202);
});

test('a slow body and a connection with no request time out', async () => {
  const { listener, messages } = await startSource({ receiveTimeout: 200 });
  const idleClosed = once(connect(listener.port, '127.0.0.1').resume(), 'close');
  const { socket, response } = await beginRequest(listener.port, 100, '{}\n');
  const closed = once(socket, 'close');
  expect(await response).toMatch(/^HTTP\/1.1 408/);
  await Promise.all([closed, idleClosed]);
  expect(messages).toEqual([]);
});

test('closing the router finishes a request in progress, and rejects one that stalls', async () => {
  const { router, listener, messages } = await startSource();
  const [finishing, stalled] = await Promise.all([0, 1].map(() => beginRequest(listener.port, 2, '1')));
  await waitUntil(() => expect(listener.stats().pending).toBe(2));
  const closed = router.close();
  finishing.socket.write('2');
  expect(await finishing.response).toMatch(/^HTTP\/1.1 202.*Connection: close/s);
  expect(await stalled.response).toMatch(/^HTTP\/1.1 503/);
  await closed;
  expect(getValues(messages)).toEqual([12]);
});

test('with reusePort, a second listener takes over the port', async () => {
  const { listener } = await startSource({ reusePort: true });
  const { port } = listener;
  await expect(listenHttp(createTestRouter(), { port })).rejects.toMatchObject({ code: 'ERR_HTTP_LISTEN' });
  const { messages } = await startSource({ port, reusePort: true });
  await listener.close();
  await post(`${listener.url}/a`, '1');
  expect(getValues(messages)).toEqual([1]);
});
