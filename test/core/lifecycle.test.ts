import { setTimeout } from 'node:timers/promises';
import { AbandonedError, ClosedError } from 'hotrail';
import { expect, test, vi } from 'vitest';
import { getAdapterHost } from '#internal/core/adapter-host.js';
import {
  collectMessages,
  createBlockingHandler,
  createTestRouter,
  getProgramArguments,
  getValues,
  nextIteration,
  range,
  run,
  runProgram,
} from './support.js';

test('close stops the adapters, then drains handlers and what they publish', async () => {
  const router = createTestRouter();
  const order = [];
  getAdapterHost(router).attach({
    name: 'adapter',
    stats: () => ({ open: true }),
    close: async () => void order.push('adapter'),
  });
  expect(router.stats().doors).toEqual({ adapter: { open: true } });
  router.subscribe('in', async ({ value }) => {
    await nextIteration();
    router.publish('out', value);
  });
  router.subscribe('out', ({ value }) => order.push(value));
  for (const value of range(3)) router.publish('in', value);
  await router[Symbol.asyncDispose]();
  expect(order).toEqual(['adapter', 0, 1, 2]);
  expect(() => router.publish('in', 1)).toThrow(ClosedError);
  expect(() => router.subscribe('in')).toThrow(ClosedError);
  expect(router.stats()).toMatchObject({
    state: 'closed',
    subscriptions: 0,
    trieNodes: 0,
    doors: { adapter: { open: true } },
  });
  await router.close();
});

test('at its timeout, close rejects with the counts of unfinished work', async () => {
  const router = createTestRouter();
  router.subscribe('a', createBlockingHandler().handler);
  for (const value of range(3)) router.publish('a', value);
  const error = await router.close({ timeout: 5 }).catch((error) => error);
  expect(error).toBeInstanceOf(AbandonedError);
  expect(error.abandoned).toEqual({ handlers: 3 });
  expect(router.stats().dropped.closed).toBe(2);
});

test('an adapter that fails to close does not keep the router open', async () => {
  const router = createTestRouter();
  getAdapterHost(router).attach({
    name: 'adapter',
    stats: () => ({}),
    close: () => Promise.reject(new Error('stuck')),
  });
  await expect(router.close()).rejects.toThrow('stuck');
  expect(router.stats().state).toBe('closed');
});

test.each([
  ['returns it', (router) => router.close()],
  ['awaits it at once', async (router) => void (await router.close())],
  ['awaits it later', (router) => nextIteration().then(async () => void (await router.close()))],
  [
    'awaits it after other work',
    async (router) => {
      const closed = router.close();
      await setTimeout(20);
      await closed;
    },
  ],
  [
    'awaits a helper that awaits it, after other work',
    async (router) => {
      const closed = (async () => void (await router.close()))();
      await setTimeout(20);
      await closed;
    },
  ],
  ['races it against a promise', (router) => Promise.race([router.close(), new Promise(() => {})])],
  [
    'awaits it through helpers',
    async (router) => {
      const nest = async (depth) =>
        void (await (depth > 0 ? nest(depth - 1) : nextIteration().then(() => router.close())));
      await Promise.all([nest(20).finally(() => {}), nextIteration()]);
    },
  ],
])('close does not wait for a handler that %s, but does for the other calls', async (_, quit) => {
  const router = createTestRouter();
  const blocking = createBlockingHandler();
  const order = [];
  router.subscribe(
    'a',
    async (message) => {
      await (message.value === 'quit' ? quit(router) : blocking.handler(message));
      order.push(message.value);
    },
    { concurrency: 2 },
  );
  for (const value of ['before', 'quit', 'after']) router.publish('a', value);
  await vi.waitFor(() => expect(blocking.received).toEqual(['before', 'after']));
  expect(router.stats().state).toBe('started');
  await blocking.releaseAll();
  await vi.waitFor(() => expect(order).toEqual(['before', 'after', 'quit']));
  expect([router.stats(), router.errors]).toMatchObject([{ state: 'closed', pending: 0 }, []]);
});

test.each([
  ['--no-async-stack-traces', ['--no-async-stack-traces'], ''],
  ['a custom Error.prepareStackTrace', [], `Error.prepareStackTrace = () => 'custom';`],
  ['Error.stackTraceLimit = 0', [], 'Error.stackTraceLimit = 0;'],
])('a handler, a loop and a request handler can await close under %s', async (_, flags, setup) => {
  const source = `${setup}
    const results = [];
    const getStack = async () => { await null; return new Error().stack; };
    const stacks = [];
    for (const kind of ['handler', 'loop', 'request', 'handle']) {
      stacks.push(await getStack());
      const router = createRouter();
      const { promise, resolve } = Promise.withResolvers();
      const quit = async () => { await null; await (kind === 'handle' ? handle : router).close({ timeout: 3000 }); resolve(kind); };
      const handle = router.handle('quit', quit);
      if (kind === 'handler') router.subscribe('quit', quit);
      else if (kind === 'loop') (async () => { for await (const _ of router.subscribe('quit')) await quit(); })();
      else router.request('quit').catch(() => {});
      router.publish('quit', 0);
      results.push(await promise);
    }
    console.log(JSON.stringify([results, new Set(stacks).size]));`;
  const { stdout, stderr } = await run(process.execPath, [...flags, ...getProgramArguments(source)]);
  expect([JSON.parse(stdout), stderr]).toEqual([[['handler', 'loop', 'request', 'handle'], 1], '']);
});

test('close waits for a handler whose detached helper awaits it', async () => {
  const router = createTestRouter();
  const received = collectMessages(router, 'done');
  router.subscribe('quit', async () => {
    void (async () => await router.close())();
    await setTimeout(40);
    router.publish('done', 1);
  });
  router.publish('quit', 0);
  await router.close();
  expect([getValues(received), router.errors]).toEqual([[1], []]);
});

test('under --no-async-stack-traces, close drains a loop that its caller started, and no V8 flag changes', async () => {
  const source = `import v8 from 'node:v8';
    v8.setFlagsFromString = () => console.error('flag changed');
    const router = createRouter();
    const subscription = router.subscribe('in', { maxQueued: 4 });
    router.publish('in', 0);
    let processedCount = 0;
    (async () => {
      for await (const _ of subscription) {
        await new Promise((resolve) => setTimeout(resolve, 2));
        await router.flush({ timeout: 3000 });
        processedCount++;
      }
    })();
    for (let index = 1; index < 20; index++) if (!router.publish('in', index)) await router.flush();
    await router.close();
    console.log(processedCount);`;
  const output = await run(process.execPath, ['--no-async-stack-traces', ...getProgramArguments(source)]);
  expect(output).toEqual({ stdout: '20\n', stderr: '' });
});

test('close waits for a handler that calls it and then continues', async () => {
  const router = createTestRouter();
  const received = collectMessages(router, 'done');
  router.subscribe('quit', async () => {
    router.close().then(() => {});
    await setTimeout(40);
    router.publish('done', 1);
  });
  router.publish('quit', 0);
  await router.close();
  expect([getValues(received), router.errors]).toEqual([[1], []]);
});

test('a topic publisher can skip last values, and reports whether it has subscribers', () => {
  const router = createTestRouter();
  const producer = getAdapterHost(router).createProducer('lwes', { keepsLastValues: false });
  const publisher = producer.createTopicPublisher('lwes.Click');
  expect(publisher.hasSubscribers).toBe(false);
  const received = collectMessages(router, 'lwes.*');
  expect(publisher.hasSubscribers).toBe(true);
  publisher.deliver('event', 7);
  expect(received).toMatchObject([{ topic: 'lwes.Click', value: 'event', timestamp: 7 }]);
  expect(router.read('lwes.Click')).toBeUndefined();
  router.publishMeta('lwes.Click', {});
  publisher.deliver('kept', 8);
  publisher.deliver(() => {}, 9);
  expect([router.read('lwes.Click').value, router.stats().dropped.refused, router.errors.length]).toEqual([
    'kept',
    1,
    1,
  ]);
});

test('a forked producer waits only for what it filled, and counts as its parent', async () => {
  const router = createTestRouter();
  const parent = getAdapterHost(router).createProducer('bridge');
  const [congested, idle] = [parent.fork(), parent.fork()];
  router.subscribe('slow', { maxQueued: 2 });
  expect([congested.publish('slow', 1), congested.publish('slow', 2), idle.publish('fast', 3)]).toEqual([
    true,
    false,
    true,
  ]);
  await idle.flush();
  await expect(congested.flush({ timeout: 5 })).rejects.toMatchObject({ subscriptions: ['slow'] });
  expect(router.stats().producers.bridge).toEqual({ published: 3, backpressured: 1 });
});

test('memory is bounded over a million unique topics, each subscribed, published and unsubscribed', {
  timeout: 120_000,
}, async () => {
  const { stdout } = await runProgram(`
    const router = createRouter();
    const samples = [];
    for (let index = 1; index <= 1e6; index++) {
      const topic = 'user.' + index + '.inbox';
      const subscription = router.subscribe(topic, () => {});
      router.publish(topic, index);
      subscription.unsubscribe();
      if (index % 125_000 === 0) { gc(); samples.push(process.memoryUsage()); }
    }
    console.log(JSON.stringify({ samples, stats: router.stats() }));`);
  const { samples, stats } = JSON.parse(stdout);
  expect(stats).toMatchObject({
    delivered: 1e6,
    trieNodes: 0,
    retention: { lastValues: 65_536, evicted: 1e6 - 65_536 },
  });
  expect(samples[7].heapUsed - samples[1].heapUsed).toBeLessThan(4e6);
  // The resident size varies as the allocator maps and unmaps pages, so compare the later minimum with the earlier maximum.
  const resident = samples.map(({ rss }) => rss);
  expect(Math.min(...resident.slice(5)) - Math.max(...resident.slice(0, 3))).toBeLessThan(20e6);
});
