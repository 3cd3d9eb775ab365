import { setTimeout } from 'node:timers/promises';
import { retryWhileUnavailable } from '../backoff.js';
import { createCursors, type StreamContext } from '../context.js';
import { readGroup } from './document.js';

const POLL_INTERVAL_MS = 100;

/** Resolves when the members of `group`, in any process, have acknowledged every record before `position`. */
export async function waitForGroupPosition(
  { log, name, report }: StreamContext,
  group: string,
  position: number,
  signal: AbortSignal,
): Promise<void> {
  async function hasReachedPosition(): Promise<boolean> {
    const state = (await readGroup(log, name, group))?.state;
    // The member reports a deleted group.
    if (state === undefined) return false;
    const sizes = await log.measure(createCursors(log, (partition) => state.partitions[partition].next[0]));
    return sizes.every(({ first }) => first === undefined || first.position >= position);
  }

  do await setTimeout(POLL_INTERVAL_MS, undefined, { signal });
  while (!(await retryWhileUnavailable(hasReachedPosition, report, signal)));
}
