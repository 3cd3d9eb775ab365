import type { GatewayView } from '../adapters/gateway/http-routes.js';
import type { EventDispatcher } from '../channels/lwes/event-dispatcher.js';
import { getLwesChannels, type LwesChannels } from '../channels/lwes/lwes-channels.js';
import type { Channel } from '../channels/udp/channel.js';
import { formatEndpoint } from '../common/endpoint.js';
import type { Router } from '../core/public.js';
import { getHealthResponse } from './health.js';
import { IncidentRecorder } from './incident-recorder.js';
import { describeLoss } from './loss-causes.js';
import { NameRates } from './name-rates.js';
import type { Overview } from './overview-types.js';
import { listSources, listStreams, listSubscriptions, sumReceivedEvents } from './pipeline-overview.js';
import { collectSamples, type MetricSample } from './samples.js';

const MAX_NAMES = 10;
/** The limit for each list of clients, sources, subscriptions and streams. */
const MAX_ROWS = 50;
const MAX_TERMINALS = 200;

/** Sums the loss counters by path and reason. */
function sumLosses(samples: Iterable<MetricSample>): Record<string, number> {
  const losses: Record<string, number> = {};
  for (const { path, labels, kind, value } of samples) {
    const key = path.concat(labels.reason ?? []).join('.');
    if (kind === 'loss' && value > 0) losses[key] = (losses[key] ?? 0) + value;
  }
  return losses;
}

/** Collects the data of the live page. */
export class DashboardCollector {
  private readonly lwesChannels: LwesChannels;
  private readonly incidents: IncidentRecorder;
  private readonly nameRates = new NameRates(() => this.getVisibleChannels().map(({ sink }) => sink));
  private readonly onListenerChange = (): void => this.nameRates.removeStaleListeners();
  private readonly startedAt = performance.now();

  constructor(
    private readonly router: Router,
    private readonly gateway: GatewayView,
  ) {
    this.lwesChannels = getLwesChannels(router);
    this.incidents = new IncidentRecorder(router, gateway);
    this.lwesChannels.listenerRegistry.observers.add(this.onListenerChange);
  }

  /** `pageLabel` is the label of the requesting page's own client, or empty if it has none. */
  getOverview(pageLabel: string | null): Overview {
    const { router, gateway } = this;
    const stats = router.stats();
    const terminals = router.terminals().filter(({ address }) => gateway.isTerminalVisible(address));
    const clients = Array.from(gateway.clients, (client) => {
      const { id, peer, label, source, sent, skipped, waiting, waitingBytes, closure } = client;
      return { id, peer, label, source, sent, skipped, waiting, waitingBytes, closeReason: closure?.reason };
    });
    const skipped = clients.findLast(({ label }) => label !== '' && label === pageLabel)?.skipped ?? 0;
    clients.sort((a, b) => b.waitingBytes - a.waitingBytes);
    const samples = Array.from(collectSamples(router, stats));
    const drops = sumLosses(samples);
    const sources = listSources(stats, samples);
    const subscriptions = listSubscriptions(stats);
    const health = getHealthResponse(router);
    return {
      name: router.name,
      engine: stats.engine,
      uptime: performance.now() - this.startedAt,
      warning: health.status === 503 ? String(health.body).trim() : undefined,
      received: sumReceivedEvents(stats),
      routed: stats.published + stats.received,
      sent: gateway.counters.sent,
      drops,
      dropCauses: Object.fromEntries(Object.keys(drops).map((path) => [path, describeLoss(path)])),
      unconfirmed: gateway.counters.unconfirmed,
      incidents: this.incidents.getIncidents(),
      sourceCount: sources.length,
      sources: sources.slice(0, MAX_ROWS),
      subscriptionCount: subscriptions.length,
      subscriptions: subscriptions.slice(0, MAX_ROWS),
      streamCount: Object.keys(stats.streams ?? {}).length,
      streams: listStreams(router, stats, gateway, MAX_ROWS),
      skipped,
      names: this.nameRates.getHighestRates(MAX_NAMES),
      channels: this.getVisibleChannels().map(({ ip, port }) => formatEndpoint(ip, port)),
      exposed: gateway.expose,
      clientCount: clients.length,
      clients: clients.slice(0, MAX_ROWS).sort((a, b) => a.id - b.id),
      maxClientBytes: gateway.maxClientBytes,
      terminalCount: terminals.length,
      terminals: terminals.slice(0, MAX_TERMINALS).map(({ name, standpoint, address, description, instance }) => {
        return { name, standpoint, address, description, node: instance.name || instance.nodeId };
      }),
    };
  }

  close(): void {
    this.lwesChannels.listenerRegistry.observers.delete(this.onListenerChange);
    this.nameRates.stop();
    this.incidents.close();
  }

  private getVisibleChannels(): Channel<EventDispatcher>[] {
    return this.lwesChannels.table.channels.filter((channel) => this.gateway.isChannelVisible(channel));
  }
}
