import type { Cursor, RangeSize } from '../transports/stream-log.js';
import type { StreamMetadata } from './config.js';
import { createCursors, type StreamContext, sumBy } from './context.js';
import { countMessagesFrom, listGroups, updateGroup } from './group/document.js';
import { resetPartitionState } from './group/state.js';

/** The share of a full stream that is deleted at once, so that the next appends do not each need a trim. */
const RECLAIMED_FRACTION = 0.1;

const sumBytes = (sizes: RangeSize[]): number => sumBy(sizes, (size) => size.byteCount);

/** Returns, for each partition, the position before which every group has acknowledged. With no group it is 0. */
async function getAcknowledgedPositions({ log, name }: StreamContext): Promise<Cursor[]> {
  const groups = [...(await listGroups(log, name)).values()];
  return createCursors(log, (partition) =>
    groups.length === 0 ? 0 : Math.min(...groups.map(({ partitions }) => partitions[partition].next[0])),
  );
}

const limitCursors = (cursors: Cursor[], position: number): Cursor[] =>
  cursors.map((cursor) => ({ ...cursor, position: Math.min(cursor.position, position) }));

/** Deletes the acknowledged messages that are older than `maxAge`. */
export async function deleteExpired(context: StreamContext, { maxAge }: StreamMetadata): Promise<void> {
  if (maxAge === Infinity) return;
  const position = await context.log.findPosition(Date.now() - maxAge);
  await context.log.trim(limitCursors(await getAcknowledgedPositions(context), position));
}

/** Returns cursors, none past `limits`, that delete the oldest records until about `targetBytes` remain. */
async function findCut(
  { log }: StreamContext,
  sizes: RangeSize[],
  limits: Cursor[],
  targetBytes: number,
): Promise<{ cursors: Cursor[]; remainingBytes: number }> {
  let low = Math.min(...sizes.map(({ first }) => first?.position ?? Infinity));
  let high = Math.max(...limits.map(({ position }) => position));
  let remainingBytes = sumBytes(await log.measure(limits));
  const toleranceBytes = (sumBytes(sizes) - targetBytes) / 2;
  while (high - low > 1 && remainingBytes < targetBytes - toleranceBytes) {
    const middle = low + Math.floor((high - low) / 2);
    const byteCount = sumBytes(await log.measure(limitCursors(limits, middle)));
    if (byteCount > targetBytes) low = middle;
    else [high, remainingBytes] = [middle, byteCount];
  }
  return { cursors: limitCursors(limits, high), remainingBytes };
}

/** Moves every group past `cursors`, and adds the messages that it had not acknowledged to its `missed`. */
async function skipGroups({ log, name }: StreamContext, cursors: Cursor[]): Promise<void> {
  for (const group of await log.listDocuments()) {
    await updateGroup(log, name, group, async (state) => {
      if (state === undefined) return undefined;
      const skipped = cursors.filter(({ partition, position }) => state.partitions[partition].next[0] < position);
      if (skipped.length === 0) return undefined;
      // Both ranges are measured in one call, so that a concurrent append is in both or in neither.
      const starts = skipped.map(({ partition }) => ({ partition, position: state.partitions[partition].next[0] }));
      const sizes = await log.measure([...starts, ...skipped]);
      for (const [index, { partition, position }] of skipped.entries()) {
        const { next, owner } = state.partitions[partition];
        state.missed += countMessagesFrom(sizes[index], next) - sizes[skipped.length + index].messageCount;
        state.partitions[partition] = resetPartitionState([position, 0], owner);
      }
      return state;
    });
  }
}

/** Deletes the oldest messages that the settings allow, to fit `neededBytes`. Returns whether it deleted any. */
export async function reclaimSpace(
  context: StreamContext,
  { overflow }: StreamMetadata,
  neededBytes: number,
): Promise<boolean> {
  const { log } = context;
  const sizes = await log.measure(createCursors(log, () => 0));
  const storedBytes = sumBytes(sizes);
  if (storedBytes === 0) return false;
  const targetBytes = Math.max(0, storedBytes - Math.max(neededBytes, storedBytes * RECLAIMED_FRACTION));
  let cut = await findCut(context, sizes, await getAcknowledgedPositions(context), targetBytes);
  if (cut.remainingBytes >= storedBytes) {
    // A stream well below `maxBytes` was rejected by a full disk or broker, which is no reason to drop messages.
    const isAtLimit = storedBytes + neededBytes > log.config.maxBytes * (1 - RECLAIMED_FRACTION);
    if (overflow !== 'drop-oldest' || !isAtLimit) return false;
    const end = await log.findPosition(Infinity);
    const endCursors = createCursors(log, () => end);
    cut = await findCut(context, sizes, endCursors, targetBytes);
    await skipGroups(context, cut.cursors);
  }
  await log.trim(cut.cursors);
  return true;
}
