/** The default length limit of a lossless queue, large enough for a burst from a loop that cannot wait. */
export const DEFAULT_MAX_QUEUED = 2 ** 20;
export const DEFAULT_MAX_QUEUED_BYTES = 64 << 20;
/** Producers are paced as if no queue were longer than this, which keeps latency and memory low. */
export const PACED_QUEUE_LENGTH = 65_536;

/** The limits of a lossless queue, whose high-water mark is half of them. */
export class QueueLimits {
  private readonly highWaterCount: number;

  constructor(
    readonly maxCount: number,
    readonly maxBytes: number,
  ) {
    this.highWaterCount = Math.min(maxCount, PACED_QUEUE_LENGTH) / 2;
  }

  /** Whether a queue of `count` messages and `bytes` is above `share` times the high-water mark. */
  isAbove(count: number, bytes: number, share = 1): boolean {
    return count > this.highWaterCount * share || bytes > (this.maxBytes / 2) * share;
  }

  /** Up to the high-water mark a message of any `size` fits, because its producer had no reason to wait. */
  canAdd(count: number, bytes: number, size: number): boolean {
    return count < this.maxCount && (bytes + size <= this.maxBytes || bytes <= this.maxBytes / 2);
  }
}

/** A waiting producer may fill a queue to this multiple of its limits, if a source that cannot wait has filled it. */
const RESERVE_FACTOR = 1.5;

/** The limits of a subscription's queue, in which a source that cannot wait must not displace a producer that does. */
export class ReservingQueueLimits extends QueueLimits {
  /** Whether a source that cannot wait has offered a message since the queue was last empty. */
  hasUnpacedInput = false;

  /** Like `canAdd`, for a message whose source can or cannot wait. */
  admit(count: number, bytes: number, size: number, canWait: boolean): boolean {
    this.hasUnpacedInput = !canWait || (this.hasUnpacedInput && count > 0);
    if (this.canAdd(count, bytes, size)) return true;
    if (!canWait || !this.hasUnpacedInput || count >= this.maxCount * RESERVE_FACTOR) return false;
    return bytes + size <= this.maxBytes * RESERVE_FACTOR || bytes <= this.maxBytes;
  }
}
