// The LWES sockets of a router, which its listeners and its gateway's clients share, and event selection on them.

import { type EndpointOptions, parseEndpoint } from '../../common/endpoint.js';
import { ClosedError } from '../../common/errors.js';
import type { EventQueue, MarkerTarget } from '../../common/event-queue.js';
import { type Adapter, type AdapterHost, getAdapterHost } from '../../core/adapter-host.js';
import type { FilterCompiler } from '../../filters/compiler.js';
import type { CompiledFilters, Filter, FilterLimits } from '../../filters/types.js';
import type { ChannelCounts } from '../udp/channel.js';
import { addCounts, type ChannelLease, type ChannelOptions, ChannelTable } from '../udp/channel-table.js';
import { ChannelQueue } from './channel-queue.js';
import { EarlyEvents } from './early-events.js';
import { EventDispatcher } from './event-dispatcher.js';
import { ALL_EVENTS, openFilteredQueue, type QueueSpec } from './filtered-queue.js';
import { ListenerRegistry } from './listener-registry.js';
import { type IngestStats, type ListenerCounts, LWES_METRICS } from './stats.js';

interface SourceOptions extends EndpointOptions, ChannelOptions {
  filters?: readonly Filter[];
  filterLimits?: FilterLimits;
  requests?: QueueSpec['requests'];
  /** Whether the reader batches events, and so tolerates the channel's linger time. */
  isBatched?: boolean;
  /** Cancels the opening. It has no effect once the source is open. */
  signal?: AbortSignal;
  /** Called when events begin to be kept while the filters compile. `early` takes markers until the queue is open. */
  onEarlyEvents?(early: MarkerTarget): void;
}

/** An open channel, and the compiled filters of its reader. */
export interface LwesSource {
  lease: ChannelLease<EventDispatcher>;
  filters: CompiledFilters;
  /** The channel's counters before the reader's first event. */
  initialCounts: ChannelCounts;
  /** Opens the queue of the events that pass `filters`. Unless there are no filters, it must be called, once. */
  openQueue(spec: QueueSpec): EventQueue;
}

interface OpenListener {
  stats(): ListenerCounts;
  close(): Promise<void>;
}

const isEmptyList = (filters: unknown = []): boolean => Array.isArray(filters) && filters.length === 0;

/** Owns the channel table and the filter compiler. The router closes it. */
export class LwesChannels implements Adapter<IngestStats> {
  readonly name = 'lwes';
  readonly metrics = LWES_METRICS;
  readonly table: ChannelTable<EventDispatcher>;
  readonly listenerRegistry = new ListenerRegistry();
  private readonly listeners = new Set<OpenListener>();
  private readonly closedCounts: ListenerCounts = {
    published: 0,
    rejected: 0,
    unwanted: 0,
    badNames: 0,
    filtered: 0,
    unchecked: 0,
  };
  private readonly queues = new Set<EventQueue>();
  private readonly earlyEvents = new Set<EarlyEvents>();
  private compiler: Promise<FilterCompiler> | undefined;
  private isClosing = false;

  constructor(private readonly host: AdapterHost) {
    this.table = new ChannelTable(host.engine, () => new EventDispatcher(host.engine));
  }

  async openQueue(options: SourceOptions & QueueSpec): Promise<EventQueue> {
    const { lease, filters, openQueue } = await this.openSource(options);
    const queue = new ChannelQueue(lease, openQueue(options), filters, options, (released) => {
      this.queues.delete(queue);
      released.catch(this.host.report);
    });
    this.queues.add(queue);
    return queue;
  }

  /** Includes `listener` in `stats()`, and closes it with the router. */
  addListener(listener: OpenListener): void {
    this.listeners.add(listener);
  }

  /** Call when `listener` has closed. Its final counters stay in `stats()`. */
  removeListener(listener: OpenListener): void {
    this.listeners.delete(listener);
    addCounts(this.closedCounts, listener.stats());
  }

  stats(): IngestStats {
    const listenerCounts = { ...this.closedCounts };
    for (const listener of this.listeners) addCounts(listenerCounts, listener.stats());
    return { channels: this.table.channels.length, ...this.table.getTotals(), ...listenerCounts };
  }

  async close(): Promise<void> {
    this.isClosing = true;
    await this.table.close();
    await Promise.all(Array.from(this.listeners, (listener) => listener.close()));
    await Promise.all(Array.from(this.queues, (queue) => queue.waitForPending()));
    await (await this.compiler)?.close();
  }

  /** The channel opens first, and keeps the events that arrive while the filters compile. */
  async openSource(options: SourceOptions): Promise<LwesSource> {
    const endpoint = parseEndpoint(options);
    this.checkActive(options.signal);
    // A shared port takes datagrams from other processes, which an invalid filter would lose.
    let filters = options.reusePort || isEmptyList(options.filters) ? await this.compileFilters(options) : undefined;
    let lease: LwesSource['lease'] | undefined;
    let early: EarlyEvents | undefined;
    try {
      lease = await this.table.acquire(endpoint, options, !options.isBatched);
      const { sink } = lease.channel;
      const initialCounts = lease.channel.getCounts();
      if (filters === undefined) {
        early = new EarlyEvents(sink, options.requests ?? ALL_EVENTS, this.earlyEvents);
        options.onEarlyEvents?.(early);
        filters = await this.compileFilters(options);
      }
      this.checkActive(options.signal);
      const compiled = filters;
      const openQueue = (spec: QueueSpec): EventQueue =>
        early?.openQueue(compiled, spec) ?? openFilteredQueue(sink, compiled, spec);
      return { lease, filters, initialCounts, openQueue };
    } catch (error) {
      early?.close();
      filters?.slow?.close();
      await lease?.release();
      throw error;
    }
  }

  private checkActive(signal?: AbortSignal): void {
    if (this.isClosing) throw new ClosedError('The router');
    signal?.throwIfAborted();
  }

  /** The caller must close `slow` in the result. */
  async compileFilters({ filters = [], signal, filterLimits }: SourceOptions): Promise<CompiledFilters> {
    this.checkActive(signal);
    if (isEmptyList(filters)) return { tables: [] };
    this.compiler ??= import('../../filters/compiler.js').then(({ FilterCompiler }) => new FilterCompiler());
    return (await this.compiler).compile(filters, signal, filterLimits);
  }
}

const channelsByHost = new WeakMap<AdapterHost, LwesChannels>();

export function getLwesChannels(router: object): LwesChannels {
  return channelsByHost.getOrInsertComputed(getAdapterHost(router), (host) => {
    const channels = new LwesChannels(host);
    host.attach(channels);
    return channels;
  });
}
