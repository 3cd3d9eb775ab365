import type { EventQueue } from '../../../common/event-queue.js';
import type { SharedPayload } from '../../../common/shared-payload.js';
import { CharCode } from '../../../engine/kernels/json.js';
import type { SlabPool } from '../slab-pool.js';

const BLOCK_BYTES = 16 << 10;
/** `offsets` is compacted once this many events, and at least half of its entries, have been read by every reader. */
const MIN_COMPACTION_COUNT = 1024;

/** A reader's position: the sequence number of its next event, and that of its next payload. */
export interface LogCursor {
  sequence: number;
  payloadSequence: number;
}

interface PayloadEntry {
  payload: SharedPayload;
  /** The sequence number of its event. */
  sequence: number;
  /** The total size of all earlier payloads. */
  precedingBytes: number;
}

/**
 * JSON events, stored once for any number of readers until the slowest has read them. An event is either bytes that end
 * in a comma, or a shared payload. Memory use is the events, plus `offsets` and less than two blocks.
 */
export class EventLog {
  /** The sequence number of the next event. */
  endSequence = 0;
  private readonly cursors = new Set<LogCursor>();
  /** The lowest sequence number of any cursor, and the number of cursors that have it. */
  private startSequence = 0;
  private startCursorCount = 0;
  /** Offsets count every byte that was ever appended. The last entry is the end of the newest event. */
  private offsets = [0];
  /** The sequence number of `offsets[0]`. */
  private baseSequence = 0;
  private readonly blocks: Buffer[] = [];
  /** The offset of the first byte of `blocks[0]`. */
  private baseOffset = 0;
  private readonly payloads: PayloadEntry[] = [];
  /** The sequence number of `payloads[0]`. */
  private basePayloadSequence = 0;
  private totalPayloadBytes = 0;

  constructor(private readonly slabs: SlabPool) {}

  /** Returns a cursor after the newest event. The log must have a cursor before anything is appended. */
  openCursor(): LogCursor {
    const cursor = { sequence: this.endSequence, payloadSequence: this.basePayloadSequence + this.payloads.length };
    this.cursors.add(cursor);
    if (cursor.sequence === this.startSequence) this.startCursorCount++;
    return cursor;
  }

  closeCursor(cursor: LogCursor): void {
    if (this.cursors.delete(cursor)) this.leaveSequence(cursor.sequence);
  }

  /** Appends the first `byteCount` bytes of `source` as one event. The last of them must be a comma. */
  append(source: Buffer, byteCount: number): void {
    const { blocks } = this;
    const startOffset = this.getOffset(this.endSequence);
    let blockOffset = (startOffset - this.baseOffset) % BLOCK_BYTES;
    for (let copied = 0; copied < byteCount; blockOffset = 0) {
      if (blockOffset === 0) blocks.push(this.slabs.acquire(BLOCK_BYTES));
      copied += source.copy(blocks[blocks.length - 1], blockOffset, copied, byteCount);
    }
    this.offsets.push(startOffset + byteCount);
    this.endSequence++;
  }

  appendPayload(payload: SharedPayload): void {
    payload.retain();
    this.payloads.push({ payload, sequence: this.endSequence, precedingBytes: this.totalPayloadBytes });
    this.totalPayloadBytes += payload.data.length;
    this.offsets.push(this.getOffset(this.endSequence));
    this.endSequence++;
  }

  /** Moves the oldest event of `source` to this log. */
  appendFrom(source: EventQueue): void {
    const payload = source.payloadIndex === 0 ? source.takePayload?.() : undefined;
    if (payload) {
      this.appendPayload(payload);
      payload.release();
      return;
    }
    const byteCount = source.measureBytes(1);
    const slab = this.slabs.acquire(byteCount + 1);
    source.take(1, slab, 0);
    slab[byteCount] = CharCode.Comma;
    this.append(slab, byteCount + 1);
    this.slabs.release(slab);
  }

  /** Returns the size of the `count` events at `cursor`, with their commas and without payloads. */
  measureBytes({ sequence }: LogCursor, count: number): number {
    return this.getOffset(sequence + count) - this.getOffset(sequence);
  }

  /** Returns the size of all payloads from `cursor` on. */
  measurePayloads(cursor: LogCursor): number {
    const entry = this.findPayload(cursor);
    return entry ? this.totalPayloadBytes - entry.precedingBytes : 0;
  }

  /** Returns the first payload from `cursor` on. */
  findPayload({ payloadSequence }: LogCursor): PayloadEntry | undefined {
    const index = payloadSequence - this.basePayloadSequence;
    return index < this.payloads.length ? this.payloads[index] : undefined;
  }

  /** Copies the `count` events at `cursor` to `target`, without the last comma. None may be a payload. */
  copyEvents(cursor: LogCursor, count: number, target: Buffer, targetOffset: number): void {
    const start = this.getOffset(cursor.sequence) - this.baseOffset;
    const byteCount = this.measureBytes(cursor, count) - 1;
    let blockIndex = Math.floor(start / BLOCK_BYTES);
    for (let copied = 0, blockOffset = start % BLOCK_BYTES; copied < byteCount; blockOffset = 0) {
      const blockEnd = Math.min(BLOCK_BYTES, blockOffset + byteCount - copied);
      this.blocks[blockIndex++].copy(target, targetOffset + copied, blockOffset, blockEnd);
      copied += blockEnd - blockOffset;
    }
  }

  advanceCursor(cursor: LogCursor, count: number): void {
    const { sequence } = cursor;
    cursor.sequence += count;
    while ((this.findPayload(cursor)?.sequence ?? Infinity) < cursor.sequence) cursor.payloadSequence++;
    this.leaveSequence(sequence);
  }

  private getOffset(sequence: number): number {
    return this.offsets[sequence - this.baseSequence];
  }

  private leaveSequence(sequence: number): void {
    if (sequence !== this.startSequence || --this.startCursorCount > 0) return;
    let startSequence = this.endSequence;
    for (const cursor of this.cursors) {
      if (cursor.sequence < startSequence) {
        startSequence = cursor.sequence;
        this.startCursorCount = 0;
      }
      if (cursor.sequence === startSequence) this.startCursorCount++;
    }
    this.releaseEvents(startSequence);
  }

  /** Frees the events before `startSequence`. */
  private releaseEvents(startSequence: number): void {
    const { blocks, payloads } = this;
    const startOffset = this.getOffset(startSequence);
    const isEmpty = startSequence === this.endSequence;
    this.startSequence = startSequence;
    while (blocks.length > 0 && (isEmpty || startOffset - this.baseOffset >= BLOCK_BYTES)) {
      this.slabs.release(blocks.shift() as Buffer);
      this.baseOffset = Math.min(startOffset, this.baseOffset + BLOCK_BYTES);
    }
    for (; payloads.length > 0 && payloads[0].sequence < startSequence; this.basePayloadSequence++)
      payloads.shift()?.payload.release();
    const readCount = startSequence - this.baseSequence;
    if (readCount < MIN_COMPACTION_COUNT || readCount < this.endSequence - startSequence) return;
    this.offsets = this.offsets.slice(readCount);
    this.baseSequence = startSequence;
  }
}
