import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createMemoryBus, createRouter, lwes, StreamError } from 'hotrail';
import { expect, onTestFinished, test, vi } from 'vitest';
import { blockEventLoop } from '../lwes-adapter/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { MIB, measureLiveBytes } from '../support/memory.js';
import {
  appendEvents,
  catchError,
  collect,
  getIndexes,
  getOpenStream,
  range,
  readAll,
  waitForGroup,
  waitUntil,
} from './behavior/harness.js';

const ARGUMENT_ERROR = { code: 'ERR_ARGUMENT' };
const runCommand = (command, args) => promisify(execFile)(command, args, { timeout: 25_000 });
const runProgram = (source, flags: string[] = []) =>
  runCommand(process.execPath, [
    ...flags,
    '--input-type=module',
    '--eval',
    `import { createMemoryBus, createRouter } from 'hotrail';\n${source}`,
  ]);

function openRouter(options: object = { transport: createMemoryBus().transport() }): any {
  const router = createRouter(options);
  onTestFinished(() => router.close({ timeout: 100 }).catch(() => {}));
  return router;
}

test('a stream needs a store, or a transport that holds streams', async () => {
  const transport = { send: async () => {}, subscribe() {}, setMessageHandler() {}, close() {} };
  const openings = [
    openRouter({}).openStream('events'),
    openRouter({}).listStreams(),
    openRouter().openStream('events', { local: true }),
    openRouter({ transport, store: createTemporaryDirectory() }).openStream('events'),
  ];
  for (const error of await Promise.all(openings.map((opening) => opening.catch((thrown) => thrown)))) {
    expect(error).toBeInstanceOf(StreamError);
    expect(error.code).toBe('ERR_STREAM_UNSUPPORTED');
  }
});

test('local: true uses the store of a router that has a transport', async () => {
  const router = openRouter({ transport: createMemoryBus().transport(), store: createTemporaryDirectory() });
  await router.openStream('shared');
  await router.openStream('own', { local: true });
  await expect(router.openStream('own')).rejects.toMatchObject({ code: 'ERR_STREAM_MISMATCH' });
  expect([await router.listStreams(), await router.listStreams({ local: true })]).toEqual([['shared'], ['own']]);
});

test('invalid options create no stream', async () => {
  const router = openRouter();
  const invalidOptions = [
    null,
    { partition: 1 },
    { partitions: 0 },
    { partitions: 257 },
    { key: '' },
    { key: 1 },
    { maxBytes: 100 },
    { maxAge: -1 },
    { overflow: 'latest' },
    { local: 1 },
    { replicas: 6 },
    { create: 'no' },
  ];
  for (const options of invalidOptions)
    await expect(router.openStream('events', options)).rejects.toMatchObject(ARGUMENT_ERROR);
  for (const name of ['', '..', 'a/b', 'a b', 'a\n', 'x'.repeat(129), 1]) {
    await expect(router.openStream(name)).rejects.toMatchObject(ARGUMENT_ERROR);
  }
  expect(await router.listStreams()).toEqual([]);
});

test('invalid arguments create no group, producer or listener', async () => {
  const router = openRouter();
  const [stream, deadLetter] = [await router.openStream('events'), await router.openStream('dead')];
  const foreign = await openRouter().openStream('events');
  const retry = { attempts: 1 };
  const invalidOptions = [
    { group: undefined },
    { group: 'a b' },
    { from: 'latest' },
    { from: new Date(NaN) },
    { batch: 10 },
    { batch: { size: 0 } },
    { concurrency: 0 },
    { retry },
    { deadLetter },
    { retry, deadLetter: stream },
    { retry, deadLetter: 'dead' },
    { retry, deadLetter: foreign },
    { retry: { minDelay: 5, maxDelay: 4 } },
    { signal: {} },
    { replay: true },
  ];
  for (const options of invalidOptions)
    expect(catchError(() => collect(stream, options))).toMatchObject(ARGUMENT_ERROR);
  expect(catchError(() => stream.subscribe('*', { group: 'main', concurrency: 2 }))).toMatchObject(ARGUMENT_ERROR);
  expect(catchError(() => stream.read('*', { follow: 1 }))).toMatchObject(ARGUMENT_ERROR);
  expect(catchError(() => router.createProducer({ name: 'source', stream: foreign }))).toMatchObject(ARGUMENT_ERROR);
  for (const options of [{ stream: 'events' }, { stream, forward: true }]) {
    await expect(lwes.listen(router, { ip: '127.0.0.1', port: 0, ...options } as any)).rejects.toMatchObject(
      ARGUMENT_ERROR,
    );
  }
  await collect(stream, { signal: AbortSignal.abort() }).subscription.closed;
  expect((await stream.getInfo()).groups).toEqual({});
});

test('a producer that ignores backpressure is rejected at a limit, and loses nothing that was accepted', async () => {
  const stream = await openRouter().openStream('events');
  const results: boolean[] = [];
  const error = catchError(() => {
    for (const _ of range(100)) results.push(stream.publish('event', Buffer.alloc(MIB)));
  });
  expect([error, results.indexOf(false), results.length]).toMatchObject([{ code: 'ERR_LIMIT' }, 15, 64]);
  await stream.flush();
  expect((await stream.getInfo()).messageCount).toBe(64);
});

test('messages that were lost with a deleted stream make one flush of the router reject', async () => {
  const bus = createMemoryBus();
  const router = openRouter({ transport: bus.transport(), onError() {} });
  const stream = await router.openStream('events');
  await openRouter({ transport: bus.transport() }).deleteStream('events');
  stream.publish('event', 1);
  await expect(stream.flush()).rejects.toMatchObject({ code: 'ERR_STREAM_DELETED' });
  await expect(router.flush()).rejects.toMatchObject({ code: 'ERR_STREAM_DELETED' });
  await router.flush();
});

test('a backup has the streams, whether or not they are open', async () => {
  const directory = createTemporaryDirectory();
  const [store, first, second] = ['store', 'first', 'second'].map((name) => join(directory, name));
  const router = openRouter({ store });
  (await router.openStream('events')).publish('event', { index: 0 });
  await router.backup(first);
  const restored = openRouter({ store: first });
  await Promise.all([restored.backup(second), restored.close()]);
  expect(getIndexes(await readAll(await openRouter({ store: second }).openStream('events')))).toEqual([0]);
});

test('after SIGKILL, a local stream has what was flushed, and the crash is an attempt', async () => {
  const store = createTemporaryDirectory();
  const killed = await runProgram(`
    const stream = await createRouter({ store: ${JSON.stringify(store)} }).openStream('events');
    for (let index = 0; index < 100; index++) stream.publish('event', { index });
    await stream.flush();
    stream.subscribe('*', () => process.kill(process.pid, 'SIGKILL'), { group: 'main' });`).catch((error) => error);
  expect(killed.signal).toBe('SIGKILL');
  const stream = await openRouter({ store }).openStream('events');
  await waitForGroup(stream, { lag: 100, memberCount: 0 });
  const { messages } = collect(stream);
  await waitForGroup(stream, { lag: 0 });
  expect([getIndexes(messages), messages[0].attempt]).toEqual([range(100), 2]);
});

test('a process exits with open streams, after it has stored what it appended', async () => {
  const store = createTemporaryDirectory();
  await runProgram(`
    const router = createRouter({ store: ${JSON.stringify(store)} });
    const stream = await router.openStream('events');
    await stream.subscribe('*', () => {}, { group: 'main' }).unsubscribe();
    stream.publish('event', { index: 0 });
    await createRouter({ transport: createMemoryBus().transport() }).openStream('events');`);
  expect(getIndexes(await readAll(await openRouter({ store }).openStream('events')))).toEqual([0]);
});

test('a handler and a loop may await close() without async stack traces', async () => {
  const source = `
    for (const kind of ['handler', 'loop']) {
      const router = createRouter({ transport: createMemoryBus().transport() });
      const stream = await router.openStream('events');
      stream.publish('event', 1);
      const close = async () => console.log(kind, await router.close({ timeout: 5000 }));
      if (kind === 'handler') await new Promise((resolve) => stream.subscribe('*', () => close().then(resolve), { group: 'main' }));
      else for await (const message of stream.subscribe('*', { group: 'main' })) await close();
    }`;
  expect((await runProgram(source, ['--no-async-stack-traces'])).stdout).toBe('handler undefined\nloop undefined\n');
});

test('a large backlog is consumed and read in constant memory', async () => {
  const stream = await openRouter({ store: createTemporaryDirectory() }).openStream('events', { key: 'user' });
  const baselineBytes = await measureLiveBytes();
  const count = 100_000;
  await appendEvents(stream, count, { padding: 1000 });
  const samples: number[] = [];
  let seenCount = 0;
  const countMessages = async (messageCount) => {
    seenCount += messageCount;
    if (seenCount % 25_000 < messageCount) samples.push((await measureLiveBytes()) - baselineBytes);
  };
  stream.subscribe('*', ({ length }) => countMessages(length), { group: 'main', batch: { size: 1000 } });
  await waitUntil(() => expect(samples).toHaveLength(4));
  for await (const _ of stream.read()) await countMessages(1);
  expect(seenCount).toBe(2 * count);
  expect(Math.max(...samples)).toBeLessThan(40 * MIB);
});

test('a group that skips a backlog yields to the event loop within one read', async () => {
  const router = openRouter();
  const stream = await router.openStream('events', { key: 'user' });
  await appendEvents(stream, 100, { userCount: 100 });
  const { subscription } = collect(stream, { follow: false }, 'other');
  const [{ decoder }] = getOpenStream(router, stream).consumers;
  const findEntries = decoder.findEntries.bind(decoder);
  let [recordCount, maxRecordCount] = [0, 0];
  decoder.findEntries = (...args) => {
    if (recordCount++ === 0) setImmediate(() => (recordCount = 0));
    maxRecordCount = Math.max(maxRecordCount, recordCount);
    blockEventLoop(5);
    return findEntries(...args);
  };
  await subscription.closed;
  expect([maxRecordCount, (await stream.getInfo()).groups.main.lag]).toEqual([1, 0]);
});

test('the retries of an append during an outage do not wake the flushes that wait for it', async () => {
  const router = openRouter({ transport: createMemoryBus().transport(), onError: () => {} });
  const stream = await router.openStream('events');
  const { writer, context } = getOpenStream(router, stream);
  const error = new StreamError('ERR_STREAM_UNAVAILABLE', 'events', 'The connection is closed');
  vi.spyOn(context.log, 'append').mockRejectedValueOnce(error).mockRejectedValueOnce(error);
  const wait = vi.spyOn(writer.changed, 'wait');
  await Promise.all(range(100).map((index) => appendEvents(stream, 1, { start: index })));
  expect(wait).toHaveBeenCalledTimes(100);
  expect(getIndexes(await readAll(stream))).toEqual(range(100));
});

test('after a large append, later messages share one append, which a flush starts at once', async () => {
  const router = openRouter({ transport: createMemoryBus().transport() });
  const stream = await router.openStream('events');
  const append = vi.spyOn(getOpenStream(router, stream).context.log, 'append');
  const waitForIteration = () => new Promise((resolve) => setImmediate(resolve));
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  await appendEvents(stream, 16);
  for (const index of range(20)) {
    stream.publish('event', { index });
    await waitForIteration();
  }
  expect(append).toHaveBeenCalledTimes(1);
  await stream.flush();
  stream.publish('event', { index: 20 });
  await waitForIteration();
  await vi.advanceTimersByTimeAsync(5);
  expect(append.mock.calls.map(([, , [{ messageCount }]]: any) => messageCount)).toEqual([16, 20, 1]);
});

test('a topic map types a stream', async () => {
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node';
  const { stdout, code } = await runCommand('node_modules/.bin/tsc', [
    ...flags.split(' '),
    'test/streams/typed-stream.ts',
  ]).catch((failure) => failure);
  expect({ stdout, code }).toEqual({ stdout: '', code: undefined });
});
