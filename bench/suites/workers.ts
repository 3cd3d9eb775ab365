import { createRouter, lwes, type Router } from 'hotrail';
import type { Comparison } from '../harness/comparison.ts';
import { createSeededRandom } from '../harness/random.ts';
import { getCpuMicros, measureNanosAsync } from '../harness/timing.ts';
import { type ChecksumData, computeChecksum, type Order, type Reading, type Work } from '../threads/checksum.ts';
import { createSampleDatagrams } from '../workloads/events.ts';

const CHECKSUM_WORKER = new URL('../threads/checksum.ts', import.meta.url);
const CONVERT_WORKER = new URL('../threads/convert.ts', import.meta.url);
const ENRICH_WORKER = new URL('../threads/enrich.ts', import.meta.url);
const IN_FLIGHT = 256;
const PIPELINED = 'pipelined piscina';
const TOPICS = Array.from({ length: 64 }, (_, number) => `sensor.${number}.temperature`);

const createReading = (id: number): Reading => ({
  id,
  celsius: 21.5 + (id % 7),
  unit: 'C',
  site: `plant-${id % 50}`,
  ok: true,
});

/** Most have a few lines and a short note; one in ten has up to 200 lines, and one in fifty a note of up to 30 KB. */
function createOrders(): Order[] {
  const random = createSeededRandom(14);
  const createLine = () => ({
    sku: `SKU-${random(1e6)}`,
    quantity: 1 + random(9),
    price: random(1e5) / 100,
    tags: ['gift', 'fragile', 'größe-m'].slice(random(4)),
  });
  return Array.from({ length: 1024 }, () => ({
    id: random(2 ** 32).toString(16),
    note: 'Leave it at the back door. '.repeat(random(random(50) === 0 ? 1100 : 4)),
    lines: Array.from({ length: 1 + random(random(10) === 0 ? 200 : 5) }, createLine),
  }));
}

const VALUES: Record<Work, () => unknown[]> = {
  reading: () => Array.from({ length: 2048 }, (_, id) => createReading(id)),
  order: createOrders,
  busy: () => VALUES.reading(),
  // Each has its own memory, as from a socket: a structured clone copies the whole of a pooled Buffer's slab.
  event: () => createSampleDatagrams('typical').map((datagram) => Buffer.from(Uint8Array.from(datagram).buffer)),
  bytes: () => Array.from({ length: 16 }, (_, fill) => Buffer.alloc(1 << 20, fill)),
};

/** Sends `count` messages and waits until all are handled. */
interface Sender {
  send(count: number): Promise<unknown>;
  close(): Promise<unknown>;
}

/** Makes `count` calls, `concurrency` at a time. */
function runConcurrently(
  concurrency: number,
  count: number,
  call: (number: number) => Promise<unknown>,
): Promise<unknown> {
  let next = 0;
  const caller = async () => {
    while (next < count) await call(next++);
  };
  return Promise.all(Array.from({ length: concurrency }, caller));
}

/** By default piscina posts a task only after the previous one completes. The pipelined peer posts `IN_FLIGHT` at once. */
async function openPiscina(peer: string, worker: URL, name: string, threads: number, workerData?: ChecksumData) {
  const { Piscina } = await import('piscina');
  const concurrentTasksPerWorker = peer === PIPELINED ? IN_FLIGHT : 1;
  const size = { minThreads: threads, maxThreads: threads, concurrentTasksPerWorker };
  return new Piscina({ filename: worker.href, name, workerData, ...size });
}

interface WorkerCase {
  title: string;
  work: Work;
  /** Messages in one pass. */
  count: number;
  threads?: number;
  key?: string;
  peer?: string;
  target?: number;
}

async function createHotrailSender(
  { threads = 1, key }: Partial<WorkerCase>,
  data: ChecksumData,
  values: unknown[],
): Promise<Sender> {
  const router = createRouter();
  await router.subscribe('sensor.*', { worker: CHECKSUM_WORKER, threads, key, data }).ready;
  return createPublisher(router, values, data.work === 'event');
}

function createPublisher(router: Router, values: unknown[], isEvent = false): Sender {
  return {
    async send(count) {
      for (let number = 0; number < count; number++) {
        const value = values[number % values.length];
        const topic = TOPICS[number % TOPICS.length];
        if (!router.publish(topic, isEvent ? lwes.view(value as Buffer) : value)) await router.flush();
      }
      await router.flush();
    },
    close: () => router.close(),
  };
}

/** Ignores `key`, so the peer has no ordering overhead. */
async function createPiscinaSender(
  { threads = 1, peer = 'piscina' }: WorkerCase,
  data: ChecksumData,
  values: unknown[],
): Promise<Sender> {
  const pool = await openPiscina(peer, CHECKSUM_WORKER, 'task', threads, data);
  const run = (index: number) =>
    pool.run({ topic: TOPICS[index % TOPICS.length], value: values[index % values.length] });
  return { send: (count) => runConcurrently(IN_FLIGHT, count, run), close: () => pool.destroy() };
}

const createChecksumData = (work: Work): ChecksumData => ({ work, sum: new Int32Array(new SharedArrayBuffer(4)) });

/** Checks the first pass, and times the others. */
async function measureSender(sender: Sender, count: number, quick: boolean, getResult: () => unknown) {
  await sender.send(count);
  const result = String(getResult());
  for (const warmupDeadline = performance.now() + (quick ? 200 : 500); performance.now() < warmupDeadline;)
    await sender.send(count);
  let sent = 0;
  const before = getCpuMicros();
  const pass = () => {
    sent += count;
    return sender.send(count);
  };
  const metrics = { time: await measureNanosAsync(pass, count, quick), CPU: ((getCpuMicros() - before) * 1000) / sent };
  await sender.close();
  return { metrics, result };
}

function createWorkerComparison(workerCase: WorkerCase): Comparison {
  const { title, work, count, target, peer = 'piscina' } = workerCase;
  return {
    row: 14,
    title: `to a worker thread, ${title}`,
    extended: target === undefined,
    peers: [peer],
    metrics: [
      { name: 'time', unit: 'ns', target: { native: target } },
      { name: 'CPU', unit: 'ns' },
    ],
    async measure({ contender, quick }) {
      const data = createChecksumData(work);
      const sender = await (contender === 'hotrail' ? createHotrailSender : createPiscinaSender)(
        workerCase,
        data,
        VALUES[work](),
      );
      return measureSender(sender, count, quick, () => data.sum[0]);
    },
  };
}

function createRequestComparison(concurrency: number, count: number): Comparison {
  return {
    row: 14,
    title: `requests to a worker thread, ${concurrency} in flight`,
    extended: true,
    peers: ['piscina', PIPELINED],
    metrics: [{ name: 'time', unit: 'ns' }],
    async measure({ contender, quick }) {
      const router = createRouter();
      const pool = contender === 'hotrail' ? undefined : await openPiscina(contender, CONVERT_WORKER, 'default', 1);
      if (!pool) await router.handle('convert', { worker: CONVERT_WORKER, threads: 1 }).ready;
      const values = VALUES.reading();
      let sum = 0;
      const call = async (number: number) => {
        const value = values[number % values.length];
        const reply = await (pool ? pool.run(value) : router.request('convert', value));
        sum += Math.round(reply.fahrenheit);
      };
      const close = () => Promise.all([router.close(), pool?.destroy()]);
      return measureSender(
        { send: (count) => runConcurrently(concurrency, count, call), close },
        count,
        quick,
        () => sum,
      );
    },
  };
}

const workerPublishComparison: Comparison = {
  row: 14,
  title: 'a worker thread that publishes its results, tuned peer',
  extended: true,
  peers: [PIPELINED],
  metrics: [
    { name: 'time', unit: 'ns' },
    { name: 'CPU', unit: 'ns' },
  ],
  async measure({ contender, quick }) {
    const values = VALUES.reading();
    let sum = 0;
    const onResult = (result: unknown) => {
      sum += Math.round((result as { fahrenheit: number }).fahrenheit);
    };
    if (contender === 'hotrail') {
      const router = createRouter();
      router.subscribe('converted.*', ({ value }) => onResult(value));
      await router.subscribe('sensor.*', { worker: ENRICH_WORKER, threads: 1 }).ready;
      return measureSender(createPublisher(router, values), 8192, quick, () => sum);
    }
    const pool = await openPiscina(contender, ENRICH_WORKER, 'task', 1);
    const run = (index: number) => pool.run(values[index % values.length]).then(onResult);
    return measureSender(
      { send: (count) => runConcurrently(IN_FLIGHT, count, run), close: () => pool.destroy() },
      8192,
      quick,
      () => sum,
    );
  },
};

/** The baseline is the same handler on the main thread. */
const scalingComparison: Comparison = {
  row: 14,
  title: 'a 50 µs handler on two threads',
  extended: true,
  peers: ['event loop', 'one thread'],
  metrics: [{ name: 'time', unit: 'ns', target: { native: 1.7 } }],
  async measure({ contender, quick }) {
    const data = createChecksumData('busy');
    const values = VALUES.busy();
    const threads = contender === 'hotrail' ? 2 : 1;
    const sender = await (contender === 'event loop'
      ? createEventLoopSender(data, values)
      : createHotrailSender({ threads }, data, values));
    return measureSender(sender, 4096, quick, () => data.sum[0]);
  },
};

function createEventLoopSender({ sum }: ChecksumData, values: unknown[]): Sender {
  const router = createRouter();
  router.subscribe('sensor.*', ({ value }) => Atomics.add(sum, 0, computeChecksum('busy', value)));
  return {
    async send(count) {
      for (let index = 0; index < count; index++)
        router.publish(TOPICS[index % TOPICS.length], values[index % values.length]);
    },
    close: () => router.close(),
  };
}

export const comparisons: Comparison[] = [
  createWorkerComparison({ title: 'small objects', work: 'reading', count: 4096, target: 10 }),
  createWorkerComparison({ title: 'LWES events', work: 'event', count: 4096, target: 20 }),
  createWorkerComparison({ title: 'small objects, tuned peer', work: 'reading', count: 8192, peer: PIPELINED }),
  createWorkerComparison({ title: 'LWES events, tuned peer', work: 'event', count: 8192, peer: PIPELINED }),
  createWorkerComparison({
    title: 'in order by key, two threads',
    work: 'reading',
    count: 8192,
    threads: 2,
    key: 'site',
  }),
  createWorkerComparison({
    title: 'nested orders of skewed sizes, tuned peer',
    work: 'order',
    count: 1024,
    peer: PIPELINED,
  }),
  createWorkerComparison({ title: '1 MiB values', work: 'bytes', count: 64 }),
  createWorkerComparison({ title: 'one at a time', work: 'reading', count: 1 }),
  createRequestComparison(IN_FLIGHT, 8192),
  createRequestComparison(1, 512),
  workerPublishComparison,
  scalingComparison,
];
