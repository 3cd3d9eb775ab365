import { HotrailError } from '../../common/errors.js';
import type { AddressOrder } from '../../lwes/journal/format.js';
import { createReopener, openJournalFile, readJournalBatches, tryStat } from '../../lwes/journal/reader.js';
import type { CommandRun } from '../run.js';
import { reportError } from '../status.js';

const STANDARD_INPUT = '-';

const getFileSize = (file: string) => (file === STANDARD_INPUT ? Number.NaN : (tryStat(file)?.size ?? 0));

/** Reads journal files in order. A corrupt or missing file is reported, and reading continues with the next. */
export class JournalSource {
  readonly #totalBytes: number;
  #readBytes = 0;

  constructor(
    private readonly files: string[],
    private readonly order: AddressOrder,
  ) {
    this.#totalBytes = files.reduce((sum, file) => sum + getFileSize(file), 0);
  }

  /** For example `42%, `. Empty if the total size is unknown. */
  get progressPrefix(): string {
    return this.#totalBytes > 0 ? `${Math.min(100, Math.floor((100 * this.#readBytes) / this.#totalBytes))}%, ` : '';
  }

  async *readBatches(run: CommandRun): AsyncGenerator<Buffer> {
    for (const file of this.files) {
      if (run.signal.aborted) return;
      const [stream, name, reopen] =
        file === STANDARD_INPUT
          ? [process.stdin, 'Standard input']
          : [openJournalFile(file), file, createReopener(file)];
      const reread = reopen && (() => run.abortOnStop(reopen()));
      try {
        for await (const batch of readJournalBatches(
          this.#countBytes(run.abortOnStop(stream)),
          name,
          this.order,
          reread,
        )) {
          yield batch;
          if (run.signal.aborted) return;
        }
      } catch (error) {
        if (!(error instanceof HotrailError)) throw error;
        if (!run.signal.aborted) reportError(error.message);
      }
    }
  }

  async *#countBytes(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    for await (const chunk of stream) {
      this.#readBytes += chunk.length;
      yield chunk;
    }
  }
}
