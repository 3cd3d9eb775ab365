import { ErrorThrottle } from '../../common/error-throttle.js';
import { LimitError } from '../../common/errors.js';
import type { MetricDescriptors } from '../../common/metrics.js';
import {
  AutoRouterError,
  FAILURE_DESCRIPTIONS,
  type Failure,
  MalformedMessageError,
  UndeliverableError,
} from './errors.js';
import type { Problem } from './protocol/problems.js';

const UNDELIVERED_ENTRIES = Object.keys(FAILURE_DESCRIPTIONS).map((reason) => [reason, 0]);

class Counters {
  /** Valid messages read from the router's FIFO and from links. */
  received = 0;
  /** Messages queued for a client or a link. One that is later lost is also counted in `undelivered`. */
  forwarded = 0;
  /** Rejected input, by the protocol rule that it violates. */
  malformed: Partial<Record<Problem, number>> = {};
  undelivered: Record<Failure, number> = Object.fromEntries(UNDELIVERED_ENTRIES);
  /** `%TARGET` notices sent. */
  bounced = 0;
  /** Calls to the router that failed or named an unknown method. */
  failedCalls = 0;
  /** Publications that were not sent to a subscribed client, because the value is too large or not serializable. */
  unsendable = 0;
  /** Replies to the router that match no pending query. */
  strayReplies = 0;
  /** Notices that a message from the router was undeliverable or rejected. */
  notices = 0;
  /** Times that a client or link had the largest queue when `maxTotalBytes` was exceeded. */
  evictions = 0;
  dials = 0;
  brokenLinks = 0;
  refusedConnections = 0;
}

export interface AutoRouterStats extends Counters {
  clients: number;
  /** Clients that have reached `idleTimeout` and still have their FIFO open. */
  idleClients: number;
  subscriptions: number;
  links: number;
  /** Bytes queued for clients, links and flushes, excluding those in FIFO and socket buffers. */
  queuedBytes: number;
  /** Requests from clients, and queries to clients, that have no reply yet. */
  pending: number;
}

export const AUTOROUTER_METRICS: MetricDescriptors<AutoRouterStats> = {
  received: 'counter',
  forwarded: 'counter',
  malformed: ['reason', 'loss'],
  undelivered: ['reason', 'loss'],
  bounced: 'counter',
  failedCalls: 'counter',
  unsendable: 'loss',
  strayReplies: 'counter',
  notices: 'counter',
  evictions: 'counter',
  dials: 'counter',
  brokenLinks: 'counter',
  refusedConnections: 'counter',
  clients: 'gauge',
  idleClients: 'gauge',
  subscriptions: 'gauge',
  links: 'gauge',
  queuedBytes: 'gauge',
  pending: 'gauge',
};

/** Limits calls to `onError`, because clients can cause errors at any rate. */
const MAX_REPORTS_PER_SECOND = 20;

/** The AutoRouter's counters, and its rate-limited error reporting. */
export class AutoRouterMetrics {
  readonly counters = new Counters();
  private readonly throttle = new ErrorThrottle({ maxPerInterval: MAX_REPORTS_PER_SECOND });
  private intervalTimer: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly onError: (error: unknown) => void) {}

  /** Calls `createError` only if the error will be reported. */
  report(createError: () => unknown): void {
    this.intervalTimer ??= setTimeout(() => this.reportSuppressed(), 1000).unref();
    // Each call passes a new closure, so no two errors share a key.
    if (this.throttle.allow(createError)) this.onError(createError());
  }

  recordMalformed(problem: Problem, text: string, source: string): void {
    this.counters.malformed[problem] = (this.counters.malformed[problem] ?? 0) + 1;
    this.report(() => new MalformedMessageError(problem, text, source));
  }

  /** Counts and reports a message that was dropped without a bounce. */
  recordDropped(reason: Failure, target: string): void {
    this.counters.undelivered[reason]++;
    this.report(() => new UndeliverableError(reason, target));
  }

  recordEviction(owner: string, maxTotalBytes: number): void {
    this.counters.evictions++;
    const reason = `all queues together exceeded maxTotalBytes (${maxTotalBytes}), and its queue was the largest`;
    this.report(() => new LimitError('maxTotalBytes', `Evicted the ${owner}: ${reason}`));
  }

  /** Ends the current interval, and reports the number of suppressed errors, if any. */
  reportSuppressed(): void {
    const suppressedCount = this.throttle.reset();
    clearTimeout(this.intervalTimer);
    this.intervalTimer = undefined;
    if (suppressedCount > 0)
      this.onError(new AutoRouterError(`${suppressedCount} more errors in one second; see stats()`));
  }
}
