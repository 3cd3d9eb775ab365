// Handlers and iterators that subscribe, stall, throw and unsubscribe, on topics that never repeat.
import type { Message, OverflowPolicy, Subscription } from 'hotrail';
import { SequenceChecker } from '../assertions.ts';
import { injectFault } from '../jobs.ts';
import { type Round, repeat, type Scenario } from '../round.ts';
import type { TestCluster } from '../test-cluster.ts';

const MESSAGES_PER_TICK = 150;
const POLICIES: OverflowPolicy[] = ['error', 'drop-oldest', 'latest'];

export function startSubscriptionScenario(cluster: TestCluster): Scenario {
  const { hub } = cluster;
  const permanent = new SequenceChecker('A permanent subscription');
  const transientCounts = { offered: 0, arrived: 0, dropped: 0 };
  let [sent, ticks] = [0, 0];
  cluster.trackSubscription(
    hub.subscribe('plant.*', ({ value }) => {
      permanent.add(value as number);
      if (permanent.count % 1000 === 0) injectFault({ number: 0, fault: 'throw' });
    }),
  );

  /** `subscribe` creates a subscription for `handler`, which stalls for part of the round. */
  async function runTransientSubscription(
    round: Round,
    subscribe: (handler: (message: Message) => unknown) => Subscription,
    getPublishedCount = () => sent,
  ): Promise<void> {
    await round.waitForRandomTime(0, 0.3);
    const sequence = new SequenceChecker('A stalled subscription');
    let stall: Promise<unknown> | undefined = round.waitForRandomTime(0.4, 0.9).then(() => (stall = undefined));
    const stalled = stall;
    const before = getPublishedCount();
    const subscription = cluster.trackSubscription(
      subscribe(({ value }) => {
        sequence.add(value as number);
        return stall;
      }),
    );
    await round.waitForRandomTime(0.6, 1);
    transientCounts.offered += getPublishedCount() - before;
    subscription[Symbol.dispose]();
    await stalled;
    transientCounts.arrived += sequence.count;
    transientCounts.dropped += subscription.dropped;
  }

  function subscribeWithIterator(handler: (message: Message) => unknown): Subscription {
    const stream = hub.subscribe('[plant>', { maxQueued: 500, overflow: 'drop-oldest' });
    void (async () => {
      for await (const message of stream) await handler(message);
    })();
    return stream;
  }

  return async (round) => {
    await Promise.all([
      round.runEachTick(() =>
        repeat(MESSAGES_PER_TICK, () => hub.publish(`plant.${round.number}.${sent}`, sent++, { local: true })),
      ),
      round.runEachTick(() => hub.publish('gauge', ticks++, { local: true })),
      runTransientSubscription(
        round,
        (handler) => hub.subscribe('gauge', handler, { overflow: 'latest' }),
        () => ticks,
      ),
      runTransientSubscription(round, subscribeWithIterator),
      ...POLICIES.map((overflow) =>
        runTransientSubscription(round, (handler) =>
          hub.subscribe(`plant.${round.number}.?`, handler, { overflow, maxQueued: 500 }),
        ),
      ),
    ]);
    await cluster.waitForEqualSums('permanent subscription', () => [{ sent }, { arrived: permanent.count }]);
    const { offered, ...outcomes } = transientCounts;
    await cluster.waitForEqualSums('stalled subscriptions', () => [{ offered }, outcomes]);
  };
}
