import { inspect } from 'node:util';
import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { listenUdp } from 'hotrail/udp';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { getMetricsResponse } from '#internal/monitoring/metrics.js';
import { decodeStatsd } from '../../examples/statsd.js';
import { decodeSyslog } from '../../examples/syslog.js';
import { blockEventLoop, openEmitter } from '../lwes-adapter/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { JSON5_FRAGMENTS, mutateText } from '../support/mutated.js';
import { range } from '../support/range.js';
import { createTestRouter, getValues } from '../support/router.js';
import { waitUntil } from '../support/wait-until.js';
import { getEntries, openSender, startUdpListener } from './support.js';

test('publishes each JSON value of a datagram, and nothing of a malformed one', async () => {
  const { listener, messages, send } = await startUdpListener();
  const startMicros = Date.now() * 1000;
  await send('{"id":9007199254740993}', '\ufeff{"a":"é"}\r\n\r\n{"a":2}\n', '[3,\n4]', '{"__proto__":5}');
  await send('{"a":6}\n{"a":', '', Buffer.of(0x22, 0xff, 0x22), '['.repeat(30_000) + ']'.repeat(30_000));
  await listener.close();
  const expectedValues = [{ id: 9007199254740993n }, { a: 'é' }, { a: 2 }, 3, 4, { ['__proto__']: 5 }];
  expect(getEntries(messages)).toEqual(expectedValues.map((value) => ['udp', value]));
  expect(messages[0].timestamp).toBeGreaterThanOrEqual(startMicros);
  expect(listener.stats()).toMatchObject({ events: 4, malformed: 4, published: 6, waiting: 0 });
});

test('topicField extends the topic, and each value is counted in stats and metrics', async () => {
  const { router, listener, messages, send } = await startUdpListener({ prefix: 'in', topicField: 'type' }, 'in.a.*');
  const types = ['a.b', 'other', undefined, '*', 'a..b', 'x'.repeat(2000), 'a.c'];
  await send(JSON.stringify(types.map((type) => ({ type }))));
  await waitUntil(() => expect(messages.map(({ topic }) => topic)).toEqual(['in.a.b', 'in.a.c']));
  expect(listener.stats()).toMatchObject({ events: 1, published: 2, unwanted: 1, badNames: 4, rejected: 0 });
  expect(router.stats().doors.udp).toEqual(listener.stats());
  expect((await getMetricsResponse(router)).body).toContain('hotrail_udp_bad_names_total{door="udp"} 4');
  await listener.close();
  expect(router.stats().doors).toEqual({});
  expect(Object.keys(router.stats().producers)).toEqual(['router']);
});

test('bytes that a decoder keeps are not overwritten, and retain only their own memory', async () => {
  const decode = (bytes, publish) => publish('raw', bytes);
  const { router, messages, send } = await startUdpListener({ decode });
  const datagrams = [0, 1, 100, 65_507, 3, 9000].map((size, index) => Buffer.alloc(size, index));
  for (const [index, datagram] of datagrams.entries()) {
    await send(datagram);
    await waitUntil(() => expect(messages).toHaveLength(index + 1));
  }
  await router.close();
  expect(getValues(messages).map((bytes, index) => bytes.equals(datagrams[index]))).not.toContain(false);
  expect(getValues(messages).map(({ buffer }) => buffer.byteLength)).toEqual(datagrams.map(({ length }) => length));
});

test('a decoder gets the sender of each datagram', async () => {
  const { listener, messages } = await startUdpListener({ decode: (_, publish, sender) => publish('a', sender) });
  const senders = [await openSender(listener), await openSender(listener), await openSender(listener, '127.0.0.2')];
  for (const { send } of [...senders, ...senders]) await send('x');
  await listener.close();
  expect(getValues(messages)).toEqual([...senders, ...senders].map(({ address }) => address));
});

test('a decoder that throws keeps what it published, and a topic cannot be a terminal address', async () => {
  const cause = new Error('bad\n\x1b[2Jinput');
  const decode = (bytes, publish) => {
    publish(bytes.toString(), 1);
    if (bytes.length === 1) throw cause;
  };
  const { listener, messages, errors, send, address } = await startUdpListener({ decode });
  await send('a', '[>>]', 'bc');
  await listener.close();
  expect(messages.map(({ topic }) => topic)).toEqual(['a', 'bc']);
  expect(listener.stats()).toMatchObject({ events: 2, malformed: 1, published: 2, badNames: 1 });
  expect(errors).toMatchObject([{ sender: address, reason: 'bad\\u000a\\u001b[2Jinput' }]);
  expect(errors[0].cause).toBe(cause);
  expect(inspect(errors[0])).not.toContain('\x1b');
});

test('a decoder that returns a promise is counted as failed, and cannot publish later', async () => {
  let savedPublish;
  const decode = (_, publish) => {
    savedPublish = publish;
    return Promise.reject(new Error('late'));
  };
  const { listener, errors, send } = await startUdpListener({ decode });
  await send('a');
  await listener.close();
  expect([listener.stats().malformed, errors[0].cause.code]).toEqual([1, 'ERR_ARGUMENT']);
  expect(() => savedPublish('a', 1)).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
});

test('a slow decoder yields within a batch, and datagrams that arrive meanwhile follow in order', async () => {
  let [callCount, maxCallCount] = [0, 0];
  const decode = (bytes, publish) => {
    if (callCount++ === 0) setImmediate(() => (callCount = 0));
    maxCallCount = Math.max(maxCallCount, callCount);
    blockEventLoop(6);
    publish('index', Number(bytes));
  };
  const { listener, messages, send } = await startUdpListener({ decode });
  const sendAtOnce = (indexes) => Promise.all(indexes.map((index) => send(String(index))));
  await sendAtOnce(range(30));
  await waitUntil(() => expect(messages.length).toBeGreaterThan(0));
  await send('30');
  await waitUntil(() => expect(messages).toHaveLength(31));
  await sendAtOnce(range(40).slice(31));
  await listener.close();
  expect(getValues(messages)).toEqual(range(40));
  expect(maxCallCount).toBeLessThanOrEqual(3);
});

test('sent = delivered + counted, with the smallest buffers and a blocked event loop', async () => {
  const { listener, messages } = await startUdpListener({ ringBytes: 128 * 1024, socketBufferBytes: 4096 });
  const emitter = await openEmitter(listener);
  for (const id of range(5000)) emitter.send(Buffer.from(JSON.stringify({ id, padding: 'x'.repeat(200) })));
  const flushed = emitter.flush();
  blockEventLoop(20);
  await flushed;
  await listener.close();
  const { published, ringOverflows, kernelDrops } = listener.stats();
  expect(published).toBe(messages.length);
  expect(published).toBeLessThan(5000);
  expect(published + ringOverflows + kernelDrops).toBe(5000);
});

test.for([
  {},
  { port: 0, decode: 'xml' },
  { port: 0, decode: async () => {} },
  { port: 0, decode: () => {}, topicField: 'type' },
  { port: 0, prefix: '' },
  { port: 0, prefix: '[a>b]' },
  { port: 0, stream: {} },
  { port: 0, reusePort: 1 },
  { port: 0, prot: 1 },
])('rejects the options %o, and leaves no producer', async (options: any) => {
  const router = createTestRouter();
  await expect(listenUdp(router, options)).rejects.toMatchObject({ code: 'ERR_ARGUMENT' });
  expect(Object.keys(router.stats().producers)).toEqual(['router']);
});

test('a router that closes during listenUdp leaves the port free', async () => {
  const { router, listener } = await startUdpListener();
  const { port } = listener;
  await listener.close();
  const opening = expect(listenUdp(router, { port })).rejects.toMatchObject({ code: 'ERR_CLOSED' });
  await Promise.all([router.close(), opening]);
  expect((await listenUdp(createTestRouter(), { port })).port).toBe(port);
});

describe.for([
  ['listenUdp', listenUdp, (text) => JSON.stringify({ text }), 'ERR_JSON'],
  ['lwes.listen', lwes.listen, (text) => lwes.encode('Event', { text }), 'ERR_MALFORMED_EVENT'],
] as const)('%s', ([, listen, encode, causeCode]) => {
  test('reports one malformed datagram for each of ten senders in 10 s, and counts all', async () => {
    vi.useFakeTimers({ toFake: ['performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const router = createTestRouter();
    const listener = await listen(router, { port: 0 });
    const senders = await Promise.all(range(12).map((index) => openSender(listener, `127.0.0.${index + 1}`)));
    for (const { send } of senders) await send(encode('valid'), '{invalid', encode('valid'), '{invalid');
    await waitUntil(() => expect(listener.stats()).toMatchObject({ events: 24, malformed: 24 }));
    vi.advanceTimersByTime(10_000);
    await senders[11].send('{invalid');
    await listener.close();
    expect(router.errors.map(({ code, port, sender, cause }) => [code, port, sender, cause.code])).toEqual(
      [...senders.slice(0, 10), senders[11]].map(({ address }) => [
        'ERR_MALFORMED_DATAGRAM',
        listener.port,
        address,
        causeCode,
      ]),
    );
  });

  test('published counts what the stream accepted, and rejected the rest', async () => {
    const router = createTestRouter({ store: createTemporaryDirectory() });
    const stream = await router.openStream('events', { maxBytes: 2 ** 20, partitions: 1 });
    const listener = await listen(router, { port: 0, stream });
    const { send } = await openSender(listener);
    for (const index of range(60)) {
      await send(encode('x'.repeat(50_000)));
      await waitUntil(() => expect(listener.stats().events).toBe(index + 1));
      await stream.flush().catch(() => {});
    }
    await listener.close();
    const storedCount = (await Array.fromAsync(stream.read('*'))).length;
    expect(storedCount).toBeGreaterThan(0);
    expect(storedCount).toBeLessThan(60);
    // The stream keeps retrying the append that first found it full.
    const acceptedCount = storedCount + 1;
    expect(listener.stats()).toMatchObject({ published: acceptedCount, rejected: 60 - acceptedCount });
    await router.close({ timeout: 0 }).catch(() => {});
    expect(router.stats().streams.events).toMatchObject({ appended: storedCount, abandoned: 1 });
  });
});

test('a value that the stream rejects is reported whole', async () => {
  const reportedValues: unknown[] = [];
  const onError = (_error, { message }) => void reportedValues.push(message.value);
  const router = createTestRouter({ store: createTemporaryDirectory(), onError });
  const stream = await router.openStream('events', { key: 'user' });
  const { send } = await openSender(await listenUdp(router, { port: 0, stream }));
  await send('{"user":["ann"],"url":"/sale"}');
  await waitUntil(() => expect(reportedValues).toEqual([{ user: ['ann'], url: '/sale' }]));
});

test.for([
  ['JSON', { topicField: 'type' }, ['{"type":"a.b","id":9007199254740993}', '[{"type":1}]'], JSON5_FRAGMENTS],
  ['statsd', { decode: decodeStatsd }, ['a.b:1|c|@0.5|#x:y\nc:-2|g'], [...':|@#.*\n']],
  ['syslog', { decode: decodeSyslog }, ['<14>1 - host app 1 - [a b="\\]"] text'], [...'<>[]\\ 9']],
] as const)('mutated %s is published under the prefix or counted', async ([, options, samples, fragments]) => {
  const { listener, messages, errors, send } = await startUdpListener({ prefix: 'in', ...options });
  const datagrams = await fc.sample(mutateText([...samples], [...fragments]), { numRuns: 500 });
  await send(...datagrams);
  await listener.close();
  const { events, malformed, published } = listener.stats();
  expect([events + malformed, published]).toEqual([500, messages.length]);
  expect(Math.min(malformed, published)).toBeGreaterThan(0);
  expect(messages.filter(({ topic }) => !/^in(\.[^.]+)+$/.test(topic))).toEqual([]);
  expect(new Set(errors.map(({ code }) => code))).toEqual(new Set(['ERR_MALFORMED_DATAGRAM']));
});
