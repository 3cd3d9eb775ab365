// Events from `hub` to `peer`, with overlapping transient subscriptions. `TestCluster` verifies the permanent one.
import { SequenceChecker } from '../assertions.ts';
import { type Round, repeat, type Scenario } from '../round.ts';
import type { TestCluster } from '../test-cluster.ts';

const MESSAGES_PER_TICK = 60;

export async function startBrokerEventScenario(cluster: TestCluster): Promise<Scenario> {
  const { hub, peer } = cluster;
  const permanent = new SequenceChecker('A permanent remote subscription');
  let sent = 0;
  await peer.subscribe('wire.*', ({ value }) => permanent.add(value as number)).ready;
  cluster.remoteFlows.push({ sent: () => sent, arrivals: permanent });
  const publish = () => hub.publish(`wire.${sent % 20}.x`, sent++);
  const newChannelCounts = { sent: 0, arrived: 0 };

  async function subscribeTemporarily(round: Round, pattern: string): Promise<void> {
    await round.waitForRandomTime(0, 0.4);
    const sequence = new SequenceChecker(`A remote subscription to ${pattern}`);
    const subscription = peer.subscribe(pattern, ({ value }) => sequence.add(value as number), { replay: false });
    await round.waitForRandomTime(0.5, 1);
    subscription.unsubscribe();
  }

  /** On a previously unused channel, every event published after `ready` must arrive. */
  async function checkNewChannel(round: Round): Promise<void> {
    await cluster.recovered;
    const subscription = peer.subscribe(`fresh${round.number}.?`, () => void newChannelCounts.arrived++);
    await subscription.ready;
    repeat(MESSAGES_PER_TICK, () => hub.publish(`fresh${round.number}.a`, newChannelCounts.sent++));
    await cluster.waitForEqualSums('new channels', () => [
      { sent: newChannelCounts.sent },
      { arrived: newChannelCounts.arrived },
    ]);
    subscription.unsubscribe();
  }

  return async (round) => {
    // A leading wildcard subscribes to every channel, so an outage would count the gaps of all of them.
    const patterns = ['wire.3.x', '[wire>>x]', ...(round.hasOutage ? [] : ['?.7.x'])];
    await Promise.all([
      round.runEachTick(() => repeat(MESSAGES_PER_TICK, publish)),
      round.waitForRandomTime(0, 0.8).then(() => checkNewChannel(round)),
      ...patterns.map((pattern) => subscribeTemporarily(round, pattern)),
    ]);
    // The receiver detects a gap when the next message arrives.
    publish();
  };
}
