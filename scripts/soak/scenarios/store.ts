// Permanent and transient persistent topics. At the end, a new router must load the same histories.

import assert, { deepStrictEqual } from 'node:assert';
import { createRouter, type Router } from 'hotrail';
import { repeat, type Scenario } from '../round.ts';
import { getErrorCode, type TestCluster } from '../test-cluster.ts';

const METER_COUNT = 10;
const RETAIN = 50;
/** Each commit is synced to disk, so the scenario writes only on every fifth tick. */
const TICKS_PER_WRITE = 5;

export function startStoreScenario(cluster: TestCluster): { run: Scenario; reopen(): Promise<void> } {
  const { hub } = cluster;
  const expected = new Map<string, unknown[]>();
  let [sent, ticks] = [0, 0];

  function declareTopic(topic: string): void {
    hub.publishMeta(topic, { persistent: true, retain: RETAIN });
    expected.set(topic, []);
  }

  function publish(): void {
    for (const [topic, values] of expected) {
      const value = { number: sent++, reading: BigInt(sent) };
      hub.publish(topic, value, { local: true });
      if (values.unshift(value) > RETAIN) values.pop();
    }
  }

  function assertHistories(router: Router): void {
    const histories = router
      .topics('meter.*')
      .map(({ topic }) => [topic, router.history(topic).map(({ value }) => value)] as const);
    deepStrictEqual(new Map(histories), expected);
  }

  for (let meter = 0; meter < METER_COUNT; meter++) declareTopic(`meter.${meter}`);

  return {
    async run(round) {
      declareTopic(`meter.round.${round.number}`);
      const cleared = round.waitForRandomTime(0, 1).then(() => {
        hub.clear(`meter.round.${round.number - 1}`, { meta: true });
        expected.delete(`meter.round.${round.number - 1}`);
      });
      await Promise.all([cleared, round.runEachTick(() => ticks++ % TICKS_PER_WRITE === 0 && repeat(3, publish))]);
      await cluster.recovered;
      await hub.flush().catch((error) => {
        // `flush()` also rejects for sends that an outage interrupted, or that found the socket already closing.
        if (!round.hasOutage || !['ERR_OUTCOME_UNKNOWN', 'ERR_TRANSPORT'].includes(getErrorCode(error))) throw error;
        return hub.flush();
      });
      const { unflushed, failedCommits } = hub.stats().store ?? {};
      assert(
        unflushed === 0 && failedCommits === 0,
        `After flush(): unflushed=${unflushed}, failedCommits=${failedCommits}`,
      );
      assertHistories(hub);
    },
    async reopen() {
      const router = createRouter({ store: cluster.storeDirectory });
      assertHistories(router);
      await router.close();
    },
  };
}
