import { describe, expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { readVectors } from '../support/vectors.js';
import { collectMessages, createTestRouter, getValues, nextIteration } from './support.js';

const { scenarios, cases } = readVectors('topics');

/** The expected results where Hotrail intentionally differs from the vectors, by scenario and step. */
const mergedMeta = { comment: 'lux', retain: 0 };
const DIFFERENCES = {
  // An omitted `retain` keeps its value.
  'meta replaces, never merges': {
    2: { deliveries: [{ to: 'A', pattern: 'home.*', topic: 'home.hall', meta: mergedMeta }] },
    3: { result: mergedMeta },
    4: { deliveries: [{ to: 'B', pattern: 'home.?', topic: 'home.hall', meta: mergedMeta }] },
    6: { result: [] },
  },
  // `'latest'` holds the newest value itself, so it needs no retention to catch up.
  'ack: retain 0 drops what was skipped': {
    5: { deliveries: [{ to: 'A', pattern: 'home.hall', topic: 'home.hall', value: 12 }] },
    6: { deliveries: [] },
  },
};

function createScenarioRunner() {
  const directory = createTemporaryDirectory();
  let router = createTestRouter();
  let subscriptions = [];
  const deliveries = [];
  const acks = [];
  const subscribeClient = (method, { client, pattern }, options, after = () => {}) => {
    const handler = ({ topic, value, timestamp }) => {
      const content = { [method === 'subscribe' ? 'value' : 'meta']: value };
      deliveries.push({ to: client, pattern, topic, ...content, ...(timestamp < 1e9 && { timestamp }) });
      return after();
    };
    subscriptions.push({ client, method, subscription: router[method](pattern, handler, options) });
  };
  const endMatching = (predicate) => {
    const matching = subscriptions.filter((entry) => entry.subscription.active && predicate(entry));
    for (const { subscription } of matching) subscription.unsubscribe();
    return matching.length > 0;
  };
  const createUnsubscribe = (method) => (step) =>
    endMatching((it) => it.method === method && it.client === step.client && it.subscription.pattern === step.pattern);
  const operations = {
    pub: ({ topic, value, timestamp }) => router.publish(topic, value, { timestamp }),
    meta: ({ topic, meta }) => router.publishMeta(topic, meta),
    sub: (step) => subscribeClient('subscribe', step, { replay: step.replay ?? true }),
    subMeta: (step) => subscribeClient('subscribeMeta', step, {}),
    subAck: (step) =>
      subscribeClient(
        'subscribe',
        step,
        { replay: true, overflow: 'latest' },
        () => new Promise((ack) => acks.push(ack)),
      ),
    ack: () => acks.shift()?.(),
    unsub: createUnsubscribe('subscribe'),
    unsubMeta: createUnsubscribe('subscribeMeta'),
    exit: ({ client }) => endMatching((it) => it.client === client),
    read: ({ topic }) => getValues([router.read(topic) ?? []].flat()),
    readN: ({ topic, n }) => getValues(router.history(topic, n)),
    readMeta: ({ topic }) => router.readMeta(topic) ?? {},
    topics: ({ pattern }) => Object.fromEntries(router.topics(pattern).map(({ topic, meta }) => [topic, meta])),
    retained: ({ pattern }) => Object.fromEntries(router.retained(pattern).map(({ topic, value }) => [topic, value])),
    async restart({ store, topics }) {
      await router.close();
      subscriptions = [];
      router = createTestRouter({ store: store ? directory : undefined, topics });
    },
  };
  return { operations, deliveries };
}

describe('xbus scenarios', () => {
  test.for(scenarios)('$name', async ({ name, steps }) => {
    const { operations, deliveries } = createScenarioRunner();
    for (const [index, recordedStep] of steps.entries()) {
      const step = { ...recordedStep, ...DIFFERENCES[name]?.[index] };
      const act = () => operations[step.op](step);
      if (step.error) expect(act, `step ${index}`).toThrow(expect.objectContaining({ code: expect.any(String) }));
      else if ('result' in step) expect(act(), `step ${index}`).toEqual(step.result);
      else await act();
      await nextIteration();
      expect(deliveries.splice(0), `step ${index}`).toEqual(step.deliveries ?? []);
    }
  });
});

test('every xbus matching case holds live and in replay', async () => {
  for (const { pattern, topic, match } of cases) {
    const router = createTestRouter();
    const live = collectMessages(router, pattern);
    router.publish(topic, 1);
    const replayed = collectMessages(router, pattern, { replay: true });
    await undefined;
    expect([live.length, replayed.length], `${pattern} on ${topic}`).toEqual([+match, +match]);
  }
});
