import { Deque } from '../../common/deque.js';
import type { EventQueue } from '../../common/event-queue.js';

/** Removes the oldest `count` records from `queue`, by default all of them. */
export function takeRecords(queue: EventQueue, count = queue.count): Buffer {
  const records = Buffer.allocUnsafeSlow(queue.measureBytes(count));
  queue.take(count, records, 0);
  return records;
}

interface Marker {
  /** The number of records that were ever queued before it. */
  position: number;
  callback: () => void;
}

/** Records that wait for a filter, with markers between them. A batch never spans a marker. */
export class RecordBacklog {
  dequeuedCount = 0;
  private readonly markers = new Deque<Marker>();

  constructor(readonly queue: EventQueue) {}

  /** Adds a marker after the newest record. */
  addMarker(callback: () => void): void {
    this.markers.push({ position: this.dequeuedCount + this.queue.count, callback });
  }

  /** Removes the markers that no queued record precedes, and yields their callbacks. */
  *takeMarkers(): Generator<() => void> {
    while (this.countBeforeMarker === 0) yield (this.markers.shift() as Marker).callback;
  }

  /** Returns a count of the oldest records, at most `maxCount`, that fit in `maxBytes`. A single record always fits. */
  getBatchCount(maxBytes: number, maxCount = Infinity): number {
    let count = Math.min(this.queue.count, this.countBeforeMarker, maxCount);
    while (count > 1 && this.queue.measureBytes(count) > maxBytes) count >>= 1;
    return count;
  }

  takeRecords(count: number): Buffer {
    this.dequeuedCount += count;
    return takeRecords(this.queue, count);
  }

  private get countBeforeMarker(): number {
    return Math.max(0, (this.markers.peek()?.position ?? Infinity) - this.dequeuedCount);
  }
}
