import { ROOT_CONTEXT } from '../common/async-context.js';
import { noop } from '../common/deferred.js';
import { ErrorThrottle } from '../common/error-throttle.js';
import { getErrorCode } from '../common/errors.js';
import type { RouterCore } from '../core/core.js';
import type { Message } from '../core/message.js';
import type { StreamSink } from '../core/stream-threads.js';
import { isStreamError, type StreamLog } from '../transports/stream-log.js';
import { AppendScope } from './append-scope.js';
import { applyOptions, parseMetadata, type StreamMetadata } from './config.js';
import { type StreamContext, StreamCounters } from './context.js';
import type { ConsumerHost, GroupConsumer } from './group/consumer.js';
import { type GroupInfo, measureStream, type StreamSize } from './info.js';
import type { StreamOptions } from './options.js';
import { Partitioner } from './partitioner.js';
import { deleteExpired, reclaimSpace } from './retention.js';
import { STREAM_TIMING } from './timing.js';
import { StreamWriter } from './writer.js';

declare module '../core/api/stats.js' {
  interface RouterStats {
    /** Each open stream, by name. Present once the router has used streams. */
    streams?: Record<string, StreamStats>;
    /** The streams that the broker lost or another node deleted while they were open, until they are opened again. */
    lostStreams?: string[];
  }
}

/** The size and the groups are refreshed every five seconds, and by `getInfo()`. */
export interface StreamStats extends Omit<StreamSize, 'groups'>, StreamCounters {
  groups: Record<string, Omit<GroupInfo, 'lastError'>>;
  maxBytes: number;
  /** Bytes that this router has accepted and the log has not yet confirmed. */
  bufferedBytes: number;
}

/** The registry of a router's streams. */
export interface StreamHost {
  readonly core: RouterCore;
  /** The writer of each open stream. */
  readonly writers: Set<StreamWriter>;
}

/** A stream that is open in one router: its writer, its consumers and its periodic maintenance. */
export class OpenStream implements StreamSink, ConsumerHost {
  readonly core: RouterCore;
  readonly context: StreamContext;
  readonly writer: StreamWriter;
  readonly keyFields: readonly string[] | undefined;
  readonly routerWriters: Set<StreamWriter>;
  readonly consumers = new Set<GroupConsumer>();
  private readonly closing = new AbortController();
  /** Aborts when the stream is deleted or the router has closed, with the error to throw as its reason. */
  readonly signal: AbortSignal = this.closing.signal;
  private logClosed: Promise<void> | undefined = undefined;
  private size: StreamSize = { messageCount: 0, byteCount: 0, groups: {} };
  private firstMaintenance: Promise<void> | undefined = undefined;
  private maintenanceTimer: NodeJS.Timeout | undefined = undefined;
  private readonly maintenanceThrottle = new ErrorThrottle();
  private readonly partitioner: Partitioner;

  constructor({ core, writers }: StreamHost, name: string, log: StreamLog, isOnBroker: boolean) {
    const { engine, report, settings, bus, requests } = core;
    const isPaused = (): boolean => bus.state === 'stopped';
    const isDisconnected = (): boolean => isOnBroker && requests.forwarder?.isOnline() === false;
    const counters = new StreamCounters();
    const context = { name, log, engine, addressLimits: settings.limits, report, counters, isPaused, isDisconnected };
    this.core = core;
    this.context = context;
    const { key } = this.metadata;
    this.partitioner = new Partitioner(context, key);
    this.keyFields = key === true ? undefined : key === null ? [] : [key];
    this.writer = new StreamWriter(context, settings.maxMessageBytes, (neededBytes) =>
      reclaimSpace(context, this.metadata, neededBytes),
    );
    this.routerWriters = writers.add(this.writer);
  }

  get name(): string {
    return this.context.name;
  }

  get metadata(): StreamMetadata {
    return parseMetadata(this.context.name, this.context.log.config);
  }

  checkOpen(): void {
    this.signal.throwIfAborted();
  }

  /** Applies the options of one `openStream` call to `stored`, the configuration that the call has just read. */
  async configure(stored: StreamLog['config'], options: StreamOptions): Promise<void> {
    const { log, name } = this.context;
    const changes = applyOptions(name, stored, options);
    if (typeof options.key === 'function') this.partitioner.setKeyFunction(options.key);
    const isCurrent = [stored, log.config].every(
      ({ maxBytes, metadata }) => maxBytes === changes.maxBytes && metadata === changes.metadata,
    );
    if (!isCurrent) await log.reconfigure(changes);
  }

  append(message: Message): boolean {
    try {
      this.appendToPartition(this.partitioner.selectPartition(message), message);
    } catch (error) {
      this.context.counters.rejected++;
      throw error;
    }
    return this.writer.hasCapacity;
  }

  checkMessage(message: Message, maxSizeBytes: number): void {
    this.partitioner.checkKey(message);
    this.writer.checkMessage(message, maxSizeBytes);
  }

  appendToPartition(partition: number, message: Message): void {
    this.writer.add(partition, message);
    AppendScope.trackAppend(this.writer);
  }

  flush(): Promise<void> | undefined {
    return this.writer.flush();
  }

  waitWhileFull(): Promise<void> | undefined {
    const { writer } = this;
    if (!isStreamError(writer.rejection, 'ERR_STREAM_FULL')) return undefined;
    return writer.waitUntilDurable(writer.acceptedCount).catch(noop);
  }

  async measure(): Promise<StreamSize> {
    this.size = await measureStream(this.context);
    return structuredClone(this.size);
  }

  getStats(): StreamStats {
    const { counters, log } = this.context;
    const { bufferedBytes } = this.writer;
    const groups = Object.entries(this.size.groups).map(([group, { lastError, ...stats }]) => [group, stats]);
    return {
      ...this.size,
      maxBytes: log.config.maxBytes,
      bufferedBytes,
      ...counters,
      groups: Object.fromEntries(groups),
    };
  }

  getGroupFailure(group: string): GroupInfo['lastError'] {
    return this.size.groups[group]?.lastError;
  }

  /** Applies `maxAge` and refreshes the stats, now and then periodically. Never rejects. */
  startMaintenance(): Promise<void> {
    this.firstMaintenance ??= this.runMaintenance();
    return this.firstMaintenance;
  }

  private async runMaintenance(): Promise<void> {
    try {
      await deleteExpired(this.context, this.metadata);
      this.size = await measureStream(this.context);
      this.maintenanceThrottle.reset();
    } catch (error) {
      if (this.signal.aborted) return;
      if (isStreamError(error, 'ERR_STREAM_DELETED')) {
        // A consumer, or a writer that has already failed, reports it itself.
        const isUnreported = this.consumers.size === 0 && !this.writer.isClosed;
        const closed = this.close(error);
        if (isUnreported) this.context.report(error);
        return closed.catch(this.context.report);
      }
      // An outage is reported by whatever it delays.
      const isOutage = isStreamError(error, 'ERR_STREAM_UNAVAILABLE');
      if (!isOutage && this.maintenanceThrottle.allow(getErrorCode(error))) this.context.report(error);
    }
    if (this.signal.aborted) return;
    this.maintenanceTimer = ROOT_CONTEXT.runInAsyncScope(() =>
      setTimeout(() => this.runMaintenance(), STREAM_TIMING.maintenanceMs).unref(),
    );
  }

  /** Ends the writer, the consumers and the readers with `reason`, and releases the log. */
  close(reason: Error): Promise<void> {
    if (this.logClosed) return this.logClosed;
    clearTimeout(this.maintenanceTimer);
    this.routerWriters.delete(this.writer);
    this.writer.close(reason);
    for (const consumer of this.consumers) consumer.stop(reason);
    this.closing.abort(reason);
    this.logClosed = this.context.log.close();
    return this.logClosed;
  }
}
