import type { Writable } from 'node:stream';
import type { EventQueue } from '../../common/event-queue.js';
import type { SharedPayload } from '../../common/shared-payload.js';
import type { BatchOptions } from './config.js';
import type { GatewayMemory } from './memory.js';
import type { GatewayStats } from './stats.js';

export interface Connection {
  readonly socket: Writable;
  /** False once either side has started to close. No data frame may be written after that. */
  readonly isOpen: boolean;
  /** Called after a blocked write has finished and the batcher has written what it can. */
  onWriteFinished(): void;
}

const BATCH_PREFIX = Buffer.from('{"type":"data","msg":"","data":[');
const BATCH_SUFFIX = Buffer.from(']}');
const EMPTY = Buffer.alloc(0);
const FIN_BIT = 0x80;
const TEXT_OPCODE = 1;
const CONTINUATION_OPCODE = 0;
const MAX_HEADER_BYTES = 10;
const MAX_FRAME_OVERHEAD_BYTES = MAX_HEADER_BYTES + BATCH_PREFIX.length + BATCH_SUFFIX.length;
/** Small enough to stay in the CPU cache, and large enough for several typical batches. */
const MAX_WRITE_BYTES = 256 << 10;
const MIN_WRITE_BYTES = 4 << 10;

/** RFC 6455, section 5.2. Returns the offset of the payload. */
function writeFrameHeader(slab: Buffer, offset: number, firstByte: number, payloadBytes: number): number {
  slab[offset] = firstByte;
  if (payloadBytes < 126) return slab.writeUInt8(payloadBytes, offset + 1);
  if (payloadBytes < 65_536) return slab.writeUInt16BE(payloadBytes, slab.writeUInt8(126, offset + 1));
  return slab.writeBigUInt64BE(BigInt(payloadBytes), slab.writeUInt8(127, offset + 1));
}

/**
 * Groups one client's events into batches and writes them to its socket.
 *
 * Consecutive frames are built in one slab and sent in one write, where `ws.send` would allocate and write twice per
 * frame. This is safe alongside ws because, with compression off, both write only whole frames. While the socket has an
 * unfinished write, no more frames are built: the backlog stays in `queue`, where it is measured and counted. A shared
 * payload is a batch of its own, sent in fragments so that no client has a copy of all of it.
 */
export class Batcher {
  /** The number of events written, and the size of their frames. */
  sentCount = 0;
  sentBytes = 0;
  /** The size of the slabs that the socket is still reading from. */
  pinnedBytes = 0;
  /** The part of the socket's buffer that references shared payloads. */
  sharedWriteBytes = 0;
  private readonly batchSize: number;
  private readonly timer: NodeJS.Timeout;
  private readonly maxMillis?: number;
  /** Started by a queued event, so that an idle client gets no empty batch from it. */
  private latencyTimer?: NodeJS.Timeout;
  private isTimerExpired = false;
  private isStopped = false;
  /** The payload whose fragments are being written. */
  private payload?: SharedPayload;
  private payloadOffset = 0;

  constructor(
    private readonly queue: EventQueue,
    private readonly connection: Connection,
    batching: BatchOptions,
    private readonly memory: GatewayMemory,
    private readonly stats: GatewayStats,
  ) {
    this.batchSize = batching.batchSize;
    this.maxMillis = batching.maxMillis;
    this.timer = setTimeout(() => {
      this.isTimerExpired = true;
      this.resume();
    }, batching.maxSecs * 1000);
  }

  get unwrittenPayloadBytes(): number {
    return this.payload ? this.payload.data.length - this.payloadOffset : 0;
  }

  /** Writes batches that are full or timed out, until the socket blocks. */
  writeDueBatches(): void {
    while (this.pinnedBytes === 0 && this.isDue() && this.connection.isOpen) this.writeNext();
    if (this.maxMillis !== undefined && this.queue.count > 0 && !this.isStopped) {
      this.latencyTimer ??= setTimeout(this.onLatencyTimeout, this.maxMillis);
    }
  }

  /** Passes every queued event to the socket, a last partial batch included. */
  flush(): void {
    while (this.connection.isOpen && (this.payload || this.queue.count > 0)) {
      if (this.payload) this.writeRemainingPayload(this.payload);
      else this.writeNext();
    }
  }

  /** Completes a fragmented message, if the connection is open, so that another message can follow it. */
  finishPayload(): void {
    if (this.payload && this.connection.isOpen) this.writeRemainingPayload(this.payload);
  }

  /** Writes nothing more, and discards an unfinished payload. */
  stop(): void {
    clearTimeout(this.timer);
    clearTimeout(this.latencyTimer);
    this.isStopped = true;
    this.payload?.release();
    this.payload = undefined;
  }

  private readonly onLatencyTimeout = (): void => {
    this.latencyTimer = undefined;
    if (this.queue.count === 0) return;
    this.isTimerExpired = true;
    this.resume();
  };

  private resume(): void {
    if (!this.isStopped) this.writeDueBatches();
    this.connection.onWriteFinished();
  }

  private isDue(): boolean {
    const { queue } = this;
    return (
      queue.count >= this.batchSize ||
      queue.byteLength >= this.memory.targetBatchBytes ||
      this.isTimerExpired ||
      this.payload !== undefined ||
      queue.payloadIndex !== undefined
    );
  }

  private writeNext(): void {
    const { queue } = this;
    if (this.payload === undefined && queue.payloadIndex === 0) {
      this.payload = queue.takePayload?.();
      this.payloadOffset = 0;
    }
    if (this.payload) this.writeFragment(this.payload);
    else this.writeBatches();
    this.isTimerExpired = false;
    this.timer.refresh();
  }

  /** The size of a write that has more than one frame, or a fragment. */
  private get maxWriteBytes(): number {
    return Math.max(MIN_WRITE_BYTES, Math.min(MAX_WRITE_BYTES, this.memory.targetBatchBytes));
  }

  /** Writes the next batch, which may be short, and the full batches that fit in its slab. */
  private writeBatches(): void {
    const { queue, batchSize, memory } = this;
    const maxBatchBytes = 2 * memory.targetBatchBytes;
    let count = Math.min(queue.payloadIndex ?? queue.count, batchSize);
    let byteCount = count > 0 ? queue.measureBytes(count) : 0;
    while (byteCount > maxBatchBytes && count > 1) {
      count = Math.max(1, Math.floor((count * maxBatchBytes) / byteCount));
      byteCount = queue.measureBytes(count);
    }
    const queuedFrameBytes = queue.byteLength + Math.ceil(queue.count / batchSize) * MAX_FRAME_OVERHEAD_BYTES;
    const slab = memory.slabs.acquire(
      Math.max(byteCount + MAX_FRAME_OVERHEAD_BYTES, Math.min(queuedFrameBytes, this.maxWriteBytes)),
    );
    let end = this.frameBatch(slab, 0, count, byteCount);
    while ((queue.payloadIndex ?? queue.count) >= batchSize) {
      byteCount = queue.measureBytes(batchSize);
      if (end + byteCount + MAX_FRAME_OVERHEAD_BYTES > slab.length) break;
      end = this.frameBatch(slab, end, batchSize, byteCount);
    }
    this.writeSlab(slab, end);
  }

  private frameBatch(slab: Buffer, offset: number, count: number, byteCount: number): number {
    const start = writeFrameHeader(
      slab,
      offset,
      FIN_BIT | TEXT_OPCODE,
      BATCH_PREFIX.length + byteCount + BATCH_SUFFIX.length,
    );
    const eventsOffset = start + BATCH_PREFIX.length;
    slab.set(BATCH_PREFIX, start);
    if (count > 0) this.queue.take(count, slab, eventsOffset);
    slab.set(BATCH_SUFFIX, eventsOffset + byteCount);
    this.countBatch(count);
    return eventsOffset + byteCount + BATCH_SUFFIX.length;
  }

  private writeFragment(payload: SharedPayload): void {
    const { payloadOffset } = this;
    const fragment = payload.data.subarray(
      payloadOffset,
      payloadOffset + this.maxWriteBytes - MAX_FRAME_OVERHEAD_BYTES,
    );
    const isLast = fragment.length === this.unwrittenPayloadBytes;
    const parts = [payloadOffset === 0 ? BATCH_PREFIX : EMPTY, fragment, isLast ? BATCH_SUFFIX : EMPTY];
    const firstByte = (isLast ? FIN_BIT : 0) | (payloadOffset === 0 ? TEXT_OPCODE : CONTINUATION_OPCODE);
    const slab = this.memory.slabs.acquire(fragment.length + MAX_FRAME_OVERHEAD_BYTES);
    let end = writeFrameHeader(slab, 0, firstByte, parts[0].length + fragment.length + parts[2].length);
    for (const part of parts) end += part.copy(slab, end);
    this.payloadOffset += fragment.length;
    if (isLast) {
      this.countBatch(1);
      this.payload = undefined;
      payload.release();
    }
    this.writeSlab(slab, end);
  }

  /** Writes the rest of `payload` as its final fragment, without copying it. */
  private writeRemainingPayload(payload: SharedPayload): void {
    const { socket } = this.connection;
    const rest = payload.data.subarray(this.payloadOffset);
    const header = Buffer.allocUnsafe(MAX_HEADER_BYTES);
    const headerBytes = writeFrameHeader(header, 0, FIN_BIT | CONTINUATION_OPCODE, rest.length + BATCH_SUFFIX.length);
    this.payload = undefined;
    this.countBatch(1);
    this.countBytes(headerBytes + rest.length + BATCH_SUFFIX.length);
    this.sharedWriteBytes += rest.length;
    socket.write(header.subarray(0, headerBytes));
    socket.write(rest, () => {
      this.sharedWriteBytes -= rest.length;
      payload.release();
    });
    socket.write(BATCH_SUFFIX);
  }

  private countBatch(eventCount: number): void {
    this.sentCount += eventCount;
    this.stats.sent += eventCount;
    this.stats.batches++;
  }

  private countBytes(byteCount: number): void {
    this.sentBytes += byteCount;
    this.stats.bytes += byteCount;
  }

  private writeSlab(slab: Buffer, end: number): void {
    const { socket } = this.connection;
    const { slabs } = this.memory;
    this.countBytes(end);
    socket.write(slab.subarray(0, end));
    if (socket.writableLength === 0) slabs.release(slab);
    else this.awaitWrite(slab);
  }

  /** A callback on every write would cost a tick each, so only an unfinished write gets one, through an empty write. */
  private awaitWrite(slab: Buffer): void {
    const { socket } = this.connection;
    this.pinnedBytes += slab.length;
    socket.write(EMPTY, () => {
      if (socket.destroyed) return;
      this.pinnedBytes -= slab.length;
      this.memory.slabs.release(slab);
      this.resume();
    });
  }
}
