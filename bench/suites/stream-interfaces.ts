// Each way to consume a stream, on data of several shapes. A trial counts the CPU of this process and of the broker.
import { setTimeout as sleep } from 'node:timers/promises';
import { createRouter, type Message, type Stream } from 'hotrail';
import { getTotalCpuMicros } from '../harness/broker-cpu.ts';
import type { Comparison } from '../harness/comparison.ts';
import { BACKENDS, type BackendName } from '../load/stream-backends.ts';
import { BATCH_SIZE, type DurableLog } from '../peers/stream-logs.ts';
import type { StageData } from '../threads/stream-stage.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';
import {
  createRecords,
  getRecordTitle,
  type RecordWorkload,
  type SampleRecord,
  scaleCount,
} from '../workloads/records.ts';

const worker = new URL('../threads/stream-stage.ts', import.meta.url);
const group = 'sink';
/** The number of handled records and their checksum, in memory that worker threads share. */
const totals = new Int32Array(new SharedArrayBuffer(8));

function countRecord(id: number, url: string): void {
  totals[0]++;
  totals[1] += id + url.length;
}

const handleMessage = ({ value }: Message<SampleRecord>): void => countRecord(value.id, value.url);

async function iterateMessages(messages: AsyncIterable<Message<SampleRecord>>): Promise<void> {
  for await (const message of messages) handleMessage(message);
}

const startWorker = (stream: Stream, threads: number, isCpuBound: boolean) =>
  stream.subscribe('*', { group, worker, threads, data: { totals, isCpuBound } satisfies StageData });

const INTERFACES = {
  'a handler': (stream) => stream.subscribe('*', handleMessage, { group }),
  'an async handler, concurrency 16': (stream) =>
    stream.subscribe('*', async (message) => handleMessage(message), { group, concurrency: 16 }),
  'a batch handler': (stream) =>
    stream.subscribe('*', (messages) => messages.forEach(handleMessage), { group, batch: { size: BATCH_SIZE } }),
  'an iterator': (stream) => iterateMessages(stream.subscribe('*', { group })),
  'read()': (stream) => iterateMessages(stream.read('*', { follow: true })).catch(() => {}),
  'a worker': (stream) => startWorker(stream, 1, false),
  'a CPU-bound worker on one thread': (stream) => startWorker(stream, 1, true),
  'a CPU-bound worker on two threads': (stream) => startWorker(stream, 2, true),
} satisfies Record<string, (stream: Stream) => unknown>;

type InterfaceName = keyof typeof INTERFACES;

/** Its consumer runs from the start, so `consume` only waits. */
async function openHotrailLog(backend: BackendName, location: string, name: InterfaceName): Promise<DurableLog> {
  const router = createRouter(await BACKENDS[backend].getRouterOptions(location));
  const stream = await router.openStream('events', { key: 'user' });
  let expectedCount = 0;
  INTERFACES[name](stream);
  return {
    async append(values) {
      for (const value of values as SampleRecord[]) if (!stream.publish(value.kind, value)) await stream.flush();
      await stream.flush();
    },
    async consume(count) {
      expectedCount += count;
      while (Atomics.load(totals, 0) < expectedCount) await sleep(5);
    },
    close: () => router.close(),
  };
}

/** Appends `count` records in groups of `groupSize`, and waits until they are consumed. */
async function runPass(log: DurableLog, records: SampleRecord[], count: number, groupSize: number): Promise<void> {
  for (let start = 0; start < count; start += groupSize) {
    const length = Math.min(groupSize, count - start);
    await log.append(Array.from({ length }, (_, index) => records[(start + index) % records.length]));
  }
  await log.consume(count, countRecord);
}

function compareInterface(
  backend: BackendName,
  name: InterfaceName,
  workload: RecordWorkload,
  keyCount = 100_000,
): Comparison {
  const { peer, startBroker, openPeerLog } = BACKENDS[backend];
  return {
    title: `${backend} stream to ${name}, ${getRecordTitle(workload)}, ${keyCount.toLocaleString('en-US')} keys`,
    extended: true,
    peers: [peer],
    metrics: [{ name: 'cpu', unit: 'µs CPU/event' }],
    measure: withTemporaryDirectory(async ({ contender }, directory) => {
      await using cleanup = new AsyncDisposableStack();
      const broker = await startBroker(directory);
      cleanup.defer(() => broker?.stop());
      const location = broker?.url ?? directory;
      const log = await (contender === peer ? openPeerLog(location) : openHotrailLog(backend, location, name));
      cleanup.defer(async () => void (await log.close()));
      const records = createRecords(workload, keyCount);
      const count = scaleCount(workload, 40_000);
      const groupSize = Math.min(BATCH_SIZE, scaleCount(workload, 10_000));
      await runPass(log, records, count, groupSize);
      const startMicros = getTotalCpuMicros(broker);
      await runPass(log, records, count, groupSize);
      return { metrics: { cpu: (getTotalCpuMicros(broker) - startMicros) / count }, result: totals.join() };
    }),
  };
}

const threadScaling: Comparison = {
  title: 'local stream to a CPU-bound worker on two threads',
  extended: true,
  peers: ['one thread'],
  metrics: [{ name: 'rate', unit: 'events/s', higherIsBetter: true }],
  measure: withTemporaryDirectory(async ({ contender }, directory) => {
    const threads = contender === 'hotrail' ? 'two threads' : 'one thread';
    const log = await openHotrailLog('local', directory, `a CPU-bound worker on ${threads}`);
    const records = createRecords('metric');
    await runPass(log, records, records.length / 4, BATCH_SIZE);
    const startTime = performance.now();
    await runPass(log, records, records.length, BATCH_SIZE);
    const rate = (records.length * 1000) / (performance.now() - startTime);
    await log.close();
    return { metrics: { rate }, result: totals.join() };
  }),
};

export const comparisons: Comparison[] = [
  compareInterface('local', 'a handler', 'metric'),
  compareInterface('local', 'an iterator', 'log', 3),
  compareInterface('local', 'read()', 'order'),
  compareInterface('local', 'a batch handler', 'document'),
  compareInterface('Redis', 'an async handler, concurrency 16', 'metric'),
  compareInterface('Redis', 'a worker', 'log'),
  compareInterface('Redis', 'a batch handler', 'order', 3),
  compareInterface('JetStream', 'an iterator', 'metric'),
  compareInterface('JetStream', 'a handler', 'document', 3),
  threadScaling,
];
