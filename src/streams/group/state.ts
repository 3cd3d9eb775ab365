// The stored state of a consumer group. It is one JSON document, which members change by compare-and-set.

import { randomUUID } from 'node:crypto';
import type { GroupFailure } from '../../core/stream-threads.js';
import { compareOffsets, type Offset } from '../offset.js';
import { STREAM_FORMAT_VERSION } from '../record.js';

/** A range that has used up its attempts is divided into this many parts, to find the messages that fail alone. */
const SPLIT_FACTOR = 16;

/** The failed deliveries of the messages before `end` that no earlier range covers. */
export interface FailedRange {
  readonly end: Offset;
  readonly attempts: number;
  /** How many messages to deliver at once after the last attempt. 0 means that the first message has failed alone. */
  readonly splitSize: number;
}

export interface PartitionState {
  readonly owner: string | null;
  /** The first unacknowledged message. */
  readonly next: Offset;
  /** The owner delivers only messages before this offset, so that a crash counts as an attempt for just those. */
  readonly claimed: Offset;
  /** How many messages are claimed, if the owner runs nothing else meanwhile; otherwise 0. */
  readonly isolatedCount: number;
  /** In increasing order of `end`, all after `next`. */
  readonly failures: readonly FailedRange[];
}

export interface GroupCounters {
  /** Failed calls. */
  retries: number;
  /** Messages moved to the dead-letter stream. */
  deadLetters: number;
}

/** The counters are the member's running totals, which make a repeated write add nothing to the group's. */
export interface MemberState extends GroupCounters {
  readonly id: string;
  /** See `StreamLog.exclusiveSession`. */
  readonly session?: string;
  /** Unix milliseconds of its last write. Leases depend only on this value changing, not on clocks agreeing. */
  heartbeat: number;
}

export type { GroupFailure };

export interface GroupState extends GroupCounters {
  readonly version: number;
  /** Distinguishes this group from earlier and later ones of the same name. */
  readonly id: string;
  readonly pattern: string;
  /** Incremented by each reset, which makes members discard what they have fetched. */
  epoch: number;
  /** In the order in which they joined. */
  members: MemberState[];
  partitions: PartitionState[];
  /** Messages that `overflow: 'drop-oldest'` deleted before this group acknowledged them. */
  missed: number;
  lastError?: GroupFailure;
}

export function resetPartitionState(next: Offset, owner: string | null): PartitionState {
  return { owner, next, claimed: next, isolatedCount: 0, failures: [] };
}

export function createGroupState(pattern: string, partitionCount: number, start: Offset): GroupState {
  const partitions = Array.from({ length: partitionCount }, () => resetPartitionState(start, null));
  const identity = { version: STREAM_FORMAT_VERSION, id: randomUUID(), pattern, epoch: 0 };
  return { ...identity, members: [], partitions, missed: 0, retries: 0, deadLetters: 0 };
}

/** Returns the `splitSize` of `messageCount` messages that failed with no others. */
export const getSplitSize = (messageCount: number): number =>
  messageCount === 1 ? 0 : Math.ceil(messageCount / SPLIT_FACTOR);

/** Returns `failures` with one more attempt for every message before `end`. */
export function addAttempt(failures: readonly FailedRange[], end: Offset, splitSize: number): FailedRange[] {
  const inner = failures.filter((range) => compareOffsets(range.end, end) < 0);
  const outer = failures.slice(inner.length);
  const attempts = (outer[0]?.attempts ?? 0) + 1;
  const same = outer[0] && compareOffsets(outer[0].end, end) === 0 ? outer.shift() : undefined;
  return [
    ...inner.map((range) => ({ ...range, attempts: range.attempts + 1 })),
    { end, attempts, splitSize: Math.min(splitSize, same?.splitSize ?? splitSize) },
    ...outer,
  ];
}

/** Removes a member that crashed or froze. The messages that it had claimed are charged one attempt. */
export function evictMember(state: GroupState, memberId: string): void {
  state.members = state.members.filter(({ id }) => id !== memberId);
  state.partitions = state.partitions.map((partition) => {
    const { owner, next, claimed, isolatedCount, failures } = partition;
    if (owner !== memberId) return partition;
    const splitSize = isolatedCount > 0 ? getSplitSize(isolatedCount) : Number.MAX_SAFE_INTEGER;
    const hasClaim = compareOffsets(claimed, next) > 0;
    return {
      ...resetPartitionState(next, null),
      failures: hasClaim ? addAttempt(failures, claimed, splitSize) : failures,
    };
  });
}

/** Returns how many partitions a member should own. Older members keep the remainder, so that few partitions move. */
export function getQuota({ members, partitions }: GroupState, memberId: string): number {
  const rank = members.findIndex(({ id }) => id === memberId);
  return Math.floor(partitions.length / members.length) + (rank < partitions.length % members.length ? 1 : 0);
}
