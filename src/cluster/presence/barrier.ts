import { createDeferred, type Deferred } from '../../common/deferred.js';
import type { NetworkContext } from '../connection.js';
import type { ControlSender } from '../control-sender.js';
import { type StreamSelector, sendPositionQuery } from '../events/stream-positions.js';
import type { Membership, MembershipObserver } from './membership.js';

/** On one server a subscription is effective at once, and the acknowledgements only fix the baseline of `missed`. */
const SINGLE_SERVER_TIMEOUT_MS = 100;
const CLUSTER_TIMEOUT_MS = 1000;

/** The subscriptions that were confirmed in one microtask. */
interface Round {
  readonly selectors: Set<StreamSelector>;
  readonly done: Deferred;
  /** The id of its query, or Infinity until that is sent. */
  queriedAt: number;
  /** The origins of the nodes that have yet to acknowledge. */
  readonly pendingOrigins: Set<number>;
  readonly timer: NodeJS.Timeout;
}

/**
 * Makes a subscription's `ready` wait until each known node has replied to a query that was sent after it. A broker
 * keeps one client's operations in order, so the node's server then has the subscription.
 */
export class Barrier implements MembershipObserver {
  private readonly rounds = new Set<Round>();
  private openRound: Round | undefined = undefined;
  private isClosed = false;

  constructor(
    private readonly context: NetworkContext,
    private readonly control: ControlSender,
    private readonly membership: Pick<Membership, 'isDiscovering' | 'markUnresponsive' | 'getResponsiveOrigins'>,
  ) {}

  /** `selector` names the streams whose positions are needed. Never rejects. */
  synchronize(selector?: StreamSelector): Promise<void> | undefined {
    if (this.isClosed || (selector === undefined && !this.context.transport.isClustered)) return undefined;
    this.openRound ??= this.createRound();
    if (selector !== undefined) this.openRound.selectors.add(selector);
    return this.openRound.done.promise;
  }

  /** Called at each connection. */
  resendQueries(): void {
    for (const round of this.rounds) this.sendQuery(round);
  }

  /** For a node that may have connected after the queries were broadcast. */
  addNode(origin: number): void {
    for (const round of this.rounds) {
      round.pendingOrigins.add(origin);
      sendPositionQuery(this.control, origin, round.selectors);
    }
  }

  removeNode(origin: number): void {
    this.acknowledge(origin, Infinity);
  }

  /** Records the reply of the node `origin` to the query whose id is `queriedAt`. */
  acknowledge(origin: number, queriedAt: number): void {
    for (const round of this.rounds) if (round.queriedAt <= queriedAt) round.pendingOrigins.delete(origin);
    this.finishCompleteRounds();
  }

  finishCompleteRounds(): void {
    if (!this.context.isOnline || this.membership.isDiscovering) return;
    for (const round of this.rounds) if (round.pendingOrigins.size === 0) this.finishRound(round);
  }

  close(): void {
    this.isClosed = true;
    for (const round of this.rounds) this.finishRound(round);
  }

  private createRound(): Round {
    const timeoutMs = this.context.transport.isClustered ? CLUSTER_TIMEOUT_MS : SINGLE_SERVER_TIMEOUT_MS;
    const expire = () => {
      for (const origin of round.pendingOrigins) this.membership.markUnresponsive(origin);
      this.finishRound(round);
    };
    const round: Round = {
      selectors: new Set(),
      done: createDeferred(),
      queriedAt: Infinity,
      pendingOrigins: new Set(),
      // The immediate lets replies that arrived while the event loop was blocked be read first.
      timer: setTimeout(() => setImmediate(expire), timeoutMs),
    };
    queueMicrotask(() => {
      this.openRound = undefined;
      this.rounds.add(round);
      if (this.isClosed) this.finishRound(round);
      else if (this.context.isOnline) this.sendQuery(round);
    });
    return round;
  }

  private sendQuery(round: Round): void {
    round.queriedAt = sendPositionQuery(this.control, undefined, round.selectors);
    for (const origin of this.membership.getResponsiveOrigins()) round.pendingOrigins.add(origin);
    if (round.pendingOrigins.size === 0 && !this.membership.isDiscovering) this.finishRound(round);
  }

  private finishRound(round: Round): void {
    clearTimeout(round.timer);
    this.rounds.delete(round);
    round.done.resolve();
  }
}
