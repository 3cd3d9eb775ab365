import { createExitError, createStartError } from '../errors.js';
import { MessageState } from '../protocol/shared-worker-state.js';
import type { EnvelopeRange, InputQueue } from './input-queue.js';
import { type ThreadListener, type ThreadSpec, WorkerThread } from './worker-thread.js';

export interface SupervisorListener extends ThreadListener {
  /** The handlers of these messages had started when their thread died. */
  onLost(range: EnvelopeRange, error: Error): void;
  /** Reports an error that belongs to no message. */
  onError(error: unknown): void;
  /** A thread has exited, and its unstarted messages are back in the supervisor's queue. */
  onExit(isReplaced: boolean): void;
}

const MIN_RESTART_DELAY_MS = 50;
const MAX_RESTART_DELAY_MS = 5000;

/** Keeps one thread of a pool running, and accounts for the unfinished messages of each thread that exits. */
export class WorkerSupervisor {
  thread: WorkerThread | undefined = undefined;
  hasTeardown = false;
  /** Settles with the start of the first thread. If that fails, no replacement is started. */
  readonly ready: Promise<void>;
  private isStopping = false;
  private restartDelay: { timer: NodeJS.Timeout; disableRestarts(): void } | undefined = undefined;
  /** Resolves when the current thread has started or failed to start. */
  private starting: Promise<unknown> | undefined = undefined;
  private readonly ended: Promise<void>;
  private isKilled = false;

  constructor(
    private readonly spec: ThreadSpec,
    private readonly threadIndex: number,
    readonly queue: InputQueue,
    private readonly listener: SupervisorListener,
  ) {
    this.ready = this.start();
    this.ended = this.ready.then(
      () => this.supervise(),
      () => {},
    );
  }

  /** Prevents new handlers, waits for the running ones, runs `teardown` and terminates the thread. */
  async stop(): Promise<void> {
    this.disableRestarts();
    this.thread?.halt();
    await this.starting;
    try {
      await this.thread?.stop();
    } catch (error) {
      if (!this.isKilled) this.listener.onError(error);
    }
    await this.thread?.kill();
    await this.ended;
  }

  /** Terminates the thread immediately. */
  async kill(): Promise<void> {
    this.isKilled = true;
    this.disableRestarts();
    await this.thread?.kill();
    await this.ended;
  }

  /** The restart timer keeps the process alive only while messages are queued. */
  refTimerIfQueued(): void {
    if (this.queue.length > 0) this.restartDelay?.timer.ref();
  }

  private disableRestarts(): void {
    this.isStopping = true;
    clearTimeout(this.restartDelay?.timer);
    this.restartDelay?.disableRestarts();
  }

  private async waitBeforeRestart(delay: number): Promise<void> {
    await new Promise<void>((disableRestarts) => {
      this.restartDelay = { timer: setTimeout(disableRestarts, delay).unref(), disableRestarts };
      this.refTimerIfQueued();
    });
    this.restartDelay = undefined;
  }

  private async start(): Promise<void> {
    try {
      this.thread = new WorkerThread(this.spec, this.threadIndex, this.listener);
      this.starting = this.thread.ready.catch(() => {});
      this.hasTeardown = !!(await this.thread.ready).hasTeardown;
    } catch (cause) {
      await this.thread?.kill();
      throw createStartError(this.spec.config.module, this.getExitReason(cause));
    }
    this.listener.onProgress(this.thread);
  }

  private async supervise(): Promise<void> {
    let delay = 0;
    const getNextDelay = () => Math.min(Math.max(delay * 2, MIN_RESTART_DELAY_MS), MAX_RESTART_DELAY_MS);
    for (;;) {
      const thread = this.thread as WorkerThread;
      const startTime = performance.now();
      const hasLostMessages = this.recover(thread, await thread.exited);
      // An exit that consumes a message makes progress. Any other could repeat forever, so it backs off.
      if (hasLostMessages || performance.now() - startTime > MAX_RESTART_DELAY_MS) delay = 0;
      for (let started = false; !started; delay = getNextDelay()) {
        if (delay > 0 && !this.isStopping) await this.waitBeforeRestart(delay);
        if (this.isStopping) return;
        try {
          await this.start();
          started = true;
        } catch (error) {
          if (!this.isKilled) this.listener.onError(error);
        }
      }
    }
  }

  private getExitReason(cause: unknown): unknown {
    return this.isKilled ? new Error('The thread was terminated because the router closed') : cause;
  }

  /** Requeues the unstarted messages of `thread` and fails the started ones. Returns whether any had started. */
  private recover(thread: WorkerThread, cause: unknown): boolean {
    const { listener, spec } = this;
    const isUnexpected = !this.isStopping;
    const unfinished = [...thread.takeUnfinished()];
    const getRanges = (expectedState: MessageState) =>
      unfinished.filter(([, state]) => state === expectedState).map(([range]) => range);
    const lost = getRanges(MessageState.Started);
    this.queue.restore(getRanges(MessageState.Queued));
    listener.onProgress(thread);
    for (const range of getRanges(MessageState.Finished)) listener.onProgress(thread, range);
    const reason = this.getExitReason(cause);
    for (const range of lost) listener.onLost(range, createExitError(spec.config.module, reason, true));
    if (isUnexpected && lost.length === 0) listener.onError(createExitError(spec.config.module, cause, false));
    listener.onExit(isUnexpected);
    return lost.length > 0;
  }
}
