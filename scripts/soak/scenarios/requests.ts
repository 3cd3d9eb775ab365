// Requests from `peer` to permanent and transient handlers on both nodes, and to worker threads that crash.
import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { ExecutionLog, handleJob, type Job } from '../jobs.ts';
import { type Round, repeat, type Scenario } from '../round.ts';
import { getErrorCode, type TestCluster } from '../test-cluster.ts';

const MESSAGES_PER_TICK = 4;
/** A request can be lost only during an outage, so only then is the timeout short. */
const TIMEOUT_MS = { normal: 25_000, outage: 1500 };
const OUTAGE_ERROR_CODES = ['ERR_TIMEOUT', 'ERR_OUTCOME_UNKNOWN', 'ERR_TRANSPORT'];

export async function startRequestScenario(cluster: TestCluster): Promise<Scenario> {
  const { hub, peer } = cluster;
  const log = new ExecutionLog();
  const handler = (job: unknown) => handleJob(job as Job, log);
  const worker = new URL('../responder.ts', import.meta.url);
  await hub.handle('stock', handler).ready;
  await hub.handle('price', { worker, threads: 1, data: log.memory }).ready;
  const outcomes: Record<string, number> = { replied: 0, PLANNED: 0, ERR_WORKER_DIED: 0, ERR_TIMEOUT: 0 };
  let requestCount = 0;

  async function sendRequest(round: Round, target: string, fault?: Job['fault']): Promise<void> {
    const number = ++requestCount;
    let outcome = 'replied';
    try {
      const timeout = round.hasOutage ? TIMEOUT_MS.outage : TIMEOUT_MS.normal;
      const value = await peer.request(target, { number, fault: fault }, { timeout });
      assert(value === -number, `Request ${number} received the wrong reply ${value}`);
      assert(fault === undefined, `Request ${number} succeeded although its handler failed`);
    } catch (error) {
      outcome = getErrorCode(error);
      const isPlanned = outcome === (fault === 'exit' ? 'ERR_WORKER_DIED' : fault && 'PLANNED');
      if (!isPlanned && !(round.hasOutage && OUTAGE_ERROR_CODES.includes(outcome))) {
        const state = JSON.stringify({
          number,
          fault: fault,
          ran: log.hasRun(number),
          hub: hub.stats(),
          peer: peer.stats(),
        });
        throw new Error(`A request over ${cluster.broker.name} failed in round ${round.number}: ${state}`, {
          cause: error,
        });
      }
    }
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
  }

  async function runTransientHandler(round: Round): Promise<void> {
    await round.waitForRandomTime(0, 0.4);
    const handling = peer.handle('stock', (job) => sleep(30).then(() => handler(job)), { concurrency: 2 });
    await round.waitForRandomTime(0.5, 1);
    await handling.close();
  }

  return async (round) => {
    await Promise.all([
      round.runEachTick(() => {
        repeat(MESSAGES_PER_TICK, () => sendRequest(round, 'stock', requestCount % 97 === 0 ? 'throw' : undefined));
        void sendRequest(round, 'price');
      }),
      runTransientHandler(round),
      round.number % 2 === 0 && round.waitForRandomTime(0, 0.7).then(() => sendRequest(round, 'price', 'exit')),
    ]);
    await cluster.waitForEqualSums('calls', () => [{ calls: requestCount }, outcomes]);
    await cluster.waitForEqualSums('timeouts', () => [
      { seen: outcomes.ERR_TIMEOUT },
      { timedOut: peer.stats().requests.timedOut },
    ]);
    assert(log.duplicateCount === 0, `${log.duplicateCount} requests ran twice`);
    await cluster.waitForEqualSums('runs', () => {
      const [hubStats, peerStats] = [hub.stats().requests, peer.stats().requests];
      return [{ started: hubStats.started + peerStats.started }, { ran: log.runCount }];
    });
  };
}
