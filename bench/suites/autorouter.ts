import { execFileSync, spawn } from 'node:child_process';
import { createHash, type Hash } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, mkdirSync, openSync, readFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import type { Comparison, Trial } from '../harness/comparison.ts';
import { getCpuMicros } from '../harness/timing.ts';
import { MIN_FRAME_BYTES, PlainFifoRouter } from '../peers/plain-fifo-router.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';

interface Workload {
  title: string;
  bytes?: number;
  count?: number;
  clients?: number;
  /** By default, as many messages as fit in one atomic write (PIPE_BUF). */
  messagesPerWrite?: number;
  to?: 'fifo' | 'node' | 'topic';
}

interface Node {
  dir: string;
  port: number;
  subscribe(topic: string, handler: (message: { value: unknown }) => void): void;
  publish(topic: string, value: unknown): void;
}

const PEERS = ['plain Node router'];
const IDLE_CLIENTS = 250;
const PUBLISH_COUNT = 100_000;
const PIPE_BUF = 4096;
const TOPIC = 'plant.oven.temp';

async function startNode(contender: string, dir: string, node: string, bytes: number, peer?: Node): Promise<Node> {
  mkdirSync(join(dir, '.router'), { recursive: true });
  if (contender !== 'hotrail') {
    const plain = new PlainFifoRouter(dir, node, peer ? { b: peer.port } : {});
    return {
      dir,
      port: await plain.listen(),
      subscribe: (topic, handler) => plain.topics.on(topic, handler),
      publish: (topic, value) => plain.topics.emit(topic, { value }),
    };
  }
  const [{ createRouter }, { startAutoRouter }] = await Promise.all([import('hotrail'), import('hotrail/autorouter')]);
  const router = createRouter({
    onError(error) {
      // The readers would wait indefinitely for the lost messages.
      console.error(error.message);
      process.exit(1);
    },
  });
  const peers: Record<string, string> = peer ? { b: `127.0.0.1:${peer.port}` } : {};
  const options = { dir, node, listen: '127.0.0.1:0', peers, maxMessageBytes: Math.max(bytes, 5120) };
  const { address } = await startAutoRouter(router, options);
  return {
    dir,
    port: address?.port ?? 0,
    subscribe: (topic, handler) => router.subscribe(topic, handler),
    publish: (topic, value) => router.publish(topic, value),
  };
}

/** Pads a message to `bytes`, with values of the maximum length. */
function padMessage(start: string, bytes: number): string {
  const paddingLength = bytes - start.length - '|||'.length;
  const padding = `${'x'.repeat(500)}|`.repeat(Math.ceil(paddingLength / 501)).slice(0, paddingLength);
  return `${start}${padding.replace(/\|$/, 'x')}|||`;
}

const getClientName = (index: number): string => `oven${String(index).padStart(3, '0')}`;

function createMessage(index: number, { bytes = 75, clients = 1, to }: Partial<Workload>): string {
  const tid = index.toString(16).padStart(8, '0');
  if (to === 'topic') return padMessage(`|router|event|PUBLISH|host||TOPIC|${TOPIC}||VALUE|${tid}`, bytes);
  const [target, sender] =
    to === 'node' ? [`${getClientName(index % clients)}@b`, 'host@a'] : [getClientName(index % clients), 'host'];
  return padMessage(`|${target}|event|SET|${sender}|${tid}|20270102:101500||LOT|L17||NOTE|`, bytes);
}

/** Each client is a `head` that copies its messages to a file. */
function readFifos(paths: string[], bytesEach: number): Promise<unknown> {
  execFileSync('mkfifo', paths);
  const exits = paths.map((path) => {
    const fifo = openSync(path, 'r+');
    const stdio = [fifo, openSync(`${path}.out`, 'w'), 'ignore' as const];
    const head = spawn('head', ['-c', String(bytesEach)], { stdio, timeout: 30_000 });
    process.setMaxListeners(0).on('exit', () => head.kill());
    return once(head, 'exit');
  });
  return Promise.all(exits);
}

function consumeTopic(node: Node, count: number, hash: Hash): Promise<unknown> {
  let received = 0;
  return new Promise((resolve) => {
    node.subscribe(TOPIC, ({ value }) => {
      if (++received % 1000 === 0) hash.update(String(value));
      if (received === count) resolve(received);
    });
  });
}

async function measure(workload: Workload, contender: string, quick: boolean, root: string): Promise<Trial> {
  const { bytes = 75, clients = 1, to = 'fifo' } = workload;
  const { messagesPerWrite = Math.max(1, Math.floor(PIPE_BUF / bytes)) } = workload;
  const count = (workload.count ?? 1_000_000) / (quick ? 2 : 1);
  const destination = await startNode(contender, join(root, 'b'), 'b', bytes);
  const source = to === 'node' ? await startNode(contender, join(root, 'a'), 'a', bytes, destination) : destination;
  const [input, hash] = [join(root, 'input'), createHash('sha1')];
  // Written in small chunks, because collecting a large heap would count as the router's CPU time.
  for (let start = 0; start < count; start += 100) {
    appendFileSync(input, Array.from({ length: 100 }, (_, index) => createMessage(start + index, workload)).join(''));
  }

  const paths = Array.from({ length: clients }, (_, index) => join(destination.dir, '.router', getClientName(index)));
  const done =
    to === 'topic'
      ? consumeTopic(destination, count, hash)
      : readFifos(paths, (count * Math.max(bytes, MIN_FRAME_BYTES)) / clients);
  globalThis.gc?.();
  const [startCpu, startTime] = [getCpuMicros(), performance.now()];
  const copy = [`if=${input}`, `of=${join(source.dir, 'router')}`, `bs=${bytes * messagesPerWrite}`];
  spawn('dd', copy, { stdio: 'ignore' });
  await done;
  const cpu = ((getCpuMicros() - startCpu) * 1000) / count;
  const rate = count / (performance.now() - startTime);
  if (to !== 'topic') for (const path of paths) hash.update(readFileSync(`${path}.out`));
  return { metrics: { cpu, rate }, result: hash.digest('hex') };
}

function createRoutingComparison(workload: Workload, target?: number): Comparison {
  const targets = target === undefined ? undefined : { native: target };
  return {
    row: 16,
    title: workload.title,
    extended: target === undefined,
    peers: PEERS,
    metrics: [
      { name: 'cpu', unit: 'CPU ns', target: targets },
      { name: 'rate', unit: 'k/s', higherIsBetter: true, target: targets },
    ],
    measure: withTemporaryDirectory(({ contender, quick }, root) => measure(workload, contender, quick, root)),
  };
}

/** Node code publishes objects on 20 topics, 50 per event-loop iteration, and one client has subscribed to them all. */
const fromTopics: Comparison = {
  row: 16,
  title: 'Topics to FIFO',
  extended: true,
  peers: PEERS,
  metrics: [{ name: 'cpu', unit: 'CPU ns' }],
  measure: withTemporaryDirectory(async ({ contender }, dir) => {
    const node = await startNode(contender, dir, 'a', 75);
    const topics = Array.from({ length: 20 }, (_, line) => `plant.line${line + 10}.lot`);
    const createLot = (index: number) => ({
      lot: `L${1e6 + index}`,
      step: 'etch',
      wafers: 10 + (index % 15),
      held: null,
    });
    const bytes = `|log|event|PUBLISH|router||TOPIC|${topics[0]}||JSON|${JSON.stringify(createLot(0))}|||`.length;
    const path = join(dir, '.router', 'log');
    const done = readFifos([path], PUBLISH_COUNT * bytes);
    const subscribed = new Promise((resolve) => node.subscribe('ready', resolve));
    const calls = [...topics.map((topic) => `SUBSCRIBE|log||TOPIC|${topic}`), 'PUBLISH|log||TOPIC|ready'];
    appendFileSync(join(dir, 'router'), calls.map((call) => `|router|event|${call}|||`).join(''));
    await subscribed;
    const before = getCpuMicros();
    for (let index = 0; index < PUBLISH_COUNT; index++) {
      node.publish(topics[index % topics.length], createLot(index));
      if (index % 50 === 0) await setImmediate();
    }
    await done;
    const cpu = ((getCpuMicros() - before) * 1000) / PUBLISH_COUNT;
    return {
      metrics: { cpu },
      result: createHash('sha1')
        .update(readFileSync(`${path}.out`))
        .digest('hex'),
    };
  }),
};

/** Every client has received a message, so the router keeps its FIFO open. */
const idle: Comparison = {
  row: 16,
  title: `FIFOs, idle with ${IDLE_CLIENTS} clients`,
  extended: true,
  peers: PEERS,
  metrics: [{ name: 'cpu', unit: 'µs CPU/s' }],
  measure: withTemporaryDirectory(async ({ contender }, dir) => {
    await startNode(contender, dir, 'a', 75);
    const paths = Array.from({ length: IDLE_CLIENTS }, (_, index) => join(dir, '.router', getClientName(index)));
    execFileSync('mkfifo', paths);
    const clients = paths.map((path) => new Socket({ fd: openSync(path, 'r+'), writable: false }));
    const received = Promise.all(clients.map((client) => once(client, 'data')));
    appendFileSync(
      join(dir, 'router'),
      paths.map((_, index) => createMessage(index, { clients: IDLE_CLIENTS })).join(''),
    );
    const result = createHash('sha1')
      .update(String(await received))
      .digest('hex');
    globalThis.gc?.();
    await sleep(200);
    const before = getCpuMicros();
    await sleep(1000);
    return { metrics: { cpu: getCpuMicros() - before }, result };
  }),
};

export const comparisons: Comparison[] = [
  createRoutingComparison({ title: 'FIFO to FIFO, 75 bytes' }, 3),
  createRoutingComparison({ title: 'FIFO to FIFO, 75 bytes, a write for each', messagesPerWrite: 1, count: 400_000 }),
  createRoutingComparison({ title: 'FIFO to FIFO, 1 KiB', bytes: 1024, count: 100_000 }),
  createRoutingComparison({ title: 'FIFO to FIFO, 5 KiB', bytes: 5120, count: 30_000 }),
  createRoutingComparison({ title: 'FIFO to FIFO, 64 KiB', bytes: 65_536, count: 2400 }),
  createRoutingComparison({ title: 'FIFO to 200 FIFOs, 75 bytes', clients: 200, count: 300_000 }),
  createRoutingComparison({ title: 'FIFO to FIFO through two routers and TCP', to: 'node', count: 300_000 }),
  createRoutingComparison({ title: 'FIFO to topic', to: 'topic' }),
  fromTopics,
  idle,
];
