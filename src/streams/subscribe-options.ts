import { ArgumentError } from '../common/errors.js';
import { checkInteger, checkKeys, checkOptional, checkSignal, MAX_TIMER_MS } from '../common/validation.js';
import type { AppendTarget } from '../core/append-sink.js';
import { checkOptionalName } from '../core/named-counters.js';
import { type BatchOptions, parseBatchOptions } from '../core/subscriptions/batch-options.js';
import type { StreamThreadOptions } from '../core/worker-options.js';
import type { StreamContext } from './context.js';
import type { MemberSettings } from './group/member.js';
import { checkIdentifier } from './options.js';
import { checkStartPosition, type StartPosition } from './start-position.js';

export interface StreamRetryOptions {
  /** How often a message is delivered before it goes to `deadLetter`. Default: without end. */
  attempts?: number;
  /** The range of the exponential backoff, in milliseconds. Defaults 100 and 30,000. */
  minDelay?: number;
  maxDelay?: number;
}

export interface StreamSubscribeOptions {
  /** Each group gets every matching message, and its members share the partitions. */
  group: string;
  /** Identifies this member in metrics, errors and spans. */
  name?: string;
  /** Where the group starts, if this subscription creates it. Default `'start'`. */
  from?: StartPosition;
  /** If false, it gets only the messages stored when it starts, and ends when the group has acknowledged them. */
  follow?: boolean;
  /** Delivers arrays of messages. */
  batch?: BatchOptions;
  retry?: StreamRetryOptions;
  /** The stream for messages that have used up `retry.attempts`. */
  deadLetter?: AppendTarget;
  /** Ends the subscription, as `unsubscribe()` does. */
  signal?: AbortSignal;
}

export interface StreamHandlerOptions extends StreamSubscribeOptions {
  /** How many calls may run at once, each for other partitions. Default 1. */
  concurrency?: number;
}

export interface StreamWorkerOptions extends StreamSubscribeOptions, StreamThreadOptions {}

export const ITERATOR_KEYS = ['group', 'name', 'from', 'follow', 'batch', 'retry', 'deadLetter', 'signal'];
export const HANDLER_KEYS = [...ITERATOR_KEYS, 'concurrency'];
export const WORKER_KEYS = [...HANDLER_KEYS, 'worker', 'threads', 'data', 'resourceLimits'];

function parseRetry(retry: StreamRetryOptions): Pick<MemberSettings, 'retry' | 'maxAttempts'> {
  checkKeys('retry', retry, ['attempts', 'minDelay', 'maxDelay']);
  const { attempts = Infinity } = retry;
  if (retry.maxDelay !== undefined) checkInteger('retry.maxDelay', retry.maxDelay, 1, MAX_TIMER_MS);
  const { minDelay = Math.min(100, retry.maxDelay ?? Infinity) } = retry;
  checkInteger('retry.minDelay', minDelay, 1, retry.maxDelay ?? MAX_TIMER_MS);
  return {
    retry: { minDelay, maxDelay: retry.maxDelay ?? Math.max(30_000, minDelay) },
    maxAttempts: attempts === Infinity ? attempts : checkInteger('retry.attempts', attempts, 1),
  };
}

/** `keys` are the options that this kind of subscription takes. The caller resolves `deadLetter`. */
export function parseSubscribeOptions(
  context: StreamContext,
  options: StreamHandlerOptions,
  keys: readonly string[],
): Omit<MemberSettings, 'pattern' | 'appendDeadLetter'> {
  checkKeys('stream.subscribe', options, keys);
  const { group, from, follow = true, batch, retry = {}, deadLetter, concurrency = 1, signal } = options;
  checkSignal(signal);
  checkOptional('follow', follow, 'boolean');
  const retrySettings = parseRetry(retry);
  if ((retrySettings.maxAttempts === Infinity) !== (deadLetter === undefined)) {
    throw new ArgumentError('retry.attempts and deadLetter require each other, so that no message is discarded');
  }
  return {
    ...retrySettings,
    group: checkIdentifier('group', group),
    name: checkOptionalName(options.name),
    from: checkStartPosition(context, from),
    follow,
    batch: parseBatchOptions(batch),
    concurrency: checkInteger('concurrency', concurrency, 1),
  };
}
