import { once } from 'node:events';
import { createServer } from 'node:http';
import { gzipSync } from 'node:zlib';
import express from 'express';
import Fastify from 'fastify';
import { createHttpHandler } from 'hotrail/http';
import { describe, expect, onTestFinished, test } from 'vitest';
import { createTestRouter, getValues } from '../support/router.js';
import { collectMessages, post } from './harness.js';

const JSON_TYPE = { 'content-type': 'application/json' };

async function mountHandler(createListener: (handler) => any, options = {}) {
  const router = createTestRouter();
  const messages = collectMessages(router);
  const handler = createHttpHandler(router, options);
  const server = createServer(await createListener(handler)).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  const origin = `http://127.0.0.1:${(server.address() as any).port}`;
  const send = (body, headers = JSON_TYPE as object) => post(`${origin}/v1/events/ad.click`, body, headers);
  return { origin, messages, handler, send };
}

async function createFastify(handler, { keepsParsers = false, prefix = '/v1' } = {}) {
  const app = Fastify();
  app.register(
    async (scope) => {
      if (!keepsParsers) {
        scope.removeAllContentTypeParsers();
        scope.addContentTypeParser('*', (_request, _payload, done) => done(null));
      }
      scope.post('/events/*', handler);
    },
    { prefix },
  );
  await app.ready();
  return app.routing;
}

test.each<[string, (handler) => any, object?]>([
  ['node:http', (handler) => handler, { path: '/v1/events' }],
  ['Express, under a prefix', (handler) => express().use('/v1', handler)],
  ['Express, on a route', (handler) => express().post('/v1/events/:topic', handler), { path: '/v1/events' }],
  [
    'Express, after raw()',
    (handler) =>
      express()
        .use(express.raw({ type: '*/*' }))
        .use('/v1', handler),
  ],
  [
    'Express, after text()',
    (handler) =>
      express()
        .use(express.text({ type: '*/*' }))
        .use('/v1', handler),
  ],
  ['Fastify, under a prefix', (handler) => createFastify(handler)],
  ['Fastify, under a parameter', (handler) => createFastify(handler, { prefix: '/:version' })],
])('%s', async (_name, createListener, options) => {
  const { send, messages } = await mountHandler(createListener, options);
  const body = '{"id":9007199254740993}\n{"id":2}';
  expect(await send(body)).toMatchObject({ status: 202, accepted: 2 });
  expect((await send(gzipSync(body), { 'content-encoding': 'gzip' })).status).toBe(202);
  expect(await send('{}\n{')).toMatchObject({ status: 400, line: 2 });
  const expected = [2n ** 53n + 1n, 2].map((id) => ({ topic: 'http.ad.click', value: { id } }));
  expect(messages).toMatchObject([...expected, ...expected]);
});

describe.each<[string, (handler) => any]>([
  [
    'Express',
    (handler) =>
      express()
        .use(express.json({ strict: false }))
        .use('/v1', handler),
  ],
  ['Fastify', (handler) => createFastify(handler, { keepsParsers: true })],
])("after %s's JSON parser", (_name, createListener) => {
  test('the parsed values are published', async () => {
    const { send, messages } = await mountHandler(createListener);
    for (const body of ['[{"a":1},2]', '{"b":[]}', '"123"\n', 'null']) expect((await send(body)).status).toBe(202);
    await send('3\n4', { 'content-type': 'text/plain' });
    expect(getValues(messages)).toEqual([{ a: 1 }, 2, { b: [] }, '123', null, 3, 4]);
  });

  test('a rounded integer is rejected, and the limits apply', async () => {
    const { send, messages } = await mountHandler(createListener, { maxDepth: 1 });
    expect((await send('[1,9007199254740993]')).status).toBe(415);
    expect((await send('{"a":{}}')).status).toBe(400);
    expect(messages).toEqual([]);
  });
});

test('a body that was parsed as a form is rejected', async () => {
  const { send } = await mountHandler((handler) => express().use(express.urlencoded()).use('/v1', handler));
  expect(await send('{"a":1}', {})).toMatchObject({ status: 415, accepted: 0 });
});

test('Express continues with other routes, and a closed handler responds with 503', async () => {
  const { origin, handler } = await mountHandler((mounted) =>
    express()
      .use(mounted)
      .post('/other', (_request, response) => void response.json({ route: 'other' })),
  );
  expect(await post(`${origin}/other`, '1')).toMatchObject({ status: 200, route: 'other' });
  await handler.close();
  expect(await post(`${origin}/events/a`, '1')).toMatchObject({ status: 503, accepted: 0 });
});

test.each([
  [{}, 403],
  [{ auth: false }, 202],
])('with %j, a client on another host gets %i', async (options, status) => {
  const { origin } = await mountHandler(
    (handler) => (request, response) => {
      Object.defineProperty(request.socket, 'remoteAddress', { value: '192.0.2.1' });
      handler(request, response);
    },
    options,
  );
  expect((await post(`${origin}/events/a`, '1')).status).toBe(status);
});
