import { FrameReader } from '../../codec/frame-reader.js';
import { sliceFrame } from '../../codec/frame-slices.js';
import type { Engine } from '../../engine/engine.js';
import { NO_KEY } from '../protocol/limits.js';
import {
  MessageState,
  PAGE_SIZE,
  type SharedWorkerState,
  StateField,
  TARGET_BATCH_MS,
} from '../protocol/shared-worker-state.js';
import type { BatchTask } from '../protocol/tasks.js';
import type { OutputWriter } from './output-writer.js';
import { flushStdio } from './stdio.js';
import { ThroughputMeter } from './throughput-meter.js';

/** Decodes and handles each envelope. An exception from any method fails only that message. */
export interface MessageProcessor<Input> {
  /** How many messages the envelope counts as. Default 1. */
  countMessages?(envelope: FrameReader): number;
  read(envelope: FrameReader): Input;
  getKey(input: Input, envelope: FrameReader): number;
  /** Returns a promise if the handler is asynchronous. */
  call(input: Input): unknown;
}

interface Batch extends BatchTask {
  unfinishedCount: number;
  done(waitFor: Promise<unknown> | undefined): void;
}

interface Job<Input> {
  readonly input: Input;
  readonly key: number;
  readonly batch: Batch;
  readonly slot: number;
  readonly messageCount: number;
  /** The next job with the same key, which starts when this one ends. */
  next: Job<Input> | undefined;
}

/** After this long, the runner yields to the thread's event loop, so that timers and sockets run. */
const TIME_SLICE_MS = 2 * TARGET_BATCH_MS;

export const isThenable = (result: unknown): result is PromiseLike<unknown> =>
  typeof (result as PromiseLike<unknown> | undefined)?.then === 'function';

/** Starts a thread's messages in order, up to its concurrency, and one at a time for each key. */
export class Runner<Input> {
  private readonly queuedBatches: Batch[] = [];
  private readonly reader: FrameReader;
  private currentBatch: Batch | undefined = undefined;
  /** Whether the task of `currentBatch` resolved before the thread had capacity for another message. */
  private hasEndedEarly = false;
  private nextSlot = 0;
  private batchStartTime = 0;
  private sliceStartTime: number | undefined = undefined;
  private runningCount = 0;
  private readonly meter = new ThroughputMeter();
  /** The last job of each key whose handler is running. */
  private readonly lastJobByKey = new Map<number, Job<Input>>();
  private readonly unblockedJobs: Job<Input>[] = [];
  private onIdle: (() => void) | undefined = undefined;

  constructor(
    engine: Engine,
    private readonly sharedState: SharedWorkerState,
    private readonly arena: SharedArrayBuffer,
    private readonly output: OutputWriter,
    private readonly concurrency: number,
    private readonly processor: MessageProcessor<Input>,
  ) {
    this.reader = new FrameReader(engine, true);
    output.onCapacity = () => this.startJobs();
  }

  /** Resolves when every message of the batch is finished. */
  async run({ envelopes, page }: BatchTask): Promise<void> {
    await new Promise((done) => {
      this.queuedBatches.push({ envelopes, page, unfinishedCount: 0, done });
      this.startJobs();
    });
    if (this.currentBatch?.page === page) this.hasEndedEarly = true;
  }

  /** Resolves when no handler is running. The thread must be halted first. */
  async waitForIdle(): Promise<void> {
    if (this.runningCount === 0) return;
    await new Promise<void>((resolve) => {
      this.onIdle = resolve;
    });
  }

  private startJobs(): void {
    const { sharedState, output, unblockedJobs } = this;
    while (this.runningCount < this.concurrency && !output.isCongested && sharedState.read(StateField.Halted) === 0) {
      if (unblockedJobs.length > 0) this.startJob(unblockedJobs.shift() as Job<Input>, true);
      else if (this.currentBatch !== undefined) this.readNextMessage(this.currentBatch);
      else if (!this.openBatch()) return;
    }
  }

  private openBatch(): boolean {
    if (this.queuedBatches.length === 0) return false;
    const now = performance.now();
    if (this.sliceStartTime === undefined) {
      this.sliceStartTime = now;
      setImmediate(() => {
        this.sliceStartTime = undefined;
        this.startJobs();
      });
    } else if (now - this.sliceStartTime > TIME_SLICE_MS) return false;
    const batch = this.queuedBatches.shift() as Batch;
    if (!this.sharedState.claimBatch(batch.page, MessageState.Opened)) {
      Atomics.add(this.sharedState.fields, StateField.ConsumedBatchCount, 1);
      batch.done(undefined);
      return true;
    }
    this.reader.open(this.readFrame(batch));
    batch.unfinishedCount = this.reader.count;
    this.currentBatch = batch;
    this.nextSlot = batch.page;
    this.batchStartTime = now;
    this.meter.startBatch(now);
    return true;
  }

  /** The batch must be claimed first, because the pool may reuse the memory of a recalled one. */
  private readFrame({ envelopes }: Batch): Uint8Array {
    if (!Array.isArray(envelopes)) return envelopes;
    const [frameOffset, start, end, count] = envelopes;
    return sliceFrame(Buffer.from(this.arena, frameOffset, end), start, end, count);
  }

  private readNextMessage(batch: Batch): void {
    const { reader, processor, lastJobByKey } = this;
    if (!reader.next()) {
      this.markConsumed(batch);
      return;
    }
    const slot = this.nextSlot++;
    const messageCount = processor.countMessages?.(reader) ?? 1;
    // Marked before decoding. Otherwise a value too large for the heap would crash every replacement thread.
    this.setState(slot, messageCount, MessageState.Started);
    let job: Job<Input>;
    try {
      const input = processor.read(reader);
      job = { input, key: processor.getKey(input, reader), batch, slot, messageCount, next: undefined };
    } catch (error) {
      this.output.fail(slot, error);
      this.finish(batch, slot, messageCount);
      return;
    }
    const previousJob = lastJobByKey.size === 0 ? undefined : lastJobByKey.get(job.key);
    if (previousJob === undefined) this.startJob(job, false);
    else {
      this.setState(slot, messageCount, MessageState.Queued);
      previousJob.next = job;
      lastJobByKey.set(job.key, job);
    }
  }

  private setState(slot: number, messageCount: number, state: MessageState.Started | MessageState.Queued): void {
    this.sharedState.messageStates[slot] = state;
    this.sharedState.fields[StateField.StartedCount] += state === MessageState.Started ? messageCount : -messageCount;
  }

  private startJob(job: Job<Input>, holdsKey: boolean): void {
    if (holdsKey) this.setState(job.slot, job.messageCount, MessageState.Started);
    try {
      const result = this.processor.call(job.input);
      if (isThenable(result)) {
        if (!holdsKey && job.key !== NO_KEY) this.lastJobByKey.set(job.key, job);
        this.awaitJob(job, result);
        return;
      }
    } catch (error) {
      this.output.fail(job.slot, error);
    }
    if (holdsKey) this.releaseKey(job);
    this.finish(job.batch, job.slot, job.messageCount);
  }

  private awaitJob(job: Job<Input>, result: PromiseLike<unknown>): void {
    this.runningCount++;
    const onSettled = () => {
      this.releaseKey(job);
      this.finish(job.batch, job.slot, job.messageCount);
      if (--this.runningCount === 0) this.onIdle?.();
      this.startJobs();
    };
    Promise.resolve(result).then(onSettled, (error) => {
      this.output.fail(job.slot, error);
      onSettled();
    });
  }

  private releaseKey({ key, next }: Job<Input>): void {
    if (next !== undefined) this.unblockedJobs.push(next);
    else if (key !== NO_KEY) this.lastJobByKey.delete(key);
  }

  private finish(batch: Batch, slot: number, messageCount: number): void {
    this.output.finish(slot);
    this.meter.finishedCount += messageCount;
    if (--batch.unfinishedCount > 0) return;
    this.sharedState.fields[StateField.MicrosPerMessage] = this.meter.endBatch(performance.now());
    this.output.flush();
    batch.done(flushStdio());
  }

  /** Measures the batch, so that the pool can size the next ones. */
  private markConsumed(batch: Batch): void {
    const { fields: cells } = this.sharedState;
    const { count } = this.reader;
    const msPerMessage = (performance.now() - this.batchStartTime) / count;
    // At most four times the measured size, because one fast message does not predict the next thousand.
    const maxBatchSize = Math.min(Math.max(cells[StateField.TargetBatchSize], count * 4), PAGE_SIZE);
    cells[StateField.TargetBatchSize] = Math.min(TARGET_BATCH_MS / msPerMessage, maxBatchSize);
    Atomics.add(cells, StateField.ConsumedBatchCount, 1);
    this.currentBatch = undefined;
    // Otherwise the task's result notifies the pool.
    if (batch.unfinishedCount > 0 || this.hasEndedEarly) this.output.requestBatch();
    this.hasEndedEarly = false;
  }
}
