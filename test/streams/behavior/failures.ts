import { expect, test } from 'vitest';
import {
  appendEvents,
  catchError,
  collect,
  expectOrderPerUser,
  FAST_RETRY,
  fillStream,
  getCodes,
  getGroup,
  getIndexes,
  getSortedIndexes,
  range,
  readAll,
  type StreamBackend,
  setUp,
  waitForCount,
  waitForGroup,
  waitUntil,
} from './harness.js';

const SMALL = { key: 'user', partitions: 4, maxBytes: 65_536 };
const createSinkError = () => Object.assign(new Error('The sink is down'), { code: 'ERR_SINK' });

/** Retries, dead letters and retention. */
export function testFailures(backend: StreamBackend) {
  test('a failed call is retried and reported, and holds back only its partition', async () => {
    const { router, stream } = await setUp(backend, { key: 'user' });
    await appendEvents(stream, 64);
    const all = await readAll(stream);
    const blocked = all.filter(({ partition }) => partition === all[0].partition);
    const [failures, handled]: any[][] = [[], []];
    let isDown = true;
    const handler = (message) => {
      if (!isDown || message.id !== all[0].id) return void handled.push(message);
      failures.push(message);
      throw createSinkError();
    };
    stream.subscribe('*', handler, { group: 'main', retry: FAST_RETRY });
    await waitForCount(failures, 4);
    await waitForGroup(stream, { lag: blocked.length, lastError: { code: 'ERR_SINK', message: 'The sink is down' } });
    isDown = false;
    await waitForGroup(stream, { lag: 0, retries: failures.length });
    expect(failures.map(({ attempt }) => attempt - 1)).toEqual(range(failures.length));
    expect(getCodes(router.errors)).toEqual(failures.map(() => 'ERR_SINK'));
    expectOrderPerUser(handled);
    expect(getSortedIndexes(handled)).toEqual(range(64));
    await waitUntil(() =>
      expect(router.stats().streams.events).toMatchObject({
        messageCount: 64,
        groups: { main: { lag: 0, retries: failures.length } },
      }),
    );
  });

  test('a retry waits for at least minDelay', async () => {
    const { stream } = await setUp(backend);
    await appendEvents(stream, 1);
    const times: number[] = [];
    stream.subscribe('*', () => times.push(performance.now()) && Promise.reject(createSinkError()), { group: 'main' });
    await waitForCount(times, 2);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(100);
  });

  test.each([undefined, { size: 200, maxWait: 1 }])(
    'only messages that fail alone are dead letters (batch: %j)',
    async (batch) => {
      const { router, stream } = await setUp(backend, { key: 'user', partitions: 4 });
      const deadLetter = await router.openStream('dead', { partitions: 1 });
      const poisoned = [7, 8, 150];
      await appendEvents(stream, 200);
      const handled: any[] = [];
      const handler = async (received) => {
        const messages = [received].flat();
        if (getIndexes(messages).some((index) => poisoned.includes(index))) throw createSinkError();
        handled.push(...messages);
      };
      stream.subscribe('*', handler, { group: 'main', batch, retry: { attempts: 2, ...FAST_RETRY }, deadLetter });
      await waitForGroup(stream, { lag: 0, deadLetters: 3 });
      expectOrderPerUser(handled);
      expect(getSortedIndexes(handled)).toEqual(range(200).filter((index) => !poisoned.includes(index)));
      const letters = await readAll(deadLetter);
      const original = (await readAll(stream)).find(({ value }) => value.index === letters[0].value.index);
      expect(getSortedIndexes(letters)).toEqual(poisoned);
      expect(letters[0]).toMatchObject({ topic: 'event', timestamp: original.timestamp });
      expect(letters[0].headers).toEqual({
        'hotrail-stream': 'events',
        'hotrail-group': 'main',
        'hotrail-id': original.id,
        'hotrail-partition': String(original.partition),
        'hotrail-attempts': batch ? expect.stringMatching(/^[2-5]$/) : '2',
        'hotrail-error': 'The sink is down',
        'hotrail-error-code': 'ERR_SINK',
      });
    },
  );

  test('a message stays unacknowledged while its dead-letter stream is full', async () => {
    const { router, stream } = await setUp(backend);
    const deadLetter = await router.openStream('dead', SMALL);
    await fillStream(deadLetter);
    await appendEvents(stream, 1);
    const retry = { attempts: 1, ...FAST_RETRY };
    stream.subscribe('*', () => Promise.reject(createSinkError()), { group: 'main', retry, deadLetter });
    await waitForGroup(stream, { lag: 1, deadLetters: 0, lastError: { code: 'ERR_STREAM_FULL' } });
    collect(deadLetter);
    await waitForGroup(stream, { lag: 0, deadLetters: 1 });
  });

  test('maxAge deletes only what every group has acknowledged', async () => {
    const { router, stream } = await setUp(backend, { maxAge: 0 });
    await appendEvents(stream, 3);
    const waitForSize = (messageCount) =>
      waitUntil(() => expect(router.stats().streams.events).toMatchObject({ messageCount }));
    await waitForSize(3);
    const idle = stream.subscribe('*', { group: 'idle' });
    await idle.ready;
    collect(stream);
    await waitUntil(() => expect(router.stats().streams.events.groups.main).toMatchObject({ lag: 0 }));
    await appendEvents(stream, 1, { start: 3 });
    await waitUntil(() => expect(router.stats().streams.events.groups.idle).toMatchObject({ lag: 4 }));
    await waitForSize(4);
    await idle.unsubscribe();
    await stream.deleteGroup('idle');
    await waitForSize(0);
  });

  test.each(['handler', 'iterator'])('a full stream rejects appends until its %s has drained it', async (kind) => {
    const { router, stream } = await setUp(backend, SMALL);
    const messages: any[] = [];
    const iterator = stream.subscribe('*', { group: 'main' });
    await iterator.ready;
    const { count, error } = await fillStream(stream);
    expect(error).toMatchObject({ code: 'ERR_STREAM_FULL', stream: 'events' });
    expect(catchError(() => stream.publish('event', { user: 1 }))).toMatchObject({ code: 'ERR_STREAM_FULL' });
    if (kind === 'iterator') void Array.fromAsync(iterator, (message) => messages.push(message));
    else {
      await iterator.unsubscribe();
      const batch = { size: 10, maxWait: 1 };
      stream.subscribe('*', (received) => router.flush().then(() => messages.push(...received)), {
        group: 'main',
        batch,
      });
    }
    await waitForCount(messages, count);
    await waitUntil(() => stream.flush());
    await appendEvents(stream, 1, { start: count });
    await waitForGroup(stream, { lag: 0 });
    expect(getSortedIndexes(messages)).toEqual(range(count + 1));
    expect((await stream.getInfo()).byteCount).toBeLessThanOrEqual(SMALL.maxBytes);
  });

  test('a loop does not wait for its own stream while that is full', async () => {
    const { stream } = await setUp(backend, { ...SMALL, partitions: 1 });
    await appendEvents(stream, 1);
    let expectedCount = Infinity;
    const indexes: number[] = [];
    for await (const { value } of stream.subscribe('*', { group: 'main' })) {
      if (value.index === 0) expectedCount = 1 + (await fillStream(stream, 1)).count;
      if (indexes.push(value.index) === expectedCount) break;
    }
    expect(indexes).toEqual(range(expectedCount));
  });

  test('close() counts the messages that a full stream never took', async () => {
    const { router, stream } = await setUp(backend, { ...SMALL, partitions: 1 });
    const { count } = await fillStream(stream);
    const unstoredCount = count - (await stream.getInfo()).messageCount;
    await expect(router.close({ timeout: 20 })).rejects.toMatchObject({ abandoned: { streams: unstoredCount } });
    expect(router.stats().streams.events.abandoned).toBe(unstoredCount);
  });

  test("under 'drop-oldest', a group counts what it missed", async () => {
    const { stream } = await setUp(backend, { ...SMALL, overflow: 'drop-oldest' });
    await stream.subscribe('*', { group: 'main' }).ready;
    for (let start = 0; start < 200; start += 10) await appendEvents(stream, 10, { start, padding: 1000 });
    const { missed, lag } = await getGroup(stream);
    const remaining = await readAll(stream);
    expect(missed).toBeGreaterThan(100);
    expect([missed + lag, remaining.length, getSortedIndexes(remaining).at(-1)]).toEqual([200, lag, 199]);
  });
}
