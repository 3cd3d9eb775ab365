import { FlushBarrier, type FlushGroup } from '../../common/flush-barrier.js';
import type { SharedArena } from './shared-arena.js';

/** A frame that the pool keeps until each of its messages has been handled, reported or dropped. */
export interface Chunk {
  readonly flushGroup: FlushGroup;
  readonly frame: Buffer;
  /** Whether it has a message from a source that can wait. */
  readonly isPausable: boolean;
  pendingCount: number;
}

/** The objects that describe a chunk and its buffer. */
const CHUNK_OVERHEAD_BYTES = 400;
/** With the arena, this keeps a pool within twice its byte limit. */
const RETAINED_BYTES_WEIGHT = 3 / 4;

/** Counts the messages and bytes in a pool, from `addMessage` until `complete`. */
export class InFlightTracker {
  count = 0;
  bytes = 0;
  /** The size of the incomplete chunks. One pending message keeps its whole chunk alive. */
  private retainedBytes = 0;
  private readonly barrier = new FlushBarrier();

  constructor(private readonly arena: SharedArena) {}

  /** What counts toward the pool's byte limit. */
  get chargedBytes(): number {
    return Math.max(this.bytes, this.retainedBytes * RETAINED_BYTES_WEIGHT);
  }

  addMessage(bytes: number): void {
    this.count++;
    this.bytes += bytes;
  }

  /** Copies `frame`, whose `count` envelopes hold messages that have been passed to `addMessage`. */
  addChunk(frame: Buffer, count: number, isPausable: boolean): Chunk {
    const chunk: Chunk = {
      flushGroup: this.barrier.add(),
      frame: this.arena.copyFrame(frame),
      isPausable,
      pendingCount: count,
    };
    this.retainedBytes += frame.length + CHUNK_OVERHEAD_BYTES;
    return chunk;
  }

  /** `count` is in envelopes, each of which holds one message or one batch. */
  complete(chunk: Chunk, count: number, messageCount: number, bytes: number): void {
    this.count -= messageCount;
    this.bytes -= bytes;
    chunk.pendingCount -= count;
    if (chunk.pendingCount > 0) return;
    this.retainedBytes -= chunk.frame.length + CHUNK_OVERHEAD_BYTES;
    this.arena.release(chunk.frame);
    this.barrier.complete(chunk.flushGroup);
  }

  /** Resolves when the chunks added so far are complete. Returns undefined if they already are. */
  flush(): Promise<void> | undefined {
    return this.barrier.flush();
  }
}
