import { type BatchListener, EventDispatcher } from '../../channels/lwes/event-dispatcher.js';
import { ALL_EVENTS } from '../../channels/lwes/filtered-queue.js';
import { getLwesChannels, type LwesSource } from '../../channels/lwes/lwes-channels.js';
import { takeRecords } from '../../channels/lwes/record-backlog.js';
import type { ListenerCounts } from '../../channels/lwes/stats.js';
import { type ChannelCounts, SOCKET_KEYS } from '../../channels/udp/channel.js';
import type { ChannelOptions } from '../../channels/udp/channel-table.js';
import { checkDestination, DESTINATION_KEYS, type DestinationOptions } from '../../channels/udp/destination-options.js';
import { ENDPOINT_KEYS, type EndpointOptions } from '../../common/endpoint.js';
import type { EventQueue } from '../../common/event-queue.js';
import { checkKeys } from '../../common/validation.js';
import { type AdapterHost, getAdapterHost } from '../../core/adapter-host.js';
import type { Filter, FilterLimits } from '../../filters/types.js';
import { EventPublisher } from './event-publisher.js';
import { createMalformedEventListener } from './malformed-events.js';

export interface ListenOptions extends EndpointOptions, ChannelOptions, DestinationOptions {
  /** The topic prefix, to which the event name is appended. Default `lwes`. */
  prefix?: string;
  /** Only events that pass all of them are published. */
  filters?: readonly Filter[];
  filterLimits?: FilterLimits;
}

/** The channel's counters start at 0 when the listener opens. */
export interface ListenerStats extends ChannelCounts, ListenerCounts {
  /** The effective socket buffer size. Linux caps the requested size, then doubles it for its own overhead. */
  socketBufferBytes: number;
}

export interface Listener extends AsyncDisposable {
  readonly ip: string;
  /** The bound port, which the system assigns for `port: 0`. */
  readonly port: number;
  stats(): ListenerStats;
  /** Publishes the events that have been received, then closes. */
  close(): Promise<void>;
}

const OPTION_KEYS = [...ENDPOINT_KEYS, ...DESTINATION_KEYS, 'filters', 'filterLimits', 'maxChannels', ...SOCKET_KEYS];

function checkListenOptions(host: AdapterHost, options: ListenOptions): void {
  checkKeys('lwes.listen', options, OPTION_KEYS);
  const { filters } = options;
  if (Array.isArray(filters)) {
    for (const [index, filter] of filters.entries())
      checkKeys(`filters[${index}]`, filter, ['name', 'attribute', 'value']);
  }
  checkDestination(host, options);
}

/** Publishes the events of one channel to a router. */
class ChannelListener implements Listener {
  readonly ip: string;
  readonly port: number;
  readonly #lease: LwesSource['lease'];
  readonly #publisher: EventPublisher;
  readonly #reportMalformed: BatchListener;
  readonly #queue: EventQueue | undefined;
  readonly #initialCounts: ChannelCounts;
  readonly #onClosed: () => void;
  #finalCounts: ChannelCounts | undefined;
  #uncheckedCount = 0;
  #closed: Promise<void> | undefined;

  constructor(host: AdapterHost, source: LwesSource, options: ListenOptions, onClosed: () => void) {
    const { lease, filters } = source;
    const { channel } = lease;
    this.ip = channel.ip;
    this.port = channel.port;
    this.#lease = lease;
    this.#initialCounts = source.initialCounts;
    this.#onClosed = onClosed;
    this.#publisher = new EventPublisher(host, options.prefix ?? 'lwes', options.forward ?? false, options.stream);
    this.#reportMalformed = createMalformedEventListener(host, channel.port);
    channel.sink.batchListeners.add(this.#reportMalformed);
    if (filters.tables.length === 0) {
      channel.sink.batchListeners.add(this.#publisher.onBatch);
      return;
    }
    const matchDispatcher = new EventDispatcher(host.engine);
    matchDispatcher.batchListeners.add(this.#publisher.onBatch);
    const queue = source.openQueue({
      requests: ALL_EVENTS,
      format: 'records',
      onEvents: () => matchDispatcher.pushAll(takeRecords(queue)),
      onFailure: (error, lostCount) => {
        this.#uncheckedCount += lostCount;
        host.report(error);
      },
    });
    this.#queue = queue;
  }

  stats(): ListenerStats {
    const counts = { ...(this.#finalCounts ?? this.#lease.channel.getCounts()) };
    for (const key of ['events', 'malformed', 'ringOverflows', 'kernelDrops'] as const)
      counts[key] -= this.#initialCounts[key];
    const { published, rejected, unwanted, badNames } = this.#publisher.getCounts();
    const unchecked = this.#uncheckedCount;
    const checkedCount = counts.events - (this.#queue?.unfilteredCount ?? 0);
    const filtered = this.#queue ? checkedCount - published - rejected - unwanted - badNames - unchecked : 0;
    const { socketBufferBytes } = this.#lease.channel;
    return { ...counts, published, rejected, unwanted, badNames, filtered, unchecked, socketBufferBytes };
  }

  close(): Promise<void> {
    this.#closed ??= this.#drainAndClose();
    return this.#closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #drainAndClose(): Promise<void> {
    const { channel } = this.#lease;
    await this.#lease.release();
    await this.#queue?.waitForPending();
    this.#queue?.close();
    channel.sink.batchListeners.delete(this.#publisher.onBatch);
    channel.sink.batchListeners.delete(this.#reportMalformed);
    this.#finalCounts = { ...channel.getCounts(), waiting: 0 };
    this.#publisher.close();
    this.#onClosed();
  }
}

export async function openListener(router: object, options: ListenOptions): Promise<Listener> {
  const host = getAdapterHost(router);
  const channels = getLwesChannels(router);
  checkListenOptions(host, options);
  const registration = channels.listenerRegistry.register(options);
  const source = await channels.openSource(options).catch((error) => {
    registration.release();
    throw error;
  });
  registration.confirm(source.lease.channel.port);
  const listener: Listener = new ChannelListener(host, source, options, () => {
    registration.release();
    channels.removeListener(listener);
  });
  channels.addListener(listener);
  return listener;
}
