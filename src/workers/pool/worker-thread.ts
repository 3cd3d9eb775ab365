import {
  MessageChannel,
  type MessagePort,
  type ResourceLimits,
  receiveMessageOnPort,
  type Worker,
} from 'node:worker_threads';
import type { Piscina } from 'piscina';
import { sliceFrame } from '../../codec/frame-slices.js';
import { type PackedError, unpackError } from '../../codec/packed-error.js';
import { createThreadPool } from '../../packaging/libraries.js';
import { MessageState, PAGE_SIZE, SharedWorkerState, StateField } from '../protocol/shared-worker-state.js';
import type { BatchTask, PoolMessage, StartResult, StartTask, ThreadConfig, ThreadMessage } from '../protocol/tasks.js';
import { type EnvelopeRange, sliceRange } from './input-queue.js';
import type { SharedArena } from './shared-arena.js';

export interface ThreadSpec {
  readonly config: ThreadConfig;
  readonly arena: SharedArena;
  readonly resourceLimits: ResourceLimits | undefined;
}

export interface ThreadListener {
  onOutput(thread: WorkerThread, frame: Uint8Array): void;
  /** The thread can accept another batch. If `finished` is given, all of its messages are complete. */
  onProgress(thread: WorkerThread, finished?: EnvelopeRange): void;
}

/** The number of batches that a thread can hold in addition to one for each running handler. */
const SPARE_PAGES = 256;
const MAX_PAGES = 16_384;

/** Creates a pool of one thread, because piscina has no public API to send a task to a specific thread. */
function openPiscina({ resourceLimits }: ThreadSpec): Piscina {
  return createThreadPool('worker', {
    name: 'batch',
    // With 0, piscina does not start a replacement thread, which would miss the `start` task.
    minThreads: 0,
    maxThreads: 1,
    idleTimeout: Infinity,
    concurrentTasksPerWorker: MAX_PAGES + 2,
    // By default an idle thread blocks in Atomics.wait, which suspends its timers and sockets.
    atomics: 'disabled',
    recordTiming: false,
    ...(resourceLimits && { resourceLimits }),
  });
}

/** One thread, from its start to its exit. */
export class WorkerThread {
  readonly sharedState: SharedWorkerState;
  /** Rejects with the module's error, or with the cause of the thread's exit. */
  readonly ready: Promise<StartResult>;
  /** Resolves with the cause of the exit, after the thread's last output has been passed to the listener. */
  readonly exited: Promise<unknown>;
  state: 'starting' | 'running' | 'ending' = 'starting';
  /** The number of messages in `batches`. */
  load = 0;
  private readonly piscina: Piscina;
  private readonly port: MessagePort;
  /** By page, oldest first. */
  private readonly batches = new Map<number, EnvelopeRange>();
  private readonly freePages: number[];
  private sentBatchCount = 0;
  private lastStartedCount = 0;
  private readonly worker: Worker;
  private failure: unknown = undefined;

  constructor(
    private readonly spec: ThreadSpec,
    threadIndex: number,
    private readonly listener: ThreadListener,
  ) {
    const pageCount = Math.min(spec.config.concurrency + SPARE_PAGES, MAX_PAGES);
    this.sharedState = SharedWorkerState.create(pageCount);
    this.freePages = Array.from({ length: pageCount }, (_, page) => (pageCount - 1 - page) * PAGE_SIZE);
    // piscina's 'error' event duplicates the worker's.
    this.piscina = openPiscina(spec).on('error', () => {});
    const { port1, port2 } = new MessageChannel();
    const shared = { sharedState: this.sharedState.memory, arena: spec.arena.memory };
    const task: StartTask = { ...spec.config, ...shared, thread: threadIndex, port: port2 };
    const starting: Promise<StartResult> = this.piscina.run(task, { name: 'start', transferList: [port2] as never });
    // piscina keeps the process alive during a task. An idle thread must not.
    this.port = port1.on('message', (message) => this.handleMessage(message));
    this.port.unref();
    [this.worker] = this.piscina.threads;
    this.exited = this.waitForExit();
    const exitFailure = this.exited.then((cause): StartResult => {
      throw cause;
    });
    this.ready = Promise.race([starting.catch(() => exitFailure), exitFailure]).then((started) => {
      if (started.error) throw unpackError(started.error);
      if (this.state === 'starting') this.state = 'running';
      return started;
    });
  }

  /** Whether one of its unfinished batches has a message from a source that can wait. */
  get hasPausableInput(): boolean {
    return this.batches.values().some(({ chunk }) => chunk.isPausable);
  }

  /** Whether the thread is running and has fewer than `maxBatchCount` unconsumed batches. */
  hasCapacity(maxBatchCount: number): boolean {
    if (this.state !== 'running' || this.freePages.length === 0) return false;
    return ((this.sentBatchCount - this.sharedState.read(StateField.ConsumedBatchCount)) | 0) < maxBatchCount;
  }

  send(range: EnvelopeRange): void {
    const page = this.freePages.pop() as number;
    this.sharedState.messageStates.fill(MessageState.Queued, page, page + range.count);
    this.batches.set(page, range);
    this.load += range.count;
    this.sentBatchCount = (this.sentBatchCount + 1) | 0;
    // If a task rejects for any reason, the thread must exit, so that `takeUnfinished` accounts for the batch.
    this.runBatchTask(range, page).then(
      () => this.finishBatch(page, range),
      (error) => this.terminate(error),
    );
  }

  /** Takes back the newest batch if it is still queued behind another. Must not be used for keyed messages. */
  recall(): EnvelopeRange | undefined {
    if (this.state !== 'running' || this.batches.size < 2) return undefined;
    const [page, range] = [...this.batches].pop() as [number, EnvelopeRange];
    if (!this.sharedState.claimBatch(page, MessageState.Recalled)) return undefined;
    this.batches.delete(page);
    this.load -= range.count;
    return range;
  }

  postMessage(message: PoolMessage): void {
    this.port.postMessage(message);
  }

  /** Returns the message whose state is at index `slot` of `messageStates`. */
  getMessageRange(slot: number): EnvelopeRange {
    const index = slot % PAGE_SIZE;
    return sliceRange(this.batches.get(slot - index) as EnvelopeRange, index, 1);
  }

  /** Returns the number of handlers that have started since the previous call. */
  takeStartedCount(): number {
    const previousCount = this.lastStartedCount;
    this.lastStartedCount = this.sharedState.read(StateField.StartedCount);
    return (this.lastStartedCount - previousCount) | 0;
  }

  /** Prevents further handlers from starting. */
  halt(): void {
    Atomics.store(this.sharedState.fields, StateField.Halted, 1);
  }

  /** Waits for the running handlers and calls `teardown`. Rejects with its error, or with the cause of an exit. */
  async stop(): Promise<void> {
    if (this.state !== 'running') return;
    this.markEnding();
    const stopping: Promise<PackedError | undefined> = this.piscina.run(undefined, { name: 'stop' });
    const failure = await stopping;
    if (failure) throw unpackError(failure);
  }

  async kill(): Promise<void> {
    this.markEnding();
    await this.piscina.destroy();
    await this.exited;
  }

  /** Call after the exit. Removes and yields the remaining messages, oldest first, in ranges of equal state. */
  *takeUnfinished(): Generator<[EnvelopeRange, MessageState]> {
    const { messageStates } = this.sharedState;
    for (const [page, range] of this.batches) {
      this.batches.delete(page);
      if (messageStates[page] === MessageState.Opened) messageStates[page] = MessageState.Queued;
      for (let from = 0, to = 0; from < range.count; from = to) {
        while (to < range.count && messageStates[page + to] === messageStates[page + from]) to++;
        yield [sliceRange(range, from, to - from), messageStates[page + from]];
      }
    }
  }

  private runBatchTask({ chunk: { frame }, start, end, count }: EnvelopeRange, page: number): Promise<unknown> {
    if (this.spec.arena.contains(frame)) {
      return this.piscina.run({ envelopes: [frame.byteOffset, start, end, count], page } satisfies BatchTask);
    }
    // Unpooled, because transferring a pooled Buffer would take the whole pool with it.
    const envelopes = sliceFrame(frame, start, end, count, Buffer.allocUnsafeSlow);
    return this.piscina.run({ envelopes, page } satisfies BatchTask, { transferList: [envelopes.buffer] as never });
  }

  private markEnding(): void {
    this.state = 'ending';
  }

  private terminate(error: unknown): void {
    if (this.state !== 'running') return;
    this.failure = error;
    this.markEnding();
    void this.worker.terminate();
  }

  private waitForExit(): Promise<unknown> {
    const { worker } = this;
    return new Promise((resolve) => {
      worker.on('error', (error) => {
        this.markEnding();
        this.failure ??= error;
      });
      worker.on('exit', (code) => {
        this.markEnding();
        this.drainPort();
        this.port.close();
        resolve(this.failure ?? new Error(`The thread exited with code ${code}`));
      });
    });
  }

  private handleMessage(message: ThreadMessage): void {
    if (message === null) this.listener.onProgress(this);
    else this.listener.onOutput(this, message);
  }

  /** There is no ordering between ports, so output sent before a task's result or the exit may still be queued. */
  drainPort(): void {
    for (let message = receiveMessageOnPort(this.port); message; message = receiveMessageOnPort(this.port)) {
      this.handleMessage(message.message);
    }
  }

  private finishBatch(page: number, range: EnvelopeRange): void {
    this.drainPort();
    const wasHeld = this.batches.delete(page);
    this.freePages.push(page);
    if (wasHeld) this.load -= range.count;
    this.listener.onProgress(this, wasHeld ? range : undefined);
  }
}
