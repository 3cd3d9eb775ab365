import { LimitError } from '../../common/errors.js';
import type { EventQueue, QueueListener } from '../../common/event-queue.js';
import type { Format } from '../../engine/kernels/lwes.js';
import type { CompiledFilters, SlowFilter } from '../../filters/types.js';
import { EventDispatcher } from './event-dispatcher.js';
import { RecordBacklog } from './record-backlog.js';

export interface QueueSpec extends QueueListener {
  /**
   * The attribute keys to include, by event name. The empty name matches all other names, and an empty list selects all
   * keys.
   */
  requests: ReadonlyMap<string, readonly string[]>;
  format: Format;
}

export const ALL_EVENTS: QueueSpec['requests'] = new Map([['', []]]);

const MAX_UNCHECKED_BYTES = 16 * 2 ** 20;
/** Limits the time for which one queue occupies the filter thread. */
const MAX_CHECK_EVENTS = 256;
const MAX_CHECK_BYTES = 2 ** 20;

/** Events that pass `tables` are queued as records for `slow`. Those that also pass it are selected into `checked`. */
class ThreadFilteredQueue implements EventQueue {
  private readonly unchecked: EventQueue;
  private readonly backlog: RecordBacklog;
  private readonly checked: EventQueue;
  private readonly matchDispatcher: EventDispatcher;
  private pendingCheck: Promise<void> | undefined;
  private inFlightCount = 0;
  private inFlightBytes = 0;
  private isClosed = false;

  constructor(
    dispatcher: EventDispatcher,
    tables: CompiledFilters['tables'],
    private readonly slow: SlowFilter,
    private readonly spec: QueueSpec,
  ) {
    const { requests, format, onEvents } = spec;
    this.matchDispatcher = new EventDispatcher(dispatcher.engine);
    this.checked = this.matchDispatcher.openQueue({ requests, filters: [], format }, onEvents);
    this.unchecked = dispatcher.openQueue({ requests, filters: tables, format: 'records' }, () => this.onArrival());
    this.backlog = new RecordBacklog(this.unchecked);
  }

  get count(): number {
    return this.checked.count;
  }

  get byteLength(): number {
    return this.checked.byteLength;
  }

  get unfilteredCount(): number {
    return this.isClosed ? 0 : this.unchecked.count + this.inFlightCount;
  }

  get overheadBytes(): number {
    return this.unchecked.byteLength + this.inFlightBytes;
  }

  measureBytes(count: number): number {
    return this.checked.measureBytes(count);
  }

  take(count: number, target: Buffer, offset: number): void {
    this.checked.take(count, target, offset);
  }

  async waitForPending(): Promise<void> {
    const targetCount = this.backlog.dequeuedCount + this.unchecked.count;
    while (this.pendingCheck && this.backlog.dequeuedCount < targetCount) await this.pendingCheck;
    await this.pendingCheck;
  }

  addMarker(callback: () => void): void {
    if (this.unfilteredCount > 0) this.backlog.addMarker(callback);
    else callback();
  }

  close(): void {
    this.isClosed = true;
    this.unchecked.close();
    this.checked.close();
    this.slow.close();
  }

  private onArrival(): void {
    if (this.unchecked.byteLength <= MAX_UNCHECKED_BYTES) {
      this.pendingCheck ??= this.checkNextBatch();
      this.spec.onOverheadChange?.();
      return;
    }
    const lostCount = this.unchecked.count >> 1;
    this.backlog.takeRecords(lostCount);
    const message = `The filters are too slow for the event rate: more than ${MAX_UNCHECKED_BYTES} bytes were queued`;
    this.spec.onFailure(new LimitError('maxUncheckedBytes', message), lostCount);
  }

  private async checkNextBatch(): Promise<void> {
    const count = this.backlog.getBatchCount(MAX_CHECK_BYTES, MAX_CHECK_EVENTS);
    this.inFlightCount = count;
    const records = this.backlog.takeRecords(count);
    this.inFlightBytes = records.length;
    const result = await this.slow.filterBatch(records).catch((error: Error) => error);
    this.inFlightBytes = 0;
    this.inFlightCount = 0;
    this.pendingCheck = undefined;
    if (this.isClosed) return;
    if (result instanceof Error) this.spec.onFailure(result, count);
    else this.matchDispatcher.pushAll(result);
    for (const callback of this.backlog.takeMarkers()) callback();
    if (this.unchecked.count > 0) this.pendingCheck ??= this.checkNextBatch();
    this.spec.onOverheadChange?.();
  }
}

/** Opens a queue of the events of `dispatcher` that pass the filters. Closing it releases the filters. */
export function openFilteredQueue(
  dispatcher: EventDispatcher,
  { tables, slow }: CompiledFilters,
  spec: QueueSpec,
): EventQueue {
  if (slow) return new ThreadFilteredQueue(dispatcher, tables, slow, spec);
  return dispatcher.openQueue({ requests: spec.requests, filters: tables, format: spec.format }, spec.onEvents);
}
