import type { RangeSize, StreamLog } from '../transports/stream-log.js';
import { createCursors, type StreamContext, sumBy } from './context.js';
import { countMessagesFrom, listGroups } from './group/document.js';
import type { GroupFailure, GroupState } from './group/state.js';
import { STREAM_TIMING } from './timing.js';

export interface GroupInfo {
  pattern: string;
  /** Stored messages that the group has neither acknowledged nor skipped as not matching its pattern. */
  lag: number;
  /** Milliseconds since the oldest of those was appended, or 0. */
  oldestAge: number;
  /** Members that have renewed their lease in time. */
  memberCount: number;
  /** Failed calls. */
  retries: number;
  /** Messages moved to the dead-letter stream. */
  deadLetters: number;
  /** Messages that `overflow: 'drop-oldest'` deleted before the group acknowledged them. */
  missed: number;
  /** The latest failed call, in any member. */
  lastError: GroupFailure | undefined;
}

export interface StreamSize {
  messageCount: number;
  /** The stored bytes, which `maxBytes` limits. */
  byteCount: number;
  groups: Record<string, GroupInfo>;
}

function summarizeGroup(log: StreamLog, state: GroupState, sizes: RangeSize[]): GroupInfo {
  const { pattern, members, partitions, retries, deadLetters, missed, lastError } = state;
  const now = Date.now();
  const lags = sizes.map((size, partition) => countMessagesFrom(size, partitions[partition].next));
  const ages = sizes.map(({ first }, partition) => (first && lags[partition] > 0 ? now - first.appendTime : 0));
  const memberCount = members.filter(
    ({ session, heartbeat }) => session === log.exclusiveSession && now - heartbeat < STREAM_TIMING.leaseMs,
  ).length;
  const [lag, oldestAge] = [sumBy(lags, (count) => count), Math.max(0, ...ages)];
  return { pattern, lag, oldestAge, memberCount, retries, deadLetters, missed, lastError };
}

/** Reads the size of the stream and the progress of each group, without loading any record. */
export async function measureStream({ log, name }: StreamContext): Promise<StreamSize> {
  const states = await listGroups(log, name);
  const groups = Array.from(states, async ([group, state]) => {
    const sizes = await log.measure(createCursors(log, (partition) => state.partitions[partition].next[0]));
    return [group, summarizeGroup(log, state, sizes)] as const;
  });
  const [sizes, entries] = await Promise.all([log.measure(createCursors(log, () => 0)), Promise.all(groups)]);
  return {
    messageCount: sumBy(sizes, (size) => size.messageCount),
    byteCount: sumBy(sizes, (size) => size.byteCount),
    groups: Object.fromEntries(entries),
  };
}
