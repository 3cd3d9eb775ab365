import { Counter, Gauge, Registry } from 'prom-client';
import type { HttpResponse } from '../common/http/response.js';
import type { Router } from '../core/public.js';
import { collectSamples, type MetricSample } from './samples.js';

/** Bounds the labels whose values an application chooses, such as stream and group names. */
const MAX_SERIES_PER_METRIC = 256;

function getMetricName({ path, kind }: MetricSample): string {
  const snakeCase = path.join('_').replace(/[A-Z]/g, '_$&').replace(/\W/g, '_').toLowerCase();
  return `hotrail_${snakeCase}${kind === 'gauge' ? '' : '_total'}`;
}

/** Formats the stats of `router` as Prometheus text. Each scrape has its own registry, so there is no global state. */
export async function getMetricsResponse(router: Router): Promise<HttpResponse> {
  const stats = router.stats();
  const registry = new Registry();
  const addSample = (
    Kind: typeof Gauge | typeof Counter,
    name: string,
    help: string,
    value: number,
    labels = {},
  ): void => {
    const metric = registry.getSingleMetric(name) as Counter | undefined;
    (metric ?? new Kind({ name, help, labelNames: Object.keys(labels), registers: [registry] })).inc(labels, value);
  };
  const { user, system } = process.cpuUsage();
  addSample(Counter, 'process_cpu_seconds_total', 'User and system CPU time', (user + system) / 1e6);
  addSample(Gauge, 'process_resident_memory_bytes', 'Resident memory', process.memoryUsage.rss());
  addSample(Gauge, 'hotrail_info', 'Always 1', 1, { engine: stats.engine });
  if (stats.network) {
    const isConnected = stats.network.status === 'connected';
    addSample(Gauge, 'hotrail_network_connected', '1 while the broker is connected', Number(isConnected));
  }
  let omittedCount = 0;
  for (const [name, samples] of Map.groupBy(collectSamples(router, stats), getMetricName)) {
    for (const { path, labels, kind, value } of samples.splice(0, MAX_SERIES_PER_METRIC)) {
      const help = `router.stats().${labels.door ? 'doors.' : ''}${path.join('.')}`;
      addSample(kind === 'gauge' ? Gauge : Counter, name, help, value, labels);
    }
    omittedCount += samples.length;
  }
  addSample(Gauge, 'hotrail_omitted_series', `Series beyond ${MAX_SERIES_PER_METRIC} per metric`, omittedCount);
  return { contentType: registry.contentType, body: await registry.metrics() };
}
