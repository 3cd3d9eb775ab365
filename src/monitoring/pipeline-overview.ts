// The sources, named subscriptions and streams of the overview.

import type { GatewayView } from '../adapters/gateway/http-routes.js';
import { sum } from '../common/numbers.js';
import { getAdapterHost } from '../core/adapter-host.js';
import type { Router, RouterStats } from '../core/public.js';
import { getIdentifier, WITHHELD_MESSAGE } from './error-incident.js';
import { truncateText } from './incident-log.js';
import type { GroupOverview, SourceOverview, StreamOverview, SubscriptionOverview } from './overview-types.js';
import type { MetricSample } from './samples.js';

const MAX_GROUPS_PER_STREAM = 20;

/** The counters of an adapter that publishes. One that reads UDP has `events`, which includes the unpublished ones. */
interface SourceStats {
  published: number;
  events?: number;
  channels?: number;
  waiting?: number;
  pending?: number;
}

const getSourceAdapters = ({ doors }: RouterStats): [string, SourceStats][] =>
  Object.entries(doors).filter((entry): entry is [string, SourceStats] => 'published' in entry[1]);

export const sumReceivedEvents = (stats: RouterStats): number =>
  sum(getSourceAdapters(stats).map(([, { events, published }]) => events ?? published));

/** The adapters that publish, then the named producers. */
export function listSources(stats: RouterStats, samples: MetricSample[]): SourceOverview[] {
  const sources: SourceOverview[] = [];
  for (const [name, { events, published, channels, waiting, pending }] of getSourceAdapters(stats)) {
    const lost = sum(
      samples.filter(({ kind, labels }) => kind === 'loss' && labels.door === name).map(({ value }) => value),
    );
    const total = events ?? published;
    // The LWES adapter exists even if no channel was ever opened.
    if (channels !== 0 || total + lost > 0) sources.push({ name, total, backlog: waiting ?? pending, lost });
  }
  for (const [name, { published, backpressured }] of Object.entries(stats.namedProducers)) {
    if (!Object.hasOwn(stats.doors, name)) sources.push({ name, total: published, backpressured });
  }
  return sources;
}

/** The largest backlog first. */
export function listSubscriptions({ namedSubscriptions }: RouterStats): SubscriptionOverview[] {
  const subscriptions = Object.entries(namedSubscriptions).map(([name, counters]) => ({ name, ...counters }));
  return subscriptions.sort((a, b) => b.queued - a.queued);
}

export function listStreams(
  router: Router,
  stats: RouterStats,
  gateway: GatewayView,
  maxCount: number,
): StreamOverview[] {
  function getLastError(stream: string, group: string, pattern: string): GroupOverview['lastError'] {
    const failure = getAdapterHost(router).getGroupFailure(stream, group);
    if (!failure) return undefined;
    const message = gateway.isPatternExposed(pattern) ? truncateText(failure.message) : WITHHELD_MESSAGE;
    return { time: failure.time, cause: `${getIdentifier(failure.code) ?? 'Error'}: ${message}` };
  }

  const streams = Object.entries(stats.streams ?? {}).slice(0, maxCount);
  return streams.map(([name, { messageCount, byteCount, maxBytes, appended, rejected, groups: statsByGroup }]) => {
    const entries = Object.entries(statsByGroup).sort(([, a], [, b]) => b.lag - a.lag);
    const groups = entries.slice(0, MAX_GROUPS_PER_STREAM).map(([group, { pattern, ...counters }]) => {
      return { name: group, ...counters, lastError: getLastError(name, group, pattern) };
    });
    return { name, messageCount, byteCount, maxBytes, appended, rejected, groupCount: entries.length, groups };
  });
}
