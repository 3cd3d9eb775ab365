import { HotrailError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';

interface SubscriptionIdentity {
  readonly pattern: string;
  readonly name?: string;
}

/** Formats a subscription for an error message, as `'audit' ('order.*')`, or without a name as `'order.*'`. */
export const describeSubscription = ({ pattern, name }: SubscriptionIdentity): string =>
  name === undefined ? describeValue(pattern) : `${describeValue(name)} (${describeValue(pattern)})`;

/** A bounded queue was full, and messages were dropped. */
export class OverflowError extends HotrailError {
  constructor(message: string) {
    super('ERR_OVERFLOW', message);
  }
}

/** The router is between `stop()` and `start()`. */
export class StoppedError extends HotrailError {
  constructor() {
    super('ERR_STOPPED', 'The router is stopped; call start() before sending');
  }
}

/** An operation did not complete within its timeout. */
export class TimeoutError extends HotrailError {
  constructor(message: string) {
    super('ERR_TIMEOUT', message);
  }
}

const formatCounts = (counts: Record<string, number>): string =>
  Object.entries(counts)
    .map(([name, count]) => `${name}: ${count}`)
    .join(', ') || 'none counted';

const MAX_LISTED_PATTERNS = 10;

/** `flush()` reached its timeout. Nothing was dropped, and a later flush waits again. */
export class FlushTimeoutError extends TimeoutError {
  /** The patterns of the subscriptions that it was waiting for, followed by those that their handlers were waiting for. */
  readonly subscriptions: readonly string[];
  /** The names of those subscriptions that have one. */
  readonly subscriptionNames: readonly string[];
  /** The name of the producer that was flushed, if the user gave it one. */
  readonly producerName: string | undefined;

  constructor(
    timeout: number,
    subscriptions: SubscriptionIdentity[],
    unfinished: Record<string, number>,
    producerName?: string,
  ) {
    const owner = producerName === undefined ? '' : ` of the producer ${describeValue(producerName)}`;
    const patterns = subscriptions.slice(0, MAX_LISTED_PATTERNS).map(describeSubscription).join(', ');
    const cause =
      patterns === '' ? '' : `, waiting for the subscription${subscriptions.length > 1 ? 's' : ''} ${patterns}`;
    super(`flush()${owner} timed out after ${timeout} ms${cause} (unfinished: ${formatCounts(unfinished)})`);
    this.name = 'TimeoutError';
    this.subscriptions = subscriptions.map(({ pattern }) => pattern);
    this.subscriptionNames = subscriptions.flatMap(({ name }) => name ?? []);
    this.producerName = producerName;
  }
}

/** `close()` reached its timeout. The router is closed regardless. */
export class AbandonedError extends TimeoutError {
  /** The number of unfinished messages or calls, by component. An adapter or producer that did not stop counts as 1. */
  readonly abandoned: Readonly<Record<string, number>>;

  constructor(timeout: number, abandoned: Record<string, number>) {
    super(`close() timed out after ${timeout} ms and abandoned unfinished work (${formatCounts(abandoned)})`);
    this.abandoned = abandoned;
  }
}
