// Keeps the events that arrive while a reader's filters compile, and passes them to the reader before any later event.

import { ChainedQueue } from '../../common/chained-queue.js';
import { LimitError } from '../../common/errors.js';
import { addMarker, type EventQueue } from '../../common/event-queue.js';
import type { CompiledFilters } from '../../filters/types.js';
import { EventDispatcher } from './event-dispatcher.js';
import { openFilteredQueue, type QueueSpec } from './filtered-queue.js';
import { RecordBacklog } from './record-backlog.js';

const MAX_READER_BYTES = 8 * 2 ** 20;
/** Divided equally between the readers of a router that have an `EarlyEvents`. */
const MAX_TOTAL_BYTES = 64 * 2 ** 20;
/** The size of the records that are filtered in one event loop iteration. */
const MAX_SLICE_BYTES = 2 ** 19;

/** The unfiltered records of one reader. Beyond its byte limit, the older half is dropped. */
export class EarlyEvents {
  readonly records: EventQueue;
  readonly backlog: RecordBacklog;
  /** The dropped events that have not been reported. */
  lostCount = 0;
  onArrival: (() => void) | undefined = undefined;

  /** `readers` has every open instance of the router. */
  constructor(
    readonly dispatcher: EventDispatcher,
    requests: QueueSpec['requests'],
    private readonly readers: Set<EarlyEvents>,
  ) {
    this.records = dispatcher.openQueue({ requests, filters: [], format: 'records' }, () => {
      this.onArrival?.();
      this.applyLimit();
    });
    this.backlog = new RecordBacklog(this.records);
    for (const reader of readers.add(this)) reader.applyLimit();
  }

  get maxBytes(): number {
    return Math.min(MAX_READER_BYTES, Math.floor(MAX_TOTAL_BYTES / this.readers.size));
  }

  /** Adds a marker to the reader's queue before that has opened. */
  addMarker(callback: () => void): void {
    if (this.records.count > 0) this.backlog.addMarker(callback);
    else callback();
  }

  /** Opens the reader's queue, which begins with these events and then closes this object. */
  openQueue(filters: CompiledFilters, spec: QueueSpec): EventQueue {
    if (this.records.count > 0 || this.lostCount > 0) return new ReplayingQueue(this, filters, spec);
    this.close();
    return openFilteredQueue(this.dispatcher, filters, spec);
  }

  close(): void {
    this.records.close();
    this.readers.delete(this);
  }

  private applyLimit(): void {
    while (this.records.byteLength > this.maxBytes) {
      const count = Math.ceil(this.records.count / 2);
      this.backlog.takeRecords(count);
      this.lostCount += count;
    }
  }
}

/**
 * A selector cannot add events to only one of its queues. So `head` filters the early events with a selector of its own,
 * and once it has caught up, `tail` continues on the channel's selector.
 */
class ReplayingQueue extends ChainedQueue {
  /** Undefined once `head` receives no more events. */
  private replayDispatcher: EventDispatcher | undefined;
  private nextSlice: NodeJS.Immediate | undefined;

  constructor(
    private readonly early: EarlyEvents,
    private readonly filters: CompiledFilters,
    private readonly spec: QueueSpec,
  ) {
    const { tables, slow } = filters;
    // The threaded filter stays open when `head` closes.
    const borrowed = slow && { filterBatch: (batch: Buffer) => slow.filterBatch(batch), close() {} };
    const replayDispatcher = new EventDispatcher(early.dispatcher.engine);
    // The threaded filter calls this after each batch, which is when `head` can have caught up.
    const onOverheadChange = (): void => this.updateProgress();
    const head = openFilteredQueue(replayDispatcher, { tables, slow: borrowed }, { ...spec, onOverheadChange });
    super(head, spec.format === 'records' ? '' : spec.format === 'lines' ? '\n' : ',');
    this.replayDispatcher = replayDispatcher;
    // Not at once, so that the reader can first finish its set-up.
    this.scheduleSlice();
  }

  override get byteLength(): number {
    return this.measureBytes(this.count);
  }

  get unfilteredCount(): number {
    return this.early.records.count + this.early.lostCount + ((this.tail ?? this.head).unfilteredCount ?? 0);
  }

  get overheadBytes(): number {
    return this.early.records.byteLength + ((this.tail ?? this.head).overheadBytes ?? 0);
  }

  override take(count: number, target: Buffer, offset: number): void {
    const { head, tail } = this;
    const emptiesHead = head.count > 0 && count >= head.count;
    super.take(count, target, offset);
    if (tail && emptiesHead) head.close();
  }

  async waitForPending(): Promise<void> {
    while (this.replayDispatcher && (this.early.records.count > 0 || this.early.lostCount > 0)) this.replaySlice();
    await (this.tail ?? this.head).waitForPending();
  }

  addMarker(callback: () => void): void {
    if (this.early.records.count > 0) this.early.addMarker(callback);
    else addMarker(this.tail ?? this.head, callback);
  }

  close(): void {
    this.stopReplay();
    this.head.close();
    this.tail?.close();
    this.filters.slow?.close();
  }

  private scheduleSlice(): void {
    this.nextSlice ??= setImmediate(() => {
      this.nextSlice = undefined;
      this.early.onArrival = () => this.replaySlice();
      this.replaySlice();
    });
  }

  private replaySlice(): void {
    const { early } = this;
    this.reportLoss();
    const count = early.backlog.getBatchCount(MAX_SLICE_BYTES);
    if (count > 0) this.replayDispatcher?.pushAll(early.backlog.takeRecords(count));
    for (const callback of early.backlog.takeMarkers()) addMarker(this.head, callback);
    if (early.records.count > 0) this.scheduleSlice();
    this.updateProgress();
  }

  /** Opens `tail` if every event so far has been filtered. */
  private updateProgress(): void {
    // The reader may have closed this queue.
    if (this.replayDispatcher === undefined) return;
    if (this.unfilteredCount === 0) this.openTail();
    this.spec.onOverheadChange?.();
  }

  private reportLoss(): void {
    const { lostCount } = this.early;
    if (lostCount === 0) return;
    this.early.lostCount = 0;
    const reason = `more than ${this.early.maxBytes} bytes arrived while the filters compiled`;
    const error = new LimitError('maxUncheckedBytes', `${lostCount} events were dropped unfiltered: ${reason}`);
    (this.spec.onEarlyLoss ?? this.spec.onFailure)(error, lostCount);
  }

  private openTail(): void {
    this.stopReplay();
    if (this.head.count === 0) this.head.close();
    this.tail = openFilteredQueue(this.early.dispatcher, this.filters, this.spec);
  }

  private stopReplay(): void {
    clearImmediate(this.nextSlice);
    this.replayDispatcher = undefined;
    this.early.close();
  }
}
