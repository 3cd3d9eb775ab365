export { BrokenJournalError, JournalError } from './errors.js';
export type { AddressOrder } from './format.js';
export type { JournalOptions } from './options.js';
export type { JournalReadOptions, JournalRecord, JournalSource } from './reader.js';
export type { JournalInput, JournalWriter } from './writer.js';
