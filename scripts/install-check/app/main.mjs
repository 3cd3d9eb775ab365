// Uses each feature that loads a file or a library.
import assert from 'node:assert/strict';
import { createSocket } from 'node:dgram';
import { existsSync } from 'node:fs';
import { createRouter, engine, lwes } from 'hotrail';
import { startGateway } from 'hotrail/gateway';
import { listenHttp } from 'hotrail/http';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';
import { listenUdp } from 'hotrail/udp';

const [worker, streamName, redisUrl, natsUrl] = process.argv.slice(2);
/** A Map is encoded by cbor-x. */
const VALUE = new Map([['input', 21]]);

async function checkWorker(router) {
  await router.subscribe('number', { worker, threads: 1 }).ready;
  const doubled = router.once('doubled');
  router.publish('number', VALUE);
  assert.equal((await doubled).value.get('result'), 42);
  await assert.rejects(router.subscribe('other', { worker: 'absent.mjs', threads: 1 }).ready, {
    code: 'ERR_WORKER_START',
  });
}

function checkHistory(router) {
  router.publish('retained', VALUE);
  assert.deepEqual(router.history('retained')[0].value, VALUE);
}

async function checkFilters(router) {
  // The second pattern is too large for a table, so it is matched on a thread.
  const filters = ['[ab]+c?', '.*a.{20}'].map((value) => ({ name: 'Cl(i|o)ck', attribute: 'text', value }));
  const { port } = await lwes.listen(router, { port: 0, filters });
  const received = router.once('lwes.Click');
  const emitter = await lwes.createEmitter({ port });
  for (const letter of 'ba') emitter.emit('Click', { text: letter.repeat(21) });
  await emitter.close();
  assert.equal((await received).value.get('text'), 'a'.repeat(21));
}

async function checkGateway(router) {
  const { url, pageUrl } = await startGateway(router, { port: 0, expose: ['exposed'] });
  const expected = { '/': /<html/, '/main.js': /import/, '/uplot.js': /uPlot/, '/metrics': /hotrail_info/ };
  for (const [path, pattern] of Object.entries(expected)) {
    assert.match(await (await fetch(new URL(path, pageUrl))).text(), pattern);
  }
  router.publish('exposed', 7);
  const client = new WebSocket(url);
  client.onopen = () => client.send(JSON.stringify({ subscribe: ['exposed'], batchSize: 1 }));
  const { data } = await new Promise((resolve) => client.addEventListener('message', resolve));
  assert.equal(JSON.parse(data).data[0].value, 7);
}

async function checkSources(router) {
  const received = Promise.all([router.once('http.click'), router.once('udp')]);
  const { url } = await listenHttp(router, { port: 0 });
  assert.equal((await fetch(`${url}/click`, { method: 'POST', body: '{"id":1}' })).status, 202);
  const { port } = await listenUdp(router, { port: 0 });
  const socket = createSocket('udp4');
  socket.send('{"id":2}', port, '127.0.0.1', () => socket.close());
  assert.deepEqual(
    (await received).map(({ value }) => value.id),
    [1, 2],
  );
}

async function checkStream(router) {
  const stream = await router.openStream(streamName, { partitions: 1, maxBytes: 2 ** 20 });
  // Large enough to be compressed on a broker.
  const values = new Array(200).fill(VALUE);
  stream.publish('event', values);
  await stream.flush();
  const { value } = await new Promise((resolve) => stream.subscribe('event', resolve, { group: 'check' }));
  assert.deepEqual(value, values);
}

async function checkBroker(createTransport, url) {
  const [server, client] = [1, 2].map(() => createRouter({ transport: createTransport(url, { prefix: streamName }) }));
  await server.handle('echo', (value) => value).ready;
  assert.deepEqual(await client.request('echo', VALUE), VALUE);
  await checkStream(client);
  await Promise.all([server.close(), client.close()]);
}

/** Returns whether the store is available. */
async function checkStore() {
  let router;
  try {
    router = createRouter({ store: 'data' });
  } catch (error) {
    assert.equal(error.code, 'ERR_STORE_IO');
    assert.match(error.message, /--external:hotrail/);
    assert.equal(existsSync('data'), false);
    return false;
  }
  await checkStream(router);
  await router.close();
  return true;
}

async function runChecks() {
  const router = createRouter({ topics: { retained: { retain: 2 } } });
  for (const check of [checkWorker, checkHistory, checkFilters, checkGateway, checkSources]) await check(router);
  await router.close();
  await checkBroker(redisTransport, redisUrl);
  await checkBroker(natsTransport, natsUrl);
  console.log(JSON.stringify({ engine, hasStore: await checkStore() }));
}

void runChecks();
