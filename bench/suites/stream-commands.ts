import { createHash } from 'node:crypto';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createRouter } from 'hotrail';
import { redisTransport } from 'hotrail/redis';
import { getThreadCpuMicros } from '../harness/broker-cpu.ts';
import { startBroker } from '../harness/brokers.ts';
import type { Comparison } from '../harness/comparison.ts';
import { compileScript } from '../harness/compile.ts';
import { startCommand } from '../load/command.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';
import { createJsonDatagrams, getWorkloadTitle, type WorkloadName } from '../workloads/events.ts';

const PLAIN = fileURLToPath(compileScript(new URL('../peers/plain-stream-commands.ts', import.meta.url)));
const STREAM = 'events';

function hashValues(jsonLines: string): string {
  const hash = createHash('sha1');
  for (const line of jsonLines.trimEnd().split('\n')) hash.update(JSON.stringify(JSON.parse(line).value));
  return hash.digest('hex');
}

/** Measures the CPU time of each command, start-up included, and of Redis. */
function createComparison(workload: WorkloadName, count: number): Comparison {
  return {
    title: `stream commands on Redis, ${getWorkloadTitle(workload)}, CPU per line`,
    extended: true,
    peers: ['ioredis script'],
    metrics: ['pub', 'read to a pipe', 'consume to a file'].map((name) => ({ name, unit: 'ns' })),
    measure: withTemporaryDirectory(async (options, directory) => {
      const broker = await startBroker('redis', 'appendonly yes');
      const router = createRouter({ transport: redisTransport(broker.url) });
      await router.openStream(STREAM);
      await router.close();
      async function run(peerCommand: string, hotrailCommand: string, input = '', stdout?: number) {
        const startMicros = getThreadCpuMicros(broker.pid);
        const hotrailArgs = [...hotrailCommand.split(' '), '-t', broker.url];
        const command = startCommand(options, hotrailArgs, [PLAIN, peerCommand, broker.url, STREAM], stdout);
        command.child.stdin?.end(input);
        const { CPU } = await command.getMetrics(count);
        return { nanos: CPU + ((getThreadCpuMicros(broker.pid) - startMicros) * 1000) / count, ...command.output };
      }
      const events = createJsonDatagrams(workload);
      const input = Array.from({ length: count }, (_, index) => `${events[index % events.length]}\n`).join('');
      const pub = await run('pub', `pub web.access --stream ${STREAM}`, input);
      const read = await run('read', `stream read ${STREAM}`);
      const path = join(directory, 'archive.jsonl');
      const descriptor = openSync(path, 'a');
      const consume = await run('consume', `stream consume ${STREAM} -g archive --create --no-follow`, '', descriptor);
      closeSync(descriptor);
      await broker.stop();
      return {
        metrics: { pub: pub.nanos, 'read to a pipe': read.nanos, 'consume to a file': consume.nanos },
        result: `${hashValues(read.stdout)} ${hashValues(readFileSync(path, 'utf8'))}`,
      };
    }),
  };
}

export const comparisons = [
  createComparison('small', 200_000),
  createComparison('typical', 100_000),
  createComparison('large', 10_000),
];
