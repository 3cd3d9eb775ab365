import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import {
  appendEvents,
  blockAppends,
  collect,
  crashMember,
  expectOrderPerUser,
  FAST_RETRY,
  freezeMember,
  getCodes,
  getGroup,
  getIndexes,
  getSortedIndexes,
  range,
  readAll,
  type StreamBackend,
  setTiming,
  setUp,
  waitForCommits,
  waitForCount,
  waitForGroup,
  waitUntil,
} from './harness.js';

const NEVER = new Promise(() => {});
const SHORT_LEASE = { leaseMs: 400 };

/** Order, membership, start positions, acknowledgement and closing. */
export function testGroups(backend: StreamBackend) {
  test('worker threads with batches and follow: false process the stored messages in order, and end', async () => {
    const { router, stream } = await setUp(backend, { key: 'user' });
    const output = await router.openStream('output', { key: 'user' });
    await appendEvents(stream, 250);
    const source = `export default (batch, { publish }) => batch.forEach(({ value }) => publish('out', value, { stream: 'output' }))`;
    const worker = new URL(`data:text/javascript,${encodeURIComponent(source)}`);
    const subscription = stream.subscribe('*', {
      group: 'main',
      worker,
      threads: 1,
      batch: { size: 100 },
      follow: false,
    });
    await subscription.ready;
    await appendEvents(stream, 10, { start: 250 });
    await subscription.closed;
    const messages = await readAll(output);
    expect(getSortedIndexes(messages)).toEqual(range(250));
    expectOrderPerUser(messages);
    expect(await getGroup(stream)).toMatchObject({ lag: 10, memberCount: 0 });
  });

  test('each group gets every matching message, in order and without overlap for each key', async () => {
    const { stream } = await setUp(backend, { key: 'user' });
    const messages: any[] = [];
    const runningUsers: number[] = [];
    let [overlapCount, maxRunningCount] = [0, 0];
    const handler = async (message) => {
      if (runningUsers.includes(message.value.user)) overlapCount++;
      maxRunningCount = Math.max(maxRunningCount, runningUsers.push(message.value.user));
      await setImmediate();
      messages.push(message);
      runningUsers.splice(runningUsers.indexOf(message.value.user), 1);
    };
    const subscription = stream.subscribe('event', handler, { group: 'main', concurrency: 4 });
    const other = collect(stream, { group: 'other' });
    for (const start of [0, 500]) await appendEvents(stream, 500, { start });
    stream.publish('unmatched', { user: 0, index: 1000 });
    await stream.flush();
    for (const group of ['main', 'other']) await waitForGroup(stream, { lag: 0, oldestAge: 0, memberCount: 1 }, group);
    expectOrderPerUser(messages);
    expect([getSortedIndexes(messages), getSortedIndexes(other.messages)]).toEqual([range(1000), range(1001)]);
    expect({ overlapCount, maxRunningCount }).toEqual({ overlapCount: 0, maxRunningCount: 4 });
    expect(subscription).toMatchObject({ delivered: 1000, failed: 0, queued: 0, active: true });
  });

  test('members share the partitions, which stay where they are', async () => {
    const { stream, openNode } = await setUp(backend, { key: 'user', partitions: 4 });
    const members = [collect(stream), collect((await openNode()).stream)];
    const getPartitions = ({ messages }) => [...new Set(messages.map(({ partition }) => partition))];
    const deliverRound = async () => {
      for (const { messages } of members) messages.length = 0;
      await appendEvents(stream, 64);
      await waitForGroup(stream, { lag: 0 });
      return members.map((member) => getPartitions(member).sort());
    };
    await waitUntil(async () => expect((await deliverRound()).map(({ length }) => length)).toEqual([2, 2]));
    const assignment = await deliverRound();
    expect(assignment.flat().sort()).toEqual(range(4));
    expect(await deliverRound()).toEqual(assignment);
  });

  test('a rolling restart under load repeats nothing', async () => {
    const { stream, openNode } = await setUp(backend, { key: 'user' });
    const messages: any[] = [];
    const startMember = async () => {
      const node = await openNode();
      const handler = (message) => setImmediate().then(() => messages.push(message));
      const subscription = node.stream.subscribe('*', handler, { group: 'main', concurrency: 3 });
      await subscription.ready;
      return () => (backend.isExclusive ? subscription.unsubscribe() : node.router.close());
    };
    let isRestarting = true;
    let appendedCount = 0;
    const appending = (async () => {
      for (; isRestarting; appendedCount += 20) await appendEvents(stream, 20, { start: appendedCount });
    })();
    const stops = [await startMember(), await startMember()];
    for (const _ of range(4)) {
      stops.push(await startMember());
      await waitForCount(messages, messages.length + 100);
      await stops.shift()?.();
    }
    isRestarting = false;
    await appending;
    await waitForGroup(stream, { lag: 0, memberCount: 2 });
    expectOrderPerUser(messages);
    expect(getSortedIndexes(messages)).toEqual(range(appendedCount));
    expect(messages.filter(({ attempt }) => attempt > 1)).toEqual([]);
  });

  test('a call that outlasts the lease keeps its partition', async () => {
    setTiming(SHORT_LEASE);
    const { stream, openNode } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 1);
    const { promise, resolve } = Promise.withResolvers<void>();
    await stream.subscribe('*', () => promise, { group: 'main' }).ready;
    const other = collect((await openNode()).stream);
    await waitUntil(async () => expect((await getGroup(stream)).oldestAge).toBeGreaterThan(2 * SHORT_LEASE.leaseMs));
    resolve();
    await waitForGroup(stream, { lag: 0, memberCount: 2 });
    expect(other.messages).toEqual([]);
  });

  test('a frozen member is evicted, cannot commit, and joins again', async () => {
    setTiming(SHORT_LEASE);
    const { router, stream, openNode } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 3);
    const { promise, resolve } = Promise.withResolvers<void>();
    const [frozenMessages, otherMessages]: any[][] = [[], []];
    stream.subscribe('*', (message) => frozenMessages.push(message) && promise, { group: 'main' });
    await waitForCount(frozenMessages, 1);
    const unfreeze = freezeMember(router, stream);
    (await openNode()).stream.subscribe('*', (message) => otherMessages.push(message) && NEVER, { group: 'main' });
    await waitForCount(otherMessages, 1);
    expect(otherMessages[0]).toMatchObject({ id: frozenMessages[0].id, attempt: 2 });
    resolve();
    await setImmediate();
    unfreeze();
    await waitForGroup(stream, { memberCount: 2 });
    await waitForCommits(router, stream);
    expect(await getGroup(stream)).toMatchObject({ lag: 3 });
    expect([getIndexes(frozenMessages), getCodes(router.errors)]).toEqual([[0], ['ERR_STREAM_LEASE_LOST']]);
  });

  test('a message that crashes its member goes to the dead-letter stream alone', async () => {
    setTiming({ leaseMs: 200 });
    const { router, stream } = await setUp(backend, { partitions: 1 });
    const deadLetter = await router.openStream('dead');
    await appendEvents(stream, 5);
    const handled = new Set();
    const startMember = () => stream.subscribe('*', handler, { group: 'main', retry: { attempts: 1 }, deadLetter });
    function handler({ value }) {
      if (value.index !== 2) return void handled.add(value.index);
      crashMember(router, stream);
      startMember();
      return NEVER;
    }
    startMember();
    await waitForGroup(stream, { lag: 0, deadLetters: 1 });
    expect([[...handled], getIndexes(await readAll(deadLetter))]).toEqual([[0, 1, 3, 4], [2]]);
  });

  test('from applies only when the group is created', async () => {
    const { stream } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 4);
    const time = new Date(Date.now() + 2);
    await waitUntil(() => expect(Date.now()).toBeGreaterThan(+time));
    await appendEvents(stream, 1, { start: 4 });
    const starts = { start: 'start', end: 'end', time, id: (await readAll(stream))[2].id };
    const groups = Object.entries(starts).map(([group, from]) => collect(stream, { group, from }));
    for (const { subscription } of groups) await subscription.ready;
    await appendEvents(stream, 1, { start: 5 });
    for (const group in starts) await waitForGroup(stream, { lag: 0 }, group);
    expect(groups.map(({ messages }) => getIndexes(messages))).toEqual([range(6), [5], [4, 5], [2, 3, 4, 5]]);
    await groups[0].subscription.unsubscribe();
    await appendEvents(stream, 1, { start: 6 });
    const { messages } = collect(stream, { group: 'start', from: 'end' });
    await waitForCount(messages, 1);
    expect(getIndexes(messages)).toEqual([6]);
  });

  test('resetGroup() moves a running group', async () => {
    const { stream, openNode } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 3);
    const { messages } = collect((await openNode()).stream);
    await waitForGroup(stream, { lag: 0 });
    await stream.resetGroup('main', { from: messages[1].id });
    await waitForCount(messages, 5);
    expect(getIndexes(messages)).toEqual([0, 1, 2, 1, 2]);
    await expect(stream.resetGroup('unknown')).rejects.toMatchObject({ code: 'ERR_STREAM_NOT_FOUND' });
  });

  test.each(['group', 'stream'])('deleting the %s ends its consumers with an error', async (subject) => {
    const { router, stream, openNode } = await setUp(backend);
    const node = await openNode();
    const { subscription } = collect(node.stream);
    const iterator = node.stream.subscribe('*', { group: 'main' });
    const iteration = iterator.next().catch((error) => error);
    await Promise.all([subscription.ready, iterator.ready]);
    expect(await (subject === 'group' ? stream.deleteGroup('main') : router.deleteStream('events'))).toBe(true);
    await expect(subscription.closed).rejects.toMatchObject({ code: 'ERR_STREAM_DELETED' });
    expect(await iteration).toMatchObject({ code: 'ERR_STREAM_DELETED' });
    expect([subscription.active, getCodes(node.router.errors)[0]]).toEqual([false, 'ERR_STREAM_DELETED']);
  });

  test.each(['handler', 'iterator'])('the %s acknowledges after its appends are durable', async (kind) => {
    const { router, stream } = await setUp(backend);
    const output = await router.openStream('output');
    const unblock = blockAppends(router, output);
    await appendEvents(stream, 1);
    const forward = async ({ value }) => output.publish('copy', await setImmediate(value));
    if (kind === 'handler') stream.subscribe('*', forward, { group: 'main' });
    else void Array.fromAsync(stream.subscribe('*', { group: 'main' }), forward);
    await waitUntil(() => expect(router.stats().streams.output.bufferedBytes).toBeGreaterThan(0));
    await waitForCommits(router, stream);
    expect(await getGroup(stream)).toMatchObject({ lag: 1 });
    unblock();
    await waitForGroup(stream, { lag: 0 });
  });

  test('batches fill to their size across partitions, and close() delivers a partial one', async () => {
    const { router, stream, openNode } = await setUp(backend, { key: 'user' });
    await appendEvents(stream, 250);
    const batches: any[][] = [];
    const subscription = stream.subscribe('*', (batch) => batches.push(batch), {
      group: 'main',
      batch: { size: 100, maxWait: 60_000 },
    });
    await waitUntil(() => expect(subscription).toMatchObject({ delivered: 200, queued: 50 }));
    await waitForCommits(router, stream);
    await router.close();
    expect(batches.map(({ length }) => length)).toEqual([100, 100, 50]);
    expectOrderPerUser(batches.flat());
    expect(await getGroup((await openNode()).stream)).toMatchObject({ lag: 0, memberCount: 0 });
  });

  test('leaving a loop leaves its current item unacknowledged, with no attempt', async () => {
    const { stream } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 8);
    for await (const { value } of stream.subscribe('*', { group: 'main' })) if (value.index === 2) break;
    expect(await getGroup(stream)).toMatchObject({ lag: 6, memberCount: 0 });
    const batches: any[][] = [];
    for await (const batch of stream.subscribe('*', { group: 'main', batch: { size: 4, maxWait: 1 } })) {
      if (batches.push(batch) === 2) break;
    }
    expect(batches.map(getIndexes)).toEqual([
      [2, 3, 4, 5],
      [6, 7],
    ]);
    expect([batches[0][0].attempt, (await getGroup(stream)).lag]).toEqual([1, 2]);
  });

  test('a signal ends a loop once its current message is acknowledged', async () => {
    const { stream } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 5);
    const controller = new AbortController();
    for await (const { value } of stream.subscribe('*', { group: 'main', signal: controller.signal })) {
      if (value.index === 1) controller.abort();
    }
    expect(await getGroup(stream)).toMatchObject({ lag: 3, memberCount: 0 });
  });

  test('close() does not wait for a message that was taken with next()', async () => {
    const { router, stream, openNode } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 3);
    const iterator = stream.subscribe('*', { group: 'main' });
    for (const _ of range(2)) await iterator.next();
    await router.close();
    expect([(await iterator.next()).done, (await getGroup((await openNode()).stream)).lag]).toEqual([true, 2]);
  });

  test.each([
    ['handler', 'unsubscribe', 3],
    ['loop', 'unsubscribe', 3],
    ['handler', 'close', 4],
    ['loop', 'close', 4],
  ])('a %s may await %s()', async (kind, method, lag) => {
    const { router, stream, openNode } = await setUp(backend, { partitions: 1 });
    await appendEvents(stream, 5);
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const handle = async ({ value }, subscription) => {
      if (value.index !== 1) return;
      await (method === 'close' ? router.close() : subscription.unsubscribe()).catch(reject);
      resolve();
    };
    const options = { group: 'main' };
    const subscription = kind === 'handler' ? stream.subscribe('*', handle, options) : stream.subscribe('*', options);
    if (kind === 'loop') for await (const message of subscription) await handle(message, subscription);
    await Promise.all([promise, subscription.closed]);
    const next = (await openNode()).stream;
    expect(await getGroup(next)).toMatchObject({ lag, memberCount: 0 });
    expect((await next.subscribe('*', options).next()).value.attempt).toBe(1);
  });

  test('at its deadline, close() counts what it abandons and charges no attempt', async () => {
    const { router, stream, openNode } = await setUp(backend, { partitions: 1 });
    const output = await router.openStream('output');
    blockAppends(router, output);
    await appendEvents(stream, 3);
    const started: any[] = [];
    const handler = ({ value }) => {
      if (value.index === 0) return;
      started.push(value);
      return NEVER;
    };
    stream.subscribe('*', handler, { group: 'main', retry: FAST_RETRY });
    stream.subscribe('*', (batch) => started.push(batch) && output.publish('copy', 1), {
      group: 'copy',
      batch: { size: 3 },
    });
    await waitForCount(started, 2);
    await expect(router.close({ timeout: 20 })).rejects.toMatchObject({
      code: 'ERR_TIMEOUT',
      abandoned: { streams: 2 },
    });
    const next = (await openNode()).stream;
    const groups = [collect(next), collect(next, { group: 'copy' })];
    for (const group of ['main', 'copy']) await waitForGroup(next, { lag: 0, retries: 0 }, group);
    expect(groups.map(({ messages }) => getIndexes(messages))).toEqual([[1, 2], range(3)]);
    expect(groups.map(({ messages }) => messages[0].attempt)).toEqual([1, 1]);
  });

  test('stop() pauses deliveries until start()', async () => {
    const { router, stream } = await setUp(backend);
    await appendEvents(stream, 3);
    router.stop();
    const { messages, subscription } = collect(stream);
    await waitUntil(() => expect(subscription.queued).toBe(3));
    await waitForCommits(router, stream);
    expect(messages).toEqual([]);
    router.start();
    await waitForGroup(stream, { lag: 0 });
  });
}
