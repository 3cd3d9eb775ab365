import { setImmediate } from 'node:timers/promises';
import { Deque } from '../common/deque.js';
import { ClosedError } from '../common/errors.js';
import type { Cursor, StoredRecord, StreamLog } from '../transports/stream-log.js';
import { retryWhileUnavailable } from './backoff.js';
import type { StreamContext } from './context.js';
import type { Offset } from './offset.js';
import type { RecordDecoder, StreamMessage } from './record-decoder.js';
import { READ_WAIT_MS, TIME_SLICE_MS } from './timing.js';

/** About how many bytes a reader holds over all partitions. */
const PREFETCH_BYTES = 4 << 20;

/** Merges the partitions of a log in order of position, so that a message id is a valid point to resume from. */
class RecordMerger {
  private readonly log: StreamLog;
  private readonly queues: Deque<StoredRecord>[];
  private readonly positions: number[];

  constructor(log: StreamLog, startPosition: number) {
    this.log = log;
    this.queues = Array.from({ length: log.config.partitionCount }, () => new Deque());
    this.positions = this.queues.map(() => startPosition);
  }

  /** Yields the remaining records whose position is below `end`. */
  async *readUntil(
    end: number,
    retry: <Result>(action: () => Promise<Result>) => Promise<Result>,
  ): AsyncGenerator<StoredRecord> {
    const { queues } = this;
    const exhausted = new Set<number>();
    while (true) {
      const cursors = this.getEmptyCursors().filter(({ partition }) => !exhausted.has(partition));
      if (cursors.length > 0) {
        if (!(await retry(() => this.fetch(cursors, 0)))) for (const { partition } of cursors) exhausted.add(partition);
        continue;
      }
      const positions = queues.map((queue) => queue.peek()?.position ?? Infinity);
      const position = Math.min(...positions);
      if (position >= end) return;
      yield queues[positions.indexOf(position)].shift() as StoredRecord;
    }
  }

  /** Resolves with whether any record is left to yield, after waiting up to `READ_WAIT_MS` for one. */
  async waitForRecord(signal: AbortSignal): Promise<boolean> {
    const cursors = this.getEmptyCursors();
    return cursors.length < this.queues.length || this.fetch(cursors, READ_WAIT_MS, signal);
  }

  private getEmptyCursors(): Cursor[] {
    return this.positions.flatMap((position, partition) =>
      this.queues[partition].length === 0 ? { partition, position } : [],
    );
  }

  private async fetch(cursors: Cursor[], waitMs: number, signal?: AbortSignal): Promise<boolean> {
    const maxBytesPerCursor = Math.ceil(PREFETCH_BYTES / this.queues.length);
    const records = await this.log.read(cursors, { maxBytesPerCursor, waitMs, signal });
    for (const record of records) {
      this.queues[record.partition].push(record);
      this.positions[record.partition] = record.position + 1;
    }
    return records.length > 0;
  }
}

export interface ReadPlan {
  readonly decoder: RecordDecoder;
  readonly start: Promise<Offset>;
  readonly follow: boolean;
  /** Ends the iteration. */
  readonly signal: AbortSignal | undefined;
  /** Aborts when the stream is deleted or the router has closed. Only a follower ends without an error at a close. */
  readonly streamSignal: AbortSignal;
}

/** Yields the matching messages from `start` on, outside any group. A follower outlasts an outage of the broker. */
export async function* readMessages(context: StreamContext, plan: ReadPlan): AsyncGenerator<StreamMessage, undefined> {
  const { log } = context;
  const { decoder, follow, streamSignal } = plan;
  const signal = AbortSignal.any(plan.signal ? [plan.signal, streamSignal] : [streamSignal]);
  const retry = <Result>(action: () => Promise<Result>): Promise<Result> => {
    signal.throwIfAborted();
    return follow ? retryWhileUnavailable(action, context.report, signal) : action();
  };
  try {
    const start = await plan.start;
    const merger = new RecordMerger(log, start[0]);
    let sliceEnd = performance.now() + TIME_SLICE_MS;
    while (true) {
      for await (const record of merger.readUntil(await retry(() => log.findPosition(Infinity)), retry)) {
        for (const entry of decoder.findEntries(record, start)) {
          signal.throwIfAborted();
          yield decoder.decodeMessage(entry, 1);
        }
        if (performance.now() < sliceEnd) continue;
        await setImmediate();
        sliceEnd = performance.now() + TIME_SLICE_MS;
      }
      if (!follow) return;
      while (!(await retry(() => merger.waitForRecord(signal))));
    }
  } catch (error) {
    if (plan.signal?.aborted || (follow && streamSignal.reason instanceof ClosedError)) return;
    throw streamSignal.reason ?? error;
  }
}
