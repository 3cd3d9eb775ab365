import { createSocket } from 'node:dgram';
import { crc32 } from 'node:zlib';
import { EventView, lwes, StreamError } from 'hotrail';
import { expect, onTestFinished, test } from 'vitest';
import { encodeRecord } from '#internal/streams/record.js';
import {
  appendEvents,
  blockAppends,
  catchError,
  collect,
  expectOrderPerUser,
  fillStream,
  getCodes,
  getIndexes,
  getOpenStream,
  getSortedIndexes,
  range,
  readAll,
  type StreamBackend,
  setUp,
  waitForCount,
  waitForGroup,
  waitUntil,
} from './harness.js';

function createSender(port) {
  const socket = createSocket('udp4');
  onTestFinished(() => void socket.close());
  return (name, attrs) => socket.send(lwes.encode(name, attrs), port, '127.0.0.1');
}

/** Opening, appending and reading. */
export function testAppending(backend: StreamBackend) {
  test('a message keeps its value as it was at publish, its metadata and its id across a restart', async () => {
    const { router, stream, openNode } = await setUp(backend, { key: 'user' });
    const value = { user: 'é', at: new Date(5), total: 2n ** 60n, bytes: Buffer.from('x') };
    stream.publish('ad.click', value, { headers: { trace: '1' }, timestamp: 42, type: 'Click' });
    const expected = { ...value };
    value.user = 'changed';
    await router.flush();
    const [first] = await readAll(stream);
    await router.close();
    const { messages } = collect((await openNode()).stream);
    await waitForCount(messages, 1);
    expect(messages).toEqual([first]);
    expect(first).toMatchObject({ topic: 'ad.click', value: expected, timestamp: 42, type: 'Click', attempt: 1 });
    expect(first.headers).toEqual({ trace: '1' });
  });

  test('a getter of a message can append to the same partition', async () => {
    const { stream } = await setUp(backend);
    // The longer text finishes the record while the outer message is being encoded.
    const texts = ['short', 'x'.repeat(600_000)];
    stream.publish('event', 0);
    for (const text of texts) {
      stream.publish('event', {
        get length() {
          stream.publish('event', text);
          return text.length;
        },
      });
    }
    await stream.flush();
    const expected = [0, ...texts.flatMap((text) => [text, { length: text.length }])];
    expect((await readAll(stream)).map(({ value }) => value)).toEqual(expected);
  });

  test('close() makes unflushed appends durable', async () => {
    const { router, stream, openNode } = await setUp(backend);
    for (const index of range(100)) stream.publish('event', { index });
    await router.close();
    expect(catchError(() => stream.publish('event', 1))).toMatchObject({ code: 'ERR_CLOSED' });
    expect(getIndexes(await readAll((await openNode()).stream))).toEqual(range(100));
  });

  test('only the stream and its producers append, and their messages reach local subscribers', async () => {
    const { router, stream } = await setUp(backend);
    const live: any[] = [];
    router.subscribe('*', ({ value }) => live.push(value));
    const producer = router.createProducer({ name: 'source', stream });
    router.publish('plain', 1);
    stream.publish('appended', 2);
    producer.publish('appended', 3);
    await producer.flush();
    expect(live).toEqual([1, 2, 3]);
    expect((await readAll(stream)).map(({ value }) => value)).toEqual([2, 3]);
    expect(router.read('appended')).toBeUndefined();
  });

  if (!backend.isExclusive)
    test('an appended message does not reach the subscribers of other nodes', async () => {
      const { router, stream, openRouter } = await setUp(backend);
      const topics: string[] = [];
      await openRouter().subscribe('a.*', ({ topic }) => topics.push(topic)).ready;
      stream.publish('a.appended', 1);
      await waitUntil(() => {
        router.publish('a.plain', 1);
        expect(topics).toContain('a.plain');
      });
      expect(topics).not.toContain('a.appended');
    });

  test('when publish throws, nobody gets the message', async () => {
    const { router, stream } = await setUp(backend, { key: 'user', maxBytes: 65_536 });
    const live: any[] = [];
    router.subscribe('*', (message) => live.push(message));
    router.publishMeta('declared', { retain: 5 });
    const rejected = [
      ['a', { user: 1, text: 'x'.repeat(40_000) }],
      ['declared', { user: {} }],
      ['a', { user: 1, call() {} }],
    ];
    const errors: any[] = rejected.map(([topic, value]) => catchError(() => stream.publish(topic, value)));
    expect(getCodes(errors)).toEqual(['ERR_LIMIT', 'ERR_ARGUMENT', 'ERR_SERIALIZATION']);
    await appendEvents(stream, 1);
    expect([getIndexes(live), getIndexes(await readAll(stream)), router.history('declared')]).toEqual([[0], [0], []]);
    expect(router.stats().streams.events).toMatchObject({ appended: 1, rejected: 3 });
  });

  test('flush() rejects at its timeout, and the messages are stored later', async () => {
    const { router, stream } = await setUp(backend);
    const unblock = blockAppends(router, stream);
    stream.publish('event', { index: 0 });
    await expect(stream.flush({ timeout: 10 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
    unblock();
    await stream.flush();
    expect(getIndexes(await readAll(stream))).toEqual([0]);
  });

  test('an append whose confirmation was lost is stored once', async () => {
    const { router, stream } = await setUp(backend, { key: 'user' });
    const { writer } = getOpenStream(router, stream);
    const appendOnce = writer.appendOnce.bind(writer);
    let callCount = 0;
    writer.appendOnce = async (records) => {
      await appendOnce(records);
      if (callCount++ % 2 === 0) throw new StreamError('ERR_STREAM_UNAVAILABLE', 'events', 'Connection lost');
    };
    for (const start of [0, 50]) await appendEvents(stream, 50, { start });
    expect(getSortedIndexes(await readAll(stream))).toEqual(range(100));
  });

  test('omitted options take the stored values, and the limits can change', async () => {
    const options = { key: 'user', partitions: 3, maxBytes: 1 << 20, maxAge: Infinity, overflow: 'drop-oldest' };
    const { router, stream, openNode } = await setUp(backend, options);
    expect(await router.openStream('events')).toBe(stream);
    expect(await stream.getInfo()).toMatchObject(options);
    const changes = { maxBytes: 2 << 20, maxAge: 5000, overflow: 'error' };
    await router.openStream('events', changes);
    await router.close();
    expect(await (await openNode({ create: false })).stream.getInfo()).toMatchObject({ ...options, ...changes });
  });

  test('other partitions, another key or another pattern is a mismatch', async () => {
    const { stream, openNode } = await setUp(backend, { key: 'user' });
    const mismatch = { code: 'ERR_STREAM_MISMATCH', stream: 'events' };
    for (const options of [{ partitions: 4 }, { key: 'session' }, { key: () => 1 }]) {
      await expect(openNode(options)).rejects.toMatchObject(mismatch);
    }
    await collect(stream, {}, 'a.*').subscription.ready;
    const { subscription } = collect(stream, {}, 'b.*');
    await expect(subscription.ready).rejects.toMatchObject(mismatch);
    expect(subscription.active).toBe(false);
  });

  test('a stream with a key function can be read without it, but not appended to', async () => {
    const { router, stream, openNode } = await setUp(backend, { key: ({ value }) => value.user });
    await appendEvents(stream, 64);
    await router.close();
    const tool = (await openNode({})).stream;
    expect(new Set((await readAll(tool)).map(({ partition }) => partition)).size).toBeGreaterThan(8);
    expect(catchError(() => tool.publish('event', {}))).toMatchObject({ code: 'ERR_STREAM_MISMATCH' });
  });

  test('a missing key is reported once and counted, and the message is stored', async () => {
    const { router, stream } = await setUp(backend, { key: 'usr' });
    await appendEvents(stream, 5);
    expect(getCodes(router.errors)).toEqual(['ERR_STREAM_KEY_MISSING']);
    expect(router.stats().streams.events).toMatchObject({ missingKeys: 5, appended: 5 });
  });

  test('streams are listed and deleted, and a new one of the same name is empty', async () => {
    const { router, stream } = await setUp(backend);
    await appendEvents(stream, 1);
    await expect(router.openStream('other', { create: false })).rejects.toMatchObject({ code: 'ERR_STREAM_NOT_FOUND' });
    const [first, second] = await Promise.all([router.openStream('a.b'), router.openStream('a.b')]);
    expect(first).toBe(second);
    expect(await router.listStreams()).toEqual(['a.b', 'events']);
    expect([await router.deleteStream('events'), await router.deleteStream('events')]).toEqual([true, false]);
    expect(catchError(() => stream.publish('event', 1))).toMatchObject({ code: 'ERR_STREAM_DELETED' });
    expect(Object.keys(router.stats().streams)).toEqual(['a.b']);
    expect(await readAll(await router.openStream('events'))).toEqual([]);
  });

  test('read() selects by pattern, time and id, and resumes from an id without a gap', async () => {
    const { stream } = await setUp(backend, { key: 'user' });
    for (const start of [0, 400]) await appendEvents(stream, 400, { start, padding: 8000 });
    const middle = new Date(Date.now() + 2);
    await waitUntil(() => expect(Date.now()).toBeGreaterThan(+middle));
    stream.publish('other', { user: 0, index: 800 });
    await stream.flush();
    const all = await readAll(stream);
    expectOrderPerUser(all);
    expect(getSortedIndexes(all)).toEqual(range(801));
    expect(getIndexes(await readAll(stream, { from: all[333].id }))).toEqual(getIndexes(all.slice(333)));
    expect(getIndexes(await readAll(stream, { from: middle }))).toEqual([800]);
    expect(getIndexes(await readAll(stream, {}, 'other'))).toEqual([800]);
    expect(await readAll(stream, { from: 'end' })).toEqual([]);
  });

  test('a follower waits for appends until its signal, close() or the deletion of the stream', async () => {
    const { router, stream } = await setUp(backend, { key: 'user' });
    const controller = new AbortController();
    const messages: any[] = [];
    const following = (async () => {
      for await (const message of stream.read('*', { follow: true, signal: controller.signal })) messages.push(message);
    })();
    for (const start of [0, 10, 20]) await appendEvents(stream, 10, { start });
    await waitForCount(messages, 30);
    controller.abort();
    await following;
    expect(getSortedIndexes(messages)).toEqual(range(30));
    const deletion = readAll(stream, { follow: true }).catch((error) => error);
    await router.deleteStream('events');
    expect(await deletion).toMatchObject({ code: 'ERR_STREAM_DELETED' });
    const closing = readAll(await router.openStream('events'), { follow: true });
    await router.close();
    expect(await closing).toEqual([]);
  });

  test('a damaged record is reported and counted, and the others are delivered', async () => {
    const { router, stream } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 2);
    const { log } = getOpenStream(router, stream).context;
    await log.append('other', 1, [{ partition: 0, messageCount: 7, bytes: Buffer.from('not a record') }]);
    await appendEvents(stream, 2, { start: 2 });
    const { messages } = collect(stream);
    await waitForGroup(stream, { lag: 0 });
    expect([getIndexes(messages), getCodes(router.errors)]).toEqual([range(4), ['ERR_STREAM_CORRUPT']]);
    expect(router.stats().streams.events.damaged).toBe(7);
  });

  test('a record of a newer format ends the member, and is not skipped', async () => {
    const { router, stream } = await setUp(backend, { partitions: 1 });
    const bytes = encodeRecord(Buffer.from('future'));
    bytes.writeUInt32LE(2, 4);
    bytes.writeUInt32LE(crc32(bytes.subarray(4)), 0);
    await getOpenStream(router, stream).context.log.append('other', 1, [{ partition: 0, messageCount: 3, bytes }]);
    await expect(collect(stream).subscription.closed).rejects.toMatchObject({ code: 'ERR_STREAM_CORRUPT' });
    await waitForGroup(stream, { lag: 3, memberCount: 0 });
    await expect(readAll(stream)).rejects.toMatchObject({ code: 'ERR_STREAM_CORRUPT' });
  });

  test('a listener appends the events that pass its filters, and they arrive as views', async () => {
    const { router, stream } = await setUp(backend, { key: 'user' });
    const { port } = await lwes.listen(router, {
      ip: '127.0.0.1',
      port: 0,
      stream,
      filters: [{ name: 'Ad::.*', attribute: 'user', value: 'a' }],
    });
    const send = createSender(port);
    const { messages } = collect(stream);
    send('Ad::Click', { user: 'b' });
    send('Ad::Click', { user: 'a' });
    await waitForCount(messages, 1);
    const [{ topic, value }] = messages;
    expect(value).toBeInstanceOf(EventView);
    expect([topic, value.get('user'), value.get('SenderIP')]).toEqual(['lwes.Ad.Click', 'a', '127.0.0.1']);
    expect(router.errors).toEqual([]);
  });

  test('a listener counts the events that a full stream rejects', async () => {
    const { router, stream } = await setUp(backend, { maxBytes: 65_536 });
    await fillStream(stream);
    const send = createSender((await lwes.listen(router, { ip: '127.0.0.1', port: 0, stream })).port);
    for (const index of range(3)) send('Event', { index });
    await waitUntil(() =>
      expect(router.stats()).toMatchObject({ dropped: { refused: 3 }, streams: { events: { rejected: 3 } } }),
    );
  });
}
