// npm run soak -- [--minutes N] [--seed N]   Needs Linux, redis-server and nats-server.

import assert from 'node:assert';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { engine } from 'hotrail';
import { startBroker } from '../../bench/harness/brokers.ts';
import { sum, verifiedEquations } from './assertions.ts';
import { Round } from './round.ts';
import { startBrokerEventScenario } from './scenarios/broker-events.ts';
import { startFifoScenario } from './scenarios/fifos.ts';
import { startGatewayChannelScenario, startGatewayTopicScenario } from './scenarios/gateway.ts';
import { startHttpScenario } from './scenarios/http.ts';
import { checkKernelDrops, startListenerScenario } from './scenarios/listeners.ts';
import { startRequestScenario } from './scenarios/requests.ts';
import { startStoreScenario } from './scenarios/store.ts';
import { runStreamFaultScenario } from './scenarios/streams.ts';
import { startSubscriptionScenario } from './scenarios/subscriptions.ts';
import { startUdpScenario } from './scenarios/udp.ts';
import { startWorkerScenario } from './scenarios/workers.ts';
import { TestCluster } from './test-cluster.ts';
import { ResourceTrends } from './trend.ts';

const SCENARIOS = [
  startSubscriptionScenario,
  startListenerScenario,
  startUdpScenario,
  startHttpScenario,
  startGatewayTopicScenario,
  startGatewayChannelScenario,
  startFifoScenario,
  startBrokerEventScenario,
  startRequestScenario,
  startWorkerScenario,
];
const MINUTE_MS = 60_000;
const MAX_ROUND_MS = 5000;
/** Two samples for each third of the growth check. */
const MIN_ROUND_COUNT = 6;
const ROUND_TIMEOUT_MS = 120_000;
const EXIT_TIMEOUT_MS = 10_000;

const { values } = parseArgs({
  options: { minutes: { type: 'string', default: '20' }, seed: { type: 'string', default: '9191' } },
});
const [durationMs, seed] = [Number(values.minutes) * MINUTE_MS, Number(values.seed)];
assert(
  durationMs > 0 && Number.isInteger(seed),
  `--minutes must be positive and --seed an integer; received ${values.minutes} and ${values.seed}`,
);
const roundDurationMs = Math.min(MAX_ROUND_MS, durationMs / 10);

function abort(reason: string): never {
  throw new Error(`${reason}; active resources: ${process.getActiveResourcesInfo().join(', ')}`);
}

const directory = mkdtempSync(join(tmpdir(), 'hotrail-soak-'));
process.on('exit', () => rmSync(directory, { recursive: true, force: true }));
process.on('warning', (warning) => void Promise.reject(warning));
// The brokers and the directory are removed on 'exit', which an unhandled signal would skip.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
const watchdog = setTimeout(() => abort(`A round did not finish within ${ROUND_TIMEOUT_MS} ms`), ROUND_TIMEOUT_MS);

// This threshold depends on the machine's speed, so the short run in CI omits it.
if (durationMs >= MINUTE_MS) await checkKernelDrops();
const brokers = await Promise.all([startBroker('redis'), startBroker('nats')]);
const clusters = brokers.map((broker) => new TestCluster(broker, join(directory, broker.name)));
const stores = clusters.map(startStoreScenario);
const scenarios = [
  ...clusters.map((cluster) => (round: Round) => cluster.startRound(round)),
  ...stores.map(({ run }) => run),
  ...(await Promise.all(clusters.flatMap((cluster) => SCENARIOS.map((start) => start(cluster))))),
];

console.log(`Soaking the ${engine} engine for ${values.minutes} minutes, with seed ${seed}`);
const streamFaults = runStreamFaultScenario(durationMs, seed);
const trends = new ResourceTrends();
const start = performance.now();
const getElapsedMs = () => performance.now() - start;

function formatProgress(roundCount: number): string {
  const messageCount = sum(clusters.map(({ hub }) => hub.stats().published));
  const cpuPercent = Math.round(sum(process.cpuUsage()) / 10 / performance.now());
  return `${(getElapsedMs() / MINUTE_MS).toFixed(1)} min: ${roundCount} rounds, ${messageCount} published, CPU ${cpuPercent}%, ${trends.formatLatest()}`;
}

for (let number = 0, minutes = 1, isLast = false; !isLast;) {
  watchdog.refresh();
  await Promise.all(scenarios.map((run, index) => run(new Round(number, roundDurationMs, seed + index * 1_000_003))));
  await Promise.all(clusters.map((cluster) => cluster.verifyCounters()));
  trends.sample(clusters);
  isLast = ++number >= MIN_ROUND_COUNT && getElapsedMs() >= durationMs;
  if (isLast || getElapsedMs() >= minutes * MINUTE_MS) console.log(formatProgress(number));
  minutes = Math.floor(getElapsedMs() / MINUTE_MS) + 1;
}

await Promise.all(clusters.map((cluster) => cluster.close()));
for (const { reopen } of stores) await reopen();
clearTimeout(watchdog);
await streamFaults;

for (const name of [...verifiedEquations.keys()].sort()) console.log(`${name}: ${verifiedEquations.get(name)}`);
const trendResults = trends.evaluateGrowth();
for (const { text } of trendResults) console.log(text);
assert(
  trendResults.every(({ isStable }) => isStable),
  'Resource usage grew beyond its limit',
);
console.log('All message counts match, and resource usage is stable');
setTimeout(() => abort(`The process did not exit within ${EXIT_TIMEOUT_MS} ms of close()`), EXIT_TIMEOUT_MS).unref();
