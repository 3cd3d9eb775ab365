import type { Piscina } from 'piscina';
import { ClosedError, getErrorCode } from '../../common/errors.js';
import { createThreadPool } from '../../packaging/libraries.js';
import { MAX_HEAP_MIB } from '../limits.js';
import type { Jobs } from './jobs.js';

const IDLE_TIMEOUT_MS = 10_000;

function startPool(): Piscina {
  return createThreadPool('filter', {
    // piscina loads this export when a thread starts.
    name: 'matchRecords' satisfies keyof Jobs,
    minThreads: 0,
    maxThreads: 1,
    idleTimeout: IDLE_TIMEOUT_MS,
    execArgv: [],
    recordTiming: false,
    resourceLimits: { maxOldGenerationSizeMb: MAX_HEAP_MIB, maxYoungGenerationSizeMb: 8 },
  });
}

/**
 * Runs jobs in FIFO order on one worker thread, which starts on demand and exits when idle. Each client submits one job
 * at a time, so clients are served round-robin.
 */
export class FilterExecutor {
  #pool: Piscina | undefined;
  #lastJob: Promise<unknown> = Promise.resolve();
  #rejectJob: ((error: unknown) => void) | undefined;
  #isClosed = false;

  /** A job whose `signal` is aborted while it is queued never runs. */
  run<Kind extends keyof Jobs>(
    kind: Kind,
    input: Parameters<Jobs[Kind]>[0],
    signal?: AbortSignal,
  ): Promise<ReturnType<Jobs[Kind]>> {
    const reply = this.#lastJob.then(async (): Promise<ReturnType<Jobs[Kind]>> => {
      this.#checkOpen();
      signal?.throwIfAborted();
      // If a thread fails to start, piscina emits the error and leaves the job pending. The next job starts a new thread.
      this.#pool ??= startPool().on('error', (error) => this.#rejectJob?.(error));
      const { promise, resolve, reject } = Promise.withResolvers<ReturnType<Jobs[Kind]>>();
      this.#rejectJob = reject;
      try {
        this.#pool.run(input, { name: kind }).then(resolve, reject);
        return await promise;
      } catch (error) {
        this.#checkOpen();
        if (getErrorCode(error) !== 'ERR_WORKER_OUT_OF_MEMORY') throw error;
        return { outcome: 'memory', elapsedMs: input.timeoutMs } as ReturnType<Jobs[Kind]>;
      }
    });
    this.#lastJob = reply.catch(() => {});
    return reply;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#pool?.destroy();
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new ClosedError('The filter compiler');
  }
}
