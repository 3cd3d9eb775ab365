import { FrameWriter } from '../../codec/frame-writer.js';
import { ROOT_CONTEXT } from '../../common/async-context.js';
import type { BatchSettings } from '../../core/subscriptions/batch-options.js';
import { NO_KEY } from '../protocol/limits.js';

/** The batch that is being filled for one shard of the keys. */
export class PartialBatch {
  readonly writer = FrameWriter.createForThread();
  /** Whether it has a message from a source that can wait. */
  isPausable = false;
  timer: NodeJS.Timeout | undefined = undefined;

  /** Batches of one `shard` run on one thread, one at a time. It is `NO_KEY` if the messages have no key. */
  constructor(readonly shard: number) {}
}

export interface BatchListener {
  /** Whether every thread that could run a batch of `shard` is busy. */
  isBusy(shard: number): boolean;
  /** Must take the frame from `batch.writer`. */
  onBatch(batch: PartialBatch): void;
}

/**
 * Collects encoded messages into the batches of a subscription's `batch` option. A batch whose `maxWait` has passed
 * keeps filling until a thread can run it.
 */
export class BatchAssembler {
  private readonly batches = new Map<number, PartialBatch>();
  private readonly waiting = new Set<PartialBatch>();
  private readonly expired = new Set<PartialBatch>();

  constructor(
    private readonly settings: BatchSettings,
    private readonly shardCount: number,
    private readonly listener: BatchListener,
  ) {}

  getBatch(key: number): PartialBatch {
    const shard = key === NO_KEY ? NO_KEY : key % this.shardCount;
    let batch = this.batches.get(shard);
    if (batch === undefined) {
      batch = new PartialBatch(shard);
      this.batches.set(shard, batch);
    }
    return batch;
  }

  /** Call after adding a message to `batch.writer`. */
  onMessageAdded(batch: PartialBatch): void {
    const { count } = batch.writer;
    const { size, maxWait } = this.settings;
    if (count >= size) this.finish(batch);
    else if (count === 1) {
      this.waiting.add(batch);
      batch.timer = ROOT_CONTEXT.runInAsyncScope(() => setTimeout(() => this.expire(batch), maxWait));
    }
  }

  /** Ends the `maxWait` of every batch, for a producer that may be waiting for capacity. */
  expireAll(): void {
    if (this.waiting.size > 0) for (const batch of this.waiting) this.expire(batch);
  }

  /** Call when a thread may have become idle. */
  finishExpired(): void {
    for (const batch of this.expired) if (!this.listener.isBusy(batch.shard)) this.finish(batch);
  }

  finishAll(): void {
    for (const batch of [...this.expired, ...this.waiting]) this.finish(batch);
  }

  private expire(batch: PartialBatch): void {
    clearTimeout(batch.timer);
    this.waiting.delete(batch);
    if (this.listener.isBusy(batch.shard)) this.expired.add(batch);
    else this.finish(batch);
  }

  private finish(batch: PartialBatch): void {
    clearTimeout(batch.timer);
    this.waiting.delete(batch);
    this.expired.delete(batch);
    this.listener.onBatch(batch);
    batch.isPausable = false;
  }
}
