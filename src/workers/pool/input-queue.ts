import { getFirstEnvelopeOffset, skipEnvelopes } from '../../codec/frame-slices.js';
import { FrameWriter } from '../../codec/frame-writer.js';
import { EnvelopeLayout } from '../../engine/kernels/frames.js';
import type { Chunk, InFlightTracker } from './in-flight-tracker.js';

/** Consecutive envelopes of a chunk. `start` and `end` are offsets in its frame. */
export interface EnvelopeRange {
  readonly chunk: Chunk;
  readonly start: number;
  readonly end: number;
  readonly count: number;
}

/** Returns `count` envelopes of a range, after the first `skipCount`. */
export function sliceRange(
  { chunk, start, end, count: totalCount }: EnvelopeRange,
  skipCount: number,
  count: number,
): EnvelopeRange {
  const from = skipEnvelopes(chunk.frame, start, skipCount);
  return {
    chunk,
    start: from,
    end: skipCount + count === totalCount ? end : skipEnvelopes(chunk.frame, from, count),
    count,
  };
}

/** Returns the number of messages in a range of batches. */
export function countBatchedMessages({ chunk: { frame }, start, end }: EnvelopeRange): number {
  let messageCount = 0;
  for (let offset = start; offset < end; offset = skipEnvelopes(frame, offset, 1)) {
    messageCount += frame.readDoubleLE(offset + EnvelopeLayout.time);
  }
  return messageCount;
}

/**
 * Encoded messages that are queued for a thread. They are split into batches only when they are sent, when the thread's
 * current throughput is known.
 */
export class InputQueue {
  /** The unfinished frame, to which new messages are appended. */
  readonly writer = FrameWriter.createForThread();
  /** Whether `writer` has a message from a source that can wait. */
  isPausable = false;
  private readonly ranges: EnvelopeRange[] = [];
  private framedCount = 0;

  constructor(private readonly inFlight: InFlightTracker) {}

  get length(): number {
    return this.framedCount + this.writer.count;
  }

  /** Whether `take(maxCount)` already returns as many messages as it would after more are added. */
  hasBatchOf(maxCount: number): boolean {
    return this.framedCount > 0 || this.writer.count >= maxCount;
  }

  finishFrame(): void {
    const { count } = this.writer;
    if (count === 0) return;
    const chunk = this.inFlight.addChunk(this.writer.borrow(), count, this.isPausable);
    this.isPausable = false;
    const { frame } = chunk;
    this.ranges.push({ chunk, start: getFirstEnvelopeOffset(frame), end: frame.length, count });
    this.framedCount += count;
  }

  take(maxCount: number): EnvelopeRange | undefined {
    if (this.framedCount === 0) this.finishFrame();
    const [first] = this.ranges;
    if (first === undefined) return undefined;
    const taken = first.count <= maxCount ? first : sliceRange(first, 0, maxCount);
    if (taken === first) this.ranges.shift();
    else this.ranges[0] = { ...first, start: taken.end, count: first.count - maxCount };
    this.framedCount -= taken.count;
    return taken;
  }

  /** Puts `ranges` back at the front of the queue, in order. */
  restore(ranges: readonly EnvelopeRange[]): void {
    for (const range of ranges.toReversed()) {
      this.ranges.unshift(range);
      this.framedCount += range.count;
    }
  }
}
