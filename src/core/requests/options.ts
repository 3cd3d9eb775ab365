import { checkSerializerName, type SerializerName } from '../../codec/vyra/serializers.js';
import { ArgumentError } from '../../common/errors.js';
import {
  checkInteger,
  checkKeys,
  checkName,
  checkOptional,
  checkSignal,
  MAX_TIMER_MS,
} from '../../common/validation.js';
import type { Headers } from '../message.js';
import { DEFAULT_MAX_QUEUED_BYTES } from '../queue-limits.js';

export type CallKind = 'request' | 'broadcast' | 'gather' | 'send';

export interface CallOptions {
  /** Milliseconds. Default: the router's `requestTimeout`, or 1,000 for `gather`. */
  timeout?: number;
  signal?: AbortSignal;
  /** Selects among the target's handlers. Java nodes need the type name that they registered. */
  type?: string;
  headers?: Headers;
  /** Overrides the router's wire format for this call. */
  serializer?: SerializerName;
}

export interface RequestOptions extends CallOptions {
  /** Resolves to a `Reply`, which includes the source and headers, instead of the value alone. */
  details?: boolean;
  /** For a terminal: the number of nodes to call. The first reply settles the call. Default 1. */
  responders?: number;
}

export interface HandleOptions {
  /** The maximum number of requests in flight. Default 256. */
  concurrency?: number;
  /** Accepts only requests of this type. By default it accepts every type that has no handler of its own. */
  type?: string;
  /** The `messageType` of its replies to Java nodes. Default `answer`. */
  answerType?: string;
  /** The maximum number of requests that are queued in this process instead of at a broker. Default 65,536. */
  maxQueued?: number;
  /** The approximate maximum size of those requests. Default 64 MiB. */
  maxQueuedBytes?: number;
  /** Redelivers a request whose lease expires, up to this many attempts or `Infinity`. `true` means 3. */
  redeliver?: boolean | number;
}

export interface HandleSettings extends Readonly<Required<Omit<HandleOptions, 'type' | 'redeliver'>>> {
  readonly type: string | undefined;
  /** 0 when requests are never redelivered. */
  readonly maxAttempts: number;
}

const DEFAULT_MAX_ATTEMPTS = 3;
export const DEFAULT_MAX_QUEUED = 65_536;
export const HANDLE_KEYS = ['concurrency', 'type', 'answerType', 'maxQueued', 'maxQueuedBytes', 'redeliver'];
const COMMON_KEYS = ['timeout', 'signal', 'type', 'headers', 'serializer'];
const CALL_KEYS: Record<CallKind, string[]> = {
  request: [...COMMON_KEYS, 'details', 'responders'],
  broadcast: [...COMMON_KEYS, 'details'],
  gather: COMMON_KEYS,
  send: COMMON_KEYS,
};

export function checkCallOptions(kind: CallKind, options: RequestOptions): void {
  checkKeys(kind, options, CALL_KEYS[kind]);
  if (options.timeout !== undefined) checkInteger('timeout', options.timeout, 1, MAX_TIMER_MS);
  if (options.responders !== undefined) checkInteger('responders', options.responders, 1);
  if (options.type !== undefined) checkName('type', options.type);
  checkOptional('details', options.details, 'boolean');
  checkSerializerName(options.serializer);
  checkSignal(options.signal);
}

function parseMaxAttempts(redeliver: boolean | number): number {
  if (typeof redeliver === 'boolean') return redeliver ? DEFAULT_MAX_ATTEMPTS : 0;
  return redeliver === Infinity ? redeliver : checkInteger('redeliver', redeliver, 2);
}

/** `keys` lists the options that this kind of handler accepts. */
export function parseHandleOptions(options: HandleOptions, keys: readonly string[]): HandleSettings {
  checkKeys('handle', options, keys);
  const { concurrency = 256, type, answerType = 'answer', redeliver = false } = options;
  const { maxQueued = DEFAULT_MAX_QUEUED, maxQueuedBytes = DEFAULT_MAX_QUEUED_BYTES } = options;
  if (answerType === 'vyra.error') throw new ArgumentError('The answerType vyra.error is reserved for errors');
  return {
    concurrency: checkInteger('concurrency', concurrency, 1),
    type: type === undefined ? undefined : checkName('type', type),
    answerType: checkName('answerType', answerType),
    maxQueued: checkInteger('maxQueued', maxQueued, 0),
    maxQueuedBytes: checkInteger('maxQueuedBytes', maxQueuedBytes, 1),
    maxAttempts: parseMaxAttempts(redeliver),
  };
}
