import { join } from 'node:path';
import { createRouter } from 'hotrail';
import type { Comparison } from '../harness/comparison.ts';
import { measureNanosAsync } from '../harness/timing.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';

interface Store {
  put(topic: string, sequence: number, value: unknown): void;
  flush(): Promise<unknown>;
  last(topic: string, sequence: number): unknown;
  close(): Promise<void>;
}

function openHotrail(store: string, retain: number): Store {
  const router = createRouter({ store, topics: { 'sensor.*': { persistent: true, retain } } });
  return {
    put: (topic, _, value) => router.publish(topic, value),
    flush: () => router.flush(),
    last: (topic) => router.read(topic)?.value,
    close: () => router.close(),
  };
}

/** lmdb with default options. It retains the same values by overwriting a ring of keys. */
async function openLmdb(path: string, retain: number): Promise<Store> {
  const database = (await import('lmdb')).open({ path });
  const getKey = (topic: string, sequence: number) => (retain === 1 ? topic : [topic, sequence % retain]);
  return {
    put: (topic, sequence, value) => database.put(getKey(topic, sequence), value),
    flush: () => database.flushed,
    last: (topic, sequence) => database.get(getKey(topic, sequence)),
    close: () => database.close(),
  };
}

/** Holds everything in memory, as the router does. */
async function loadLmdb(path: string): Promise<Pick<Store, 'last' | 'close'>> {
  const database = (await import('lmdb')).open({ path });
  const values = new Map<unknown, unknown>();
  for (const { key, value } of database.getRange()) values.set(key, value);
  return { last: (topic) => values.get(topic), close: () => database.close() };
}

interface StoreCase {
  title: string;
  topics: number;
  retain: number;
  perFlush?: number;
  valueFor?: (number: number) => unknown;
  extended?: boolean;
}

const getSensorTopic = (number: number) => `sensor.${number}.temperature`;
const createReading = (number: number) => ({
  id: number,
  celsius: 21.5 + (number % 7),
  unit: 'C',
  site: 'plant-7',
  ok: true,
});
const MEBIBYTE = Buffer.alloc(1 << 20, 'hotrail');

function createPersistComparison({
  title,
  topics,
  retain,
  perFlush = 1000,
  valueFor = createReading,
  extended,
}: StoreCase): Comparison {
  const names = Array.from({ length: topics }, (_, number) => getSensorTopic(number));
  return {
    row: 15,
    title: `persistent publish, ${title}`,
    extended,
    peers: ['lmdb'],
    metrics: [{ name: 'time', unit: 'ns', target: extended ? undefined : { native: 0.8 } }],
    measure: withTemporaryDirectory(async ({ contender, quick }, directory) => {
      const database = await (contender === 'hotrail' ? openHotrail : openLmdb)(join(directory, 'store'), retain);
      let count = 0;
      const pass = () => {
        for (const end = count + perFlush; count < end; count++) {
          database.put(names[count % topics], Math.floor(count / topics), valueFor(count));
        }
        return database.flush();
      };
      try {
        await pass();
        const result = JSON.stringify(database.last(names[0], Math.floor((count - 1) / topics))).slice(0, 200);
        while (count < topics) await pass();
        return { metrics: { time: await measureNanosAsync(pass, perFlush, quick) }, result };
      } finally {
        await database.close();
      }
    }),
  };
}

/** Measures opening the store, loading every value into memory and reading one. */
const createReopenComparison = (topicCount: number): Comparison => ({
  title: `reopening a store of ${topicCount.toLocaleString('en')} topics`,
  extended: true,
  peers: ['lmdb'],
  metrics: [{ name: 'time', unit: 'ms' }],
  measure: withTemporaryDirectory(async ({ contender }, directory) => {
    const path = join(directory, 'store');
    const written = await (contender === 'hotrail' ? openHotrail : openLmdb)(path, 1);
    for (let number = 0; number < topicCount; number++) {
      written.put(getSensorTopic(number), 0, createReading(number));
      if (number % 100_000 === 99_999) await written.flush();
    }
    await written.close();
    globalThis.gc?.();
    const start = performance.now();
    const database = await (contender === 'hotrail' ? openHotrail : loadLmdb)(path, 1);
    const result = JSON.stringify(database.last(getSensorTopic(77), 0));
    const time = performance.now() - start;
    await database.close();
    return { metrics: { time }, result };
  }),
});

// No workload overwrites a value between two flushes, because Hotrail would skip that write.
export const comparisons: Comparison[] = [
  createPersistComparison({ title: '1,000 topics', topics: 1000, retain: 1 }),
  createPersistComparison({ title: '10 topics with history', topics: 10, retain: 10_000 }),
  createPersistComparison({ title: '100,000 topics', topics: 100_000, retain: 1, extended: true }),
  createPersistComparison({ title: 'each flushed', topics: 1000, retain: 1, perFlush: 1, extended: true }),
  createPersistComparison({
    title: '1 MiB values',
    topics: 16,
    retain: 1,
    perFlush: 16,
    valueFor: () => MEBIBYTE,
    extended: true,
  }),
  ...[100_000, 100, 1_000_000].map(createReopenComparison),
];
