import { Readable } from 'node:stream';
import { brotliCompressSync, deflateSync, gzipSync, zstdCompressSync } from 'node:zlib';
import { createMemoryBus } from 'hotrail';
import { listenHttp } from 'hotrail/http';
import { describe, expect, test } from 'vitest';
import { createTestRouter, getValues, waitForStatus } from '../support/router.js';
import { startSource, toJsonLines } from './harness.js';

const VALUES = [{ id: 1, text: 'é "}]\\ 😀\n' }, { id: 2, list: [[], { a: null }] }, { id: 3 }];
const LINES = toJsonLines(VALUES);

describe('bodies', () => {
  test.each<[string, any, object?]>([
    ['JSON Lines', LINES],
    ['no final newline', LINES.trimEnd()],
    ['a BOM', `\uFEFF${LINES}`],
    ['a BOM on each line', LINES.replace(/^\{/gm, '\uFEFF{')],
    ['CRLF', LINES.replaceAll('\n', '\r\n')],
    ['CR', LINES.replaceAll('\n', '\r')],
    ['blank lines', `\n \n${LINES.replaceAll('\n', ' \n\n\t')}`],
    ['newlines that curl -d removed', LINES.replaceAll('\n', '')],
    ['an array', JSON.stringify(VALUES), { 'content-type': 'application/json' }],
    ['a pretty-printed array', `\uFEFF${JSON.stringify(VALUES, null, 2).replaceAll('\n', '\r\n')}\r\n`],
    ['pretty-printed values', VALUES.map((value) => JSON.stringify(value, null, '\t')).join('\n')],
    ['one byte to a chunk', Readable.from(Array.from(Buffer.from(LINES), (byte) => Buffer.of(byte)))],
    ['gzip', gzipSync(LINES), { 'content-encoding': 'GZIP' }],
    ['deflate', deflateSync(LINES), { 'content-encoding': 'deflate' }],
    ['brotli', brotliCompressSync(LINES), { 'content-encoding': 'br' }],
    ['zstd', zstdCompressSync(LINES), { 'content-encoding': 'zstd' }],
    ['an undeclared gzip file', gzipSync(LINES)],
    ['undeclared zstd frames', Buffer.concat(VALUES.map((value) => zstdCompressSync(toJsonLines([value]))))],
  ])('%s', async (_name, body, headers) => {
    const { send, messages } = await startSource();
    expect(await send(body, headers)).toMatchObject({ status: 202, accepted: 3 });
    expect(getValues(messages)).toEqual(VALUES);
  });

  test.each<[string, unknown[], string?]>([
    ['7', [7]],
    ['"a"\nnull true', ['a', null, true]],
    ['[]', []],
    ['[[1],2]', [[1], 2]],
    ['[1]\n[2]', [[1], [2]]],
    ['[1,2]\n', [[1, 2]], 'application/x-ndjson'],
    ['[9007199254740991,9007199254740993,-18446744073709551617]', [2 ** 53 - 1, 2n ** 53n + 1n, -(2n ** 64n) - 1n]],
    ['{"a":1e300,"b":"9007199254740993"}', [{ a: 1e300, b: '9007199254740993' }]],
  ])('%j', async (body, expected, type = 'text/plain') => {
    const { send, messages } = await startSource();
    expect(await send(body, { 'content-type': type })).toMatchObject({ status: 202, accepted: expected.length });
    expect(getValues(messages)).toEqual(expected);
  });
});

test.each([
  ['JSON Lines', toJsonLines],
  ['an array', (values) => JSON.stringify(values, null, 1)],
  ['a sequence', (values) => toJsonLines(values).replaceAll('\n', ' ')],
])('large bodies of %s are parsed in slices, and published whole', async (_name, format) => {
  const { send, messages, listener } = await startSource();
  const values = Array.from({ length: 2000 }, (_, id) => ({ id, text: 'é'.repeat(300) }));
  const body = format(values);
  const responses = await Promise.all([body, body.slice(0, -2), gzipSync(body)].map((bytes) => send(bytes)));
  expect(responses).toMatchObject([{ accepted: 2000 }, { status: 400, accepted: 0 }, { accepted: 2000 }]);
  expect(getValues(messages)).toEqual([...values, ...values]);
  expect(listener.stats().bufferedBytes).toBe(0);
});

describe('a rejected request publishes nothing', () => {
  const LIMITS = { maxBodyBytes: 2000, maxLineBytes: 500, maxDepth: 3, maxValues: 5 };
  test.each<[string, any, number, number?, object?]>([
    ['an empty body', '', 400, 1],
    ['a syntax error', '{}\r\n\r\n{"a":}\r\n{}', 400, 3],
    ['a truncated line', '{}\n{"a":1\n{}', 400, 2],
    ['an unclosed string', '[\n{},\n{"a":"b},\n{}]', 400, 3],
    ['a pretty-printed error', '{\n"a":1,\n"b":2,\n}', 400, 4],
    ['a missing comma', '[{},\n{}\n{}]', 400, 3],
    ['a trailing comma', '[{},\n]', 400, 2],
    ['an unclosed array', '[{},\n{}', 400, 2],
    ['a number that a line break splits', '{"a":1\n2}', 400, 2],
    ['an infinite number', '1\n{"a":1e999}', 400, 2],
    ['Latin-1', Buffer.from('{}\n"é"\n{}', 'latin1'), 400, 2],
    ['maxDepth', '[[[1]]]\n{"a":[[{}]]}', 400, 2],
    ['maxLineBytes', `{}\n{"a":"${'é'.repeat(250)}"}`, 413, 2],
    ['maxValues', '{}\n'.repeat(6), 413, 6],
    ['maxBodyBytes', ' '.repeat(3 << 20), 413],
    ['maxBodyBytes in chunks', Readable.from(Array(100).fill(Buffer.alloc(1000, ' '))), 413],
    ['maxBodyBytes after gzip', gzipSync(' '.repeat(100_000)), 413],
    ['maxBodyBytes after zstd', zstdCompressSync(' '.repeat(100_000)), 413],
    ['truncated gzip', gzipSync(LINES).subarray(0, -5), 400],
    ['truncated zstd', zstdCompressSync(LINES).subarray(0, -5), 400],
    ['text after zstd', Buffer.concat([zstdCompressSync(LINES), Buffer.from('{}')]), 400],
    ['an unknown encoding', '{}', 415, undefined, { 'content-encoding': 'lz4' }],
  ])('%s', async (_name, body, status, line, headers) => {
    const { send, messages, router, listener } = await startSource(LIMITS);
    const response = await send(body, headers);
    expect([response.status, response.line, response.accepted]).toEqual([status, line, 0]);
    expect(messages).toEqual([]);
    const sender = expect.stringMatching(/^127\.0\.0\.1:\d+$/);
    expect(router.errors).toMatchObject([{ code: 'ERR_HTTP_REQUEST', reason: response.reason, status, line, sender }]);
    expect(listener.stats()).toMatchObject({ rejected: { [response.reason]: 1 }, pending: 0, bufferedBytes: 0 });
    expect((await send('[[[[1]]]]')).status).toBe(202);
  });

  const createTransportRouter = (options) => createTestRouter({ transport: createMemoryBus().transport(), ...options });
  const LARGE = { text: 'x'.repeat(40_000) };

  test.each<[string, object, object | undefined, unknown, number]>([
    ["a stream's maxMessageBytes", { maxMessageBytes: 1000 }, {}, LARGE, 413],
    ["half of a stream's maxBytes", {}, { maxBytes: 65_536 }, LARGE, 413],
    ['an object as the key', {}, { key: 'id' }, { id: {} }, 400],
    ['a key function that throws', {}, { key: ({ value }) => value.id }, null, 400],
    ['maxMessageBytes in a frame', { maxMessageBytes: 1000 }, undefined, Array(200).fill(0.1), 413],
    ['maxMessageBytes in an envelope', { maxMessageBytes: 1000, serializer: 'json' }, undefined, LARGE, 413],
    [
      'a declared topic',
      { maxMessageBytes: 1000, transport: undefined, topics: { 'http.*': {} } },
      undefined,
      LARGE,
      413,
    ],
  ])('a limit of publish: %s', async (_name, routerOptions, streamOptions, value, status) => {
    const router = createTransportRouter(routerOptions);
    if (router.stats().network) await waitForStatus(router);
    const stream = streamOptions && (await router.openStream('events', streamOptions));
    const { send, messages } = await startSource({ stream }, router);
    expect(await send(toJsonLines([{ id: 1 }, value]))).toMatchObject({ status, line: 2, accepted: 0 });
    expect(messages).toEqual([]);
    expect((await send(toJsonLines([{ id: 1 }]))).status).toBe(202);
  });

  test('reports are rate-limited, and every request is counted', async () => {
    const { send, router } = await startSource();
    for (let index = 0; index < 5; index++) await send('{');
    expect(router.errors).toHaveLength(1);
    expect(router.stats().doors.http.rejected.malformed).toBe(5);
  });
});

describe('topics', () => {
  test.each<[object, string, string]>([
    [{}, '/ad.click?x=1', 'http.ad.click'],
    [{}, '/caf%C3%A9/', 'http.café'],
    [{}, '', 'http'],
    [{ prefix: '' }, '/ad', 'ad'],
    [{ path: '/', prefix: 'in.web' }, '/ad', 'in.web.ad'],
    [{ topicField: 'kind' }, '/ad', 'http.ad.a.b'],
    [{ topicField: 'id', prefix: '' }, '', '9007199254740993'],
  ])('%j and the path %j', async (options, path, topic) => {
    const { send, messages } = await startSource(options);
    await send('{"kind":"a.b","id":9007199254740993}', {}, path);
    expect(messages).toMatchObject([{ topic }]);
  });

  test.each(['[a>b]', 'a..b', '.a', 'a.*', '?', 'a\nb', 'x'.repeat(2000), `${'a.'.repeat(70)}a`])(
    'the path or field %# is rejected',
    async (topic) => {
      const { send, messages } = await startSource({ prefix: '', topicField: 'kind' });
      expect((await send('{"kind":"a"}', {}, `/${encodeURIComponent(topic)}`)).status).toBe(400);
      expect(await send(toJsonLines([{ kind: 'a' }, { kind: topic }]), {}, '')).toMatchObject({ status: 400, line: 2 });
      expect(messages).toEqual([]);
    },
  );

  test('a missing or unusable field, a bad path and another method are rejected', async () => {
    const { send, listener } = await startSource({ topicField: 'constructor' });
    for (const body of ['{}', 'null', '{"constructor":[]}', '{"constructor":"\\ud800"}']) {
      expect((await send(body)).status).toBe(400);
    }
    for (const [path, status] of Object.entries({ '/%E0': 400, '/a/b': 400, 'x/a': 404 })) {
      expect((await send('{"constructor":1}', {}, path)).status).toBe(status);
    }
    const response = await fetch(`${listener.url}/a`);
    expect([response.status, response.headers.get('allow')]).toEqual([405, 'POST, OPTIONS']);
  });
});

test.each([
  { prot: 1 },
  { prefix: '[a>' },
  { path: 'events' },
  { topicField: '' },
  { maxDepth: 1000 },
  { maxBufferedBytes: 1000 },
  { stream: {} },
  { reusePort: 1 },
  { host: '0.0.0.0' },
])('the option %j is rejected', async (options: any) => {
  const router = createTestRouter();
  await expect(listenHttp(router, { port: 0, ...options })).rejects.toMatchObject({ code: 'ERR_ARGUMENT' });
  expect(router.stats().doors).toEqual({});
});
