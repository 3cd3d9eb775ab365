import { randomUUID } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { FrameWriter } from '../codec/frame-writer.js';
import { ROOT_CONTEXT } from '../common/async-context.js';
import { Deque } from '../common/deque.js';
import { LimitError } from '../common/errors.js';
import { Notifier } from '../common/notifier.js';
import { describeValue } from '../common/validation.js';
import { type Message, NO_HEADERS } from '../core/message.js';
import { isStreamError, type NewRecord } from '../transports/stream-log.js';
import { getBackoffDelay, STORAGE_BACKOFF } from './backoff.js';
import { type StreamContext, sumBy } from './context.js';
import { encodeRecord, getSnappy, type MessageMetadata, RECORD_HEADER_BYTES, writeMessage } from './record.js';
import { RecordPool } from './record-pool.js';

/** A record is finished at this size. Smaller ones cost more per message; larger ones, more memory per consumer. */
const TARGET_RECORD_BYTES = 512 << 10;
const MAX_APPEND_BYTES = 8 << 20;
/** Above this many unconfirmed bytes, producers are asked to flush. */
const HIGH_WATER_BYTES = 16 << 20;
const MAX_BUFFERED_BYTES = 64 << 20;
/** After an append of this many messages, the next starts `LINGER_MS` later, unless a caller is waiting for it. */
const MIN_LINGER_COUNT = 16;
const LINGER_MS = 5;

interface PendingRecord extends NewRecord {
  /** How many messages the writer had accepted before this record's first. */
  readonly firstOrdinal: number;
  /** Its share of `bufferedBytes`. */
  readonly envelopeBytes: number;
}

/** The unconfirmed messages of one partition: finished records, then one open frame. */
class PartitionBuffer {
  readonly frame = new FrameWriter();
  readonly records = new Deque<PendingRecord>();
  /** The ordinal of the open frame's first message. */
  frameOrdinal = 0;
  private readonly partition: number;
  private readonly encode: (frame: Buffer) => Buffer;

  constructor(partition: number, encode: (frame: Buffer) => Buffer) {
    this.encode = encode;
    this.partition = partition;
  }

  get oldestOrdinal(): number {
    return this.records.peek()?.firstOrdinal ?? (this.frame.count > 0 ? this.frameOrdinal : Infinity);
  }

  finishRecord(): void {
    const { frame, partition, frameOrdinal: firstOrdinal } = this;
    const messageCount = frame.count;
    if (messageCount === 0) return;
    const envelopeBytes = frame.byteLength - frame.headerLength;
    const bytes = this.encode(frame.borrow());
    this.records.push({ partition, messageCount, firstOrdinal, envelopeBytes, bytes });
  }
}

function getMetadata({ headers, type, sender }: Message): MessageMetadata | undefined {
  if (headers === NO_HEADERS && type === undefined && sender === undefined) return undefined;
  return { ...(headers !== NO_HEADERS && { headers }), ...(type !== undefined && { type }), ...(sender && { sender }) };
}

/**
 * Packs messages into records and appends them, with one append in flight. A failed append is repeated with the same
 * sequence number until it succeeds, so that an accepted message is neither lost nor stored twice.
 */
export class StreamWriter {
  /** The number of messages accepted so far. */
  acceptedCount = 0;
  bufferedBytes = 0;
  isClosed = false;
  /** Why the log rejects appends, until one succeeds. A lost connection is not a rejection. */
  rejection: Error | undefined = undefined;
  /** The first `durableCount` accepted messages are confirmed. */
  private durableCount = 0;
  /** A caller has waited for the first `awaitedCount` accepted messages. */
  private awaitedCount = 0;
  /** The `performance.now()` until which messages that nobody awaits are collected. */
  private lingerEndTime = 0;
  private isRunning = false;
  private sequence = 1;
  private readonly id = randomUUID();
  private readonly changed = new Notifier();
  private readonly lingerInterrupted = new Notifier();
  private readonly closing = new Notifier();
  private readonly pool = new RecordPool();
  private buffers: PartitionBuffer[];
  private readonly context: StreamContext;
  private readonly maxMessageBytes: number;
  private readonly reclaimSpace: (neededBytes: number) => Promise<boolean>;

  /** `reclaimSpace` is called when the stream is full, and returns whether it deleted anything. */
  constructor(
    context: StreamContext,
    maxMessageBytes: number,
    reclaimSpace: (neededBytes: number) => Promise<boolean>,
  ) {
    this.context = context;
    this.maxMessageBytes = maxMessageBytes;
    this.reclaimSpace = reclaimSpace;
    const { config, prefersCompression } = context.log;
    // Loading can fail, as without a free file descriptor, and a record is encoded after its messages were accepted.
    const compressor = prefersCompression ? getSnappy() : undefined;
    const encode = (frame: Buffer): Buffer => encodeRecord(frame, compressor, this.pool.allocate);
    this.buffers = Array.from({ length: config.partitionCount }, (_, index) => new PartitionBuffer(index, encode));
  }

  get hasCapacity(): boolean {
    return this.bufferedBytes < HIGH_WATER_BYTES;
  }

  get unconfirmedCount(): number {
    const { appended, abandoned } = this.context.counters;
    return this.acceptedCount - appended - abandoned;
  }

  /** A record of at most half of `maxBytes` fits once the acknowledged ones are deleted. */
  private get maxFrameBytes(): number {
    const { log } = this.context;
    return Math.min(log.maxRecordBytes, log.config.maxBytes / 2) - RECORD_HEADER_BYTES;
  }

  /** Throws if `add` would reject `message` for its size. It is encoded only if `maxSizeBytes` exceeds a limit. */
  checkMessage(message: Message, maxSizeBytes: number): void {
    if (maxSizeBytes <= this.maxMessageBytes && maxSizeBytes <= this.maxFrameBytes) return;
    const frame = new FrameWriter();
    this.checkSize(
      message,
      writeMessage(frame, message, getMetadata(message)),
      this.maxFrameBytes - frame.headerLength,
    );
  }

  /** Takes a snapshot of `message`. When it throws, nothing was accepted. */
  add(partition: number, message: Message): void {
    if (this.rejection !== undefined) throw this.rejection;
    const { name } = this.context;
    if (this.bufferedBytes >= MAX_BUFFERED_BYTES) {
      const usage = `${this.bufferedBytes} bytes are not yet confirmed, of at most ${MAX_BUFFERED_BYTES}`;
      throw new LimitError('maxBufferedBytes', `Append to stream '${name}' rejected: ${usage}. Await flush()`);
    }
    const buffer = this.buffers[partition];
    const { frame } = buffer;
    const sizeBytes = writeMessage(frame, message, getMetadata(message));
    const { maxFrameBytes } = this;
    if (frame.byteLength > maxFrameBytes || sizeBytes > this.maxMessageBytes) {
      frame.undo();
      this.checkSize(message, sizeBytes, maxFrameBytes - frame.headerLength);
      buffer.finishRecord();
      writeMessage(frame, message, getMetadata(message));
    }
    if (frame.count === 1) buffer.frameOrdinal = this.acceptedCount;
    this.acceptedCount++;
    this.bufferedBytes += sizeBytes;
    if (frame.byteLength >= Math.min(TARGET_RECORD_BYTES, maxFrameBytes / 16)) buffer.finishRecord();
    if (!this.isRunning) void ROOT_CONTEXT.runInAsyncScope(this.appendAll, this);
  }

  /**
   * Resolves when the first `count` accepted messages are durable. Rejects once they are given up, or as soon as the
   * log rejects them with an error for which `isFatal` returns true.
   */
  async waitUntilDurable(count: number, isFatal?: (error: Error) => boolean): Promise<void> {
    this.awaitedCount = Math.max(this.awaitedCount, count);
    if (this.durableCount < count) this.lingerInterrupted.notify();
    while (this.durableCount < count) {
      if (this.rejection && (this.isClosed || isFatal?.(this.rejection))) throw this.rejection;
      await this.changed.wait(Infinity);
    }
  }

  /** Waits for the messages accepted so far. If the log rejects them it rejects too, and the writer keeps trying. */
  flush(): Promise<void> | undefined {
    return this.durableCount < this.acceptedCount ? this.waitUntilDurable(this.acceptedCount, () => true) : undefined;
  }

  /** Gives up the unconfirmed messages, and rejects later ones with `reason`. */
  close(reason: Error): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.rejection = reason;
    this.context.counters.abandoned += this.unconfirmedCount;
    this.bufferedBytes = 0;
    this.buffers = [];
    this.lingerInterrupted.notify();
    this.closing.notify();
    this.changed.notify();
  }

  private checkSize({ topic }: Message, sizeBytes: number, maxEnvelopeBytes: number): void {
    const maxBytes = Math.min(this.maxMessageBytes, Math.floor(maxEnvelopeBytes));
    if (sizeBytes <= maxBytes) return;
    const reason = `it has ${sizeBytes} bytes, and stream '${this.context.name}' holds messages of up to ${maxBytes}`;
    throw new LimitError('maxMessageBytes', `Message on ${describeValue(topic)} rejected: ${reason}`);
  }

  private async appendAll(): Promise<void> {
    this.isRunning = true;
    // Everything that is published in this iteration of the event loop shares one append.
    await setImmediate();
    while (this.durableCount < this.acceptedCount) {
      const lingerMs = this.getLingerMs();
      if (lingerMs > 0) await this.lingerInterrupted.wait(lingerMs);
      const records = this.selectRecords();
      const isBusy = sumBy(records, ({ messageCount }) => messageCount) >= MIN_LINGER_COUNT;
      this.lingerEndTime = isBusy ? performance.now() + LINGER_MS : 0;
      await this.appendWithRetry(records);
      if (this.isClosed) break;
      this.confirm(records);
    }
    this.isRunning = false;
  }

  /** A record has a fixed cost in the producer, the log and each consumer, so a busy source gets fewer, larger ones. */
  private getLingerMs(): number {
    const isUrgent =
      this.isClosed || this.awaitedCount > this.durableCount || this.buffers.some(({ records }) => records.length > 0);
    return isUrgent ? 0 : Math.ceil(this.lingerEndTime - performance.now());
  }

  /** Returns the oldest record of each partition, up to a total size that the stream can hold. */
  private selectRecords(): PendingRecord[] {
    for (const buffer of this.buffers) if (buffer.records.length === 0) buffer.finishRecord();
    const maxBytes = Math.min(MAX_APPEND_BYTES, this.context.log.config.maxBytes / 8);
    let totalBytes = 0;
    return this.buffers
      .flatMap(({ records }) => records.peek() ?? [])
      .sort((left, right) => left.firstOrdinal - right.firstOrdinal)
      .filter(({ bytes }, index) => {
        totalBytes += bytes.length;
        return index === 0 || totalBytes <= maxBytes;
      });
  }

  private async appendWithRetry(records: PendingRecord[]): Promise<void> {
    let reportedCode: string | undefined;
    for (let failureCount = 1; !this.isClosed; failureCount++) {
      try {
        await this.appendOnce(records);
        // A connection may still hold the bytes of an attempt that failed.
        if (failureCount === 1) for (const { bytes } of records) this.pool.release(bytes);
        return;
      } catch (thrown) {
        if (this.isClosed) return;
        const error = thrown as Error & { code?: string };
        if (error.code !== reportedCode) this.context.report(error);
        reportedCode = error.code;
        if (isStreamError(error, 'ERR_STREAM_DELETED')) return this.close(error);
        if (!isStreamError(error, 'ERR_STREAM_UNAVAILABLE')) {
          this.rejection = error;
          this.changed.notify();
        }
        if (!this.isClosed) await this.closing.wait(getBackoffDelay(STORAGE_BACKOFF, failureCount));
      }
    }
  }

  private async appendOnce(records: PendingRecord[]): Promise<void> {
    while (true) {
      try {
        return await this.context.log.append(this.id, this.sequence, records);
      } catch (error) {
        if (this.isClosed || !isStreamError(error, 'ERR_STREAM_FULL')) throw error;
        if (!(await this.reclaimSpace(sumBy(records, ({ bytes }) => bytes.length)))) throw error;
      }
    }
  }

  private confirm(records: PendingRecord[]): void {
    this.sequence++;
    this.rejection = undefined;
    for (const { partition, messageCount, envelopeBytes } of records) {
      this.buffers[partition].records.shift();
      this.bufferedBytes -= envelopeBytes;
      this.context.counters.appended += messageCount;
    }
    this.durableCount = Math.min(this.acceptedCount, ...this.buffers.map((buffer) => buffer.oldestOrdinal));
    this.changed.notify();
  }
}
