import type { EventQueue } from '../../../common/event-queue.js';
import { TokenBucket } from '../../../common/token-bucket.js';
import type { SlabPool } from '../slab-pool.js';
import { EventLog } from './event-log.js';
import { LogReader } from './log-reader.js';

/** Skipped events are taken this many at a time, so that they usually fit a pooled slab. */
const MAX_SKIP_COUNT = 256;

/** Limits `source` to `maxRate` events per second with a token bucket, and skips the rest. The bucket starts with `burst` tokens. */
export class Sampler extends LogReader {
  private readonly bucket: TokenBucket;

  constructor(
    private readonly source: EventQueue,
    maxRate: number,
    burst: number,
    private readonly slabs: SlabPool,
  ) {
    super(new EventLog(slabs));
    this.bucket = new TokenBucket(maxRate, maxRate, burst);
  }

  get blockedCount(): number {
    return this.source.blockedCount ?? 0;
  }

  get blockedBytes(): number {
    return this.source.blockedBytes ?? 0;
  }

  override get sharedBytes(): number {
    return super.sharedBytes + Math.min(this.source.sharedBytes ?? 0, this.blockedBytes);
  }

  get overheadBytes(): number {
    return this.source.overheadBytes ?? 0;
  }

  /** Takes all events from `source`. Returns the number that were skipped. */
  sampleSource(): number {
    const { source, bucket } = this;
    bucket.refill();
    let skippedCount = 0;
    while (source.count > 0) {
      if (bucket.tokenCount < 1) skippedCount += this.skipEvents();
      else {
        this.log.appendFrom(source);
        bucket.tokenCount--;
      }
    }
    return skippedCount;
  }

  override waitForPending(): Promise<void> {
    return this.source.waitForPending();
  }

  override close(): void {
    super.close();
    this.source.close();
  }

  /** Discards at least one event of `source`, and returns how many. */
  private skipEvents(): number {
    const { source, slabs } = this;
    const count = Math.min(source.payloadIndex ?? source.count, MAX_SKIP_COUNT);
    if (count === 0) {
      source.takePayload?.().release();
      return 1;
    }
    const slab = slabs.acquire(source.measureBytes(count));
    source.take(count, slab, 0);
    slabs.release(slab);
    return count;
  }
}
