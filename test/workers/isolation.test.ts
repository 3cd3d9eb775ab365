import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { createBlockingHandler, nextIteration } from '../core/support.js';
import {
  collectMessages,
  createModuleUrl,
  createSharedFlags,
  createTestRouter,
  ECHO,
  getValues,
  range,
  release,
  subscribeWorker,
  waitUntil,
} from './support.js';

/** `source` → worker → `middle` → worker → `out`. */
async function createChain(source, options = {}) {
  const errors = [];
  const router = createTestRouter({ onError: ({ code }, { pattern }) => errors.push([code, pattern]) });
  const relay = (pattern, topic) => {
    const worker = createModuleUrl(`export default ({ value }, { publish }) => { publish('${topic}', value) }`);
    return router.subscribe(pattern, { worker, threads: 1, ...options }).ready;
  };
  await Promise.all([relay(source, 'middle'), relay('middle', 'out')]);
  return { router, errors };
}

async function createUdpSender(router, id = 'x') {
  const emitter = await lwes.createEmitter({ port: (await lwes.listen(router, { port: 0 })).port });
  return Object.assign((count) => range(count).map(() => emitter.emit('E', { id })), {
    [Symbol.asyncDispose]: () => emitter.close(),
  });
}

test('behind a chain of workers, UDP overflows only the stalled subscription, without delaying the other', async () => {
  const { router, errors } = await createChain('lwes.*', { maxQueued: 200 });
  const fast = router.subscribe('out', () => {});
  const stalled = router.subscribe('out.*', createBlockingHandler().handler, { maxQueued: 10 });
  await using send = await createUdpSender(router);
  for (let count = 50; count <= 500; count += 50) {
    send(50);
    await waitUntil(() => expect(fast.delivered).toBe(count));
  }
  expect([stalled.dropped, errors]).toEqual([489, [['ERR_OVERFLOW', 'out.*']]]);
});

test('behind a chain of workers, a producer with canWait: false overflows only the stalled subscription', async () => {
  const { router, errors } = await createChain('in', { maxQueued: 200 });
  const fast = router.subscribe('out', () => {});
  const stalled = router.subscribe('out.*', createBlockingHandler().handler, { maxQueued: 10 });
  const producer = router.createProducer({ canWait: false });
  for (let count = 50; count <= 500; count += 50) {
    for (const index of range(50)) producer.publish('in', index);
    await waitUntil(() => expect(fast.delivered).toBe(count));
  }
  expect([stalled.dropped, errors]).toEqual([489, [['ERR_OVERFLOW', 'out.*']]]);
  expect(() => router.createProducer({ canWait: 0 })).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
});

test('threads that wait for one producer resume before a source that cannot wait overflows them', async () => {
  const errors = [];
  const router = createTestRouter({ onError: ({ code }, { pattern }) => errors.push([code, pattern]) });
  await router.subscribe('lwes.*', { worker: createModuleUrl(ECHO), threads: 1, maxQueuedBytes: 8 << 20 }).ready;
  const fast = router.subscribe('out', () => {});
  router.subscribe('out.*', createBlockingHandler().handler, { maxQueued: 10 });
  await using send = await createUdpSender(router, 'x'.repeat(30_000));
  for (const index of range(20)) router.publish('lwes.paced', index);
  await waitUntil(() => expect(fast.delivered).toBe(7));
  for (let count = 4; count <= 400; count += 4) {
    send(4);
    await waitUntil(() => expect(router.stats().doors.lwes.published).toBe(count));
  }
  await waitUntil(() => expect(fast.delivered).toBe(420));
  expect(errors).toEqual([['ERR_OVERFLOW', 'out.*']]);
});

test('a producer that obeys backpressure loses nothing through a chain of workers with short queues', async () => {
  const { router, errors } = await createChain('in', { maxQueued: 100 });
  const stalled = Promise.withResolvers();
  const values = [];
  router.subscribe('out', ({ value }) => stalled.promise.then(() => values.push(value)), { maxQueued: 4 });
  const producer = router.createProducer({ name: 'source' });
  const publishing = (async () => {
    for (const index of range(10_000)) if (!producer.publish('in', index)) await producer.flush();
  })();
  const getBlockers = () => router.flush({ timeout: 20 }).catch((error) => error.subscriptions.toSorted());
  await expect.poll(getBlockers, { timeout: 10_000 }).toEqual(['in', 'middle', 'out']);
  stalled.resolve();
  await publishing;
  await router.close();
  expect([values, errors]).toEqual([range(10_000), []]);
});

test.each(['handler', 'loop'])('a %s behind a worker can flush while the worker waits for it', async (kind) => {
  const { router, failures } = await subscribeWorker(ECHO);
  const values = [];
  const handler = async ({ value }) => {
    await router.flush({ timeout: 5000 });
    values.push(value);
  };
  if (kind === 'handler') router.subscribe('out', handler, { maxQueued: 4 });
  else {
    (async () => {
      for await (const message of router.subscribe('out', { maxQueued: 4 })) await handler(message);
    })();
  }
  for (const index of range(50)) router.publish('in', index);
  await router.close();
  expect([values, failures]).toEqual([range(50), []]);
});

test('two workers that feed each other do not wait for each other', async () => {
  const router = createTestRouter();
  const subscriptions = [
    ['ping', 'pong'],
    ['pong', 'ping'],
  ].map(([pattern, topic]) => {
    const worker = createModuleUrl(
      `export default ({ value }, { publish }) => { if (value > 0) publish('${topic}', value - 1) }`,
    );
    return router.subscribe(pattern, { worker, threads: 1 });
  });
  for (const _ of range(40_000)) for (const topic of ['ping', 'pong']) router.publish(topic, 1);
  await router.close({ timeout: 20_000 });
  expect([subscriptions.map(({ delivered }) => delivered), router.errors]).toEqual([[80_000, 80_000], []]);
});

test('output that is held at the timeout of close is counted', async () => {
  const { router, out } = await subscribeWorker(
    `export default (_, { publish }) => { for (let n = 0; n < 50; n++) publish('out', n) }`,
  );
  const stalled = router.subscribe('out', createBlockingHandler().handler, { maxQueued: 4 });
  router.publish('in', 0);
  await waitUntil(() => expect([stalled.queued, router.stats().workers.pending]).toEqual([3, 0]));
  await expect(router.close({ timeout: 5 })).rejects.toMatchObject({ abandoned: { handlers: 4, workers: 46 } });
  expect([out.length, router.stats().dropped.closed]).toEqual([4, 49]);
});

test.each(['error', 'drop-oldest'])(
  "threads get a nested message as it was at publish, in order, under '%s'",
  async (overflow) => {
    const router = createTestRouter();
    const out = collectMessages(router, 'out');
    router.subscribe('in.batch', () => {
      const row = { id: 0 };
      for (row.id = 1; row.id <= 3; row.id++) router.publish('in.row', row);
    });
    router.subscribe('in.*', { worker: createModuleUrl(ECHO), threads: 1, overflow });
    router.publish('in.batch', { id: 0 });
    await router.close();
    expect(getValues(out)).toEqual(range(4).map((id) => ({ id })));
  },
);

test.each([
  ['no message has', 'usr', 30, 1],
  ['none of a few messages has', 'usr', 2, 1],
  ['a function never returns', () => undefined, 30, 1],
  ['some messages have', 'user', 30, 0],
])('a key that %s is reported accordingly', async (_, key, count, errorCount) => {
  const { router, failures } = await subscribeWorker(ECHO, { key });
  for (const index of range(count)) router.publish('in', index === 3 ? { user: index } : {});
  await router.close();
  expect(failures).toMatchObject(Array(errorCount).fill({ error: { code: 'ERR_ARGUMENT' }, pattern: 'in.*' }));
});

test('finished messages that share a frame with an unfinished one count toward maxQueuedBytes', async () => {
  const flags = createSharedFlags();
  const source = `export default async ({ value }, { data }) => { while (value === 0 && Atomics.load(data, 0) === 0) await sleep(5) }`;
  const { router } = await subscribeWorker(source, { data: flags, concurrency: 1000, maxQueuedBytes: 1 << 20 });
  let count = 0;
  while (count < 100 && router.publish('in', 0) && router.publish('in', Buffer.alloc(100_000))) {
    count++;
    await nextIteration();
  }
  release(flags);
  expect(count).toBeLessThan(10);
});

/** `lwes.*` → first worker → `middle` → second worker → `out`, with output paused by a stalled subscription. */
async function createPausedChain(secondSource, secondOptions) {
  const errors = new Set();
  const router = createTestRouter({ onError: ({ code }, { pattern }) => errors.add(`${code} ${pattern}`) });
  const worker = createModuleUrl(`export default ({ value }, { publish }) => { publish('middle', value) }`);
  const first = router.subscribe('lwes.*', { worker, threads: 1, maxQueuedBytes: 16 << 20 });
  const second = router.subscribe('middle', { worker: createModuleUrl(secondSource), threads: 1, ...secondOptions });
  await Promise.all([first.ready, second.ready]);
  const stalled = Promise.withResolvers();
  router.subscribe('out.*', () => stalled.promise, { maxQueued: 10 });
  const producer = router.createProducer({ name: 'source' });
  const padding = 'x'.repeat(30_000);
  const publishing = (async () => {
    for (const _ of range(150)) if (!producer.publish('lwes.paced', padding)) await producer.flush();
  })();
  /** Returns the number of datagrams sent. */
  const sendUntil = async (isDone) => {
    await using send = await createUdpSender(router, padding);
    let count = 0;
    while (!isDone() && count < 1000) {
      count += send(4).length;
      while (router.stats().doors.lwes.published < count) await new Promise((resolve) => setTimeout(resolve, 1));
    }
    return count;
  };
  await waitUntil(() => expect(router.stats().producers['worker:lwes.*'].backpressured).toBeGreaterThan(0));
  return { router, errors, stalled, publishing, sendUntil };
}

test('with UDP and a waiting producer, the backlog of one worker does not overflow the next', async () => {
  const chain = await createPausedChain(ECHO, { maxQueued: 40 });
  const { router, errors } = chain;
  // Fills the first pool past 3/4 of its 16 MiB, but not to 7/8, where it would stop waiting for the second.
  const udpCount = await chain.sendUntil(() => errors.size > 0 || router.stats().workers.pendingBytes > 13.5 * 2 ** 20);
  await waitUntil(() => expect(errors.size).toBeGreaterThan(0));
  chain.stalled.resolve();
  await chain.publishing;
  await router.close();
  expect([router.stats().producers['worker:middle'].published, errors]).toEqual([
    150 + udpCount,
    new Set(['ERR_OVERFLOW out.*']),
  ]);
});

test('with UDP and a waiting producer, a blocked worker overflows alone', async () => {
  const flags = createSharedFlags();
  const chain = await createPausedChain('export default (_, { data }) => block(data)', { maxQueued: 40, data: flags });
  const { router, errors } = chain;
  const udpCount = await chain.sendUntil(() => errors.size > 0);
  release(flags);
  await chain.publishing;
  await router.close();
  expect([router.stats().producers['worker:lwes.*'].published, errors]).toEqual([
    150 + udpCount,
    new Set(['ERR_OVERFLOW middle']),
  ]);
});

test.each(['publish(topic, 0)', 'publish(topic, 0) || await flush()'])(
  'a subscription can await a worker that publishes back into it with %s',
  async (statement) => {
    const router = createTestRouter();
    const worker = createModuleUrl(`
      let context;
      export const setup = (value) => { context = value };
      export default async (topic) => {
        const { publish, flush } = context;
        for (let n = 0; n < 500; n++) ${statement};
      }`);
    await router.handle('expand', { worker, threads: 1 }).ready;
    const handler = async ({ topic }) => topic === 'row.in' && router.request('expand', 'row.out', { timeout: 5000 });
    const subscription = router.subscribe('row.*', handler, { maxQueued: 100 });
    for (const index of range(60)) if (!router.publish('row.in', index)) await router.flush();
    await router.close();
    expect([subscription.delivered, subscription.dropped, router.errors]).toEqual([60 + 60 * 500, 0, []]);
  },
);
