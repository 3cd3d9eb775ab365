import { setImmediate } from 'node:timers/promises';
import { Notifier } from '../../common/notifier.js';
import { isStreamError, type StoredRecord } from '../../transports/stream-log.js';
import { getBackoffDelay, STORAGE_BACKOFF } from '../backoff.js';
import { type StreamContext, sumBy } from '../context.js';
import type { RecordDecoder } from '../record-decoder.js';
import { READ_WAIT_MS, TIME_SLICE_MS } from '../timing.js';
import type { Partition } from './partition.js';

/** What a member prefetches over all its partitions, beyond the messages that fill its next call. */
const PREFETCH_BYTES = 4 << 20;
/** A member fetches nothing more above this, even to fill a batch. */
const MAX_BUFFERED_BYTES = 64 << 20;

/** Reads records into the partitions that have capacity for them, with one read in flight. */
export class Fetcher {
  /** Records from this position on are not fetched. */
  endPosition = Infinity;
  /** The partitions that have been fetched up to `endPosition`, each with its generation. */
  private readonly completed = new Map<Partition, number>();
  private isStopped = false;
  /** The stored size of the last fetched record, as a fraction of its size in memory. */
  private storedFraction = 1;
  /** The partitions of the read in flight, each with its generation. */
  private reading = new Map<Partition, number>();
  private readController: AbortController | undefined = undefined;
  private readonly changed = new Notifier();
  private readonly context: StreamContext;
  private readonly partitions: readonly Partition[];
  private readonly decoder: RecordDecoder;
  private readonly batchSize: number;
  private readonly onFetch: () => void;

  constructor(
    context: StreamContext,
    partitions: readonly Partition[],
    decoder: RecordDecoder,
    batchSize: number,
    onFetch: () => void,
  ) {
    this.context = context;
    this.partitions = partitions;
    this.decoder = decoder;
    this.batchSize = batchSize;
    this.onFetch = onFetch;
  }

  /** Restarts a waiting read if a partition that it does not cover now has capacity. */
  refresh(): void {
    if (this.selectPartitions().every((partition) => this.reading.get(partition) === partition.generation)) return;
    this.readController?.abort();
    this.changed.notify();
  }

  stop(): void {
    this.isStopped = true;
    this.readController?.abort();
    this.changed.notify();
  }

  /** Resolves after `stop`, and rejects if the stream is deleted or has a record of a newer format. */
  async run(): Promise<void> {
    let failureCount = 0;
    while (!this.isStopped) {
      this.reading = new Map(this.selectPartitions().map((partition) => [partition, partition.generation]));
      try {
        await (this.reading.size > 0 ? this.fetch() : this.changed.wait(Infinity));
        failureCount = 0;
      } catch (error) {
        if (this.isStopped) return;
        if (isStreamError(error, 'ERR_STREAM_DELETED') || isStreamError(error, 'ERR_STREAM_CORRUPT')) throw error;
        if (failureCount++ === 0) this.context.report(error);
        if (!this.isStopped) await this.changed.wait(getBackoffDelay(STORAGE_BACKOFF, failureCount));
      }
    }
  }

  /** The prefetch budget of each partition. Those with nothing buffered leave their share to the others. */
  private get windowBytes(): number {
    const activeCount = sumBy(this.partitions, ({ bufferedCount }) => (bufferedCount > 0 ? 1 : 0));
    return PREFETCH_BYTES / Math.max(4, activeCount);
  }

  private selectPartitions(): Partition[] {
    const owned = this.partitions.filter(({ isOwned, isReleasing }) => isOwned && !isReleasing);
    const isFull = sumBy(owned, ({ bufferedBytes }) => bufferedBytes) >= MAX_BUFFERED_BYTES;
    const readyCount = sumBy(owned, ({ bufferedCount, failure }) => (failure ? 0 : bufferedCount));
    const needsMore = readyCount < this.batchSize;
    const { windowBytes } = this;
    // An empty partition is always read, so that failing ones cannot starve it.
    return owned
      .filter((partition) => this.completed.get(partition) !== partition.generation)
      .filter(
        ({ bufferedBytes, failure }) =>
          bufferedBytes === 0 || (!isFull && (bufferedBytes < windowBytes || (needsMore && !failure))),
      );
  }

  private async fetch(): Promise<void> {
    const { reading } = this;
    const cursors = Array.from(reading.keys(), ({ index, fetchOffset }) => ({
      partition: index,
      position: fetchOffset[0],
    }));
    const budgetBytes = Math.min(this.windowBytes, PREFETCH_BYTES / cursors.length);
    this.readController = new AbortController();
    const records = await this.context.log.read(cursors, {
      maxBytesPerCursor: Math.ceil(budgetBytes * this.storedFraction),
      waitMs: READ_WAIT_MS,
      signal: this.readController.signal,
    });
    this.readController = undefined;
    const addedBytes = this.partitions.map(() => 0);
    let sliceEnd = performance.now() + TIME_SLICE_MS;
    try {
      for (const record of records) {
        if (performance.now() > sliceEnd) {
          await setImmediate();
          if (this.isStopped) return;
          sliceEnd = performance.now() + TIME_SLICE_MS;
        }
        const partition = this.partitions[record.partition];
        if (reading.get(partition) !== partition.generation) continue;
        // Records that are compressed far more than the previous ones are left to a later read.
        if (addedBytes[partition.index] > 2 * budgetBytes) continue;
        if (record.position >= this.endPosition) this.completed.set(partition, partition.generation);
        else addedBytes[partition.index] += this.addRecord(partition, record);
      }
    } finally {
      if (records.length > 0) this.onFetch();
    }
  }

  /** Returns how many bytes the partition keeps for `record`. */
  private addRecord(partition: Partition, record: StoredRecord): number {
    const entries = this.decoder.findEntries(record, partition.fetchOffset);
    const frameBytes = entries[0]?.record.frame.length ?? 0;
    this.storedFraction = Math.min(1, record.bytes.length / frameBytes);
    partition.addRecord(record.position, entries);
    return frameBytes;
  }
}
