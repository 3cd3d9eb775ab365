import type { MetricDescriptors } from '../../common/metrics.js';
import { REJECTION_STATUSES, type RejectionReason } from './errors.js';

export interface HttpStats {
  /** Requests that received 202. */
  accepted: number;
  /** Requests of which nothing was published, by reason. */
  rejected: Record<RejectionReason, number>;
  /** Requests that received 503 after some or all of their values had been accepted. */
  unconfirmed: number;
  /** Requests whose connection closed before the end of the body. */
  aborted: number;
  /** Values that were published. */
  published: number;
  /** Values that were not published, although earlier values of their request were. */
  abandoned: number;
  /** Requests in progress. */
  pending: number;
  /** Their share of `maxBufferedBytes`. */
  bufferedBytes: number;
}

export const HTTP_METRICS: MetricDescriptors<HttpStats> = {
  accepted: 'counter',
  // Not a loss: the sender receives the error.
  rejected: ['reason', 'counter'],
  unconfirmed: 'counter',
  aborted: 'counter',
  published: 'counter',
  abandoned: 'loss',
  pending: 'gauge',
  bufferedBytes: 'gauge',
};

export function createStats(): HttpStats {
  const rejectedEntries = Object.keys(REJECTION_STATUSES).map((reason) => [reason, 0]);
  return {
    accepted: 0,
    rejected: Object.fromEntries(rejectedEntries),
    unconfirmed: 0,
    aborted: 0,
    published: 0,
    abandoned: 0,
    pending: 0,
    bufferedBytes: 0,
  };
}
