// A permanent pool whose threads throw and crash, and transient pools that stall, overflow and close with jobs in flight.
import type { Message } from 'hotrail';
import { SequenceChecker } from '../assertions.ts';
import type { Job } from '../jobs.ts';
import { type Round, repeat, type Scenario } from '../round.ts';
import type { TestCluster } from '../test-cluster.ts';

const MESSAGES_PER_TICK = 40;
const KEY_COUNT = 4;

const getNumber = ({ value }: Message) => (value as Job).number;

export async function startWorkerScenario(cluster: TestCluster): Promise<Scenario> {
  const { hub } = cluster;
  const worker = new URL('../worker.ts', import.meta.url);
  const key = (message: Message) => getNumber(message) % KEY_COUNT;
  const permanent = cluster.trackSubscription(hub.subscribe('job', { worker, threads: 2, key, local: true }));
  const byKey = Array.from({ length: KEY_COUNT }, () => new SequenceChecker('A key of a pool'));
  const transientCounts = { sent: 0, echoed: 0, dropped: 0 };
  let [sent, echoed, faultCount] = [0, 0, 0];
  hub.subscribe('echo.job', (message) => {
    byKey[key(message)].add(getNumber(message));
    echoed++;
  });
  await permanent.ready;

  function publish(fault?: Job['fault']): void {
    if (fault !== undefined) faultCount++;
    hub.publish('job', { number: sent++, fault: fault }, { local: true });
  }

  async function runTransientPool(round: Round): Promise<void> {
    const sequence = new SequenceChecker('A transient pool');
    const echoes = hub.subscribe('echo.task', (message) => sequence.add(getNumber(message)));
    const pool = cluster.trackSubscription(hub.subscribe('task', { worker, threads: 1, maxQueued: 200, local: true }));
    const send = (fault?: Job['fault']) =>
      hub.publish('task', { number: transientCounts.sent++, fault: fault }, { local: true });
    await pool.ready;
    for (const fraction of [0.2, 0.6]) {
      await round.waitForRandomTime(fraction, fraction + 0.2);
      repeat(100, send);
      send('stall');
      repeat(200, send);
    }
    await round.waitForRandomTime(0.7, 0.85);
    pool.unsubscribe();
    await cluster.waitForEqualSums('transient pools', () => [
      { sent: transientCounts.sent },
      { echoed: transientCounts.echoed + sequence.count, dropped: transientCounts.dropped + pool.dropped },
    ]);
    transientCounts.echoed += sequence.count;
    transientCounts.dropped += pool.dropped;
    echoes.unsubscribe();
  }

  return async (round) => {
    await Promise.all([
      round.runEachTick(() => repeat(MESSAGES_PER_TICK, () => publish(sent % 500 === 499 ? 'throw' : undefined))),
      round.number % 2 === 0 ? runTransientPool(round) : round.waitForRandomTime(0, 0.7).then(() => publish('exit')),
    ]);
    await cluster.waitForEqualSums('permanent pool', () => [{ sent }, { echoed, failed: permanent.failed }]);
    await cluster.waitForEqualSums('failures in threads', () => [{ doomed: faultCount }, { failed: permanent.failed }]);
  };
}
