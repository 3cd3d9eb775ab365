import { parseMatcherOptions } from '../../address/matcher.js';
import { type AddressLimits, MAX_LIMIT, type Syntax } from '../../address/syntax.js';
import { checkInteger } from '../../common/validation.js';
import { QueueLimits } from '../../core/queue-limits.js';

export interface MQEmitterOptions extends AddressLimits {
  /** The maximum number of messages in flight; others are queued in order. Default 0, for no limit. */
  concurrency?: number;
  /** Whether `wildcardOne` matches an empty level. Default true. */
  matchEmptyLevels?: boolean;
  /** Default `/`. */
  separator?: string;
  /** The wildcard for exactly one level. Default `+`. */
  wildcardOne?: string;
  /** The wildcard for zero or more levels. Default `#`. */
  wildcardSome?: string;
  /** The maximum number of queued messages. Default 1,000,000. */
  maxQueued?: number;
  /** The maximum estimated memory of the queued messages. Default 256 MiB. */
  maxQueuedBytes?: number;
  /** The maximum length of a topic, in UTF-8 bytes. Default 16 MiB. */
  maxAddressBytes?: number;
  /** The maximum number of levels in a topic. Default 100. */
  maxAddressSegments?: number;
}

export interface Settings {
  concurrency: number;
  queueLimits: QueueLimits;
  syntax: Syntax;
}

/** As in mqemitter, a falsy value selects the default and unknown keys are ignored: callers pass broker options too. */
export function parseOptions(options: MQEmitterOptions): Settings {
  const { concurrency, matchEmptyLevels = true, maxQueued = 1_000_000, maxQueuedBytes = 256 << 20 } = options;
  return {
    concurrency: concurrency === Infinity ? 0 : checkInteger('concurrency', Number(concurrency || 0), 0),
    queueLimits: new QueueLimits(
      checkInteger('maxQueued', maxQueued, 0),
      checkInteger('maxQueuedBytes', maxQueuedBytes, 1),
    ),
    syntax: parseMatcherOptions({
      separator: options.separator || '/',
      one: options.wildcardOne || '+',
      many: options.wildcardSome || '#',
      oneMatchesEmpty: Boolean(matchEmptyLevels),
      terminals: false,
      // A broker passes its clients' topics unchecked, so accept every topic that mqemitter accepts.
      maxAddressBytes: options.maxAddressBytes ?? MAX_LIMIT,
      maxAddressSegments: options.maxAddressSegments ?? 100,
    }),
  };
}
