import { setTimeout } from 'node:timers/promises';
import { noop } from '../common/deferred.js';
import { isStreamError } from '../transports/stream-log.js';

export interface BackoffRange {
  readonly minDelay: number;
  readonly maxDelay: number;
}

/** The range for retrying an operation of the log. */
export const STORAGE_BACKOFF: BackoffRange = { minDelay: 25, maxDelay: 500 };

/** Returns the milliseconds to wait after `failureCount` consecutive failures: exponential, with jitter. */
export function getBackoffDelay({ minDelay, maxDelay }: BackoffRange, failureCount: number): number {
  const upper = Math.min(maxDelay, minDelay * 2 ** Math.min(failureCount, 40));
  const lower = Math.max(minDelay, upper / 2);
  return lower + Math.random() * (upper - lower);
}

/** Repeats `action` while it rejects with `ERR_STREAM_UNAVAILABLE`, and reports the first such error. */
export async function retryWhileUnavailable<Result>(
  action: () => Promise<Result>,
  report: (error: Error) => void,
  signal: AbortSignal,
): Promise<Result> {
  for (let failureCount = 1; ; failureCount++) {
    signal.throwIfAborted();
    try {
      return await action();
    } catch (error) {
      if (!isStreamError(error, 'ERR_STREAM_UNAVAILABLE')) throw error;
      if (failureCount === 1 && !signal.aborted) report(error);
      await setTimeout(getBackoffDelay(STORAGE_BACKOFF, failureCount), undefined, { signal }).catch(noop);
    }
  }
}
