import { join } from 'node:path';
import * as fc from 'fast-check';
import { createRouter } from 'hotrail';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { collectMessages, getValues } from './support.js';

function matchSegments([head, ...pattern], topic) {
  if (head === undefined) return topic.length === 0;
  if (head === '*')
    return matchSegments(pattern, topic) || (topic.length > 0 && matchSegments([head, ...pattern], topic.slice(1)));
  return topic.length > 0 && (head === '?' || head === topic[0]) && matchSegments(pattern, topic.slice(1));
}
const matches = (pattern, topic) => matchSegments(pattern.split('.'), topic.split('.'));

/** In the order of replay. */
const TOPICS = ['a', 'b', 'a.2', 'a.10', 'a.b', 'a.b.a'];
const topic = fc.constantFrom(...TOPICS);
const createSegmentsArbitrary = (...segments) => fc.array(fc.constantFrom(...segments), { minLength: 1, maxLength: 3 });
const pattern = createSegmentsArbitrary('a', 'b', '?', '*').map((segments) => segments.join('.'));
const createCommand = (weight, op, fields = {}) => ({
  weight,
  arbitrary: fc.record({ op: fc.constant(op), ...fields }),
});

function createCommands(stored) {
  const persistent = stored ? fc.constantFrom(true, true, false, undefined) : fc.constant(undefined);
  const any = fc.oneof(
    createCommand(30, 'publish', { topic, times: fc.integer({ min: 1, max: 4 }) }),
    createCommand(10, 'declare', { topic, persistent, retain: fc.constantFrom(0, 1, 2, 5, undefined) }),
    createCommand(6, 'subscribe', { pattern, replay: fc.constantFrom(undefined, true, false, 3) }),
    createCommand(3, 'unsubscribe', { pattern }),
    createCommand(3, 'clear', { topic, meta: fc.boolean() }),
    createCommand(10, 'flush'),
    createCommand(stored ? 1 : 2, 'restart'),
  );
  return fc.array(any, { minLength: stored ? 100 : 1, maxLength: 150, size: 'max' });
}

async function runSteps(steps, store) {
  let router = createRouter({ store });
  const topicStates = new Map(TOPICS.map((name) => [name, { values: [], meta: undefined }]));
  const subscriptions = [];
  let counter = 0;
  const trimValues = (state) => state.values.splice(state.meta?.retain ?? 1);
  const operations = {
    publish({ topic, times }) {
      for (let remainingCount = times; remainingCount > 0; remainingCount--) {
        const value = ++counter % 2 ? counter : { counter };
        router.publish(topic, value);
        topicStates.get(topic).values.unshift(value);
        trimValues(topicStates.get(topic));
        for (const it of subscriptions) if (it.active && matches(it.pattern, topic)) it.expected.push(value);
      }
    },
    declare({ topic, retain, persistent }) {
      router.publishMeta(topic, { retain, persistent });
      const state = topicStates.get(topic);
      state.meta = { retain: retain ?? state.meta?.retain, persistent: persistent ?? state.meta?.persistent };
      trimValues(state);
    },
    subscribe({ pattern, replay }) {
      const expected = TOPICS.filter((name) => matches(pattern, name)).flatMap((name) => {
        const { values, meta } = topicStates.get(name);
        return values.slice(0, Number(replay ?? meta !== undefined)).reverse();
      });
      subscriptions.push({ pattern, expected, active: true, received: collectMessages(router, pattern, { replay }) });
    },
    async unsubscribe({ pattern }) {
      // Lets pending replays run, because unsubscribing would drop them.
      await undefined;
      const matching = subscriptions.filter((it) => it.active && it.pattern === pattern);
      expect(router.unsubscribe(pattern)).toBe(matching.length > 0);
      for (const it of matching) it.active = false;
    },
    clear({ topic, meta }) {
      router.clear(topic, { meta });
      topicStates.set(topic, { values: [], meta: meta ? undefined : topicStates.get(topic).meta });
    },
    flush: () => router.flush(),
    async restart() {
      await router.close();
      router = createRouter({ store });
      for (const it of subscriptions) it.active = false;
      for (const [name, { meta }] of topicStates)
        if (!meta?.persistent) topicStates.set(name, { values: [], meta: undefined });
    },
  };
  try {
    for (const step of [...steps, { op: 'restart' }]) {
      const pending = operations[step.op](step);
      if (pending) await pending;
      const actual = TOPICS.map((name) => ({ values: getValues(router.history(name)), meta: router.readMeta(name) }));
      expect(actual).toEqual([...topicStates.values()]);
    }
    for (const { received, expected } of subscriptions) expect(getValues(received)).toEqual(expected);
  } finally {
    await router.close();
  }
}

test('the router agrees with a naive model', async () => {
  await fc.assert(
    fc.property(createCommands(false), (steps) => runSteps(steps, undefined)),
    { numRuns: 80 },
  );
});

test('the router agrees with the model with a store, across restarts', { timeout: 120_000 }, async () => {
  const directory = createTemporaryDirectory();
  let runs = 0;
  const property = fc.property(createCommands(true), (steps) => runSteps(steps, join(directory, String(runs++))));
  await fc.assert(property, { numRuns: 6, endOnFailure: true });
});

test('replay selects exactly what live matching does, in both syntaxes', async () => {
  const terminal = fc
    .tuple(createSegmentsArbitrary('a', 'A', 'b', 'a.b', ''), fc.constantFrom(']', '>'))
    .map(([sections, end]) => `[${sections.join('>')}${end}`)
    .filter((text) => text.length > 2 && !text.endsWith('>]'));
  const address = fc.oneof(
    terminal,
    createSegmentsArbitrary('a', 'A', 'b', '', '?', '*').map((segments) => segments.join('.')),
  );
  const property = fc.property(fc.array(address), address, fc.boolean(), async (published, pattern, declared) => {
    const router = createRouter({ topics: declared ? { '*': { retain: 100 } } : {} });
    const live = collectMessages(router, pattern);
    const retained = declared ? published : [...new Set(published.filter((text) => !text.startsWith('[')))];
    for (const [index, text] of retained.entries()) router.publish(text, index);
    const replayed = collectMessages(router, pattern, { replay: Infinity });
    await router.close();
    const toPairs = (messages) => messages.map(({ topic, value }) => [value, topic]).sort();
    expect(toPairs(replayed)).toEqual(toPairs(live));
  });
  await fc.assert(property, { numRuns: 2000 });
});
