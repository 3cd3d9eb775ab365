import { setTimeout } from 'node:timers/promises';
import { ArgumentError, ClosedError, createMemoryBus } from 'hotrail';
import { describe, expect, test } from 'vitest';
import {
  collectMessages,
  createBlockingHandler,
  createTestRouter,
  getValues,
  nextIteration,
  range,
  runProgram,
} from './support.js';

function fillQueue(source, topic) {
  let count = 1;
  while (source.publish(topic, count)) count++;
  return count;
}

async function publishPaced(source, topic, values) {
  for (const value of values) if (!source.publish(topic, value)) await source.flush({ timeout: 5000 });
}

const getFlushError = (source) => source.flush({ timeout: 5 }).catch((error) => error);

describe('a producer', () => {
  test('waits only for what it filled, and has its own counters', async () => {
    const router = createTestRouter();
    const [first, second] = range(2).map(() => router.createProducer({ name: 'source' }));
    const stalled = createBlockingHandler();
    router.subscribe('slow', stalled.handler, { maxQueued: 8 });
    const count = fillQueue(first, 'slow');
    expect(second.publish('fast', 1)).toBe(true);
    await Promise.all([second.flush(), router.flush()]);
    expect(await getFlushError(first)).toMatchObject({ code: 'ERR_TIMEOUT', subscriptions: ['slow'] });
    await Promise.all([first.flush(), stalled.releaseAll()]);
    expect(router.stats().producers).toEqual({
      router: { published: 0, backpressured: 0 },
      source: { published: count, backpressured: 1 },
      'source#2': { published: 1, backpressured: 0 },
    });
    second.close();
    expect(() => second.publish('fast', 2)).toThrow(ClosedError);
    expect(Object.keys(router.stats().producers)).toEqual(['router', 'source']);
  });

  test('waits for a queue that it filled through a relaying handler', async () => {
    const router = createTestRouter();
    router.subscribe('in', ({ value }) => router.publish('out', value));
    const slow = router.subscribe('out', () => nextIteration(), { maxQueued: 8 });
    await publishPaced(router.createProducer({ name: 'source' }), 'in', range(200));
    await router.close();
    expect([slow.delivered, router.errors]).toEqual([200, []]);
  });

  test('waits for the broker only if it sent to it', async () => {
    const transport = createMemoryBus().transport();
    const router = createTestRouter({ transport });
    await router.subscribe('ready', () => {}).ready;
    const confirmation = Promise.withResolvers();
    transport.send = () => confirmation.promise;
    const [remote, local] = ['remote', 'local'].map((name) => router.createProducer({ name }));
    remote.publish('a', 1);
    local.publish('a', 2, { local: true });
    await local.flush();
    expect(await getFlushError(remote)).toMatchObject({ code: 'ERR_TIMEOUT', subscriptions: [] });
    confirmation.resolve();
    await remote.flush();
  });

  test('is stopped by close before subscribers are drained, and may publish meanwhile', async () => {
    const router = createTestRouter();
    const handled = [];
    router.subscribe('a', ({ value }) => nextIteration().then(() => handled.push(value)), { maxQueued: 4 });
    const producer = router.createProducer({ name: 'source', onClose: () => publishPaced(producer, 'a', range(20)) });
    router.createProducer({ name: 'closed', onClose: () => handled.push('closed') }).close();
    await router.close();
    expect([handled, router.stats().producers.source.published]).toEqual([range(20), 20]);
    expect(() => router.createProducer({ name: 'late' })).toThrow(ClosedError);
  });

  test('whose onClose fails or hangs is named by close', async () => {
    const [failing, hanging] = [createTestRouter(), createTestRouter()];
    const error = new Error('failed');
    failing.createProducer({ name: 'source', onClose: () => Promise.reject(error) });
    hanging.createProducer({ name: 'source', onClose: () => new Promise(() => {}) });
    await expect(failing.close()).rejects.toBe(error);
    await expect(hanging.close({ timeout: 5 })).rejects.toMatchObject({ abandoned: { source: 1 } });
  });

  test.each([null, { name: '' }, { name: 'a', onClose: 1 }, { name: 'a', close() {} }])(
    'rejects the options %j',
    (options) => expect(() => createTestRouter().createProducer(options)).toThrow(ArgumentError),
  );

  test("of a terminal is awaited by the terminal's flush and by the router's", async () => {
    const router = createTestRouter();
    router.subscribe('[a]', createBlockingHandler().handler, { maxQueued: 4 });
    const [busy, idle] = ['busy', 'idle'].map((name) =>
      router.terminal({ standpoint: 'publisher', name, address: '[a]' }),
    );
    while (busy.publish(1));
    await idle.flush();
    for (const source of [busy, router]) expect(await getFlushError(source)).toMatchObject({ subscriptions: ['[a]'] });
  });
});

describe('flush', () => {
  test('waits for a congested subscription in every concurrent and repeated call', async () => {
    const router = createTestRouter();
    const stalled = createBlockingHandler();
    router.subscribe('a', stalled.handler, { maxQueued: 8 });
    fillQueue(router, 'a');
    const pending = router.flush();
    const errors = await Promise.all([getFlushError(router), getFlushError(router)]);
    errors.push(await getFlushError(router));
    expect(errors).toMatchObject(Array(3).fill({ code: 'ERR_TIMEOUT', subscriptions: ['a'] }));
    await Promise.all([pending, stalled.releaseAll()]);
  });

  test('does not wait for a handler that awaits it through a helper, after other work', async () => {
    const router = createTestRouter();
    const handler = async ({ value }) => {
      if (value !== 'start') return;
      const published = publishPaced(router, 'a', range(7));
      await setTimeout(20);
      await published;
    };
    const subscription = router.subscribe('a', handler, { maxQueued: 8 });
    router.publish('a', 'start');
    await router.close();
    expect([subscription.delivered, router.errors]).toEqual([8, []]);
  });

  test('retains nothing for calls that time out during an outage, and resolves after it', async () => {
    const { stdout } = await runProgram(`
      import { createMemoryBus } from 'hotrail';
      const transport = createMemoryBus().transport();
      const router = createRouter({ transport });
      await router.subscribe('ready', () => {}).ready;
      const confirmation = Promise.withResolvers();
      transport.send = () => confirmation.promise;
      router.publish('a', 1);
      const measureAfterTimeouts = async (roundCount) => {
        for (let round = 0; round < roundCount; round++) {
          await Promise.allSettled(Array.from({ length: 1000 }, () => router.flush({ timeout: 1 })));
        }
        gc();
        return process.memoryUsage().heapUsed;
      };
      const before = await measureAfterTimeouts(2);
      const growth = (await measureAfterTimeouts(10)) - before;
      const flushed = router.flush();
      confirmation.resolve();
      await flushed;
      console.log(growth);`);
    expect(Number.parseInt(stdout, 10)).toBeLessThan(1e6);
  });

  test('resolves when the congested subscription ends', async () => {
    const router = createTestRouter();
    const subscription = router.subscribe('a', { maxQueued: 8 });
    fillQueue(router, 'a');
    const flushes = [router.flush(), router.flush()];
    subscription.unsubscribe();
    expect(await Promise.all(flushes)).toEqual([undefined, undefined]);
  });

  test('resumes more waiting publishers than the queue has capacity for, without loss', async () => {
    const router = createTestRouter();
    const subscription = router.subscribe('a', () => nextIteration().then(() => nextIteration()), { maxQueued: 8 });
    const count = fillQueue(router, 'a');
    await Promise.all(range(30).map(() => router.flush().then(() => publishPaced(router, 'a', range(3)))));
    await router.close();
    expect([subscription.delivered, router.errors]).toEqual([count + 90, []]);
  });

  test('is not needed before a message that is larger than the free space', async () => {
    const router = createTestRouter();
    const subscription = router.subscribe('a', () => nextIteration(), { maxQueuedBytes: 10_000 });
    await publishPaced(
      router,
      'a',
      [1, 3000, 50_000, 3000, 9000].map((size) => Buffer.alloc(size)),
    );
    await router.close();
    expect([subscription.delivered, router.errors]).toEqual([5, []]);
  });

  test('paces a handler whose nested messages would overflow a short queue', async () => {
    const router = createTestRouter();
    const subscription = router.subscribe('row', () => nextIteration(), { maxQueued: 8 });
    router.subscribe('file', () => publishPaced(router, 'row', range(100)));
    router.publish('file', 0);
    await router.close();
    expect([subscription.delivered, router.errors]).toEqual([100, []]);
  });

  const subscribers = {
    handler: (router, topic, handler, options) => router.subscribe(topic, handler, options),
    async loop(router, topic, handler, options) {
      for await (const message of router.subscribe(topic, options)) await handler(message);
    },
  };

  describe.each(Object.keys(subscribers))('in a %s does not wait for itself', (kind) => {
    test.each([
      ['obeys backpressure', (router) => publishPaced(router, 'first', range(60))],
      ['ignores false', (router) => range(60).map((value) => router.publish('first', value))],
    ])('in a pipeline whose source %s', async (_, publishAll) => {
      const router = createTestRouter();
      const results = [];
      const subscribe = subscribers[kind];
      subscribe(router, 'first', ({ value }) => publishPaced(router, 'second', [value, value]), { maxQueued: 64 });
      const store = async ({ value }) => {
        await nextIteration();
        await router.flush({ timeout: 2000 });
        results.push(value);
      };
      subscribe(router, 'second', store, { maxQueued: 4 });
      await publishAll(router);
      await router.close();
      expect([results, router.errors]).toEqual([range(60).flatMap((value) => [value, value]), []]);
    });

    test('when it fills its own queue', async () => {
      const router = createTestRouter();
      const received = collectMessages(router, 'a');
      const handler = ({ value }) => publishPaced(router, 'a', value === 'start' ? range(7) : []);
      subscribers[kind](router, 'a', handler, { maxQueued: 8 });
      router.publish('a', 'start');
      await router.close();
      expect([getValues(received), router.errors]).toEqual([['start', ...range(7)], []]);
    });
  });
});
