import type { EventQueue } from '../../common/event-queue.js';
import type { Engine } from '../../engine/engine.js';
import { REPORT_LENGTH, ReportField, type SelectionSpec, type Selector } from '../../engine/kernels/lwes.js';
import { BATCH_BYTES, getRecordLength } from '../../engine/kernels/record.js';
import type { BatchSink } from '../udp/channel.js';

/**
 * Receives each batch and the selector's report on it, and must not retain either. Returns false to defer the next
 * batch to the next event loop iteration.
 */
export type BatchListener = (batch: Buffer, length: number, report: Int32Array) => boolean;

const FIELDS_PER_UPDATE = 3;

class SelectorQueue implements EventQueue {
  count = 0;
  byteLength = 0;

  constructor(
    private readonly selector: Selector,
    private readonly id: number,
    readonly onEvents: () => void,
    readonly close: () => void,
  ) {}

  measureBytes(count: number): number {
    return count === this.count ? this.byteLength : this.selector.measureEvents(this.id, count);
  }

  take(count: number, target: Buffer, offset: number): void {
    this.byteLength = this.selector.takeEvents(this.id, count, target, offset);
    this.count -= count;
  }

  async waitForPending(): Promise<void> {}
}

/** Validates each batch of LWES records once, and distributes its events to queues and batch listeners. */
export class EventDispatcher implements BatchSink {
  validCount = 0;
  malformedCount = 0;
  readonly engine: Engine;
  readonly batchListeners = new Set<BatchListener>();
  private readonly selector: Selector;
  private readonly queues = new Map<number, SelectorQueue>();
  private readonly report = new Int32Array(REPORT_LENGTH);
  private updates = new Int32Array(FIELDS_PER_UPDATE);
  private nextId = 0;

  constructor(engine: Engine) {
    this.engine = engine;
    this.selector = engine.lwes.createSelector();
  }

  /** `onEvents` is called after each batch that adds to the queue. It must not call `push` on this dispatcher. */
  openQueue(spec: SelectionSpec, onEvents: () => void): EventQueue {
    const { selector, queues } = this;
    const id = this.nextId++;
    selector.add(id, spec);
    const queue = new SelectorQueue(selector, id, onEvents, () => {
      if (queues.delete(id)) selector.remove(id);
      queue.count = 0;
      queue.byteLength = 0;
    });
    queues.set(id, queue);
    if (this.updates.length < FIELDS_PER_UPDATE * queues.size) this.updates = new Int32Array(2 * this.updates.length);
    return queue;
  }

  /** Consumes complete records, at most `BATCH_BYTES`. Returns false if a batch listener did. */
  push(batch: Buffer, length: number): boolean {
    const { report, updates, queues } = this;
    const fieldCount = FIELDS_PER_UPDATE * this.selector.run(batch, length, report, updates);
    this.validCount += report[ReportField.VALID];
    this.malformedCount += report[ReportField.MALFORMED];
    // All queues are updated first, because one queue's `onEvents` may take from another.
    for (let index = 0; index < fieldCount; index += FIELDS_PER_UPDATE) {
      const queue = queues.get(updates[index]) as SelectorQueue;
      queue.count = updates[index + 1];
      queue.byteLength = updates[index + 2];
    }
    for (let index = 0; index < fieldCount; index += FIELDS_PER_UPDATE) queues.get(updates[index])?.onEvents();
    let hasCapacity = true;
    for (const listener of this.batchListeners) hasCapacity = listener(batch, length, report) && hasCapacity;
    return hasCapacity;
  }

  /** As `push`, for `records` of any length. */
  pushAll(records: Buffer): void {
    for (let start = 0, end = 0; start < records.length; start = end) {
      if (records.length - start <= BATCH_BYTES) end = records.length;
      else while (end + getRecordLength(records, end) - start <= BATCH_BYTES) end += getRecordLength(records, end);
      this.push(records.subarray(start, end), end - start);
    }
  }
}
