import type { MetricDescriptors } from '../../common/metrics.js';

/** Each message that a listener tries to publish is counted in exactly one of these. They never decrease. */
export interface PublishCounts {
  /** Accepted by the router and by the listener's stream. Their own counters track it from there. */
  published: number;
  /** Rejected by the stream or the transport, or because the router was stopped. No subscription received it. */
  rejected: number;
  /** Matched no subscription or declared topic, and was not forwarded. */
  unwanted: number;
  /** Its name does not form a valid topic. */
  badNames: number;
}

export const PUBLISH_METRICS: MetricDescriptors<PublishCounts> = {
  published: 'counter',
  // The router's `dropped` already counts these as losses.
  rejected: 'counter',
  unwanted: 'counter',
  badNames: 'loss',
};
