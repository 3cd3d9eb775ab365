import assert from 'node:assert';
import { join } from 'node:path';
import { createRouter, type Router, type Subscription } from 'hotrail';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';
import type { Broker } from '../../bench/harness/brokers.ts';
import { type Counts, type SequenceChecker, sum, waitForEqualSums, waitUntil } from './assertions.ts';
import type { Round } from './round.ts';

/** The errors that the scenarios cause on purpose. Any other error fails the run. */
const EXPECTED_ERROR_CODES = [
  'PLANNED',
  'ERR_OVERFLOW',
  'ERR_WORKER_DIED',
  'ERR_TRANSPORT',
  'ERR_FAILOVER',
  'ERR_GAP',
  'ERR_OUTCOME_UNKNOWN',
  'ERR_MALFORMED_DATAGRAM',
  'ERR_MALFORMED_MESSAGE',
  'ERR_UNDELIVERABLE',
];

export const getErrorCode = (error: unknown): string => String(Object(error).code);

/** An error reply from Redis has the same `code` as an outage, but is never expected. Only it has a `replyCode`. */
const isExpectedError = (error: unknown) =>
  EXPECTED_ERROR_CODES.includes(getErrorCode(error)) && !('replyCode' in Object(error));

/** A broker and two routers that live for the whole run. `hub` has the adapters, the store and the worker threads. */
export class TestCluster {
  readonly hub: Router;
  readonly peer: Router;
  readonly storeDirectory: string;
  /** Functions that close the scenarios' resources, before the routers close. */
  readonly cleanups: (() => unknown)[] = [];
  /** Events that the hub sends to the peer. */
  readonly remoteFlows: { sent(): number; arrivals: SequenceChecker }[] = [];
  /** Resolves when this round's outage is over. */
  recovered: Promise<unknown> = Promise.resolve();
  private outageCount = 0;
  private handlerErrorCount = 0;
  private readonly trackedSubscriptions = new Set<Subscription>();
  private readonly closedTotals = { dropped: 0, failed: 0 };
  readonly broker: Broker;
  readonly directory: string;

  constructor(broker: Broker, directory: string) {
    this.broker = broker;
    this.directory = directory;
    const connect = broker.name === 'redis' ? redisTransport : natsTransport;
    this.storeDirectory = join(directory, 'store');
    const onError = (error: unknown, { message }: { message?: unknown }) => {
      if (!isExpectedError(error)) void Promise.reject(error);
      if (message !== undefined && getErrorCode(error) !== 'ERR_OVERFLOW') this.handlerErrorCount++;
    };
    // A cache this small fills within one round, so its growth is not mistaken for a leak.
    const shared = { onError, maxLastValues: 1024 };
    this.hub = createRouter({ ...shared, transport: connect(broker.url), store: this.storeDirectory });
    this.peer = createRouter({ ...shared, transport: connect(broker.url) });
  }

  waitForEqualSums(name: string, getSides: () => [Counts, Counts]): Promise<void> {
    return waitForEqualSums(`${this.broker.name}: ${name}`, getSides);
  }

  /** Includes a subscription of `hub` in the totals of dropped and failed messages. */
  trackSubscription<Tracked extends Subscription>(subscription: Tracked): Tracked {
    this.trackedSubscriptions.add(subscription);
    return subscription;
  }

  startRound(round: Round): Promise<unknown> {
    if (round.hasOutage) this.recovered = this.restartBroker(round);
    return this.recovered;
  }

  /** Verifies the equations that span several scenarios. */
  async verifyCounters(): Promise<void> {
    const { hub, peer, remoteFlows: streams } = this;
    await this.waitForEqualSums('remote events', () => [
      { sent: sum(streams.map(({ sent }) => sent())) },
      { arrived: sum(streams.map(({ arrivals }) => arrivals.count)), missed: peer.stats().network?.missed ?? 0 },
    ]);
    await this.waitForEqualSums('drops', () => [{ dropped: this.sumCounter('dropped') }, { ...hub.stats().dropped }]);
    await this.waitForEqualSums('failures', () => [
      { failed: this.sumCounter('failed') },
      { counted: hub.stats().failed },
    ]);
    await this.waitForEqualSums('reports', () => [
      { failed: this.sumCounter('failed') },
      { reported: this.handlerErrorCount },
    ]);
    for (const router of [hub, peer]) {
      const { disconnects = 0, junk, lastJunk } = router.stats().network ?? {};
      assert(disconnects >= this.outageCount, `${disconnects} disconnects were counted in ${this.outageCount} outages`);
      assert(junk === 0, `A router failed to decode a message from its peer: ${lastJunk}`);
    }
    for (const subscription of this.trackedSubscriptions) {
      if (subscription.active) continue;
      this.closedTotals.dropped += subscription.dropped;
      this.closedTotals.failed += subscription.failed;
      this.trackedSubscriptions.delete(subscription);
    }
  }

  async close(): Promise<void> {
    await Promise.all(this.cleanups.map((close) => close()));
    await Promise.all([this.hub.close(), this.peer.close()]);
    await this.broker.stop();
  }

  private sumCounter(counter: 'dropped' | 'failed'): number {
    return (
      this.closedTotals[counter] + sum(Array.from(this.trackedSubscriptions, (subscription) => subscription[counter]))
    );
  }

  private async restartBroker(round: Round): Promise<void> {
    const waitForStatus = (status: string) =>
      waitUntil(
        () => [this.hub, this.peer].every((router) => router.stats().network?.status === status),
        () => `The routers on ${this.broker.name} are not both ${status}`,
      );
    await round.waitForRandomTime(0.1, 0.4);
    await this.broker.stop();
    this.outageCount++;
    await waitForStatus('disconnected');
    await round.waitForRandomTime(0.4, 0.6);
    await this.broker.start();
    await waitForStatus('connected');
  }
}
