import { type ChildProcess, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, createReadStream, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { getThreadCpuMicros } from '../harness/broker-cpu.ts';
import type { Comparison } from '../harness/comparison.ts';
import { HOTRAIL } from '../load/command.ts';
import { startEmitter } from '../load/emitter.ts';
import { findFreeUdpPort } from '../load/free-port.ts';
import { startRsyslog } from '../peers/rsyslog.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';
import { getWorkloadTitle, type WorkloadName } from '../workloads/events.ts';

/** Each stage lasts a third of a second, at this fraction of the rate. */
const WARM_UP_STAGES = [0.1, 0.4, 1];
const DRAIN_MS = 100;
const DIGEST_LINES = 300;

function startTail(port: number, outputPath: string): ChildProcess {
  const descriptor = openSync(outputPath, 'a');
  const child = spawn(process.execPath, [HOTRAIL, 'tail', `127.0.0.1:${port}`], {
    stdio: ['ignore', descriptor, 'ignore'],
  });
  closeSync(descriptor);
  return child;
}

async function waitUntilBound(child: ChildProcess, port: number): Promise<void> {
  const localAddress = `0100007F:${port.toString(16).toUpperCase().padStart(4, '0')} `;
  while (!readFileSync('/proc/net/udp', 'utf8').includes(localAddress)) {
    if (child.exitCode !== null) throw new Error(`${child.spawnargs.join(' ')} exited with ${child.exitCode}`);
    await sleep(20);
  }
}

/** Counts the lines, and hashes the `id` of the first `DIGEST_LINES`. */
async function readOutput(path: string): Promise<{ lineCount: number; digest: string }> {
  const hash = createHash('sha1');
  let lineCount = 0;
  const lines = createInterface({ input: createReadStream(path, { highWaterMark: 2 ** 20, encoding: 'latin1' }) });
  lines.on('line', (line) => {
    if (lineCount++ < DIGEST_LINES) hash.update(String(/"id":\d+/.exec(line)));
  });
  await once(lines, 'close');
  return { lineCount, digest: hash.digest('hex') };
}

/** Hotrail converts LWES to JSON. rsyslog receives the same events as JSON text, which it only copies. */
function createComparison(workload: WorkloadName, rate: number, burst: number, target?: number): Comparison {
  return {
    row: 21,
    title: `UDP to a file at ${rate / 1000}k/s${burst === 1 ? ', evenly paced' : ''}, ${getWorkloadTitle(workload)}: CPU per event`,
    extended: target === undefined,
    peers: ['rsyslog'],
    metrics: [{ name: 'CPU', unit: 'µs', target: { native: target } }],
    measure: withTemporaryDirectory(async ({ contender, quick }, directory) => {
      const outputPath = join(directory, 'events.jsonl');
      const port = await findFreeUdpPort();
      const isHotrail = contender === 'hotrail';
      const emitter = await startEmitter(workload, port, isHotrail ? 'lwes' : 'json');
      const child = isHotrail ? startTail(port, outputPath) : startRsyslog(directory, port, outputPath);
      const closed = once(child, 'close');
      let sentCount = 0;
      const receive = async (count: number, offeredRate: number) => {
        sentCount += count;
        const startMicros = getThreadCpuMicros(child.pid);
        await emitter.send({ count, rate: offeredRate, burst });
        await sleep(DRAIN_MS);
        return getThreadCpuMicros(child.pid) - startMicros;
      };
      const count = rate * (quick ? 1 : 2);
      let cpuMicros: number;
      try {
        await waitUntilBound(child, port);
        for (const fraction of WARM_UP_STAGES) await receive(Math.round((fraction * rate) / 3), fraction * rate);
        cpuMicros = await receive(count, rate);
      } finally {
        emitter.close();
        child.kill('SIGTERM');
        await closed;
      }
      const { lineCount, digest } = await readOutput(outputPath);
      // The pure engine saturates near 120k/s, so its CPU time is divided by the events that it writes.
      if (lineCount !== sentCount && process.env.HOTRAIL_ENGINE !== 'pure')
        throw new Error(`${contender} wrote ${lineCount} of ${sentCount} events`);
      return { metrics: { CPU: cpuMicros / (count - (sentCount - lineCount)) }, result: digest };
    }),
  };
}

export const comparisons = [
  createComparison('typical', 120_000, 32, 3),
  createComparison('typical', 10_000, 1),
  createComparison('small', 120_000, 32),
  createComparison('large', 20_000, 32),
];
