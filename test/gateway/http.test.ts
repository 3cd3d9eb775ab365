import { once } from 'node:events';
import { get } from 'node:http';
import { createMemoryBus, lwes } from 'hotrail';
import { startAutoRouter } from 'hotrail/autorouter';
import { startGateway } from 'hotrail/gateway';
import { describe, expect, test } from 'vitest';
import { createTemporaryDirectory, range, setUp, waitUntil } from './harness.js';

/** Unlike `fetch`, it sends the path and the Host header as they are given. */
async function getResponse(gateway, path: string, headers = {}) {
  const [response] = await once(get({ host: '127.0.0.1', port: gateway.port, path, headers }), 'response');
  return { status: response.statusCode, headers: response.headers, body: (await response.toArray()).join('') };
}

async function scrapeMetrics(gateway) {
  const lines = (await getResponse(gateway, '/metrics')).body.split('\n').filter((line) => /^\w/.test(line));
  return Object.fromEntries(lines.map((line) => line.split(' ')).map(([series, value]) => [series, Number(value)]));
}

function listNumberPaths(stats: object, prefix = ''): string[] {
  return Object.entries(stats).flatMap(([key, value]) => {
    if (typeof value === 'number') return prefix + key;
    return typeof value === 'object' && value !== null ? listNumberPaths(value, `${prefix}${key}.`) : [];
  });
}

describe('/metrics', () => {
  test('labels streams and groups by name, and bounds the number of series', async () => {
    const { router, gateway } = await setUp({}, undefined, { transport: createMemoryBus().transport() });
    const stream = await router.openStream('events', { partitions: 1 });
    await stream.subscribe('*', () => {}, { group: 'warehouse' }).ready;
    await stream.getInfo();
    await waitUntil(() => expect(router.stats().streams.events.groups).toHaveProperty('warehouse'));
    const series = Object.keys(await scrapeMetrics(gateway));
    expect(series).toContainEqual(expect.stringMatching(/^hotrail_streams_\w+{stream="events"}$/));
    expect(series).toContainEqual(
      expect.stringMatching(/^hotrail_streams_groups_\w+{stream="events",group="warehouse"}$/),
    );
    await Promise.all(range(259).map((index) => router.openStream(`s${index}`, { partitions: 1 })));
    const metrics = await scrapeMetrics(gateway);
    const seriesByName = Map.groupBy(
      Object.keys(metrics).filter((key) => /{stream="\w+"}/.test(key)),
      (key) => key.split('{')[0],
    );
    expect(new Set(seriesByName.values().map(({ length }) => length))).toEqual(new Set([256]));
    expect(metrics.hotrail_omitted_series).toBe(4 * seriesByName.size);
  });

  test('has the values of stats(), as counters and gauges', async () => {
    const { router, gateway, subscribe, emit, emitter, channel } = await setUp();
    const client = await subscribe({ batchSize: 2 });
    await startGateway(router, { port: 0 });
    await emitter.send(Buffer.from('invalid'), channel);
    for (const _ of range(3)) await emit('E');
    router.publish('a', 1);
    await waitUntil(() => expect(gateway.stats().waiting).toBe(1));
    expect(await scrapeMetrics(gateway)).toMatchObject({
      [`hotrail_info{engine="${process.env.HOTRAIL_ENGINE}"}`]: 1,
      hotrail_published_total: 1,
      'hotrail_dropped_total{reason="overflow"}': 0,
      'hotrail_lwes_events_total{door="lwes"}': 3,
      'hotrail_lwes_malformed_total{door="lwes"}': 1,
      'hotrail_gateway_sent_total{door="gateway"}': 2,
      'hotrail_gateway_sent_total{door="gateway#2"}': 0,
      'hotrail_gateway_waiting{door="gateway"}': 1,
    });
    client.ws.close();
    await waitUntil(() => expect(gateway.stats().clients).toBe(0));
    expect((await scrapeMetrics(gateway))['hotrail_gateway_dropped_total{door="gateway",reason="left"}']).toBe(1);
    const { headers, body } = await getResponse(gateway, '/metrics');
    expect(headers['content-type']).toMatch(/^text\/plain.*version=0\.0\.4/);
    expect(body).toContain('# TYPE hotrail_gateway_sent_total counter');
    expect(body).toContain('# TYPE hotrail_gateway_clients gauge');
  });

  test('exports every number of stats(), with the kind that is declared for it', async () => {
    const options = { transport: createMemoryBus().transport(), store: createTemporaryDirectory() };
    const { router, gateway } = await setUp({}, undefined, options);
    await startAutoRouter(router, { dir: createTemporaryDirectory() });
    await router.subscribe('a', { worker: new URL('data:text/javascript,export default () => {}'), threads: 1 }).ready;
    const { body } = await getResponse(gateway, '/metrics');
    const getPaths = (type) =>
      Array.from(
        body.matchAll(new RegExp(`router\\.stats\\(\\)\\.(\\S+)\\n# TYPE \\S+ ${type}`, 'g')),
        ([, path]) => path,
      );
    const { producers: _, ...stats } = router.stats();
    const exportedPaths = [...getPaths('counter'), ...getPaths('gauge')];
    const isExported = (path) => exportedPaths.some((exported) => `${path}.`.startsWith(`${exported}.`));
    expect(listNumberPaths(stats).filter((path) => !isExported(path))).toEqual([]);
    expect(getPaths('gauge')).toEqual(
      expect.arrayContaining(['workers.threads', 'network.peers', 'store.unflushed', 'doors.autorouter.links']),
    );
  });

  test('has the same series for any traffic, and no counter decreases', async () => {
    const { router, gateway, subscribe, emit, channel } = await setUp();
    const before = await scrapeMetrics(gateway);
    const client = await subscribe();
    const listener = await lwes.listen(router, channel);
    const subscription = router.subscribe('*', () => {});
    let sendReply;
    const handler = router.handle('ask', () => new Promise((resolve) => (sendReply = resolve)));
    const requested = router.request('ask', 1);
    for (const n of range(20)) await Promise.all([emit(`Name${n}`), router.publish(`topic.${n}`, 'text')]);
    await client.received(20);
    const during = await scrapeMetrics(gateway);
    sendReply(1);
    await requested;
    for (const n of range(20)) router.clear(`topic.${n}`);
    subscription.unsubscribe();
    await Promise.all([handler.close(), listener.close(), client.ws.close()]);
    await waitUntil(() => expect(gateway.stats().clients).toBe(0));
    const after = await scrapeMetrics(gateway);
    expect(Object.keys(during)).toEqual(Object.keys(before));
    expect(Object.keys(after).filter((series) => series.includes('_total') && after[series] < during[series])).toEqual(
      [],
    );
  });
});

test('/overview has the most frequent names, the clients and the drops', async () => {
  const { gateway, subscribe, emit, emitter, channel } = await setUp();
  await subscribe({ batchSize: 1000 });
  const getOverview = async () => JSON.parse((await getResponse(gateway, '/overview')).body);
  await getOverview();
  await emitter.send(Buffer.from('invalid'), channel);
  for (const n of range(12)) for (const _ of range(n + 1)) await emit(`N${n}`);
  await waitUntil(() => expect(gateway.stats().waiting).toBe(78));
  const { names, ...rest } = await getOverview();
  expect(names.map(([name]) => name)).toEqual(range(10).map((n) => `N${11 - n}`));
  expect(names[0][1] / names[9][1]).toBeCloseTo(4);
  const source = `127.0.0.1:${channel.port}`;
  expect(rest).toMatchObject({ received: 78, channels: [source], clients: [{ source, waiting: 78 }] });
  expect(rest.drops).toEqual({ 'lwes.malformed': 1 });
});

test('/overview counts a subscriber that throws as a loss, but not a request that fails', async () => {
  const { router, gateway } = await setUp();
  const fail = () => Promise.reject(new Error('broken'));
  router.subscribe('work', fail);
  router.handle('work', fail);
  router.publish('work', 1);
  await expect(router.request('work')).rejects.toThrow('broken');
  await router.flush();
  expect(JSON.parse((await getResponse(gateway, '/overview')).body).drops).toEqual({ failed: 1 });
});

test('/healthz reports the router state', async () => {
  const { router, gateway } = await setUp();
  expect(await getResponse(gateway, '/healthz')).toMatchObject({ status: 200, body: 'ok\n' });
  router.stop();
  expect((await getResponse(gateway, '/healthz')).status).toBe(503);
});

test('a request that offers HTTP/2 gets an ordinary response', async () => {
  const { gateway } = await setUp({ token: 'sesame' });
  const upgradeHeaders = { Connection: 'Upgrade, HTTP2-Settings', Upgrade: 'h2c', 'HTTP2-Settings': '' };
  expect(await getResponse(gateway, '/healthz', upgradeHeaders)).toMatchObject({ status: 200, body: 'ok\n' });
  expect((await getResponse(gateway, '/metrics', upgradeHeaders)).status).toBe(401);
  expect((await getResponse(gateway, '/metrics?token=sesame', upgradeHeaders)).body).toContain(
    'hotrail_published_total 0',
  );
});

describe.each(['/metrics', '/overview'])('%s', (path) => {
  test('needs the token, which the page itself and /healthz do not', async () => {
    const { gateway } = await setUp({ token: 'sesame' });
    const getStatus = async (target, headers?) => (await getResponse(gateway, target, headers)).status;
    expect([await getStatus(path), await getStatus(`${path}?token=no`)]).toEqual([401, 401]);
    expect(await getStatus(`${path}?token=sesame`)).toBe(200);
    expect(await getStatus(path, { Authorization: 'Bearer sesame', Host: 'gateway.internal' })).toBe(200);
    expect([await getStatus('/'), await getStatus('/healthz'), gateway.stats().refused.token]).toEqual([200, 200, 2]);
  });

  test('rejects other origins, and DNS rebinding', async () => {
    const { gateway } = await setUp();
    const rebound = { Host: 'other.example:8887' };
    expect((await getResponse(gateway, path, { Origin: 'https://other.example' })).status).toBe(403);
    expect(await getResponse(gateway, path, rebound)).toMatchObject({
      status: 403,
      body: expect.stringContaining("--allow-origin 'http://other.example:8887'"),
    });
    for (const options of [{ allowOrigins: ['http://other.example:8887'] }, { auth: false }]) {
      expect((await getResponse((await setUp(options)).gateway, path, rebound)).status).toBe(200);
    }
  });
});

test("only the page's own files are served", async () => {
  const { gateway } = await setUp();
  expect((await getResponse(gateway, '/main.js')).headers['content-type']).toContain('javascript');
  for (const path of ['/../../index.js', '/%2e%2e/%2e%2e/index.js', '//main.js']) {
    expect((await getResponse(gateway, path)).status).toBe(404);
  }
  expect((await fetch(gateway.pageUrl, { method: 'POST' })).status).toBe(405);
});
