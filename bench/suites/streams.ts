import { setTimeout as sleep } from 'node:timers/promises';
import { createRouter, EventView, lwes } from 'hotrail';
import { getTotalCpuMicros } from '../harness/broker-cpu.ts';
import type { Broker } from '../harness/brokers.ts';
import type { Comparison, Trial } from '../harness/comparison.ts';
import { BACKENDS, type BackendName } from '../load/stream-backends.ts';
import { type Attributes, BATCH_SIZE, type DurableLog, openBullMqLog } from '../peers/stream-logs.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';
import { createSampleDatagrams } from '../workloads/events.ts';

/** The second pass reoptimizes the code that the end of the first has deoptimized. */
const WARM_UP_PASS_COUNT = 2;

/** The key is different for each event, so that every flush writes to all 16 partitions. */
async function openHotrailLog(backend: BackendName, location: string, isBatched: boolean): Promise<DurableLog> {
  const router = createRouter(await BACKENDS[backend].getRouterOptions(location));
  const stream = await router.openStream('events', { key: 'session' });
  return {
    append(values) {
      for (const value of values) stream.publish('ad.event', Buffer.isBuffer(value) ? lwes.view(value) : value);
      return stream.flush();
    },
    async consume(count, onEvent) {
      const { promise, resolve } = Promise.withResolvers<void>();
      let remainingCount = count;
      const handleMessage = ({ value }: { value: Attributes | EventView }): void => {
        if (value instanceof EventView) onEvent(value.get('id') as number, value.get('url') as string);
        else onEvent(value.id as number, value.url as string);
        if (--remainingCount === 0) resolve();
      };
      const group = 'sink';
      const subscription = isBatched
        ? stream.subscribe('*', (messages) => messages.forEach(handleMessage), { group, batch: { size: BATCH_SIZE } })
        : stream.subscribe('*', handleMessage, { group });
      await promise;
      await subscription.unsubscribe();
    },
    close: () => router.close(),
  };
}

function withLog(
  backend: BackendName,
  isBatched: boolean,
  measure: (log: DurableLog, broker: Broker | undefined, quick: boolean) => Promise<Trial>,
): Comparison['measure'] {
  return withTemporaryDirectory(async ({ contender, quick }, directory) => {
    const broker = await BACKENDS[backend].startBroker(directory);
    const location = broker?.url ?? directory;
    const openPeerLog = contender === 'BullMQ' ? openBullMqLog : BACKENDS[backend].openPeerLog;
    const log = await (contender === 'hotrail' ? openHotrailLog(backend, location, isBatched) : openPeerLog(location));
    try {
      return await measure(log, broker, quick);
    } finally {
      await log.close();
      await broker?.stop();
    }
  });
}

/** The 14-attribute events as plain JSON objects. */
function createObjects(): Attributes[] {
  const toJson = (_key: string, value: unknown) => (typeof value === 'bigint' ? Number(value) : value);
  return createSampleDatagrams('typical').map((datagram) =>
    JSON.parse(JSON.stringify(lwes.decode(datagram).attrs, toJson)),
  );
}

interface Workload {
  backend: BackendName;
  row?: number;
  target?: number;
  peer?: string;
  isLwes?: boolean;
  eventCount?: number;
  eventsPerFlush?: number;
}

function compareThroughput(workload: Workload): Comparison {
  const { backend, row, target, peer, isLwes, eventCount = 200_000, eventsPerFlush = BATCH_SIZE } = workload;
  const variant = `${isLwes ? 'LWES events' : 'objects'}${eventsPerFlush === 1 ? ', each flushed' : ''}`;
  return {
    row,
    title: `${backend} stream, ${variant}${peer ? `, against ${peer}` : ''}`,
    extended: target === undefined || peer !== undefined,
    peers: [peer ?? BACKENDS[backend].peer],
    metrics: [{ name: 'cpu', unit: 'µs CPU/event', target: target ? { native: target } : undefined }],
    measure: withLog(backend, true, async (log, broker, quick) => {
      const events: (Attributes | Buffer)[] = isLwes ? createSampleDatagrams('typical') : createObjects();
      let checksum = 0;
      const runPass = async (count: number): Promise<void> => {
        for (let start = 0; start < count; start += eventsPerFlush) {
          await log.append(
            Array.from({ length: eventsPerFlush }, (_, index) => events[(start + index) % events.length]),
          );
        }
        await log.consume(count, (id, url) => (checksum += id + url.length));
      };
      const count = quick ? eventCount / 4 : eventCount;
      for (let pass = 0; pass < WARM_UP_PASS_COUNT; pass++) await runPass(eventCount / 4);
      const startMicros = getTotalCpuMicros(broker);
      await runPass(count);
      return { metrics: { cpu: (getTotalCpuMicros(broker) - startMicros) / count }, result: String(checksum) };
    }),
  };
}

function compareLatency(backend: BackendName): Comparison {
  return {
    title: `${backend} stream, append to handler at 1,000 events/s`,
    extended: true,
    peers: [BACKENDS[backend].peer],
    metrics: ['p50', 'p99'].map((name) => ({ name, unit: 'ms' })),
    measure: withLog(backend, false, async (log) => {
      const [warmUpCount, count] = [500, 2000];
      const events = createObjects();
      const times = new Float64Array(count);
      const consumed = log.consume(count, (id) => (times[id] = performance.now() - times[id]));
      const appends: Promise<unknown>[] = [];
      const startTime = performance.now();
      for (let id = 0; id < count; id++) {
        if (performance.now() < startTime + id) await sleep(1);
        times[id] = performance.now();
        appends.push(log.append([events[id]]));
      }
      await Promise.all([consumed, ...appends]);
      const latencies = times.slice(warmUpCount).sort();
      const getPercentile = (fraction: number) => latencies[Math.floor(latencies.length * fraction)];
      return { metrics: { p50: getPercentile(0.5), p99: getPercentile(0.99) }, result: String(count) };
    }),
  };
}

const BACKEND_NAMES = Object.keys(BACKENDS) as BackendName[];

export const comparisons: Comparison[] = [
  compareThroughput({ backend: 'local', row: 17, target: 2 }),
  compareThroughput({ backend: 'local', row: 17, target: 4, isLwes: true }),
  compareThroughput({ backend: 'Redis', row: 18, target: 4 }),
  compareThroughput({ backend: 'Redis', row: 18, target: 25, peer: 'BullMQ', eventCount: 40_000 }),
  compareThroughput({ backend: 'JetStream', row: 19, target: 8 }),
  ...BACKEND_NAMES.map((backend) => compareThroughput({ backend, eventCount: 4000, eventsPerFlush: 1 })),
  ...BACKEND_NAMES.map(compareLatency),
];
