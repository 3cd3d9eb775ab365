import type { EngineName } from '../../engine/engine.js';
import type { ProducerStats } from '../backpressure/producer-state.js';
import type { RouterCore } from '../core.js';
import type { Counters } from '../counters.js';
import type { SubscriptionStats } from '../named-counters.js';
import type { RequestStats } from '../requests/counters.js';
import type { StoreStats } from '../retention/persistence.js';
import type { RetentionStats } from '../retention/retention.js';

/** Each component outside the core adds its own key, by augmenting this interface. */
export interface RouterStats extends Counters {
  engine: EngineName;
  state: 'started' | 'stopped' | 'closed';
  subscriptions: number;
  metaSubscriptions: number;
  /** Messages that async handlers and iterators are processing or have queued. */
  pending: number;
  trieNodes: number;
  cachedRoutes: number;
  retention: RetentionStats;
  requests: RequestStats;
  store?: StoreStats;
  /** Each adapter's counters, by its name. The key of a second adapter with one name is `name#2`. */
  doors: Record<string, object>;
  /** Each producer's counters, keyed in the same way. */
  producers: Record<string, ProducerStats>;
  /** The sums over the subscriptions, and over the producers, that were given each `name`. They include ended ones. */
  namedSubscriptions: Record<string, SubscriptionStats>;
  namedProducers: Record<string, ProducerStats>;
}

function collectByName<Source extends { readonly name: string }, Stats>(
  sources: Iterable<Source>,
  getStats: (source: Source) => Stats,
): Record<string, Stats> {
  const statsByKey = new Map<string, Stats>();
  const lastNumbers = new Map<string, number>();
  for (const source of sources) {
    let key = source.name;
    let number = lastNumbers.get(key) ?? 1;
    while (statsByKey.has(key)) key = `${source.name}#${++number}`;
    lastNumbers.set(source.name, number);
    statsByKey.set(key, getStats(source));
  }
  return Object.fromEntries(statsByKey);
}

export function collectStats({ engine, bus, lifecycle, requests }: RouterCore): RouterStats {
  return {
    engine: engine.name,
    state: bus.state,
    ...bus.counters,
    dropped: { ...bus.counters.dropped },
    subscriptions: bus.subscriptions.size,
    metaSubscriptions: bus.metaSubscriptions.size,
    pending: bus.handlerWork.count + bus.unreadCount,
    trieNodes: bus.subscriptions.nodeCount + bus.metaSubscriptions.nodeCount,
    cachedRoutes: bus.routes.size,
    retention: bus.retention.stats(),
    requests: requests.stats(),
    ...Object.fromEntries(
      lifecycle.components.flatMap((component) => (component.stats ? [[component.name, component.stats()]] : [])),
    ),
    doors: collectByName(lifecycle.adapters, (adapter) => adapter.stats()),
    producers: collectByName(bus.producers, (producer) => producer.getStats()),
    namedSubscriptions: bus.namedSubscriptions.getStats(),
    namedProducers: bus.namedProducers.getStats(),
  };
}
