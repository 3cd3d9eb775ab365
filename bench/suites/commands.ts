import { createHash } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { closeSync, createReadStream, openSync, writeFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { lwes } from 'hotrail';
import { startBroker } from '../harness/brokers.ts';
import type { Comparison } from '../harness/comparison.ts';
import { compileScript } from '../harness/compile.ts';
import { computeMedian } from '../harness/timing.ts';
import { startCommand } from '../load/command.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';
import { createSampleDatagrams, createSampleEvents, getWorkloadTitle, type WorkloadName } from '../workloads/events.ts';

const PLAIN = fileURLToPath(compileScript(new URL('../peers/plain-commands.ts', import.meta.url)));
const PLAIN_PUB_SUB = fileURLToPath(compileScript(new URL('../peers/plain-pub-sub.ts', import.meta.url)));
const PEERS = ['plain Node script'];
const SENT_EVENTS = 300_000;
const PIPED_LINES = 60_000;
const RECORD_RATE = 40_000;

async function writeJournal(path: string, workload: WorkloadName, count: number): Promise<string> {
  const datagrams = createSampleDatagrams(workload);
  const journal = await lwes.createJournal(path);
  for (let n = 0; n < count; n++) {
    const record = { bytes: datagrams[n % datagrams.length], time: 1.7e12 + (n >> 4), ip: '10.1.2.3', port: 40_000 };
    if (!journal.write(record)) await journal.flush();
  }
  await journal.close();
  return path;
}

/** Counts the lines, and hashes the first 100 after normalizing them, because an integer may be printed with `.0`. */
async function computeDigest(path: string): Promise<string> {
  const hash = createHash('sha1');
  let lines = 0;
  for await (const chunk of createReadStream(path, { highWaterMark: 2 ** 20 })) {
    if (lines === 0) for (const line of String(chunk).split('\n', 100)) hash.update(JSON.stringify(JSON.parse(line)));
    for (let offset = chunk.indexOf(0x0a); offset >= 0; offset = chunk.indexOf(0x0a, offset + 1)) lines++;
  }
  return `${lines} ${hash.digest('hex')}`;
}

/** Opens a zero-filled output file, because on a virtual machine page faults can cost more than the measured work. */
function openPreallocated(path: string, bytes: number): number {
  const descriptor = openSync(path, 'w');
  const zeros = Buffer.alloc(2 ** 20);
  for (let offset = 0; offset < bytes; offset += zeros.length) writeSync(descriptor, zeros, 0, zeros.length, offset);
  return descriptor;
}

function createTailComparison(file: string, workload: WorkloadName, events: number, country?: string): Comparison {
  const form = `${file.endsWith('.gz') ? 'gzip' : 'plain'} journal${country ? ', filtered' : ''}`;
  const extended = workload !== 'typical' || country !== undefined || !file.endsWith('.gz');
  return {
    title: `tail, ${form}, ${getWorkloadTitle(workload)}`,
    extended,
    peers: PEERS,
    metrics: ['elapsed', 'CPU'].map((name) => ({
      name,
      unit: 'ns',
      target: name === 'elapsed' && !extended ? { native: 5 } : undefined,
    })),
    measure: withTemporaryDirectory(async (options, directory) => {
      const count = options.quick ? events / 4 : events;
      const journal = await writeJournal(join(directory, file), workload, count);
      const printed = join(directory, 'printed');
      const descriptor = openPreallocated(printed, count * (1.25 * createSampleDatagrams(workload)[0].length + 150));
      const [hotrailArgs, peerArgs] = country ? [['--filter', `country=${country}`], [country]] : [[], []];
      const metrics = await startCommand(
        options,
        ['tail', journal, ...hotrailArgs],
        [PLAIN, 'tail', journal, ...peerArgs],
        descriptor,
      ).getMetrics(count);
      closeSync(descriptor);
      return { metrics, result: await computeDigest(printed) };
    }),
  };
}

function createSendComparison(
  title: string,
  prepare: (directory: string) => Promise<[file: string, ...ours: string[]]>,
): Comparison {
  return {
    title,
    extended: true,
    peers: PEERS,
    metrics: [{ name: 'CPU', unit: 'ns' }],
    measure: withTemporaryDirectory(async (options, directory) => {
      const [file, ...hotrailArgs] = await prepare(directory);
      const sink = createSocket('udp4');
      await once(sink.bind(0, '127.0.0.1'), 'listening');
      const port = String(sink.address().port);
      const run = startCommand(
        options,
        [...hotrailArgs, '--to', `127.0.0.1:${port}`],
        [PLAIN, hotrailArgs[0], file, port],
      );
      const metrics = await run.getMetrics(SENT_EVENTS);
      sink.close();
      return { metrics, result: String(JSON.parse(run.output.stdout).sent) };
    }),
  };
}

const recordComparison: Comparison = {
  title: 'record, gzip: CPU per event',
  extended: true,
  peers: PEERS,
  metrics: [{ name: 'CPU', unit: 'ns' }],
  measure: withTemporaryDirectory(async (options, directory) => {
    const file = join(directory, 'events.gz');
    const run = startCommand(options, ['record', file, '--from', '127.0.0.1:0'], [PLAIN, 'record', file]);
    const [readyLine] = await once(run.child.stderr as NodeJS.ReadableStream, 'data');
    const emitter = await lwes.createEmitter({ port: Number(/:(\d+)/.exec(readyLine)?.[1]) });
    const datagrams = createSampleDatagrams('typical');
    const count = 4 * RECORD_RATE;
    for (let sent = 0; sent < count; await sleep(1)) {
      for (const end = sent + RECORD_RATE / 1000; sent < end; sent++) emitter.send(datagrams[sent % datagrams.length]);
    }
    await emitter.close();
    await sleep(200);
    run.child.kill('SIGTERM');
    return { metrics: await run.getMetrics(count), result: String(JSON.parse(run.output.stdout).recorded) };
  }),
};

/** The cost of each invocation from a shell script. */
const startupComparison: Comparison = {
  title: 'emit one event, start-up included',
  extended: true,
  peers: PEERS,
  metrics: [{ name: 'elapsed', unit: 'ms' }],
  measure: withTemporaryDirectory(async (options, directory) => {
    const file = join(directory, 'event.jsonl');
    writeFileSync(file, '{"name":"Ping","attrs":{"n":1}}\n');
    const sink = createSocket('udp4');
    await once(sink.bind(0, '127.0.0.1'), 'listening');
    const port = String(sink.address().port);
    const first = once(sink, 'message');
    const times: number[] = [];
    while (times.length < 7) {
      const run = startCommand(
        options,
        ['emit', '--file', file, '--to', `127.0.0.1:${port}`],
        [PLAIN, 'emit', file, port],
      );
      times.push((await run.getMetrics(1)).elapsed / 1e6);
    }
    const { name, attrs } = lwes.decode((await first)[0]);
    sink.close();
    return { metrics: { elapsed: computeMedian(times) }, result: `${name} ${attrs.n}` };
  }),
};

const pipeComparison: Comparison = {
  title: 'JSON Lines through Redis, CPU per line',
  extended: true,
  peers: ['ioredis script'],
  metrics: ['pub', 'sub'].map((name) => ({ name, unit: 'ns' })),
  async measure(options) {
    const broker = await startBroker('redis');
    const [topic, count] = ['web.access', String(PIPED_LINES)];
    const run = (command: string, ...flags: string[]) =>
      startCommand(
        options,
        [command, topic, '-t', broker.url, ...flags],
        [PLAIN_PUB_SUB, command, broker.url, topic, count],
      );
    const sub = run('sub', '--count', count);
    await once(sub.child.stderr as NodeJS.ReadableStream, 'data');
    const pub = run('pub');
    const createLogEntry = (n: number) => ({
      n,
      path: `/shop/${n % 977}?q=${'café '.repeat(n % 9)}`,
      status: 200,
      ms: n / 64,
    });
    pub.child.stdin?.end(
      Array.from({ length: PIPED_LINES }, (_, n) => `${JSON.stringify(createLogEntry(n))}\n`).join(''),
    );
    const metrics = { pub: (await pub.getMetrics(PIPED_LINES)).CPU, sub: (await sub.getMetrics(PIPED_LINES)).CPU };
    await broker.stop();
    const values = sub.output.stdout
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line).value);
    return { metrics, result: createHash('sha1').update(JSON.stringify(values)).digest('hex') };
  },
};

export const comparisons: Comparison[] = [
  createTailComparison('events.gz', 'typical', 1_000_000),
  createTailComparison('events.log', 'typical', 1_000_000),
  createTailComparison('events.gz', 'typical', 1_000_000, 'US|CA'),
  createTailComparison('events.gz', 'small', 1_000_000),
  createTailComparison('events.gz', 'unicode', 1_000_000),
  createTailComparison('events.gz', 'large', 100_000),
  createSendComparison('replay at full speed: CPU per event', async (directory) => {
    const file = await writeJournal(join(directory, 'events.gz'), 'typical', SENT_EVENTS);
    return [file, 'replay', file, '--speed', 'max'];
  }),
  createSendComparison('emit from JSON Lines: CPU per event', async (directory) => {
    const file = join(directory, 'events.jsonl');
    const toJson = (event: unknown) =>
      JSON.stringify(event, (_, value) => (typeof value === 'bigint' ? String(value) : value));
    const lines = createSampleEvents('typical').map(toJson);
    writeFileSync(file, Array.from({ length: SENT_EVENTS }, (_, n) => lines[n % lines.length]).join('\n'));
    return [file, 'emit', '--file', file];
  }),
  recordComparison,
  startupComparison,
  pipeComparison,
];
