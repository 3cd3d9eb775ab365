import { addAbortSignal, type Readable } from 'node:stream';
import { createInterruptSignal } from './output.js';

export interface RunLimits {
  count?: number;
  /** Seconds. */
  duration?: number;
}

const EXIT_INTERRUPTED = 130;

/** One execution of a command, which stops at `--count`, at `--duration` or when it is interrupted. */
export class CommandRun {
  /** The number of events that `--count` still allows. */
  remainingCount: number;
  readonly #controller = new AbortController();
  readonly #interruptSignal = createInterruptSignal();
  readonly signal: AbortSignal = this.#controller.signal;
  readonly stopped = new Promise<void>((resolve) => this.signal.addEventListener('abort', () => resolve()));

  constructor({ count = Infinity, duration }: RunLimits) {
    this.remainingCount = count;
    this.onInterruption(() => this.stop());
    if (duration) setTimeout(() => this.stop(), duration * 1000).unref();
  }

  /** Calls `listener` on SIGINT, on SIGTERM, or when standard output is closed. */
  onInterruption(listener: () => void): void {
    this.#interruptSignal.addEventListener('abort', listener);
  }

  get isInterrupted(): boolean {
    return this.#interruptSignal.aborted;
  }

  stop(): void {
    this.#controller.abort();
  }

  /** Returns how many of `count` events are within `--count`, and stops the run when that limit is reached. */
  reserveEvents(count: number): number {
    const allowedCount = Math.min(count, this.remainingCount);
    this.remainingCount -= allowedCount;
    if (this.remainingCount === 0) this.stop();
    return allowedCount;
  }

  /** Destroys `stream` when the run stops, so that a pending read rejects. */
  abortOnStop<Source extends Readable>(stream: Source): Source {
    return addAbortSignal(this.signal, stream);
  }

  /** For a command with finite work, so that a script can detect that it did not complete. */
  setExitCodeIfInterrupted(): void {
    if (this.isInterrupted) process.exitCode ??= EXIT_INTERRUPTED;
  }
}
