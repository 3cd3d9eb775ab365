import { connect } from 'node:net';
import { lwes } from 'hotrail';
import { listenHttp } from 'hotrail/http';
import { listenUdp } from 'hotrail/udp';
import { expect, onTestFinished, test } from 'vitest';
import { HotrailError } from '#internal/common/errors.js';
import { describeError, WITHHELD_MESSAGE } from '#internal/monitoring/error-incident.js';
import { createTemporaryDirectory, getRejection, range, setUp, waitUntil } from '../gateway/harness.js';

const getOverview = async (gateway) => (await fetch(`${gateway.pageUrl}overview`)).json() as any;

function throwValue({ topic, value }) {
  throw new TypeError(`${topic} ${value}`);
}

test.for([{}, { expose: ['open.?'] }])('incidents and groups reveal nothing unexposed, with %j', async (options) => {
  const { router, gateway, emitter, reported } = await setUp(options, undefined, { store: createTemporaryDirectory() });
  for (const pattern of ['Secret.*', 'open.*']) router.subscribe(pattern, throwValue);
  router.subscribe('Secret.*', () => Promise.reject({ name: 'a Secret', code: 'Secret 1' }), { name: 'named' });
  for (const topic of ['Secret.a', 'open.a.Secret']) router.publish(topic, 'Secret');
  await emitter.send(
    Buffer.from('Secret'),
    await listenUdp(router, { port: 0, decode: (bytes) => JSON.parse(String(bytes)) }),
  );
  const http = await listenHttp(router, { port: 0 });
  await fetch(`http://127.0.0.1:${http.port}/events/Secret`, { method: 'POST', body: 'Secret' });
  await waitUntil(() => expect(reported).toHaveLength(5));
  const stream = await router.openStream('events');
  stream.publish('Secret2.a', 'Secret');
  stream.subscribe('Secret2.*', throwValue, { group: 'warehouse' });
  await waitUntil(async () => expect((await stream.getInfo()).groups.warehouse?.lastError).toBeDefined());
  const overview = await getOverview(gateway);
  expect(overview.incidents).toHaveLength(6);
  expect(overview.incidents.map(({ subject }) => subject)).toEqual(
    expect.arrayContaining(['Subscription named', `127.0.0.1:${emitter.port}`]),
  );
  expect(overview.streams[0].groups[0].lastError.time).toBeGreaterThan(0);
  expect(overview.sources.map(({ name }) => name)).toEqual(['udp', 'http']);
  expect(JSON.stringify(overview)).not.toContain('Secret');
});

test.for([
  ['*', '[a>>', '[a>b]', true],
  ['a.*', 'a.?.*', 'a.b', true],
  ['*.c.*', 'a.*.c', 'a.c', true],
  ['[a>', '[A>>c]', '[a>b>c]', true],
  ['a.?.*', 'a.*', 'a', false],
  ['a.?', 'a.*', 'a.b', false],
  ['a.b', 'a.?', 'a.b', false],
  ['[a>b]', '[a>', '[a>c]', false],
  ['[a>b]', '[>b]', '[c>b]', false],
])(
  'with %s exposed, the error of a subscription to %s on %s is shown: %s',
  async ([exposed, pattern, topic, isShown]) => {
    const { router, gateway } = await setUp({ expose: [exposed] });
    router.subscribe(pattern as string, throwValue);
    router.publish(topic as string, 'Secret');
    const { incidents } = await getOverview(gateway);
    expect(incidents.map(({ cause }) => cause.includes('Secret'))).toEqual([isShown]);
  },
);

test("a request handler's error is not shown, even if its target is an exposed topic", async () => {
  const { router, gateway, reported } = await setUp({ expose: ['work'] });
  router.handle('work', (value) => throwValue({ topic: 'work', value }));
  await router.send('work', 'Secret');
  await waitUntil(() => expect(reported).toHaveLength(1));
  const { incidents } = await getOverview(gateway);
  expect(incidents.map(({ cause }) => cause.includes('Secret'))).toEqual([false]);
});

test('an error without a subscription is not attributed to unexposed topics', () => {
  const getCause = (error, context) => describeError(error, context, false).cause;
  const message = { topic: 't', value: 1 };
  expect(getCause(new Error('Secret'), { message })).toBe(getCause(new Error('Secret'), {}));
  expect(getCause(new Error('Secret'), { message, pattern: 't' })).toBe(`Error: ${WITHHELD_MESSAGE}`);
  expect(getCause(new HotrailError('ERR_STREAM_DELETED', 'Secret'), { message })).toContain('was deleted');
});

test("a page that watches nothing does not get another client's skipped count", async () => {
  const { router, gateway, subscribe } = await setUp({ expose: ['t'] });
  await subscribe('{subscribe: ["t"], batchSize: 1, maxRate: 1}', '/');
  for (const index of range(100)) router.publish('t', index);
  await waitUntil(() => expect(gateway.stats().skipped).toBeGreaterThan(0));
  const response = await fetch(`${gateway.pageUrl}overview?label=`);
  expect(await response.json()).toMatchObject({ skipped: 0, clients: [{ skipped: gateway.stats().skipped }] });
});

test('incidents are bounded in number and length, and errors do not evict the other categories', async () => {
  const { router, gateway, emitter, subscribe, channel } = await setUp({ expose: ['*'] });
  await lwes.listen(router, channel);
  await subscribe();
  await emitter.send(Buffer.from('invalid'), channel);
  await waitUntil(() => expect(router.stats().doors.lwes).toMatchObject({ malformed: 1 }));
  for (const index of range(100)) router.subscribe(`t.${index}`, throwValue);
  for (const index of range(100)) router.publish(`t.${index}`, 'x'.repeat(10_000));
  const { incidents } = await getOverview(gateway);
  const expectedSubjects = [...range(25).map((index) => `Subscription t.${99 - index}`), `127.0.0.1:${emitter.port}`];
  expect(incidents.map(({ subject }) => subject).sort()).toEqual(expectedSubjects.sort());
  expect(incidents.filter(({ cause, count }) => cause.length > 301 || count !== 1)).toEqual([]);
});

test('connections that are rejected at maxClients are one incident', async () => {
  const { gateway, subscribe } = await setUp({ maxClients: 1 });
  await subscribe();
  for (const _ of range(2)) await getRejection(gateway.url);
  expect((await getOverview(gateway)).incidents).toMatchObject([{ option: '--max-clients', count: 2 }]);
});

test('a thrown value whose getters throw is recorded, and still reaches onError', async () => {
  const { router, gateway, reported } = await setUp();
  const error = Object.defineProperty(new Error('failed'), 'code', {
    get: () => throwValue({ topic: 'code', value: 1 }),
  });
  router.subscribe('t', () => {
    throw error;
  });
  router.publish('t', 1);
  expect([reported[0] === error, (await getOverview(gateway)).incidents.length]).toEqual([true, 1]);
});

test('/check-config requires the token, applies the access rules, and opens no channel', async () => {
  const { router, gateway, createConfig } = await setUp({ token: 'key', expose: ['t'] });
  const checkConfig = (config, token = 'key') =>
    fetch(`${gateway.pageUrl}check-config?token=${token}&config=${encodeURIComponent(JSON.stringify(config))}`);
  expect((await checkConfig({ subscribe: ['t'] }, 'wrong')).status).toBe(401);
  for (const config of [{ subscribe: ['t'] }, createConfig()])
    expect(await (await checkConfig(config)).json()).toEqual({});
  expect(await (await checkConfig({ subscribe: ['t', 'u'] })).json()).toEqual({
    error: expect.stringMatching(/^subscribe\[1\]/),
  });
  expect(router.stats().doors.lwes).toMatchObject({ channels: 0 });
});

test('/check-config rejects pipelined requests while a check is pending, and accepts a later one', async () => {
  const { gateway } = await setUp({ expose: ['t'] });
  const request = `GET /check-config?config=${encodeURIComponent('{subscribe: ["t"]}')} HTTP/1.1\r\nHost: localhost\r\n\r\n`;
  const socket = connect(gateway.port, '127.0.0.1');
  onTestFinished(() => void socket.destroy());
  let responseText = '';
  socket.on('data', (chunk) => {
    responseText += chunk;
  });
  const getStatuses = () => responseText.match(/(?<=HTTP\/1\.1 )\d+/g);
  socket.write(request.repeat(3));
  await waitUntil(() => expect(getStatuses()).toEqual(['200', '429', '429']));
  socket.write(request);
  await waitUntil(() => expect(getStatuses()).toEqual(['200', '429', '429', '200']));
});
