import { addMarker, type EventQueue } from '../../common/event-queue.js';
import { getTableSize } from '../../filters/table-size.js';
import type { CompiledFilters } from '../../filters/types.js';
import type { ChannelLease } from '../udp/channel-table.js';
import type { EventDispatcher } from './event-dispatcher.js';
import type { QueueSpec } from './filtered-queue.js';

/** The memory that the selector and the config use for one requested name or key. */
const REQUEST_ENTRY_BYTES = 128;

function estimateSelectionSize({ tables }: CompiledFilters, { requests }: QueueSpec): number {
  let byteCount = 0;
  for (const { name, value } of tables) byteCount += getTableSize(name) + getTableSize(value);
  for (const keys of requests.values()) byteCount += (1 + keys.length) * REQUEST_ENTRY_BYTES;
  return byteCount;
}

/** A filtered queue that keeps its channel open. `waitForPending` includes the channel's ring buffer. */
export class ChannelQueue implements EventQueue {
  private readonly selectionBytes: number;

  constructor(
    private readonly lease: ChannelLease<EventDispatcher>,
    private readonly queue: EventQueue,
    filters: CompiledFilters,
    spec: QueueSpec,
    private readonly onClosed: (released: Promise<void>) => void,
  ) {
    this.selectionBytes = estimateSelectionSize(filters, spec);
  }

  get count(): number {
    return this.queue.count;
  }

  get byteLength(): number {
    return this.queue.byteLength;
  }

  get overheadBytes(): number {
    return this.selectionBytes + (this.queue.overheadBytes ?? 0);
  }

  measureBytes(count: number): number {
    return this.queue.measureBytes(count);
  }

  take(count: number, target: Buffer, offset: number): void {
    this.queue.take(count, target, offset);
  }

  async waitForPending(): Promise<void> {
    await this.lease.channel.waitForPending();
    await this.queue.waitForPending();
  }

  addMarker(callback: () => void): void {
    addMarker(this.queue, callback);
  }

  close(): void {
    this.queue.close();
    this.onClosed(this.lease.release());
  }
}
