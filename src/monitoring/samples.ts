import type { MetricKind } from '../common/metrics.js';
import { getAdapterHost } from '../core/adapter-host.js';
import type { Router } from '../core/public.js';
import { ROUTER_METRICS } from './router-metrics.js';

/** One number of `router.stats()`. */
export interface MetricSample {
  /** Its keys, without `doors` and without those that are label values, such as `['gateway', 'dropped']`. */
  path: string[];
  /** Such as `{ door: 'gateway#2', reason: 'slow' }`. */
  labels: Record<string, string>;
  kind: MetricKind;
  value: number;
}

/** `descriptor` is the part of a `MetricDescriptors` that describes `stats`. */
function* readSamples(
  stats: unknown,
  descriptor: MetricKind | object,
  path: string[],
  labels: MetricSample['labels'],
): Generator<MetricSample> {
  if (stats === undefined || stats === null) return;
  if (typeof descriptor === 'string') {
    yield { path, labels, kind: descriptor, value: Number(stats) };
  } else if (Array.isArray(descriptor)) {
    const [labelName, entry] = descriptor;
    for (const [key, value] of Object.entries(stats)) {
      yield* readSamples(value, entry, path, { ...labels, [labelName]: key });
    }
  } else {
    for (const [key, entry] of Object.entries(descriptor)) {
      yield* readSamples(Reflect.get(stats, key), entry, [...path, key], labels);
    }
  }
}

/** Yields the declared metrics of `router` and of its adapters. */
export function* collectSamples(router: Router, stats = router.stats()): Generator<MetricSample> {
  yield* readSamples(stats, ROUTER_METRICS, [], {});
  const metricsByName = new Map(Array.from(getAdapterHost(router).adapters, ({ name, metrics }) => [name, metrics]));
  for (const [adapterKey, adapterStats] of Object.entries(stats.doors)) {
    const [name] = adapterKey.split('#');
    yield* readSamples(adapterStats, metricsByName.get(name) ?? {}, [name], { door: adapterKey });
  }
}
