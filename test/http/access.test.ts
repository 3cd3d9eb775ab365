import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request } from 'node:https';
import { startGateway } from 'hotrail/gateway';
import { expect, test } from 'vitest';
import { makeCertificate } from '../gateway/harness.js';
import { createTestRouter } from '../support/router.js';
import { startSource } from './harness.js';

test('a token is required as a header or in the query', async () => {
  const { send, messages } = await startSource({ token: 'secret' });
  expect((await send('0')).status).toBe(401);
  expect((await send('0', { authorization: 'Bearer other' })).status).toBe(401);
  await send('1', { authorization: 'Bearer secret' });
  await send('2', {}, '/a?token=secret');
  expect(messages).toMatchObject([1, 2].map((value) => ({ topic: 'http.a', value })));
});

test('a foreign origin gets 403, and an allowed one gets CORS headers', async () => {
  const origin = 'https://app.example.com';
  expect((await (await startSource()).send('1', { origin })).status).toBe(403);
  const { send, listener } = await startSource({ token: 'secret', allowOrigins: [origin] });
  const authorization = 'Bearer secret';
  for (const [from, status, allowedOrigin] of [
    [origin, 202, origin],
    ['https://other.example.com', 403, null],
  ] as const) {
    const response = await send('1', { origin: from, authorization });
    const preflight = await fetch(`${listener.url}/a`, { method: 'OPTIONS', headers: { origin: from } });
    expect([response.status, preflight.ok]).toEqual([status, status === 202]);
    for (const { headers } of [response, preflight]) {
      expect(headers.get('access-control-allow-origin')).toBe(allowedOrigin);
    }
  }
});

test('TLS', async () => {
  const paths = makeCertificate();
  const tls = { cert: readFileSync(paths.cert), key: readFileSync(paths.key) };
  const { listener, messages } = await startSource({ tls });
  const [response] = await once(request(`${listener.url}/a`, { method: 'POST', ca: tls.cert }).end('1'), 'response');
  expect(response.resume().statusCode).toBe(202);
  expect(messages).toMatchObject([{ value: 1 }]);
});

test('the counters are metrics', async () => {
  const { router, send } = await startSource();
  await send('{');
  const { pageUrl } = await startGateway(router, { port: 0 });
  const metrics = await (await fetch(new URL('/metrics', pageUrl))).text();
  expect(metrics).toMatch(/^hotrail_http_rejected_total\{.*reason="malformed".*\} 1$/m);
});

test('gateways share a port with reusePort', async () => {
  const first = await startGateway(createTestRouter(), { port: 0, reusePort: true });
  const second = await startGateway(createTestRouter(), { port: Number(new URL(first.url).port), reusePort: true });
  expect(second.url).toBe(first.url);
});
