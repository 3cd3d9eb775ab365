import { lwes } from 'hotrail';
import { describe, expect, test, vi } from 'vitest';
import { ThreadPool } from '#internal/workers/pool/pool.js';
import {
  appendEvents,
  blockAppends,
  expectOrderPerUser,
  FAST_RETRY,
  fillStream,
  getCodes,
  getGroup,
  getIndexes,
  getSortedIndexes,
  readAll,
  waitForCommits,
  waitForCount,
  waitForGroup,
} from '../streams/behavior/harness.js';
import { setUpStream } from './stream-support.js';
import {
  collectMessages,
  createModuleUrl,
  createSharedFlags,
  getBlockCount,
  getValues,
  range,
  release,
  waitUntil,
} from './support.js';

const REPORT = `export default (message, { publish }) => publish('out', message)`;
const COPY = `export default ({ value }, { publish }) => publish('copy', value, { stream: 'target' })`;

describe('a worker in a group', () => {
  test('gets what a handler gets, in order per key', async () => {
    const { stream, subscribe, out } = await setUpStream();
    await appendEvents(stream, 3000);
    for (const index of range(100))
      stream.publish(
        index % 3 ? 'event' : 'other',
        { user: index, index: 3000 + index },
        { headers: { a: 'b' }, type: 'T' },
      );
    await stream.flush();
    const expected = await readAll(stream, {}, 'event');
    const subscription = subscribe(REPORT, { threads: 2, concurrency: 3 }, 'event');
    await waitForGroup(stream, { lag: 0 });
    const sortByIndex = (messages) => messages.toSorted((left, right) => left.value.index - right.value.index);
    expect(sortByIndex(getValues(out))).toEqual(sortByIndex(expected));
    expectOrderPerUser(getValues(out));
    expect(subscription.delivered).toBe(expected.length);
  });

  test('gets an LWES event as a view', async () => {
    const { router, stream, subscribe, out } = await setUpStream();
    const listener = await lwes.listen(router, { ip: '127.0.0.1', port: 0, stream });
    await subscribe(`export default ({ value }, { publish }) => publish('out', value.get('user'))`).ready;
    const emitter = await lwes.createEmitter({ ip: '127.0.0.1', port: listener.port });
    emitter.emit('Page::View', { user: 'ada' });
    await emitter.close();
    await waitUntil(() => expect(getValues(out)).toEqual(['ada']));
  });

  test('gets batches, and close() delivers a partial one', async () => {
    const { router, stream, subscribe, out } = await setUpStream();
    await appendEvents(stream, 25);
    subscribe(REPORT, { batch: { size: 10, maxWait: 600_000 } });
    await waitForGroup(stream, { lag: 5 });
    await router.close();
    expect(getValues(out).map(({ length }) => length)).toEqual([10, 10, 5]);
    expect(getSortedIndexes(getValues(out).flat())).toEqual(range(25));
  });

  test.each([
    ['a throw', `throw Object.assign(new Error('bad'), { code: 'E_BAD' })`, 'E_BAD'],
    ['an exit', 'process.exit(3)', 'ERR_WORKER_DIED'],
    [
      'an uncaught exception',
      `return new Promise(() => setImmediate(() => { throw new Error('bad') }))`,
      'ERR_WORKER_DIED',
    ],
  ])('%s is retried and dead-lettered, and repeats no other message', async (_, statement, code) => {
    const { router, stream, subscribe, out, target } = await setUpStream({ partitions: 1 });
    await appendEvents(stream, 5);
    const source = `export default ({ value, attempt }, { publish }) => {
      publish('out', value.index + ':' + attempt);
      if (value.index === 2) ${statement};
    }`;
    subscribe(source, { retry: { ...FAST_RETRY, attempts: 2 }, deadLetter: target });
    await waitForGroup(stream, { lag: 0, retries: 2, deadLetters: 1 });
    expect(getValues(out)).toEqual(['0:1', '1:1', '2:1', '2:2', '3:1', '4:1']);
    expect(getCodes(router.errors)).toEqual([code, code]);
    expect(await readAll(target)).toMatchObject([{ value: { index: 2 }, headers: { 'hotrail-error-code': code } }]);
  });

  test('a failed batch is split, so that only the failing message is dead-lettered', async () => {
    const { stream, subscribe, out, target } = await setUpStream();
    await appendEvents(stream, 40);
    const source = `export default (messages, { publish }) => {
      if (messages.some(({ value }) => value.index === 7)) throw new Error('bad');
      publish('out', messages);
    }`;
    subscribe(source, { batch: { size: 40 }, retry: { attempts: 1 }, deadLetter: target });
    await waitForGroup(stream, { lag: 0 });
    expect(getIndexes(await readAll(target))).toEqual([7]);
    expect(getSortedIndexes(getValues(out).flat())).toEqual(range(40).toSpliced(7, 1));
  });

  test('a crash does not dead-letter the other messages that were running in the thread', async () => {
    const { stream, subscribe, out, target } = await setUpStream();
    await appendEvents(stream, 4);
    // At the first attempt, message 0 crashes once all four are running.
    const source = `let startedCount = 0;
      export default async ({ value, attempt }, { publish }) => {
        startedCount++;
        while (attempt === 1 && (value.index > 0 || startedCount < 4)) await sleep(1);
        if (value.index === 0) process.exit(1);
        publish('out', value.index);
      }`;
    subscribe(source, { concurrency: 4, retry: { attempts: 1 }, deadLetter: target });
    await waitForGroup(stream, { lag: 0 });
    expect(getIndexes(await readAll(target))).toEqual([0]);
    expect(getValues(out).sort()).toEqual([1, 2, 3]);
  });

  test('unsubscribe() does not wait for a thread that cannot be replaced', async () => {
    const { router, stream, subscribe } = await setUpStream();
    await appendEvents(stream, 1);
    const source = `export default () => process.exit(1);
      export function setup({ data }) { if (Atomics.add(data, 0, 1) > 0) throw new Error('bad'); }`;
    const subscription = subscribe(source, { data: createSharedFlags(), batch: { size: 1 }, retry: FAST_RETRY });
    await waitUntil(() => expect(getCodes(router.errors)).toContain('ERR_WORKER_START'));
    await subscription.unsubscribe();
    expect(await getGroup(stream)).toMatchObject({ lag: 1, retries: 1, memberCount: 0 });
  });

  test('a thread that runs out of memory loses no append', async () => {
    const { stream, subscribe, target } = await setUpStream({ partitions: 1 });
    await appendEvents(stream, 5);
    const source = `export default ({ value, attempt }, { publish }) => {
      if (value.index === 3 && attempt === 1) for (const arrays = []; ; ) arrays.push(new Array(1e5).fill(1));
      publish('copy', value, { stream: 'target' });
    }`;
    subscribe(source, { retry: FAST_RETRY, resourceLimits: { maxOldGenerationSizeMb: 32 } });
    await waitForGroup(stream, { lag: 0, retries: 1 });
    expect(getIndexes(await readAll(target))).toEqual(range(5));
  });

  test('a module that does not load rejects ready, and charges no attempt', async () => {
    const { router, stream, subscribe, out } = await setUpStream();
    await appendEvents(stream, 3);
    const subscription = subscribe(`throw new Error('bad')`, { threads: 2 });
    await expect(subscription.ready).rejects.toMatchObject({ code: 'ERR_WORKER_START' });
    await expect(subscription.closed).rejects.toMatchObject({ code: 'ERR_WORKER_START' });
    expect(getCodes(router.errors)).toEqual(['ERR_WORKER_START']);
    expect(router.stats().workers.pools).toBe(0);
    subscribe(REPORT);
    await waitForCount(out, 3);
    expect(getValues(out).map(({ attempt }) => attempt)).toEqual([1, 1, 1]);
  });

  test('a member that leaves before its module fails to load ends without an error', async () => {
    const { router, subscribe } = await setUpStream();
    await subscribe(`throw new Error('bad')`, { signal: AbortSignal.abort() }).closed;
    expect([router.errors, router.stats().workers.pools]).toEqual([[], 0]);
  });

  test('invalid options start no thread', async () => {
    const { router, subscribe } = await setUpStream();
    for (const options of [
      { key: 'user' },
      { threads: 0 },
      { maxQueuedBytes: 1 },
      { worker: 7 },
      { group: undefined },
    ]) {
      expect(() => subscribe(REPORT, options)).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
    }
    expect(router.stats().workers).toBeUndefined();
  });

  test('the backlog of a slow handler is not copied repeatedly', async () => {
    const { stream, subscribe } = await setUpStream({ partitions: 1 });
    const sendDelivery = vi.spyOn(ThreadPool.prototype, 'sendDelivery');
    await appendEvents(stream, 40, { padding: 1000 });
    subscribe('export default () => sleep(12)');
    await waitForGroup(stream, { lag: 0 });
    const sentBytes = sendDelivery.mock.calls.reduce((total, [, frame]) => total + frame.length, 0);
    sendDelivery.mockRestore();
    expect(sentBytes).toBeGreaterThan(40_000);
    expect(sentBytes).toBeLessThan(100_000);
  });

  test('rolling restarts repeat nothing, and run teardown', async () => {
    const { stream, openNode } = await setUpStream();
    const flags = createSharedFlags(601);
    await appendEvents(stream, 600);
    const worker = createModuleUrl(`
      export default async ({ value }, { data }) => { await sleep(1); Atomics.add(data, value.index, 1); };
      export const teardown = ({ data }) => Atomics.add(data, 600, 1);`);
    for (const isLast of [false, false, true]) {
      const node = await openNode();
      const subscription = node.stream.subscribe('*', {
        group: 'main',
        worker,
        threads: 1,
        concurrency: 2,
        data: flags,
      });
      await waitUntil(async () =>
        expect(isLast ? (await getGroup(stream)).lag === 0 : subscription.delivered > 0).toBe(true),
      );
      await node.router.close();
      expect(node.router.errors).toEqual([]);
    }
    expect([...flags]).toEqual([...range(600).fill(1), 3]);
  });

  test('at the timeout of close(), finished messages are acknowledged and the running one is charged no attempt', async () => {
    const { router, stream, subscribe, openNode } = await setUpStream({ partitions: 1 });
    const flags = createSharedFlags();
    await appendEvents(stream, 3);
    subscribe('export default ({ value }, { data }) => void (value.index === 2 && block(data))', { data: flags });
    await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
    await expect(router.close({ timeout: 100 })).rejects.toMatchObject({ abandoned: { streams: 1 } });
    const node = await openNode();
    expect((await node.stream.subscribe('*', { group: 'main' }).next()).value).toMatchObject({
      value: { index: 2 },
      attempt: 1,
    });
  });

  test('what it publishes during close() reaches a live worker', async () => {
    const { router, stream, subscribe, out } = await setUpStream();
    const flags = createSharedFlags();
    const worker = createModuleUrl(`export default ({ value }, { publish }) => publish('out', value)`);
    await router.subscribe('relay', { worker, threads: 1 }).ready;
    await appendEvents(stream, 1);
    subscribe(`export default (_, { data, publish }) => { block(data); publish('relay', 1); }`, { data: flags });
    await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
    const closing = router.close();
    await new Promise(setImmediate);
    release(flags);
    await closing;
    expect(getValues(out)).toEqual([1]);
  });
});

describe('appends from a worker in a group', () => {
  test('delay the acknowledgement until they are durable', async () => {
    const { router, stream, subscribe, target } = await setUpStream();
    const copies = collectMessages(router, 'copy');
    const unblock = blockAppends(router, target);
    await appendEvents(stream, 1);
    subscribe(COPY);
    await waitForCount(copies, 1);
    await waitForCommits(router, stream);
    expect((await getGroup(stream)).lag).toBe(1);
    unblock();
    await waitForGroup(stream, { lag: 0 });
    expect(getIndexes(await readAll(target))).toEqual([0]);
  });

  test('wait for a slow stream, and none is rejected', async () => {
    const { router, stream, subscribe, target } = await setUpStream();
    const unblock = blockAppends(router, target);
    await appendEvents(stream, 1);
    subscribe(`export default async (_, { publish, flush }) => {
      for (let index = 0; index < 300; index++) if (!publish('copy', Buffer.alloc(250_000), { stream: 'target' })) await flush();
    }`);
    await waitUntil(() => expect(router.stats().streams.target.bufferedBytes).toBeGreaterThan(16 << 20));
    await waitForCommits(router, stream);
    expect(router.stats().streams.target.bufferedBytes).toBeLessThan(17 << 20);
    unblock();
    await waitForGroup(stream, { lag: 0, retries: 0 });
    expect((await target.getInfo()).messageCount).toBe(300);
  });

  test('fail only their own message when they are rejected, and keep their order', async () => {
    const { router, stream, subscribe, target } = await setUpStream({ partitions: 1 });
    await appendEvents(stream, 6);
    // The `publish` of `setup` is attributed to the running call too.
    const source = `let publish;
      export const setup = (context) => ({ publish } = context);
      export default ({ value, attempt }) => publish('copy', value, { stream: value.index === 2 && attempt === 1 ? 'unknown' : 'target' })`;
    const subscription = subscribe(source, { retry: FAST_RETRY });
    await waitForGroup(stream, { lag: 0, retries: 1 });
    expect(getIndexes(await readAll(target))).toEqual(range(6));
    expect(router.errors).toMatchObject([{ code: 'ERR_STREAM_NOT_FOUND', stream: 'unknown' }]);
    expect([subscription.delivered, subscription.failed]).toEqual([6, 1]);
  });

  test.each([
    ['full', (_, target) => fillStream(target), 'ERR_STREAM_FULL'],
    ['deleted', (router) => router.deleteStream('target'), 'ERR_STREAM_NOT_FOUND'],
  ])('fail the call if the stream is %s', async (_, breakTarget, code) => {
    const { router, stream, subscribe } = await setUpStream();
    await breakTarget(router, await router.openStream('target', { maxBytes: 65_536 }));
    await appendEvents(stream, 2);
    subscribe(COPY.replace('{ value }', '[{ value }]'), { batch: { size: 2 } });
    await waitForGroup(stream, { lag: 2, lastError: { code } });
  });

  test('are repeated with no attempt if the router stops first', async () => {
    const { router, stream, subscribe, target } = await setUpStream();
    const flags = createSharedFlags();
    await appendEvents(stream, 1);
    subscribe(
      `export default ({ attempt }, { data, publish }) => { block(data); publish('copy', attempt, { stream: 'target' }); }`,
      { data: flags },
    );
    await waitUntil(() => expect(getBlockCount(flags)).toBe(1));
    router.stop();
    release(flags);
    await waitUntil(() => expect(router.stats().workers.pending).toBe(0));
    router.start();
    await waitForGroup(stream, { lag: 0, retries: 0 });
    expect(getValues(await readAll(target))).toEqual([1]);
  });
});
