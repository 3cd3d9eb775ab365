import { CHANNEL_METRICS, type ChannelCounts } from '../../channels/udp/channel.js';
import { PUBLISH_METRICS, type PublishCounts } from '../../channels/udp/publish-counts.js';
import type { MetricDescriptors } from '../../common/metrics.js';

/** `router.stats().doors.udp`. `ChannelCounts` counts datagrams, and `PublishCounts` the messages decoded from them. */
export interface UdpStats extends ChannelCounts, PublishCounts {
  /** The effective socket buffer size. Linux caps the requested size, then doubles it for its own overhead. */
  socketBufferBytes: number;
}

export const UDP_METRICS: MetricDescriptors<UdpStats> = {
  ...CHANNEL_METRICS,
  ...PUBLISH_METRICS,
  socketBufferBytes: 'gauge',
};
