import { WireError } from '../../codec/errors.js';
import type { NetworkContext } from '../connection.js';
import type { ControlSender, Recipient } from '../control-sender.js';
import type { DecodedEnvelope } from '../envelopes/decoded-envelope.js';
import type { GapReporter } from '../events/gap-reporter.js';
import { isValidHeartbeat, MAX_MISSED_HEARTBEATS } from '../options.js';
import type { Outbox } from '../outbox.js';

const MAX_MEMBERS = 16_384;
/** How long a reconnected node defers its events for the nodes that it knew. It exceeds their reconnection delays. */
const RESUBSCRIBE_TIMEOUT_MS = 2500;
/** How long a node that has connected to a cluster waits to learn of the other nodes. */
const DISCOVERY_MS = 250;
/** A `join` is repeated during both periods, because a cluster drops it while a route lacks the subscription. */
const JOIN_INTERVAL_MS = 125;

/** Another node that sends heartbeats. Times are values of `performance.now()`. */
interface Member {
  heartbeatMs: number;
  /** The number of its last heartbeat. */
  heartbeatNumber: number;
  /** How many events without sequence numbers it had published by then. */
  unsequencedCount: number;
  lastSeenAt: number;
  /** Milliseconds since `lastSeenAt`, counted in this node's heartbeats so that a local stall does not expire it. */
  silenceMs: number;
  /** An upper bound of its clock minus this node's. */
  clockOffset: number;
  isResponsive: boolean;
  /** Whether this node has received one of its streams. */
  isPublisher: boolean;
}

export interface MembershipObserver {
  /** Called for a node that is new or has reconnected. */
  addNode(origin: number): void;
  removeNode(origin: number): void;
  /** Called when `isDiscovering` becomes false. */
  finishCompleteRounds(): void;
}

/** Tracks which nodes are connected, and uses that to prevent and to detect the loss of events. */
export class Membership {
  /** Whether connected nodes may still be unknown. */
  isDiscovering = false;
  observer: MembershipObserver | undefined = undefined;
  private readonly members = new Map<number, Member>();
  /** The members from which nothing has been received since this node reconnected. */
  private readonly pendingOrigins = new Set<number>();
  private heartbeatNumber = 0;
  private joinTimer: NodeJS.Timeout | undefined = undefined;
  private isClosed = false;

  constructor(
    private readonly context: NetworkContext,
    private readonly outbox: Pick<Outbox, 'pause' | 'resume' | 'sendSequenceHeartbeats' | 'unsequencedCount'>,
    private readonly control: Pick<ControlSender, 'sendPresence'>,
    private readonly gaps: Pick<GapReporter, 'reportGap' | 'markEcho'>,
  ) {}

  /** Called at each connection, before anything is sent. */
  join(): void {
    const { counters, transport } = this.context;
    if (this.isClosed) return;
    const isReconnection = counters.disconnects > 0;
    if (isReconnection) {
      this.outbox.pause();
      for (const origin of this.members.keys()) this.pendingOrigins.add(origin);
    }
    this.isDiscovering = transport.isClustered === true;
    this.repeatJoin(0);
    if (isReconnection) this.control.sendPresence(undefined, 'back');
  }

  sendHeartbeat(): void {
    const { isOnline, heartbeat, transport } = this.context;
    if (!isOnline) return;
    this.outbox.sendSequenceHeartbeats(false);
    this.sendState(undefined, 'alive');
    for (const [origin, member] of this.members) {
      if (member.silenceMs >= member.heartbeatMs * MAX_MISSED_HEARTBEATS) {
        this.remove(origin);
        // One server delivers all that it confirms. A cluster can be partitioned with every client connected.
        if (transport.isClustered && (member.isPublisher || member.unsequencedCount > 0)) {
          this.gaps.reportGap(member.lastSeenAt, 'a publisher on the cluster stopped sending heartbeats');
        }
      }
      member.silenceMs += heartbeat;
    }
  }

  receive({ address: verb, origin, id, value }: DecodedEnvelope): void {
    if (verb === 'alive' || verb === 'join' || verb === 'member') {
      const isNumberList = Array.isArray(value) && value.every((field) => typeof field === 'number');
      if (!isNumberList || !isValidHeartbeat(value[0])) {
        throw new WireError(`Invalid '${verb}' message: expected [heartbeat, unsequencedCount, sentAt]`);
      }
      if (origin !== this.context.origin) this.updateMember(origin as number, verb, id as number, value);
      else if (verb === 'alive') this.gaps.markEcho(value[2]);
    } else if (origin === this.context.origin) return;
    else if (verb === 'back') this.outbox.sendSequenceHeartbeats(true);
    else if (verb === 'leave') this.remove(origin as number);
  }

  getResponsiveOrigins(): number[] {
    return [...this.members].flatMap(([origin, { isResponsive }]) => (isResponsive ? origin : []));
  }

  /** Subscriptions do not wait for the node `origin` again until it sends a message. */
  markUnresponsive(origin: number): void {
    const member = this.members.get(origin);
    if (member) member.isResponsive = false;
  }

  markPublisher(origin: number): void {
    const member = this.members.get(origin);
    if (member) member.isPublisher = true;
  }

  /** Takes an upper bound of the node's clock minus this node's, and returns the lowest so far. */
  refineClockOffset(origin: number, offset: number): number {
    const member = this.members.get(origin);
    if (!member) return offset;
    member.isResponsive = true;
    member.clockOffset = Math.min(member.clockOffset, offset);
    return member.clockOffset;
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.joinTimer);
    this.outbox.resume();
    this.outbox.sendSequenceHeartbeats(false);
    this.control.sendPresence(undefined, 'leave');
  }

  private repeatJoin(elapsedMs: number): void {
    clearTimeout(this.joinTimer);
    if (!this.context.isOnline) return;
    if (elapsedMs >= DISCOVERY_MS && this.isDiscovering) {
      this.isDiscovering = false;
      this.observer?.finishCompleteRounds();
    }
    if (elapsedMs >= RESUBSCRIBE_TIMEOUT_MS) {
      for (const origin of this.pendingOrigins) this.markUnresponsive(origin);
      this.pendingOrigins.clear();
    }
    const isWaiting = this.isDiscovering || this.pendingOrigins.size > 0;
    if (elapsedMs === 0 || isWaiting) this.sendState(undefined, 'join');
    if (this.pendingOrigins.size === 0) this.outbox.resume();
    if (isWaiting) this.joinTimer = setTimeout(() => this.repeatJoin(elapsedMs + JOIN_INTERVAL_MS), JOIN_INTERVAL_MS);
  }

  /** Broadcasts are numbered, so that a receiver notices when it has missed one. */
  private sendState(recipient: Recipient, verb: 'alive' | 'join' | 'member'): void {
    if (this.isClosed) return;
    if (recipient === undefined) this.heartbeatNumber++;
    const state = [this.context.heartbeat, this.outbox.unsequencedCount, performance.now()];
    this.control.sendPresence(recipient, verb, this.heartbeatNumber, state);
  }

  private updateMember(
    origin: number,
    verb: string,
    heartbeatNumber: number,
    [heartbeatMs, unsequencedCount]: number[],
  ): void {
    const { members } = this;
    const previous = members.get(origin);
    if (verb === 'join') this.sendState(origin, 'member');
    if (!previous && members.size === MAX_MEMBERS) return;
    const expectedNumber = (previous?.heartbeatNumber ?? 0) + (verb === 'member' ? 0 : 1);
    const isFirstReply = !previous && verb === 'member' && this.context.counters.disconnects === 0;
    if (heartbeatNumber > expectedNumber && !isFirstReply) {
      // The sequence heartbeats that went with the missed broadcasts may be lost too.
      this.control.sendPresence(origin, 'back');
      if (previous && unsequencedCount > previous.unsequencedCount) {
        this.gaps.reportGap(previous.lastSeenAt, 'a node that publishes without sequence numbers was unreachable');
      }
    }
    members.set(origin, {
      clockOffset: Infinity,
      isPublisher: false,
      ...previous,
      heartbeatMs,
      heartbeatNumber: Math.max(heartbeatNumber, previous?.heartbeatNumber ?? 0),
      unsequencedCount,
      lastSeenAt: performance.now(),
      silenceMs: 0,
      isResponsive: true,
    });
    if (!previous || verb === 'join') this.observer?.addNode(origin);
    this.stopAwaiting(origin);
  }

  private remove(origin: number): void {
    this.members.delete(origin);
    this.observer?.removeNode(origin);
    this.stopAwaiting(origin);
  }

  private stopAwaiting(origin: number): void {
    if (this.pendingOrigins.delete(origin) && this.pendingOrigins.size === 0) this.outbox.resume();
  }
}
