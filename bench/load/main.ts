// Runs the gateway load test against a server that is already running.
import { parseArgs } from 'node:util';
import { isLoopback } from '#internal/common/endpoint.js';
import { getErrorMessage } from '#internal/common/errors.js';
import { checkInteger } from '#internal/common/validation.js';
import { WORKLOAD_NAMES, type WorkloadName } from '../workloads/events.ts';
import { createSelections } from '../workloads/gateway-clients.ts';
import { LoadHarness, type Setup } from './load-harness.ts';
import { BURST_SIZE, findMaxLosslessRate, measureCpuPerEvent, measureLatency } from './measurements.ts';
import { attachToServer, type Server } from './server.ts';

const USAGE = `Usage: npm run load -- ws://127.0.0.1:8887/websocket/lwes [--pid N] [--clients N] [--seconds N] [--workload NAME]
The server must be on loopback. --pid adds its CPU time and memory, on Linux. Workloads: ${WORKLOAD_NAMES.join(', ')}`;

const printMetric = (label: string, value: number, unit: string) =>
  Number.isNaN(value) || console.log(`${label}: ${Number(value.toPrecision(3)).toLocaleString('en')} ${unit}`);

async function runWithHarness(
  server: Server,
  setup: Setup,
  use: (harness: LoadHarness) => Promise<void>,
): Promise<void> {
  const harness = new LoadHarness(server, setup);
  try {
    await harness.start();
    await use(harness);
  } finally {
    harness.close();
  }
}

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      pid: { type: 'string' },
      clients: { type: 'string', default: '1' },
      seconds: { type: 'string', default: '2' },
      workload: { type: 'string', default: 'typical' },
    },
  });
  const [url = ''] = positionals;
  const workload = values.workload as WorkloadName;
  const host = URL.canParse(url) ? new URL(url).hostname.replace(/[[\]]/g, '') : '';
  if (!(host === 'localhost' || isLoopback(host)) || !WORKLOAD_NAMES.includes(workload)) throw new Error(USAGE);
  return {
    server: attachToServer(url, values.pid === undefined ? undefined : checkInteger('--pid', Number(values.pid), 1)),
    clients: createSelections(checkInteger('--clients', Number(values.clients), 1, 1000)),
    seconds: checkInteger('--seconds', Number(values.seconds), 1, 60),
    workload,
  };
}

try {
  const { server, seconds, clients, workload } = readArguments();
  const setup = { workload, clients, verificationRate: 5000 };
  await runWithHarness(server, { ...setup, batchSize: 100 }, async (harness) => {
    const rate = await findMaxLosslessRate(harness, seconds, 25_000);
    printMetric('Highest rate with no loss', rate, 'events/s');
    printMetric('CPU at that rate', await measureCpuPerEvent(harness, seconds, rate, BURST_SIZE), 'µs/event');
    printMetric('Peak memory', (await server.getUsage()).peakMebibytes, 'MiB');
  });
  await runWithHarness(server, { ...setup, batchSize: 1 }, async (harness) => {
    printMetric('p99 latency at 1,000 events/s', (await measureLatency(harness, seconds)).p99, 'µs');
  });
} catch (error) {
  console.error(getErrorMessage(error));
  process.exitCode = 1;
}
