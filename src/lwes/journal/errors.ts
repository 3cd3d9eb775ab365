import { HotrailError } from '../../common/errors.js';

/** A journal cannot be opened, read or written. */
export class JournalError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_JOURNAL', message, options);
  }
}

/** A journal is truncated or corrupt. Every record before `offset` has been yielded. */
export class BrokenJournalError extends HotrailError {
  readonly records: number;
  /** The end of the last complete record, in uncompressed bytes. */
  readonly offset: number;

  constructor(reason: string, records: number, offset: number) {
    const recordCountText = `${records} complete ${records === 1 ? 'record' : 'records'}`;
    super('ERR_JOURNAL_BROKEN', `${reason}, after ${recordCountText} (uncompressed byte ${offset})`);
    this.records = records;
    this.offset = offset;
  }
}
