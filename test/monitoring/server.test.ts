import { once } from 'node:events';
import { createServer, get } from 'node:http';
import express from 'express';
import { ArgumentError, ClosedError } from 'hotrail';
import { createMetricsHandler, startMonitoring } from 'hotrail/monitoring';
import { expect, onTestFinished, test } from 'vitest';
import { createTestRouter } from '../support/router.js';

const getStatus = (url, headers = {}) =>
  new Promise((resolve, reject) =>
    get(url, { headers, agent: false }, (response) => resolve(response.resume().statusCode)).on('error', reject),
  );

async function serve(listener) {
  const server: any = createServer(listener).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

test('serves metrics and health until the router closes', async () => {
  const router = createTestRouter();
  const { url } = await startMonitoring(router, { port: 0 });
  router.publish('a', 1);
  expect(await (await fetch(`${url}/metrics`)).text()).toContain('\nhotrail_published_total 1\n');
  expect([await getStatus(`${url}/healthz`), await getStatus(`${url}/overview`)]).toEqual([200, 404]);
  expect((await fetch(`${url}/metrics`, { method: 'POST' })).status).toBe(405);
  router.stop();
  expect(await getStatus(`${url}/healthz`)).toBe(503);
  await router.close();
  await expect(getStatus(`${url}/healthz`)).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  await expect(startMonitoring(router, { port: 0 })).rejects.toThrow(ClosedError);
});

test('only the names that the user gave are labels, escaped and bounded', async () => {
  const router = createTestRouter();
  const { url } = await startMonitoring(router, { port: 0 });
  router.subscribe('secret.*', () => {}, { name: 'a"\nb' });
  router.subscribe('secret.*', () => {});
  router.terminal({ standpoint: 'publisher', name: 'secret', address: '[secret>a]' }).publish(1);
  router.createProducer().publish('secret.b', 1);
  for (let index = 0; index < 300; index++) router.createProducer({ name: `source ${index}` }).publish('other', 1);
  const text = await (await fetch(`${url}/metrics`)).text();
  expect(text).toContain('hotrail_named_subscriptions_delivered_total{subscription="a\\"\\nb"} 2\n');
  expect(text.match(/^hotrail_named_producers_published_total{producer="source \d+"} 1$/gm)).toHaveLength(256);
  expect(text).toContain('\nhotrail_omitted_series 88\n');
  expect(text).not.toContain('secret');
});

test('applies the access rules to the metrics, and not to the health check', async () => {
  const router = createTestRouter();
  await expect(startMonitoring(router, { port: 0, host: '0.0.0.0' })).rejects.toThrow(ArgumentError);
  const open = await startMonitoring(router, { port: 0 });
  expect(await getStatus(`${open.url}/metrics`, { host: 'rebound.example' })).toBe(403);
  expect(await getStatus(`${open.url}/metrics`, { origin: 'https://other.example' })).toBe(403);
  const { url } = await startMonitoring(router, { port: 0, token: 'abc' });
  expect([await getStatus(`${url}/metrics`), await getStatus(`${url}/healthz`)]).toEqual([401, 200]);
  expect(await getStatus(`${url}/metrics`, { authorization: 'Bearer abc' })).toBe(200);
});

test.each([
  [{}, 403],
  [{ auth: false }, 200],
  [{ token: 'abc' }, 200],
])('a handler with %j responds to another host with %i', async (options, expected) => {
  const handler = createMetricsHandler(createTestRouter(), options);
  const url = await serve((request, response) => {
    Object.defineProperty(request.socket, 'remoteAddress', { value: '192.0.2.1' });
    handler(request, response);
  });
  expect(await getStatus(`${url}/metrics?token=abc`)).toBe(expected);
});

test.each(['forwarded', 'x-forwarded-for', 'x-real-ip'])('a request with %s is not local', async (header) => {
  const url = await serve(createMetricsHandler(createTestRouter()));
  const headers = { [header]: '192.0.2.1' };
  expect([await getStatus(`${url}/metrics`, headers), await getStatus(`${url}/healthz`, headers)]).toEqual([403, 200]);
});

test('mounts in Express, and passes other paths on', async () => {
  const handler = createMetricsHandler(createTestRouter());
  const url = await serve(
    express()
      .use('/metrics', handler)
      .use('/internal', handler)
      .use((_, response) => response.sendStatus(204)),
  );
  const paths = ['/metrics', '/internal/healthz', '/internal/other'];
  expect(await Promise.all(paths.map((path) => getStatus(url + path)))).toEqual([200, 200, 204]);
});

test.runIf(process.platform === 'linux')('shares a port only with reusePort', async () => {
  const router = createTestRouter();
  const first = await startMonitoring(router, { port: 0, reusePort: true });
  await expect(startMonitoring(router, { port: first.port })).rejects.toMatchObject({
    code: 'ERR_MONITORING',
    cause: { code: 'EADDRINUSE' },
  });
  await startMonitoring(router, { port: first.port, reusePort: true });
  await first.close();
  expect(await getStatus(`${first.url}/healthz`)).toBe(200);
});
