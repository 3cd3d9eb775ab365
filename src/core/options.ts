import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { type AddressLimits, createSyntax, LIMIT_KEYS, type Syntax } from '../address/syntax.js';
import { ArgumentError } from '../common/errors.js';
import {
  checkInteger,
  checkName,
  checkOptional,
  describeValue,
  isDictionary,
  MAX_TIMER_MS,
} from '../common/validation.js';
import type { Sender } from './message.js';
import { DEFAULT_MAX_QUEUED, DEFAULT_MAX_QUEUED_BYTES } from './queue-limits.js';
import { createReporter, type ErrorListener, type Report } from './reporter.js';
import type { Meta } from './retention/meta.js';

export interface CoreOptions extends AddressLimits {
  /** The name of this instance. It need not be unique. */
  name?: string;
  description?: string;
  /** Unique among nodes. Default: a random UUID. */
  nodeId?: string;
  /** The directory for persistent topics. */
  store?: string;
  /** Meta to declare at startup. A key may be a pattern: an exact key takes precedence, then the first match. */
  topics?: Readonly<Record<string, Meta>>;
  /** 0 disables the last value that undeclared topics retain by default. */
  retain?: 0 | 1;
  /** The maximum number of undeclared topics that retain their last value. Default 65,536. */
  maxLastValues?: number;
  /** The approximate maximum size of those values. Default 64 MiB. */
  maxLastValueBytes?: number;
  /** The maximum size of a value that is encoded for history, disk, threads or a broker. Default 8 MiB. */
  maxMessageBytes?: number;
  /** The maximum number of queued messages that were published during a delivery. Default 1,048,576. */
  maxNested?: number;
  /** The approximate maximum size of those messages. Default 64 MiB. */
  maxNestedBytes?: number;
  /** The default `timeout` of a call, in milliseconds. Default 30,000. */
  requestTimeout?: number;
  /** The maximum number of calls that await a reply. Default 65,536. */
  maxPendingCalls?: number;
  /** Receives errors from handlers, and all others that have no caller to throw to. Default: log to stderr. */
  onError?: ErrorListener;
}

/** The validated options, with defaults applied. */
export interface Settings {
  readonly instance: Sender;
  /** The `sender` of messages from `router.publish`: `instance` if it has a name. */
  readonly sender: Sender | undefined;
  readonly limits: Syntax;
  readonly store: string | undefined;
  readonly topics: Readonly<Record<string, Meta>>;
  readonly retain: number;
  readonly maxLastValues: number;
  readonly maxLastValueBytes: number;
  readonly maxMessageBytes: number;
  readonly maxNested: number;
  readonly maxNestedBytes: number;
  readonly requestTimeout: number;
  readonly maxPendingCalls: number;
  readonly report: Report;
  /** Called by `report` before `onError`. They must not throw. */
  readonly errorObservers: Set<Report>;
}

export const CORE_KEYS = [
  'name',
  'description',
  'nodeId',
  'store',
  'topics',
  'retain',
  'maxLastValues',
  'maxLastValueBytes',
  'maxMessageBytes',
  'maxNested',
  'maxNestedBytes',
  'requestTimeout',
  'maxPendingCalls',
  'onError',
  ...LIMIT_KEYS,
];

export function parseCoreOptions(options: CoreOptions): Settings {
  const { name = '', description = '', nodeId = randomUUID(), store, topics = {}, retain = 1, onError } = options;
  const { maxLastValues = 65_536, maxLastValueBytes = 64 << 20, maxMessageBytes = 8 << 20 } = options;
  const { maxNested = DEFAULT_MAX_QUEUED, maxNestedBytes = DEFAULT_MAX_QUEUED_BYTES } = options;
  const { requestTimeout = 30_000, maxPendingCalls = 65_536 } = options;
  checkOptional('name', name, 'string');
  checkOptional('description', description, 'string');
  checkOptional('onError', onError, 'function');
  if (retain !== 0 && retain !== 1) {
    const hint = "for history, declare it: topics: { '*': { retain: N } }";
    throw new ArgumentError(`The router's retain must be 0 or 1, not ${describeValue(retain)}; ${hint}`);
  }
  if (!isDictionary(topics)) {
    throw new ArgumentError(`topics must be a plain object of meta by topic or pattern, not ${describeValue(topics)}`);
  }
  const errorObservers = new Set<Report>();
  const callOnError = createReporter(onError);
  const instance = Object.freeze({ name, description, nodeId: checkName('nodeId', nodeId) });
  return {
    instance,
    sender: name === '' ? undefined : instance,
    limits: createSyntax(options),
    store: store === undefined ? undefined : resolve(checkName('store', store)),
    topics,
    retain,
    maxLastValues: checkInteger('maxLastValues', maxLastValues, 1, 2 ** 24),
    maxLastValueBytes: checkInteger('maxLastValueBytes', maxLastValueBytes, 0),
    maxMessageBytes: checkInteger('maxMessageBytes', maxMessageBytes, 1, 2 ** 28),
    maxNested: checkInteger('maxNested', maxNested, 1),
    maxNestedBytes: checkInteger('maxNestedBytes', maxNestedBytes, 1),
    requestTimeout: checkInteger('requestTimeout', requestTimeout, 1, MAX_TIMER_MS),
    maxPendingCalls: checkInteger('maxPendingCalls', maxPendingCalls, 1, 2 ** 23),
    errorObservers,
    report(error, context) {
      for (const observer of errorObservers) observer(error, context);
      callOnError(error, context);
    },
  };
}
