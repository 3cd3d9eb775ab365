import { type FrameSender, FrameWriter } from '../codec/frame-writer.js';
import type { MessageKind } from '../transports/transport.js';

/** A broker destination, and the frame that is being filled for it. */
export class Channel {
  writer: FrameWriter;
  /** Whether the outbox has evicted it. A holder must then request the channel again. */
  isEvicted = false;
  /** The last metadata that was serialized into the open frame. */
  metadata: object | undefined = undefined;
  /** Whether it has had a frame since its last sequence heartbeat. */
  needsHeartbeat = false;
  /** The length of the largest frame that `writer` has held, which approximates the memory that it keeps. */
  peakBytes = 0;
  /** `performance.now()` at creation, and when the last frame with events was finished. */
  readonly createdAt = performance.now();
  lastFrameAt = this.createdAt;

  constructor(
    private readonly sender: FrameSender,
    readonly kind: MessageKind,
    readonly destination: string,
    /** The number in the header of its frames, or 0 if they have no sequence numbers. */
    readonly stream: number,
    /** Control messages are repeated at each connection, so none is buffered while disconnected. */
    readonly isControl: boolean,
  ) {
    this.writer = new FrameWriter(sender, stream);
  }

  /** How many events have been added to its stream. */
  get position(): number {
    return this.writer.sequence + this.writer.count;
  }

  finishFrame(allocate: (length: number) => Buffer): Buffer {
    this.metadata = undefined;
    this.needsHeartbeat = this.writer.count > 0;
    if (this.needsHeartbeat && this.stream !== 0) this.lastFrameAt = performance.now();
    return this.writer.take(allocate);
  }

  /** Frees the memory of `writer`, which must be empty. */
  resetWriter(): void {
    this.writer = new FrameWriter(this.sender, this.stream, this.writer.sequence);
    this.peakBytes = 0;
  }
}
