import {
  checkChoice,
  checkInteger,
  checkKeys,
  checkOptional,
  checkSignal,
  createArgumentError,
} from '../../common/validation.js';
import { checkOptionalName } from '../named-counters.js';
import { DEFAULT_MAX_QUEUED, DEFAULT_MAX_QUEUED_BYTES, PACED_QUEUE_LENGTH } from '../queue-limits.js';
import { type BatchOptions, type BatchSettings, parseBatchOptions } from './batch-options.js';

const POLICIES = ['error', 'drop-oldest', 'latest'] as const;
export type OverflowPolicy = (typeof POLICIES)[number];

export interface SubscribeOptions {
  /** Identifies the subscription in metrics, errors and spans. */
  name?: string;
  /** Ends the subscription. */
  signal?: AbortSignal;
  /**
   * The retained values to deliver before live messages. By default, the last value of each declared topic. `true` adds
   * undeclared topics, a number replays that many values of each topic, oldest first, and `false` replays nothing.
   */
  replay?: boolean | number;
  /** Receives only messages that are published on this node. */
  local?: boolean;
  /**
   * The policy of a full queue. `'error'` (the default) drops new messages and reports an error, `'drop-oldest'` drops
   * the oldest, and `'latest'` queues only the newest value of each topic.
   */
  overflow?: OverflowPolicy;
  /** The maximum number of queued messages. Default 1,048,576 under `'error'`, otherwise 65,536. */
  maxQueued?: number;
  /** The approximate maximum size of the queued messages. Default 64 MiB. */
  maxQueuedBytes?: number;
  /** Delivers arrays of messages. */
  batch?: BatchOptions;
}

export interface HandlerOptions extends SubscribeOptions {
  /** The maximum number of concurrent calls of an async handler. Default 1, which preserves order. */
  concurrency?: number;
}

export type SubscriptionSettings = Readonly<
  Required<Omit<HandlerOptions, 'name' | 'signal' | 'replay' | 'batch'>> &
    Pick<HandlerOptions, 'name' | 'signal' | 'replay'> & { batch: BatchSettings | undefined }
>;

export const ITERATOR_KEYS = ['name', 'signal', 'replay', 'local', 'overflow', 'maxQueued', 'maxQueuedBytes', 'batch'];
export const HANDLER_KEYS = [...ITERATOR_KEYS, 'concurrency'];

function createSettings(options: HandlerOptions): SubscriptionSettings {
  const { signal, replay, local = false, overflow = 'error', concurrency = 1 } = options;
  const { maxQueued = overflow === 'error' ? DEFAULT_MAX_QUEUED : PACED_QUEUE_LENGTH } = options;
  const { maxQueuedBytes = DEFAULT_MAX_QUEUED_BYTES } = options;
  checkSignal(signal);
  checkOptional('local', local, 'boolean');
  if (typeof replay === 'number' && replay !== Infinity) checkInteger('replay', replay, 0);
  else if (replay !== undefined && replay !== Infinity && typeof replay !== 'boolean') {
    throw createArgumentError('replay', 'true, false or a number of values', replay);
  }
  return {
    name: checkOptionalName(options.name),
    signal,
    replay,
    local,
    overflow: checkChoice('overflow', overflow, POLICIES),
    concurrency: checkInteger('concurrency', concurrency, 1),
    maxQueued: checkInteger('maxQueued', maxQueued, 1),
    maxQueuedBytes: checkInteger('maxQueuedBytes', maxQueuedBytes, 1),
    batch: parseBatchOptions(options.batch),
  };
}

const DEFAULTS = createSettings({});

/** `keys` lists the options that this kind of subscription accepts. */
export function parseSubscribeOptions(owner: string, options: unknown, keys: readonly string[]): SubscriptionSettings {
  if (options === undefined) return DEFAULTS;
  checkKeys(owner, options, keys);
  return createSettings(options as HandlerOptions);
}
