import { ChainedQueue } from '../../../common/chained-queue.js';
import { addMarker, type EventQueue, type MarkerTarget, type QueueListener } from '../../../common/event-queue.js';
import type { SlabPool } from '../slab-pool.js';
import type { ClientListener } from './client-listener.js';
import { EventLog } from './event-log.js';
import { LogReader } from './log-reader.js';

/** A second reader moves the first one's backlog to the log, which blocks the event loop for up to 25 ms per MiB. */
const MAX_MOVED_BYTES = 1 << 20;

interface SourceListener extends QueueListener {
  signal: AbortSignal;
  onEarlyEvents(early: MarkerTarget): void;
}

export type SourceOpener = (listener: SourceListener) => Promise<EventQueue>;

/** One client's position in `feed`. Its `tail` is the feed's source while it is the only reader. */
class ChannelReader extends ChainedQueue<LogReader> {
  /** Resolves when it has no events from before its creation, or has closed. */
  readonly started = Promise.withResolvers<void>();

  constructor(
    private readonly feed: ChannelFeed,
    readonly listener: ClientListener,
  ) {
    super(new LogReader(feed.log));
  }

  get overheadBytes(): number {
    return this.feed.source?.overheadBytes ?? 0;
  }

  async waitForPending(): Promise<void> {
    await this.feed.source?.waitForPending();
  }

  /** Skips the events in the log. */
  start(): void {
    this.head.skipAllEvents();
    this.started.resolve();
  }

  close(): void {
    if (this.feed.removeReader(this)) this.head.close();
    this.started.resolve();
  }
}

/**
 * The LWES events for all clients that have the same channel, selection and format. They are filtered and serialized
 * once, into `source`. Several clients read them through `log`, and a single client reads `source` directly.
 */
export class ChannelFeed {
  readonly log: EventLog;
  /** Defined once it is open. */
  source: EventQueue | undefined = undefined;
  private readonly readers = new Set<ChannelReader>();
  private readonly abortController = new AbortController();
  private opening?: Promise<void>;
  /** The events that the source keeps while its filters compile, and then the source. */
  private markerTarget?: MarkerTarget;

  /** `onClosed` is called when the last reader has been removed. */
  constructor(
    slabs: SlabPool,
    private readonly openSource: SourceOpener,
    private readonly onClosed: () => void,
  ) {
    this.log = new EventLog(slabs);
  }

  /** False while the only reader is far behind. */
  get acceptsReaders(): boolean {
    return (this.source?.byteLength ?? 0) <= MAX_MOVED_BYTES;
  }

  /**
   * The queue has exactly the events that arrive after this call. It is returned when the source has opened, and has
   * filtered all earlier events.
   */
  async openQueue(listener: ClientListener): Promise<EventQueue> {
    this.moveEventsToLog();
    const reader = new ChannelReader(this, listener);
    const closeReader = () => reader.close();
    this.readers.add(reader);
    this.updateTails();
    listener.signal.addEventListener('abort', closeReader);
    addMarker(this.markerTarget, () => this.startReader(reader));
    try {
      this.opening ??= this.open();
      await this.opening;
      await reader.started.promise;
      return reader;
    } catch (error) {
      closeReader();
      throw error;
    } finally {
      listener.signal.removeEventListener('abort', closeReader);
    }
  }

  /** Returns false if `reader` has already been removed. */
  removeReader(reader: ChannelReader): boolean {
    if (!this.readers.delete(reader)) return false;
    reader.tail = undefined;
    this.updateTails();
    if (this.readers.size > 0) return true;
    this.abortController.abort();
    this.source?.close();
    this.onClosed();
    return true;
  }

  private startReader(reader: ChannelReader): void {
    if (!this.readers.has(reader)) return;
    this.moveEventsToLog();
    reader.start();
  }

  private async open(): Promise<void> {
    const { readers } = this;
    const { signal } = this.abortController;
    const source = await this.openSource({
      signal,
      onEarlyEvents: (early) => (this.markerTarget = early),
      onEvents: () => this.onEvents(),
      onOverheadChange() {
        for (const { listener } of readers) listener.onOverheadChange?.();
      },
      onFailure(error, lostCount) {
        for (const { listener } of readers) listener.onFailure(error, lostCount);
      },
      onEarlyLoss(error, lostCount) {
        for (const { listener } of readers) listener.onEarlyLoss?.(error, lostCount);
      },
    });
    if (signal.aborted) source.close();
    signal.throwIfAborted();
    this.source = this.markerTarget = source;
    this.updateTails();
    this.onEvents();
  }

  private onEvents(): void {
    if (this.readers.size > 1) this.moveEventsToLog();
    for (const { listener } of this.readers) listener.onEvents();
  }

  private moveEventsToLog(): void {
    const { source, log } = this;
    while (source && source.count > 0) log.appendFrom(source);
  }

  private updateTails(): void {
    const [firstReader] = this.readers;
    if (firstReader) firstReader.tail = this.readers.size === 1 ? this.source : undefined;
  }
}
