import { EnvelopeKind } from '../../codec/envelope.js';
import { FrameReader } from '../../codec/frame-reader.js';
import { sliceFrame } from '../../codec/frame-slices.js';
import { type PackedError, unpackError } from '../../codec/packed-error.js';
import { ROOT_CONTEXT } from '../../common/async-context.js';
import { ReservingQueueLimits } from '../../core/queue-limits.js';
import type { BatchSettings } from '../../core/subscriptions/batch-options.js';
import type { Engine } from '../../engine/engine.js';
import { checkEnvelopeSize, NO_KEY, TARGET_FRAME_BYTES } from '../protocol/limits.js';
import { StateField } from '../protocol/shared-worker-state.js';
import { getOutputCost, OUTPUT_WINDOW_BYTES } from '../protocol/tasks.js';
import { BatchAssembler, type BatchListener, type PartialBatch } from './batch-assembler.js';
import { BatchScheduler } from './batch-scheduler.js';
import { InFlightTracker } from './in-flight-tracker.js';
import { countBatchedMessages, type EnvelopeRange, InputQueue, sliceRange } from './input-queue.js';
import { OutputQueue, type OutputSink } from './output-queue.js';
import { SharedArena } from './shared-arena.js';
import { type SupervisorListener, WorkerSupervisor } from './worker-supervisor.js';
import type { ThreadSpec, WorkerThread } from './worker-thread.js';

export interface PoolSpec extends Omit<ThreadSpec, 'arena'> {
  readonly engine: Engine;
  readonly threads: number;
  /** Whether messages have keys, in which case each thread has its own queue. */
  readonly isKeyed: boolean;
  /** The `batch` option of a live subscription. */
  readonly batch?: BatchSettings | undefined;
  readonly maxQueued: number;
  readonly maxQueuedBytes: number;
}

/** The callbacks of a pool. They must not throw. A `FrameReader` argument is positioned at the relevant envelope. */
export interface PoolOwner {
  /** While the output is paused, threads keep running until this much of it is held. Default 0. */
  readonly maxHeldOutputBytes?: number;
  onStarted(count: number): void;
  /** A handler threw, or its thread died. */
  onFailed(message: FrameReader, error: unknown): void;
  /** The pool has stopped, so these messages never start. `messages` is positioned before the first one. */
  onDiscarded(messages: FrameReader, messageCount: number): void;
  /** A thread has sent something other than an event or a failure. */
  onOutput?(envelope: FrameReader, thread: WorkerThread): void;
  /** Messages have started or completed, so the pool may have capacity. */
  onProgress(): void;
  /** Reports an error that belongs to no message. */
  onError(error: unknown): void;
}

/** Runs encoded messages on threads. Every accepted message is eventually handled, reported or counted as dropped. */
export class ThreadPool implements SupervisorListener, BatchListener {
  /** Resolves when every thread has run its `setup`. If it rejects, the owner must `stop` the pool. */
  readonly ready: Promise<unknown>;
  readonly inFlight: InFlightTracker;
  readonly supervisors: readonly WorkerSupervisor[];
  readonly outputs: OutputQueue;
  readonly assembler: BatchAssembler | undefined;
  /** Whether the source of the latest message can wait. The owner sets it before `add`. */
  canSourceWait = true;
  isStarting = true;
  restartCount = 0;
  /** Defined from the first call of `stop`. */
  stopped: Promise<void> | undefined = undefined;
  private readonly arena: SharedArena;
  private readonly limits: ReservingQueueLimits;
  private readonly queues: InputQueue[];
  private readonly scheduler: BatchScheduler;
  private readonly outputReader: FrameReader;
  private inputReader: FrameReader | undefined = undefined;
  /** The cost of the output that was received from each thread and not yet credited to it. */
  private readonly pendingCredits = new WeakMap<WorkerThread, number>();

  constructor(
    readonly spec: PoolSpec,
    private readonly owner: PoolOwner,
    private readonly sink: OutputSink,
  ) {
    const { threads, isKeyed } = spec;
    this.arena = new SharedArena(spec.maxQueuedBytes);
    this.limits = new ReservingQueueLimits(spec.maxQueued, spec.maxQueuedBytes);
    const threadSpec = { ...spec, arena: this.arena };
    this.inFlight = new InFlightTracker(this.arena);
    this.outputReader = new FrameReader(spec.engine, true);
    this.outputs = new OutputQueue(spec.engine, sink, () => this.grantCredit());
    this.queues = Array.from({ length: isKeyed ? threads : 1 }, () => new InputQueue(this.inFlight));
    this.supervisors = Array.from(
      { length: threads },
      (_, index) => new WorkerSupervisor(threadSpec, index, this.queues[isKeyed ? index : 0], this),
    );
    this.scheduler = new BatchScheduler(this.supervisors, this.queues.length < threads);
    this.assembler = spec.batch && new BatchAssembler(spec.batch, threads * spec.config.concurrency, this);
    this.ready = Promise.all(this.supervisors.map((supervisor) => supervisor.ready)).finally(() => {
      this.isStarting = false;
    });
  }

  get runningThreadCount(): number {
    return this.supervisors.filter(({ thread }) => thread?.state === 'running').length;
  }

  /** The recent throughput of all threads, or 0 before the first measurement. */
  get messagesPerMs(): number {
    let total = 0;
    for (const { thread } of this.supervisors) {
      total += 1000 / (thread?.sharedState.read(StateField.MicrosPerMessage) || Infinity);
    }
    return total;
  }

  /**
   * Encodes and queues a message. Returns false if the pool is full; up to half of `maxQueuedBytes` it accepts any
   * size. Throws if `value` cannot be encoded or exceeds `maxMessageBytes`.
   */
  add(
    key: number,
    kind: EnvelopeKind,
    address: string,
    time: number,
    id: number,
    value: unknown,
    metadata?: object,
  ): boolean {
    const { inFlight, spec, assembler, limits, canSourceWait } = this;
    if (!limits.admit(inFlight.count, 0, 0, canSourceWait)) return false;
    const batch = assembler?.getBatch(key);
    const target = batch ?? this.getQueue(key);
    const { writer } = target;
    const size = writer.add(kind, address, time, id, value, metadata);
    checkEnvelopeSize(writer, address, size, spec.config.maxMessageBytes);
    if (!limits.admit(inFlight.count, inFlight.chargedBytes, size, canSourceWait)) {
      writer.undo();
      return false;
    }
    inFlight.addMessage(size);
    if (canSourceWait) target.isPausable = true;
    if (batch === undefined) this.onEnvelopeAdded(target as InputQueue);
    else assembler?.onMessageAdded(batch);
    return true;
  }

  isBusy(shard: number): boolean {
    const queue = this.getQueue(shard);
    return this.supervisors.every((supervisor) => {
      const { thread } = supervisor;
      return supervisor.queue !== queue || (thread?.state === 'running' && !thread.hasCapacity(1));
    });
  }

  onBatch({ shard, writer, isPausable }: PartialBatch): void {
    const queue = this.getQueue(shard);
    const { count } = writer;
    const countedBytes = writer.byteLength - writer.headerLength;
    this.inFlight.bytes += queue.writer.add(EnvelopeKind.Event, '', count, shard, writer.borrow()) - countedBytes;
    queue.isPausable ||= isPausable;
    this.onEnvelopeAdded(queue);
  }

  /** Sends a stream's delivery to the least loaded thread immediately. No limit applies to it. */
  sendDelivery(id: number, frame: Buffer, metadata: object): void {
    const [queue] = this.queues;
    this.inFlight.addMessage(queue.writer.add(EnvelopeKind.Request, '', 0, id, frame, metadata));
    queue.finishFrame();
    this.scheduler.sendAll();
  }

  /** Processes the output that the threads have posted so far. */
  receiveOutput(): void {
    for (const { thread } of this.supervisors) thread?.drainPort();
  }

  /** Resolves when the messages added so far are complete and their output is published. */
  flush(): Promise<void> | undefined {
    this.assembler?.finishAll();
    for (const queue of this.queues) queue.finishFrame();
    this.scheduler.sendAll();
    return this.inFlight.flush()?.then(() => this.outputs.waitUntilEmpty()) ?? this.outputs.waitUntilEmpty();
  }

  /** Discards the queued messages, waits for the running handlers, runs `teardown` and terminates the threads. */
  stop(): Promise<void> {
    this.stopped ??= Promise.all(this.supervisors.map((supervisor) => supervisor.stop())).then(async () => {
      this.arena.close();
      await this.outputs.waitUntilEmpty();
      this.sink.close();
    });
    this.discardQueued();
    return this.stopped;
  }

  /** Terminates the threads immediately. */
  async kill(): Promise<void> {
    this.outputs.setPauseAllowed(false);
    this.outputs.endCatchUp();
    const killed = this.supervisors.map((supervisor) => supervisor.kill());
    await Promise.all([...killed, this.stop()]);
  }

  onOutput(thread: WorkerThread, frame: Uint8Array): void {
    ROOT_CONTEXT.runInAsyncScope(this.readOutput, this, thread, frame);
  }

  onProgress(thread: WorkerThread, finished?: EnvelopeRange): void {
    this.countStarts(thread);
    if (finished) this.complete(finished);
    this.assembler?.finishExpired();
    this.scheduler.sendAll();
    this.owner.onProgress();
  }

  onLost(range: EnvelopeRange, error: Error): void {
    ROOT_CONTEXT.runInAsyncScope(this.failAll, this, range, error);
    this.complete(range);
  }

  onError(error: unknown): void {
    ROOT_CONTEXT.runInAsyncScope(() => this.owner.onError(error));
  }

  onExit(isReplaced: boolean): void {
    if (isReplaced) this.restartCount++;
    else this.discardQueued();
    this.assembler?.finishExpired();
    this.scheduler.sendAll();
    this.owner.onProgress();
  }

  private getQueue(key: number): InputQueue {
    return this.queues[key === NO_KEY ? 0 : key % this.queues.length];
  }

  private onEnvelopeAdded(queue: InputQueue): void {
    const isFrameFull = queue.writer.byteLength >= TARGET_FRAME_BYTES;
    if (isFrameFull) queue.finishFrame();
    this.scheduler.onMessageAdded(isFrameFull);
  }

  private countMessages(range: EnvelopeRange): number {
    return this.assembler ? countBatchedMessages(range) : range.count;
  }

  private readOutput(thread: WorkerThread, frame: Uint8Array): void {
    const { outputReader: reader, outputs } = this;
    // Pausing is useful only if it slows a source. Otherwise it moves the overflow from a slow subscriber to this pool.
    const canWait = !this.limits.hasUnpacedInput || thread.hasPausableInput;
    let publishedCount = 0;
    let heldCount = 0;
    this.countStarts(thread);
    reader.open(frame);
    while (reader.next()) {
      if (reader.kind === EnvelopeKind.Event) {
        if (outputs.tryPublish(reader, canWait)) publishedCount++;
        else heldCount++;
      } else if (reader.kind !== EnvelopeKind.Failure) this.owner.onOutput?.(reader, thread);
      else this.failAll(thread.getMessageRange(reader.id), unpackError(reader.readValue() as PackedError));
    }
    if (heldCount > 0) outputs.hold(frame, publishedCount, heldCount, canWait);
    this.pendingCredits.set(thread, (this.pendingCredits.get(thread) ?? 0) + getOutputCost(frame.length, reader.count));
    this.grantCredit();
  }

  private countStarts(thread: WorkerThread): void {
    this.owner.onStarted(thread.takeStartedCount());
  }

  private complete(range: EnvelopeRange): void {
    this.inFlight.complete(range.chunk, range.count, this.countMessages(range), range.end - range.start);
  }

  private discardQueued(): void {
    this.assembler?.finishAll();
    for (const queue of this.queues) {
      for (let range = queue.take(Infinity); range; range = queue.take(Infinity)) {
        this.owner.onDiscarded(this.readRange(range), this.countMessages(range));
        this.complete(range);
      }
    }
  }

  private failAll(range: EnvelopeRange, error: unknown): void {
    // Reopens the reader for each message, because `onFailed` may stop the pool, which reuses the reader.
    for (let index = 0; index < range.count; index++) {
      const message = this.readRange(sliceRange(range, index, 1));
      message.next();
      this.owner.onFailed(message, error);
    }
  }

  private readRange({ chunk, start, end, count }: EnvelopeRange): FrameReader {
    this.inputReader ??= new FrameReader(this.spec.engine);
    this.inputReader.open(sliceFrame(chunk.frame, start, end, count));
    return this.inputReader;
  }

  /** Credits the threads for the output received so far, unless too much of it is held. */
  grantCredit(): void {
    if (this.outputs.isPaused && this.outputs.heldBytes >= (this.owner.maxHeldOutputBytes ?? 0)) return;
    for (const { thread } of this.supervisors) {
      const credit = (thread && this.pendingCredits.get(thread)) ?? 0;
      if (!thread || credit < OUTPUT_WINDOW_BYTES / 4) continue;
      this.pendingCredits.delete(thread);
      thread.postMessage({ credit });
    }
  }
}
