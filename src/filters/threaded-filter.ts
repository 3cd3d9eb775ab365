import { ArgumentError, ClosedError } from '../common/errors.js';
import { BATCH_BYTES } from '../engine/kernels/record.js';
import { createResourceError, type Limits } from './limits.js';
import type { FilterExecutor } from './threads/executor.js';
import type { MatchProgress, SlowCheck } from './threads/jobs.js';
import type { SlowFilter } from './types.js';

/** An event that exceeds this timeout moves to the heavy executor, where it delays only other expensive jobs. */
const FAST_TIMEOUT_MS = 50;

/** Matches records on worker threads against the patterns that are too large for a DFA. */
export class ThreadedFilter implements SlowFilter {
  readonly #abortController = new AbortController();

  constructor(
    private readonly checks: SlowCheck[],
    private readonly fastExecutor: FilterExecutor,
    private readonly heavyExecutor: FilterExecutor,
    private readonly limits: Limits,
  ) {}

  async filterBatch(batch: Buffer): Promise<Buffer> {
    const parts: Uint8Array[] = [];
    for (let offset = 0; offset < batch.length;) {
      // Copies the bytes, because posting a view would clone its whole ArrayBuffer.
      const records = new Uint8Array(batch.subarray(offset, offset + BATCH_BYTES));
      const { processedBytes, matchedRecords } = await this.#matchRecords(records);
      if (processedBytes === 0) throw new ArgumentError(`batch has a truncated record at offset ${offset}`);
      parts.push(matchedRecords);
      offset += processedBytes;
    }
    return Buffer.concat(parts);
  }

  close(): void {
    this.#abortController.abort(new ClosedError('The filter'));
  }

  async #matchRecords(records: Uint8Array): Promise<MatchProgress> {
    const { maxMatchMs } = this.limits;
    const runMatchJob = (executor: FilterExecutor, timeoutMs: number) =>
      executor.run('matchRecords', { checks: this.checks, records, timeoutMs }, this.#abortController.signal);
    let reply = await runMatchJob(this.fastExecutor, Math.min(FAST_TIMEOUT_MS, maxMatchMs));
    if (reply.outcome !== 'done') reply = await runMatchJob(this.heavyExecutor, maxMatchMs);
    if (reply.outcome === 'done') return reply.output;
    throw createResourceError(reply.outcome, 'Filtering one event', 'maxMatchMs', this.limits);
  }
}
