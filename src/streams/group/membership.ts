import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { HotrailError } from '../../common/errors.js';
import { Notifier } from '../../common/notifier.js';
import { isStreamError, StreamError } from '../../transports/stream-log.js';
import { getBackoffDelay, STORAGE_BACKOFF } from '../backoff.js';
import type { StreamContext } from '../context.js';
import { compareOffsets } from '../offset.js';
import { STREAM_TIMING } from '../timing.js';
import { type GroupDocument, readGroup } from './document.js';
import type { Partition } from './partition.js';
import { evictMember, type GroupCounters, type GroupFailure, type GroupState, getQuota } from './state.js';

/** The interval at which a member that is below its quota looks for released partitions. */
const REBALANCE_POLL_MS = 100;
/** The least time between a write and a later one that only acknowledges. */
const ACKNOWLEDGE_INTERVAL_MS = 10;
/** A busy member pauses after this many writes, so that another can complete a read and a write in between. */
const WRITES_PER_PAUSE = 16;
/** The only member of a group pauses just for those that join, so at most this often. */
const SOLE_MEMBER_PAUSE_INTERVAL_MS = 200;
const MIN_PAUSE_MS = 2;
const MAX_PAUSE_MS = 100;

/**
 * One member's side of a group's document. Each write renews its lease, commits its acknowledgements, claims what it
 * has fetched, and rebalances partitions. A write is a compare-and-set, so an evicted member cannot commit.
 */
export class Membership {
  readonly counters: GroupCounters = { retries: 0, deadLetters: 0 };
  lastError: GroupFailure | undefined = undefined;
  /** Messages that have been acknowledged since the last successful write began. */
  uncommittedCount = 0;
  private id = randomUUID();
  private hasJoined = false;
  private isLeaving = false;
  private isStopped = false;
  private isDirty = true;
  private isBelowQuota = false;
  /** The `performance.now()` at which the last successful write began. */
  private renewalTime = -Infinity;
  private lastPauseTime = -Infinity;
  private acknowledgeTimer: NodeJS.Timeout | undefined = undefined;
  private epoch: number;
  /** The document as last read or written; `undefined` after a conflict or a failure. */
  private document: GroupDocument | undefined;
  /** For each other member, its last heartbeat and for how long this member has seen no newer one. */
  private observations = new Map<string, { heartbeat: number; silentMs: number }>();
  private observationTime = performance.now();
  private readonly changed = new Notifier();
  private readonly groupId: string;
  private readonly context: StreamContext;
  private readonly group: string;
  private readonly partitions: readonly Partition[];
  private readonly onCommit: () => void;

  constructor(
    context: StreamContext,
    group: string,
    document: GroupDocument,
    partitions: readonly Partition[],
    onCommit: () => void,
  ) {
    this.context = context;
    this.group = group;
    this.document = document;
    this.groupId = document.state.id;
    this.epoch = document.state.epoch;
    this.partitions = partitions;
    this.onCommit = onCommit;
  }

  /** A member stops starting calls one heartbeat interval before the others may evict it. */
  get hasLease(): boolean {
    return performance.now() - this.renewalTime < STREAM_TIMING.leaseMs - STREAM_TIMING.heartbeatMs;
  }

  /** Schedules a write. Requests made while one is in flight share the next. */
  requestCommit(): void {
    this.isDirty = true;
    this.changed.notify();
  }

  /** Schedules a write for finished calls. Under load it shares the write that claims the next messages. */
  requestAcknowledge(): void {
    const delayMs = this.renewalTime + ACKNOWLEDGE_INTERVAL_MS - performance.now();
    if (delayMs <= 0 || this.partitions.some(({ isReleasing }) => isReleasing)) this.requestCommit();
    else this.acknowledgeTimer ??= setTimeout(() => this.requestCommit(), delayMs);
  }

  /** Releases each partition as its call ends, then leaves the group, which ends `run`. */
  leave(): void {
    this.isLeaving = true;
    for (const partition of this.partitions) partition.isReleasing = partition.isOwned;
    this.requestCommit();
  }

  /** Ends `run` without leaving. The other members evict this one when its lease expires. */
  stop(): void {
    this.isStopped = true;
    this.changed.notify();
  }

  /**
   * Call while the document cannot be written. Stops a leaving member that has no running call, if it has no progress or
   * claim to write or if its lease has expired. Returns whether it has stopped.
   */
  stopIfIdle(): boolean {
    const { partitions, uncommittedCount, context } = this;
    if (this.isStopped) return true;
    if (!this.isLeaving || partitions.some(({ isBusy }) => isBusy)) return false;
    const hasChanges = uncommittedCount > 0 || partitions.some(({ bufferedCount }) => bufferedCount > 0);
    if (hasChanges && performance.now() - this.renewalTime <= STREAM_TIMING.leaseMs) return false;
    this.stop();
    if (uncommittedCount > 0) {
      const member = `This member of group '${this.group}' of stream '${context.name}'`;
      const message = `${member} left without storing ${uncommittedCount} acknowledgements; those messages may be delivered again`;
      context.report(new HotrailError('ERR_STREAM_LEASE_LOST', message));
    }
    return true;
  }

  /** Resolves when the member has left or stopped, and rejects if the stream or the group is deleted. */
  async run(): Promise<void> {
    const { heartbeatMs, leaseMs } = STREAM_TIMING;
    let failureCount = 0;
    let writeCount = 0;
    while (!this.isStopped) {
      try {
        const outcome = await this.commit();
        failureCount = 0;
        if (outcome === 'left') return;
        if (outcome === 'conflict') continue;
        await this.yieldToOtherMembers(++writeCount);
        if (!this.isDirty)
          await this.waitForChange(Math.min(heartbeatMs, this.isBelowQuota ? REBALANCE_POLL_MS : Infinity));
      } catch (error) {
        if (this.isStopped) return;
        if (isStreamError(error, 'ERR_STREAM_DELETED')) throw error;
        if (failureCount++ === 0) this.context.report(error);
        // Once its lease has expired, a member has no partitions left to release.
        if (performance.now() - this.renewalTime > leaseMs && this.stopIfIdle()) return;
        await this.waitForChange(getBackoffDelay(STORAGE_BACKOFF, failureCount));
      }
    }
  }

  /**
   * The member that wrote last needs one round trip for its next write, and any other needs two. Without pauses, a busy
   * member would therefore keep the others from joining and from renewing their leases.
   */
  private async yieldToOtherMembers(writeCount: number): Promise<void> {
    if (this.isLeaving) return;
    const isOtherLate = this.observations.values().some(({ silentMs }) => silentMs > STREAM_TIMING.leaseMs / 2);
    if (isOtherLate) return sleep(Math.min(MAX_PAUSE_MS, STREAM_TIMING.heartbeatMs));
    if (writeCount % WRITES_PER_PAUSE !== 0) return;
    const now = performance.now();
    if (this.observations.size === 0 && now - this.lastPauseTime < SOLE_MEMBER_PAUSE_INTERVAL_MS) return;
    this.lastPauseTime = now;
    await sleep(Math.min(MAX_PAUSE_MS, MIN_PAUSE_MS + 3 * (now - this.renewalTime)));
  }

  private async waitForChange(timeoutMs: number): Promise<void> {
    if (!this.isStopped) await this.changed.wait(timeoutMs);
  }

  /** Writes the document once, unless another member wrote first. */
  private async commit(): Promise<'written' | 'conflict' | 'left'> {
    const { log, name } = this.context;
    const document = this.document ?? (await readGroup(log, name, this.group));
    this.document = undefined;
    if (document?.state.id !== this.groupId) {
      throw new StreamError('ERR_STREAM_DELETED', name, `Group '${this.group}' of stream '${name}' was deleted`);
    }
    const { state } = document;
    const { uncommittedCount } = this;
    const startTime = performance.now();
    this.isDirty = false;
    clearTimeout(this.acknowledgeTimer);
    this.acknowledgeTimer = undefined;
    this.adoptChanges(state);
    this.evictSilentMembers(state, startTime);
    this.writeMember(state);
    this.writePartitions(state);
    const hasLeft = this.isLeaving && state.partitions.every(({ owner }) => owner !== this.id);
    if (hasLeft) state.members = state.members.filter(({ id }) => id !== this.id);
    const revision = await log.writeDocument(this.group, JSON.stringify(state), document.revision);
    if (revision === undefined) return 'conflict';
    this.document = { state, revision };
    this.renewalTime = startTime;
    this.uncommittedCount -= uncommittedCount;
    this.hasJoined = true;
    this.confirmPartitions(state);
    this.onCommit();
    return hasLeft ? 'left' : 'written';
  }

  /** Applies what others have done to this member: eviction, a reset, or retention that skipped messages. */
  private adoptChanges(state: GroupState): void {
    if (this.hasJoined && !this.isLeaving && !state.members.some(({ id }) => id === this.id)) {
      const member = `This member of group '${this.group}' of stream '${this.context.name}'`;
      const message = `${member} was silent for ${STREAM_TIMING.leaseMs} ms and lost its partitions; it is joining again`;
      this.context.report(new HotrailError('ERR_STREAM_LEASE_LOST', message));
      this.id = randomUUID();
      this.hasJoined = false;
      this.counters.retries = this.counters.deadLetters = 0;
    }
    for (const partition of this.partitions) {
      if (!partition.isOwned) continue;
      const { owner, next } = state.partitions[partition.index];
      const wasMoved = state.epoch !== this.epoch || compareOffsets(next, partition.next) > 0;
      if (owner !== this.id || wasMoved) partition.revoke();
    }
    this.epoch = state.epoch;
  }

  private evictSilentMembers(state: GroupState, now: number): void {
    // Time during which this member could not read the document says nothing about the others.
    const elapsedMs = Math.min(now - this.observationTime, 2 * STREAM_TIMING.heartbeatMs);
    const previous = this.observations;
    this.observationTime = now;
    this.observations = new Map();
    for (const { id, session, heartbeat } of state.members) {
      if (id === this.id) continue;
      const observation = previous.get(id);
      const silentMs = observation?.heartbeat === heartbeat ? observation.silentMs + elapsedMs : 0;
      this.observations.set(id, { heartbeat, silentMs });
      if (silentMs >= STREAM_TIMING.leaseMs || session !== this.context.log.exclusiveSession) evictMember(state, id);
    }
  }

  private writeMember(state: GroupState): void {
    const { id, counters, lastError } = this;
    let member = state.members.find((candidate) => candidate.id === id);
    if (member === undefined) {
      if (this.isLeaving) return;
      member = { id, session: this.context.log.exclusiveSession, heartbeat: 0, retries: 0, deadLetters: 0 };
      state.members.push(member);
    }
    state.retries += counters.retries - member.retries;
    state.deadLetters += counters.deadLetters - member.deadLetters;
    Object.assign(member, counters, { heartbeat: Date.now() });
    if (lastError && lastError.time >= (state.lastError?.time ?? 0)) state.lastError = lastError;
  }

  private writePartitions(state: GroupState): void {
    const quota = this.isLeaving ? 0 : getQuota(state, this.id);
    let keptCount = 0;
    for (const partition of this.partitions) {
      const stored = state.partitions[partition.index];
      if (stored.owner !== this.id) continue;
      const isKept = !partition.isReleasing && keptCount < quota;
      if (isKept) keptCount++;
      else partition.isReleasing = true;
      const owner = isKept || partition.isBusy ? this.id : null;
      state.partitions[partition.index] = partition.isOwned ? partition.getState(owner) : { ...stored, owner };
    }
    for (const { index, isReleasing } of this.partitions) {
      if (keptCount === quota || isReleasing || state.partitions[index].owner !== null) continue;
      state.partitions[index] = { ...state.partitions[index], owner: this.id };
      keptCount++;
    }
    this.isBelowQuota = keptCount < quota;
  }

  private confirmPartitions(state: GroupState): void {
    for (const partition of this.partitions) {
      const stored = state.partitions[partition.index];
      if (stored.owner !== this.id) partition.revoke();
      else if (partition.isOwned) partition.confirm(stored);
      else if (!partition.isReleasing && !this.isLeaving) partition.assign(stored);
    }
  }
}
