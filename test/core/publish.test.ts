import { createRouter } from 'hotrail';
import { describe, expect, test, vi } from 'vitest';
import {
  catchError,
  collectMessages,
  createTestRouter,
  getValues,
  nextIteration,
  range,
  runProgram,
} from './support.js';

const INVALID_ARGUMENT = { code: 'ERR_ARGUMENT' };

describe('publish', () => {
  test('runs each matching handler at once, oldest first, with one message', () => {
    const router = createTestRouter();
    const calls = [];
    for (const pattern of ['*', 'a.b', 'x', '[A>', 'a.?', '*.*']) {
      router.subscribe(pattern, (message, subscription) => calls.push([subscription.pattern, message]));
    }
    const value = {};
    expect(router.publish('a.b', value, { timestamp: 5, headers: { trace: '7' }, type: 'Thing' })).toBe(true);
    expect(calls.map(([pattern]) => pattern)).toEqual(['*', 'a.b', '[A>', 'a.?', '*.*']);
    const [, message] = calls[0];
    expect(message).toEqual({
      topic: 'a.b',
      value,
      timestamp: 5,
      headers: { trace: '7' },
      type: 'Thing',
      retained: false,
    });
    expect(message.value).toBe(value);
  });

  test('timestamps every message with millisecond resolution, also in a loop that never yields', () => {
    const router = createTestRouter();
    let lastTimestamp;
    router.subscribe('a', ({ timestamp }) => (lastTimestamp = timestamp));
    let mismatchCount = 0;
    for (const end = Date.now() + 50; Date.now() < end;) {
      const before = router.timestamp();
      router.publish('a', 1);
      if (lastTimestamp < before || lastTimestamp > Date.now() * 1000) mismatchCount++;
    }
    expect(mismatchCount).toBe(0);
  });

  test('under retain: 0, counts unmatched messages and still retains declared topics', () => {
    const router = createTestRouter({ retain: 0, topics: { kept: { retain: 1 } } });
    for (const topic of ['a', 'kept']) expect(router.publish(topic, 1)).toBe(true);
    expect(router.stats()).toMatchObject({ published: 2, unmatched: 2 });
    expect(getValues(router.retained())).toEqual([1]);
  });

  test('a cached route is refreshed when subscriptions change', () => {
    const router = createTestRouter();
    router.publish('a', 1);
    const received = collectMessages(router, '?');
    router.publish('a', 2);
    router.unsubscribe('?');
    router.publish('a', 3);
    expect(getValues(received)).toEqual([2]);
    expect(router.stats()).toMatchObject({ published: 3, delivered: 1, unmatched: 2, subscriptions: 0, trieNodes: 0 });
  });

  test('routes correctly while topics alternate between repeating and unique', () => {
    const router = createTestRouter();
    const subscription = router.subscribe('t.?', () => {});
    for (let index = 0; index < 300_000; index++)
      router.publish(`t.${index < 1e5 || index > 2e5 ? index % 50 : index}`, index);
    expect(subscription.delivered).toBe(300_000);
    expect(router.read('t.49').value).toBe(299_999);
    expect(router.stats().cachedRoutes).toBeLessThanOrEqual(16_384);
  });

  test.for([
    [(router) => router.publish(7, 1), INVALID_ARGUMENT],
    [(router) => router.publish(undefined, 1), INVALID_ARGUMENT],
    [(router) => router.publish('[a>]', 1), { code: 'ERR_ADDRESS', position: 3 }],
    [(router) => router.publish('a'.repeat(1025), 1), { code: 'ERR_LIMIT', limit: 'maxAddressBytes' }],
    [(router) => router.publish('a.'.repeat(64), 1), { code: 'ERR_LIMIT', limit: 'maxAddressSegments' }],
    [(router) => router.publish('a', 1, { header: {} }), INVALID_ARGUMENT],
    [(router) => router.publish('a', 1, { headers: { n: 1 } }), INVALID_ARGUMENT],
    [(router) => router.publish('a', 1, { timestamp: new Date() }), INVALID_ARGUMENT],
    [(router) => router.subscribe('a', 'handler'), INVALID_ARGUMENT],
    [(router) => router.subscribe('a', { concurrency: 2 }), INVALID_ARGUMENT],
    [(router) => router.subscribe('a', () => {}, { overflow: 'drop' }), INVALID_ARGUMENT],
    [(router) => router.subscribe('[a', () => {}), { code: 'ERR_ADDRESS', position: 2 }],
    [() => createRouter({ retian: 0 }), INVALID_ARGUMENT],
    [() => createRouter({ retain: 5 }), INVALID_ARGUMENT],
  ])('rejects invalid input with no side effect: %s', ([act, expected]) => {
    const router = createTestRouter();
    const received = collectMessages(router, '*');
    const before = router.stats();
    expect(catchError(() => act(router))).toMatchObject(expected);
    expect([received, router.stats()]).toEqual([[], before]);
  });
});

describe('during a delivery', () => {
  test('a nested message reaches every subscription after the current one', () => {
    const router = createTestRouter();
    const first = collectMessages(router, '*');
    router.subscribe('a', () => router.publish('b', 2) && router.publish('c', 3));
    const last = collectMessages(router, '*');
    router.publish('a', 1);
    expect([getValues(first), getValues(last)]).toEqual([
      [1, 2, 3],
      [1, 2, 3],
    ]);
  });

  test('a new subscription misses the current message, and an ended one is not called', () => {
    const router = createTestRouter();
    let added;
    router.subscribe('a', (_, self) => {
      added = collectMessages(router, 'a');
      self.unsubscribe();
      cancelled.unsubscribe();
    });
    const cancelled = router.subscribe('a', () => {});
    router.publish('a', 1);
    router.publish('a', 2);
    expect(getValues(added)).toEqual([2]);
    expect(cancelled).toMatchObject({ delivered: 0, dropped: 1, active: false });
  });

  test('a handler that throws or rejects affects no other subscription', async () => {
    const reports = [];
    const router = createTestRouter({
      onError: (error, { pattern, message }) => reports.push([error.cause ?? error.message, pattern, message.value]),
    });
    router.subscribe('a', () => {
      throw 'text';
    });
    const rejecting = router.subscribe('?', () => Promise.reject(new Error('later')));
    const received = collectMessages(router, 'a');
    router.publish('a', 1);
    router.publish('a', 2);
    await nextIteration();
    expect(getValues(received)).toEqual([1, 2]);
    expect(reports).toEqual([
      ['text', 'a', 1],
      ['text', 'a', 2],
      ['later', '?', 1],
      ['later', '?', 2],
    ]);
    expect([rejecting.failed, router.stats().failed]).toEqual([2, 4]);
  });

  test('errors are logged by default, and when onError itself fails', async () => {
    const { stderr } = await runProgram(`
      for (const onError of [undefined, () => { throw new Error('second'); }]) {
        const router = createRouter({ onError });
        router.subscribe('%s', () => { throw new Error('first'); });
        router.publish('%s', 1);
      }`);
    expect(stderr.match(/Error: \w+/g)).toEqual(['Error: first', 'Error: first', 'Error: second']);
    expect(stderr).toContain("subscription '%s' on '%s'");
  });

  test('a chain of a million publishes neither overflows the stack nor starves the event loop', async () => {
    const router = createTestRouter();
    const subscription = router.subscribe('n', ({ value }) => value < 1e6 && router.publish('n', value + 1));
    router.publish('n', 1);
    expect(subscription.delivered).toBeLessThan(1e6);
    await router.flush();
    expect(subscription.delivered).toBe(1e6);
  });

  test('publishes from a handler are bounded, with backpressure first and every drop counted', async () => {
    const router = createTestRouter({ maxNested: 10 });
    let results;
    router.subscribe('go', () => (results = range(15).map((index) => router.publish('n', index))));
    const received = collectMessages(router, 'n');
    router.publish('go', 0);
    expect(results.indexOf(false)).toBe(4);
    expect(getValues(received)).toEqual(range(10));
    expect(router.stats().dropped.nested).toBe(5);
    await vi.waitFor(() => expect(router.errors.map(({ code }) => code)).toEqual(['ERR_OVERFLOW']));
  });

  test.each([0, 1])('backpressure also applies to an unmatched publish, with retain %i', (retain) => {
    const router = createTestRouter({ maxNested: 4, retain });
    let results;
    router.subscribe('n', () => {});
    router.subscribe('go', () => {
      for (const index of range(3)) router.publish('n', index);
      results = [router.publish('unmatched', 0), router.publish('unmatched', 0, {})];
    });
    router.publish('go', 0);
    expect(results).toEqual([false, false]);
  });
});

test('a router without a store or declarations loads no library', async () => {
  const { stdout } = await runProgram(`
    import { createRequire } from 'node:module';
    const router = createRouter();
    router.subscribe('*', () => {}, { replay: true });
    router.publish('a', {});
    await router.close();
    console.log(Object.keys(createRequire(process.cwd()).cache).filter((path) => path.includes('node_modules')));`);
  expect(stdout).toBe('[]\n');
});
