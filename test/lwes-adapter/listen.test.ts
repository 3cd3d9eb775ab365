import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { ArgumentError, ChannelError, createRouter, LimitError, lwes, PatternError } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { sendPacedFlood } from '../../bench/load/paced-flood.ts';
import { range } from '../support/range.js';
import { blockEventLoop, startListener } from './support.js';

const getIds = (messages) => messages.map(({ value }) => value.get('id'));

test('publishes a view on the topic of its name, with receipt attributes that the sender cannot forge', async () => {
  const { emitter, messages, waitForMessages } = await startListener();
  const before = Date.now();
  emitter.emit('Ad::Click', { SenderIP: 'forged', url: '/a' });
  await waitForMessages(1);
  const [{ topic, value, timestamp }] = messages;
  expect([topic, value.name, value.get('url'), value.get('SenderIP')]).toEqual([
    'lwes.Ad.Click',
    'Ad::Click',
    '/a',
    '127.0.0.1',
  ]);
  expect(value.keys()).toEqual(['SenderIP', 'url', 'ReceiptTime', 'SenderPort']);
  expect(value.get('ReceiptTime')).toBe(BigInt(Math.floor(timestamp / 1000)));
  expect(Number(value.get('ReceiptTime'))).toSatisfy((time) => time >= before && time <= Date.now());
  expect(value.bytes).toEqual(lwes.encode('Ad::Click', { SenderIP: 'forged', url: '/a' }));
});

test('retained views of any size are not overwritten, and keep only one slab alive', async () => {
  const { emitter, messages, waitForMessages } = await startListener();
  const createText = (id) => String(id % 10).repeat(id % 100 === 7 ? 65_000 : id % 300);
  for (const id of range(3000)) {
    emitter.emit('E', { id, text: createText(id) });
    if (id % 50 === 49) await waitForMessages(id + 1);
  }
  expect(messages.filter(({ value }, id) => value.get('id') !== id || value.get('text') !== createText(id))).toEqual(
    [],
  );
  expect(messages[500].value.bytes.buffer.byteLength).toBe(16 * 1024);
});

test('accounts for each datagram', async () => {
  const { router, listener, emitter, messages, errors } = await startListener({ prefix: 'in' }, 'in.Matched');
  for (const id of range(10)) {
    emitter.send(Buffer.from(id % 2 ? 'invalid' : ''));
    emitter.emit('Matched', { id });
    emitter.emit('Other');
    emitter.emit('.'.repeat(100));
  }
  await emitter.flush();
  await listener.close();
  expect(getIds(messages)).toEqual(range(10));
  const counts = { events: 30, malformed: 10, published: 10, unwanted: 10, badNames: 10, waiting: 0, kernelDrops: 0 };
  expect(listener.stats()).toMatchObject(counts);
  expect(router.stats().doors.lwes).toMatchObject({ ...counts, channels: 0 });
  expect(errors).toHaveLength(2);
  expect(errors).toContainEqual(expect.any(LimitError));
  expect(errors).toContainEqual(expect.objectContaining({ code: 'ERR_MALFORMED_DATAGRAM' }));
});

test('reports the socket buffer that the system granted, also after closing', async () => {
  for (const socketBufferBytes of [8192, 65_536, 2 ** 29]) {
    const reference = createSocket({ type: 'udp4', recvBufferSize: socketBufferBytes });
    await once(reference.bind(0, '127.0.0.1'), 'listening');
    const expected = reference.getRecvBufferSize();
    reference.close();
    const { router, listener } = await startListener({ socketBufferBytes });
    const secondListener = await lwes.listen(router, { port: listener.port, socketBufferBytes: 4096 });
    expect(secondListener.stats().socketBufferBytes).toBe(expected);
    await router.close();
    expect(listener.stats().socketBufferBytes).toBe(expected);
  }
});

test('with no prefix, a name that forms a terminal address is not published', async () => {
  const { listener, emitter, messages, waitForMessages } = await startListener({ prefix: '' });
  emitter.emit('[>>');
  emitter.emit('Ad::Click');
  await waitForMessages(1);
  expect([messages[0].topic, listener.stats().badNames]).toEqual(['Ad.Click', 1]);
});

test('a subscription made by a handler receives the next event of the same batch', async () => {
  const { router, emitter, waitForMessages } = await startListener({}, 'lwes.First');
  const receivedTopics = [];
  router.subscribe(
    'lwes.First',
    () => void router.subscribe('lwes.Second', ({ topic }) => void receivedTopics.push(topic)),
  );
  emitter.emit('First');
  emitter.emit('Second');
  await waitForMessages(1);
  await expect.poll(() => receivedTopics).toEqual(['lwes.Second']);
});

test('retains the events of declared topics only', async () => {
  const { router, emitter, waitForMessages } = await startListener();
  router.publishMeta('lwes.Kept', { retain: 2 });
  for (const id of range(3)) for (const name of ['Kept', 'Passing']) emitter.emit(name, { id });
  await waitForMessages(6);
  expect([getIds(router.history('lwes.Kept', 5)), router.read('lwes.Passing')]).toEqual([[2, 1], undefined]);
});

test.each([
  ['a table', '.*[05]', (text) => /[05]$/.test(text)],
  ['a pattern too large for a table', '[0-9]*1[0-9]{14}', (text) => /1\d{14}$/.test(text)],
])('filters with %s', async (_title, value, passes) => {
  const { listener, emitter, messages } = await startListener({ filters: [{ name: 'E', attribute: 'text', value }] });
  const createText = (id) => String(BigInt(id + 1) * 987_654_321_987_654_321n);
  for (const id of range(100)) emitter.emit('E', { id, text: createText(id) });
  emitter.emit('Other', { id: 4, text: createText(4) });
  await emitter.flush();
  await listener.close();
  const expected = range(100).filter((id) => passes(createText(id)));
  expect(getIds(messages)).toEqual(expected);
  expect(listener.stats()).toMatchObject({ published: expected.length, filtered: 101 - expected.length });
});

test('an event that waits for a filter on a thread does not count as filtered', async () => {
  const { listener, emitter, messages } = await startListener({
    filters: [{ name: 'E', attribute: 't', value: '.*a.{30}' }],
  });
  for (const _ of range(50)) emitter.emit('E', { t: 'a'.repeat(31) });
  while (messages.length < 50) {
    expect(listener.stats().filtered).toBe(0);
    await new Promise(setImmediate);
  }
});

test('listeners share a socket, which closes with the last of them', async () => {
  const { router, listener, emitter, messages, waitForMessages } = await startListener();
  const second = await lwes.listen(router, { port: listener.port, prefix: 'copy' });
  emitter.emit('A');
  await waitForMessages(2);
  await listener.close();
  emitter.emit('B');
  await waitForMessages(3);
  expect(messages.map(({ topic }) => topic)).toEqual(['lwes.A', 'copy.A', 'copy.B']);
  await second.close();
  expect((await startListener({ port: listener.port })).listener.port).toBe(listener.port);
});

test('closing the router delivers the events already received', async () => {
  const { router, emitter, messages } = await startListener();
  for (const id of range(100)) emitter.emit('E', { id });
  await emitter.flush();
  await router.close();
  expect(getIds(messages)).toEqual(range(100));
  await expect(lwes.listen(router, { port: 0 })).rejects.toMatchObject({ code: 'ERR_CLOSED' });
});

test('rejects a port in use, an exceeded limit and invalid options', async () => {
  const { router, listener } = await startListener();
  const other = createRouter();
  await expect(lwes.listen(other, { port: listener.port })).rejects.toThrow(ChannelError);
  await expect(lwes.listen(other, { port: listener.port })).rejects.toMatchObject({ cause: { code: 'EADDRINUSE' } });
  await other.close();
  await expect(lwes.listen(router, { port: 0, maxChannels: 1 })).rejects.toMatchObject({
    code: 'ERR_LIMIT',
    limit: 'maxChannels',
  });
  await expect(lwes.listen(router, { filters: [{ name: '(', attribute: 'a', value: 'b' }] })).rejects.toThrow(
    PatternError,
  );
  for (const options of [{ ip: 'localhost' }, { port: 70_000 }, { host: 'x' }, { prefix: '[a]' }, { forward: 1 }]) {
    await expect(lwes.listen(router, options)).rejects.toThrow(ArgumentError);
  }
  expect(router.stats().doors.lwes.channels).toBe(1);
});

test('filterLimits raises a limit, and an unknown filter key is rejected', async () => {
  const { router } = await startListener();
  const filter = { name: 'E', attribute: 'a', value: 'b' };
  const filters = Array(65).fill(filter);
  await expect(lwes.listen(router, { port: 0, filters })).rejects.toMatchObject({
    code: 'ERR_LIMIT',
    limit: 'maxFilters',
  });
  await expect(lwes.listen(router, { port: 0, filters, filterLimits: { maxFilters: 65 } })).resolves.toBeDefined();
  await expect(lwes.listen(router, { port: 0, filters: [{ ...filter, negate: true }] })).rejects.toThrow(ArgumentError);
});

describe('when the event loop stalls', () => {
  async function floodDuringStall(options, count, durationMs) {
    const { listener, messages, router } = await startListener(options);
    router.once('lwes.Flood').then(() => blockEventLoop(durationMs));
    await sendPacedFlood(listener.port, count, 100_000);
    await listener.close();
    const stats = listener.stats();
    expect(messages.length + stats.ringOverflows + stats.kernelDrops).toBe(count);
    return stats;
  }

  test('sent = delivered + counted, even with the smallest buffers', async () => {
    const stats = await floodDuringStall({ ringBytes: 128 * 1024, socketBufferBytes: 4096 }, 16_000, 200);
    expect(stats.ringOverflows + stats.kernelDrops).toBeGreaterThan(0);
  });

  // `kernelDrops` depends on the scheduler, so the soak checks its threshold.
  test('the default ring buffer holds 200 ms of 100,000 events/s', async () => {
    const stats = await floodDuringStall({}, 32_000, 200);
    expect(stats.ringOverflows).toBe(0);
  });
});

test('works in a worker thread, which can be terminated under load', async () => {
  const script = `
    import('hotrail').then(async ({ createRouter, lwes }) => {
      const router = createRouter();
      const emitter = await lwes.createEmitter({ port: (await lwes.listen(router, { port: 0 })).port });
      router.once('lwes.E').then(({ value }) => require('node:worker_threads').parentPort.postMessage(value.get('n')));
      emitter.emit('E', { n: 7 });
      setInterval(() => { for (let n = 0; n < 200; n++) emitter.emit('E', { n }); }, 1);
    });`;
  for (let round = 0; round < 4; round++) {
    const worker = new Worker(script, { eval: true, execArgv: [] });
    expect(await once(worker, 'message')).toEqual([7]);
    await worker.terminate();
  }
});
