import type { MetricDescriptors } from '../../common/metrics.js';
import { CHANNEL_METRICS, type ChannelCounts } from '../udp/channel.js';
import { PUBLISH_METRICS, type PublishCounts } from '../udp/publish-counts.js';

/** Each valid event of a listener's channel is counted in exactly one of these. They never decrease. */
export interface ListenerCounts extends PublishCounts {
  /** Did not pass the filters. */
  filtered: number;
  /** Dropped because a filter on a worker thread fell behind or failed. */
  unchecked: number;
}

/** `router.stats().doors.lwes`: totals since the router was created. */
export interface IngestStats extends ChannelCounts, ListenerCounts {
  /** The number of open sockets. */
  channels: number;
}

export const LWES_METRICS: MetricDescriptors<IngestStats> = {
  channels: 'gauge',
  ...CHANNEL_METRICS,
  ...PUBLISH_METRICS,
  filtered: 'counter',
  unchecked: 'loss',
};
