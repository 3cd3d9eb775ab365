// Iterators, async handlers and retention, each compared with a baseline that uses no router.
import { EventEmitter, on } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { createRouter } from 'hotrail';
import type { Comparison } from '../harness/comparison.ts';
import { getCpuMicros, measureNanosAsync } from '../harness/timing.ts';
import { createMqemitter } from '../peers/emitters.ts';

const TOPIC = 'plant.7.oven.temperature';
const BURST_SIZE = 4096;
const TIME = [{ name: 'time', unit: 'ns' }];

/** Starts a consumer that calls `onValue` with each value, and returns a function that publishes. */
type Pipe = (onValue: (value: number) => void) => (value: number) => unknown;

function createDeliveryComparison(title: string, hotrail: Pipe, peer: string, other: Pipe): Comparison {
  return {
    title,
    extended: true,
    peers: [peer],
    metrics: TIME,
    async measure({ contender, quick }) {
      let sum = 0;
      let onBurstConsumed = () => {};
      const publish = (contender === 'hotrail' ? hotrail : other)((value) => {
        sum += value;
        if (value === BURST_SIZE) onBurstConsumed();
      });
      const pass = () =>
        new Promise<void>((resolve) => {
          onBurstConsumed = resolve;
          for (let value = 1; value <= BURST_SIZE; value++) publish(value);
        });
      await pass();
      return { result: String(sum), metrics: { time: await measureNanosAsync(pass, BURST_SIZE, quick) } };
    },
  };
}

const pipeEventsOn: Pipe = (onValue) => {
  const emitter = new EventEmitter();
  (async () => {
    for await (const [value] of on(emitter, TOPIC)) onValue(value);
  })();
  return (value) => emitter.emit(TOPIC, value);
};

const iteratorComparison = createDeliveryComparison(
  'async iterator',
  (onValue) => {
    const router = createRouter();
    (async () => {
      for await (const { value } of router.subscribe(TOPIC)) onValue(value);
    })();
    return (value) => router.publish(TOPIC, value);
  },
  'events.on',
  pipeEventsOn,
);

const batchIteratorComparison = createDeliveryComparison(
  'async iterator, batches of 256',
  (onValue) => {
    const router = createRouter();
    (async () => {
      for await (const messages of router.subscribe(TOPIC, { batch: { size: 256 } }))
        for (const { value } of messages) onValue(value);
    })();
    return (value) => router.publish(TOPIC, value);
  },
  'events.on',
  pipeEventsOn,
);

const asyncHandlerComparison = createDeliveryComparison(
  'async handler, one call at a time',
  (onValue) => {
    const router = createRouter();
    router.subscribe(TOPIC, async ({ value }) => onValue(value));
    return (value) => router.publish(TOPIC, value);
  },
  'mqemitter',
  (onValue) => {
    const emitter = createMqemitter({ concurrency: 1 });
    const handler = async (value: number) => onValue(value);
    emitter.on(TOPIC, ({ value }: { value: number }, done: () => void) => handler(value).then(done));
    return (value) => emitter.emit({ topic: TOPIC, value }, () => {});
  },
);

interface LastValueCache {
  put(topic: string, value: unknown): unknown;
  /** Calls `onValue` with the last value of each of the `count` topics that match `pattern`. */
  replay(pattern: string, count: number, onValue: (value: unknown) => void): Promise<unknown>;
}

function createRouterCache(): LastValueCache {
  const router = createRouter({ topics: { '*': { retain: 1 } } });
  return {
    put: (topic, value) => router.publish(topic, value),
    async replay(pattern, count, onValue) {
      const subscription = router.subscribe(pattern, ({ value }) => onValue(value));
      // Replay runs in slices across several event-loop iterations.
      do await setImmediate();
      while (subscription.delivered < count);
      subscription.unsubscribe();
    },
  };
}

/** Snapshots in a Map, and a scan with a RegExp. */
function createMapCache(): LastValueCache {
  const values = new Map<string, unknown>();
  return {
    put: (topic, value) => values.set(topic, structuredClone(value)),
    async replay(pattern, _count, onValue) {
      const expression = new RegExp(`^${pattern.replaceAll('.', '\\.').replaceAll('?', '[^.]*')}$`);
      for (const [topic, value] of values) if (expression.test(topic)) onValue(structuredClone(value));
      await setImmediate();
    },
  };
}

const createCache = (contender: string) => (contender === 'hotrail' ? createRouterCache() : createMapCache());

const replayComparison: Comparison = {
  title: 'a million declared topics',
  extended: true,
  peers: ['Map'],
  metrics: [
    { name: 'first publish', unit: 'ns' },
    { name: 'memory', unit: 'bytes' },
    { name: 'replay of 100', unit: 'µs' },
    { name: 'replay of all', unit: 'ms' },
  ],
  async measure({ contender }) {
    const cache = createCache(contender);
    const start = getCpuMicros();
    for (let index = 0; index < 1e6; index++)
      cache.put(['site', index % 100, 'device', Math.floor(index / 100)].join('.'), index);
    const firstPublish = (getCpuMicros() - start) / 1000;
    let sum = 0;
    const onValue = (value: unknown) => (sum += value as number);
    await cache.replay('site.?.device.77', 100, onValue);
    const before = performance.now();
    await cache.replay('site.?.device.?', 1e6, onValue);
    const all = performance.now() - before;
    const result = String(sum);
    const few = await measureNanosAsync(() => cache.replay('site.?.device.78', 100, onValue), 1000, true);
    globalThis.gc?.();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    cache.put(TOPIC, 0);
    const memory = (heapUsed + arrayBuffers) / 1e6;
    return { metrics: { 'first publish': firstPublish, memory, 'replay of 100': few, 'replay of all': all }, result };
  },
};

const largeValueComparison: Comparison = {
  title: '1 MiB values on a declared topic',
  extended: true,
  peers: ['Map'],
  metrics: [
    { name: 'publish', unit: 'µs' },
    { name: 'replay', unit: 'µs' },
  ],
  async measure({ contender, quick }) {
    const cache = createCache(contender);
    const value = Buffer.alloc(1 << 20, 'hotrail');
    const publish = await measureNanosAsync(async () => cache.put(TOPIC, value), 1000, quick);
    let length = 0;
    const onValue = (copy: unknown) => (length = (copy as Uint8Array).length);
    const replay = await measureNanosAsync(() => cache.replay(TOPIC, 1, onValue), 1000, quick);
    return { metrics: { publish, replay }, result: String(length) };
  },
};

interface HistoryStore {
  put(topic: string, value: unknown): unknown;
  readLatest(topic: string, count: number): { value: unknown }[];
}

const HISTORY_LENGTH = 100;

function createRouterHistory(): HistoryStore {
  const router = createRouter({ topics: { 'meter.*': { retain: HISTORY_LENGTH } } });
  return { put: (topic, value) => router.publish(topic, value), readLatest: (topic, n) => router.history(topic, n) };
}

/** JSON text is the cheapest snapshot that Node offers, though it keeps fewer types. */
function createArrayHistory(): HistoryStore {
  const logs = new Map<string, { timestamp: number; text: string }[]>();
  return {
    put(topic, value) {
      const log = logs.get(topic) ?? [];
      if (log.length === 0) logs.set(topic, log);
      if (log.push({ timestamp: Date.now(), text: JSON.stringify(value) }) > HISTORY_LENGTH) log.shift();
    },
    readLatest: (topic, count) =>
      (logs.get(topic) ?? [])
        .slice(-count)
        .reverse()
        .map(({ timestamp, text }) => ({ topic, timestamp, value: JSON.parse(text) })),
  };
}

const historyComparison: Comparison = {
  title: '2,000 meters with 100 readings each',
  extended: true,
  peers: ['arrays of JSON'],
  metrics: [
    { name: 'publish', unit: 'ns' },
    { name: 'history of 20', unit: 'ns' },
  ],
  async measure({ contender, quick }) {
    const log = contender === 'hotrail' ? createRouterHistory() : createArrayHistory();
    const meters = Array.from({ length: 2000 }, (_, number) => `meter.${number}.power`);
    let round = 0;
    const publishRound = async () => {
      round++;
      for (const meter of meters)
        log.put(meter, { round, kwh: round * 0.37, tariff: 'night', phases: [229, 231, 230] });
    };
    while (round < HISTORY_LENGTH) await publishRound();
    const result = JSON.stringify(log.readLatest(meters[7], 3).map(({ value }) => value));
    const publish = await measureNanosAsync(publishRound, meters.length, quick);
    const history = await measureNanosAsync(
      async () => meters.map((meter) => log.readLatest(meter, 20).length),
      2000,
      quick,
    );
    return { metrics: { publish, 'history of 20': history }, result };
  },
};

export const comparisons: Comparison[] = [
  iteratorComparison,
  asyncHandlerComparison,
  replayComparison,
  largeValueComparison,
  historyComparison,
  batchIteratorComparison,
];
