import { LimitError, lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import {
  collectMessages,
  createBlockingHandler,
  createTestRouter,
  getValues,
  nextIteration,
  range,
} from './support.js';

describe('last values', () => {
  test('are kept for topics, but not for terminals or under retain: 0', () => {
    const router = createTestRouter();
    router.publish('a.b', 1, { timestamp: 5, headers: { h: 'x' } });
    router.publish('[a>c]', 2);
    expect(router.retained()).toMatchObject([
      { topic: 'a.b', value: 1, timestamp: 5, headers: { h: 'x' }, retained: true },
    ]);
    expect(router.read('[a>b]').value).toBe(1);
    const forgetful = createTestRouter({ retain: 0, topics: { kept: { retain: 1 } } });
    for (const topic of ['a', 'kept']) forgetful.publish(topic, topic);
    expect(getValues(forgetful.retained())).toEqual(['kept']);
  });

  test('are evicted and counted, except republished and declared topics', () => {
    const router = createTestRouter({ maxLastValues: 10, topics: { declared: {} } });
    router.publish('declared', 'd');
    for (const index of range(100)) {
      router.publish('busy', index);
      router.publish(`t.${index}`, index);
    }
    expect(router.stats().retention).toMatchObject({ lastValues: 10, evicted: 91, declaredTopics: 1 });
    expect(['declared', 'busy', 't.0', 't.99'].map((topic) => router.read(topic)?.value)).toEqual([
      'd',
      99,
      undefined,
      99,
    ]);
    expect(router.retained('t.*')).toHaveLength(9);
  });

  test('count the size of objects, and of shared objects only once', () => {
    const router = createTestRouter();
    const bytesOf = (value) => {
      router.clear('a');
      router.publish('a', value);
      return router.stats().retention.lastValueBytes;
    };
    const shared = Buffer.alloc(100_000);
    const cycle = { rows: [] };
    cycle.rows = range(100).map(() => ({ cycle, shared }));
    const lists = [range(100).map(() => ({ text: 'x'.repeat(1000) })), new Map([[1, shared]])];
    const expectAbout100Kb = (value) => {
      expect(bytesOf(value)).toBeGreaterThan(100_000);
      expect(bytesOf(value)).toBeLessThan(250_000);
    };
    for (const value of [{ body: { shared } }, cycle, ...lists]) expectAbout100Kb(value);
    const wide = Object.fromEntries(range(100).map((index) => [`k${index}`, { index }]));
    const hidden = [
      { wide, shared },
      { ...wide, shared },
      [0, 0, 0, 0, 0, shared],
      [null, ...range(100).map(() => 'x'.repeat(1000))],
      [shared, ...range(100)],
      Object.fromEntries(range(1000).map((index) => [`k${index}`, { text: 'x'.repeat(84) }])),
      new Set(range(1000).map((index) => String(index).padEnd(92))),
    ];
    for (const value of hidden) expectAbout100Kb(value);
  });

  test('stay within maxLastValueBytes when republished topics end with a large object', () => {
    const router = createTestRouter({ maxLastValueBytes: 100_000 });
    for (const value of [{}, {}, {}, { body: 'x'.repeat(10_000) }]) {
      for (const index of range(100)) router.publish(`job.${index}`, value);
    }
    expect(router.retained().filter(({ value }) => value.body)).toHaveLength(9);
  });

  test('are bounded in bytes, and one too large leaves no stale value behind', () => {
    const router = createTestRouter({ maxLastValueBytes: 100_000 });
    for (const index of range(5)) router.publish(`t.${index}`, Buffer.alloc(40_000));
    expect(router.stats().retention).toMatchObject({ lastValues: 2, evicted: 3 });
    expect(router.stats().retention.lastValueBytes / 80_000).toBeCloseTo(1, 1);
    router.publish('t.4', Buffer.alloc(100_001));
    expect(router.read('t.4')).toBeUndefined();
  });
});

describe('declared topics', () => {
  test('keep a snapshot, which neither publisher nor reader can change', () => {
    const router = createTestRouter({ topics: { a: { retain: 2 } } });
    for (const size of [3, 100_000]) {
      const value = { list: [1], bytes: Buffer.alloc(size) };
      router.publish('a', value);
      value.list.push(2);
      value.bytes.fill(1);
      router.read('a').value.bytes.fill(2);
      expect(router.read('a').value.list).toEqual([1]);
      expect(router.read('a').value.bytes.equals(Buffer.alloc(size))).toBe(true);
    }
  });

  test('copy an LWES view out of its buffer, and return a view', () => {
    const router = createTestRouter({ topics: { a: {} } });
    const bytes = lwes.encode('Ad::Click', { url: '/shoes' });
    router.publish('a', lwes.view(bytes));
    bytes.fill(0);
    const { value } = router.read('a');
    expect([value.name, value.get('url')]).toEqual(['Ad::Click', '/shoes']);
  });

  test('reject a value that cannot be encoded, and do not deliver it', () => {
    const router = createTestRouter({ topics: { '*': { retain: 2 } }, maxMessageBytes: 100 });
    const received = collectMessages(router, '*');
    expect(() => router.publish('a', { call() {} })).toThrow(
      expect.objectContaining({ name: 'SerializationError', message: expect.stringContaining("value['call']") }),
    );
    expect(() => router.publish('a', 'x'.repeat(101))).toThrow(LimitError);
    expect([received, router.topics(), router.stats().published]).toEqual([[], [], 0]);
  });

  test('take exact meta first, then the first pattern, which announces each topic as it appears', () => {
    const topics = { 's.?.temp': { unit: 'C', retain: 2 }, 's.*': { unit: 'any' }, 's.1.temp': { unit: 'K' } };
    const router = createTestRouter({ topics });
    const announced = [];
    router.subscribeMeta('*', ({ topic }) => announced.push(topic), { replay: false });
    for (const topic of ['s.1.temp', 's.2.temp', 's.2.temp', 's.2.wind']) router.publish(topic, 1);
    expect(router.topics().map(({ meta }) => meta.unit)).toEqual(['K', 'C', 'any']);
    expect(announced).toEqual(['s.2.temp', 's.2.wind']);
    expect(router.readMeta('s.9.temp')).toEqual({ unit: 'C', retain: 2 });
  });

  test('have one key in topic and terminal syntax', () => {
    const router = createTestRouter({ topics: { '[a>b]': { retain: 5 } } });
    router.publish('a.b', 1);
    router.publish('[a>b]', 2);
    expect(router.history('a.b').map(({ topic, value }) => [topic, value])).toEqual([
      ['[a>b]', 2],
      ['a.b', 1],
    ]);
  });

  test('can be cleared, with or without their meta', () => {
    const router = createTestRouter({ topics: { a: { retain: 3 } } });
    for (const topic of ['a', 'b']) router.publish(topic, 1);
    expect(['a', 'a', 'b', 'b'].map((topic) => router.clear(topic))).toEqual([true, false, true, false]);
    expect([router.retained(), router.readMeta('a')]).toEqual([[], { retain: 3 }]);
    expect(router.clear('a', { meta: true })).toBe(true);
    for (const value of [2, 3]) router.publish('a', value);
    expect([getValues(router.history('a')), router.topics()]).toEqual([[3], []]);
  });
});

describe('replay', () => {
  test.for([
    [undefined, [3]],
    [true, [3, 9]],
    [2, [2, 3, 9]],
    [Infinity, [1, 2, 3, 9]],
    [false, []],
  ])('with replay: %s', async ([replay, expected]) => {
    const router = createTestRouter({ topics: { a: { retain: 3 } } });
    for (const value of range(4)) router.publish('a', value);
    router.publish('b', 9);
    const received = collectMessages(router, '*', { replay });
    expect(received).toEqual([]);
    await nextIteration();
    expect(getValues(received)).toEqual(expected);
  });

  test('precedes a message published in the same tick, and does not repeat it', async () => {
    const router = createTestRouter({ topics: { '*': {} } });
    for (const topic of ['a', 'b']) router.publish(topic, `old ${topic}`);
    const received = collectMessages(router, '*');
    const stream = router.subscribe('*');
    router.publish('b', 'new b');
    await router.close();
    const read = [];
    for await (const message of stream) read.push(message);
    expect(received.map(({ value, retained }) => [value, retained])).toEqual([
      ['old a', true],
      ['old b', true],
      ['new b', false],
    ]);
    expect(read).toEqual(received);
  });

  test('is pulled lazily, so it never overflows a small queue', async () => {
    const router = createTestRouter();
    for (const index of range(50)) router.publish(`t.${index}`, index);
    const { received, handler, releaseAll } = createBlockingHandler();
    const subscription = router.subscribe('t.*', handler, { replay: true, maxQueued: 2 });
    await nextIteration();
    router.publish('t.49', 'live');
    await releaseAll();
    expect([received, subscription.dropped]).toEqual([[...range(50), 'live'], 0]);
  });

  test('visits only the candidates of the pattern', async () => {
    const { NameTree } = await import('#internal/core/retention/name-tree.js');
    const { getPatternShape: shapeOfPattern } = await import('#internal/core/retention/topic-key.js');
    const { DEFAULT_SYNTAX } = await import('#internal/address/syntax.js');
    const tree = new NameTree((name) => name);
    for (const index of range(10_000)) tree.add(`site.${index % 100}.d${index}`);
    tree.add('site.5.d5.alarm');
    const count = (pattern) => tree.findCandidates(shapeOfPattern(pattern, DEFAULT_SYNTAX)).length;
    expect(['site.7.*', '?.?.d7', '*.alarm', '[SITE>>d9]', 'other.*'].map(count)).toEqual([100, 1, 1, 1, 0]);
  });
});

test('a value is retained identically with and without subscribers', () => {
  const router = createTestRouter({ name: 'plant' });
  const received = collectMessages(router, 'taken');
  for (const topic of ['taken', 'ignored']) router.publish(topic, 1, { type: 'earlier', headers: { a: 'b' } });
  const before = router.timestamp();
  for (const topic of ['taken', 'ignored']) router.publish(topic, 2);
  const { timestamp, ...rest } = router.read('ignored');
  expect({ ...received[1], topic: 'ignored', retained: true }).toEqual({ ...rest, timestamp: received[1].timestamp });
  expect(timestamp).toBeGreaterThanOrEqual(before);
  expect(router.stats()).toMatchObject({ published: 4, unmatched: 2 });
});

test('values and meta are intact on both sides of the string snapshot limit', () => {
  const router = createTestRouter();
  for (const length of [9000, 8190, 8189, 8188, 3]) {
    const text = 'x'.repeat(length);
    router.publishMeta('a', { text });
    router.publish('a', text);
    expect([router.read('a').value, router.readMeta('a').text]).toEqual([text, text]);
  }
});

test('a misspelled setting is rejected, and similar descriptive keys are stored', () => {
  expect(() => createTestRouter({ topics: { 'a.?': { persist: true } } })).toThrow(
    expect.objectContaining({ code: 'ERR_ARGUMENT' }),
  );
  const router = createTestRouter();
  expect(() => router.publishMeta('a', { Retain: 5 })).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
  const meta = { persistence: 'eventual', retention: 30, retained: 2, retain: 3 };
  router.publishMeta('a', meta);
  expect(router.readMeta('a')).toEqual(meta);
});
