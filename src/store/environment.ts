import { join } from 'node:path';
import type * as Lmdb from 'lmdb';
import { StoreError } from '../core/retention/store-error.js';
import { loadLmdb } from '../packaging/libraries.js';
import { createCorruptError, createLockedError } from './errors.js';
import { FORMAT_KEY, FORMAT_VERSION, type Key, parseFormatVersion, readKey, writeKey } from './records.js';

/** The part of lmdb that the store uses. A record is valid only until the next read. */
export interface Environment
  extends Pick<
    Lmdb.RootDatabase,
    'batch' | 'resetReadTxn' | 'useReadTransaction' | 'close' | 'readerList' | 'transactionSync'
  > {
  readonly status: 'open' | 'closing' | 'closed';
  get(key: Key): Buffer | undefined;
  getRange(range: { start: Key }): Iterable<{ key: Key; value: Buffer }>;
  getStats(): { entryCount: number; pageSize: number };
  put(key: Key, record: Uint8Array): unknown;
  putSync(key: Key, record: Uint8Array): unknown;
  remove(key: Key): unknown;
}

/** With its built-in binary encoding, lmdb copies each key and record, which is most of the cost of a read. */
const ZERO_COPY_ENCODER = {
  encode: (record: Uint8Array) => record,
  decode: (bytes: Uint8Array, length = bytes.length) => Buffer.from(bytes.buffer, bytes.byteOffset, length),
};

export const getDataFilePath = (directory: string): string => join(directory, 'data.mdb');

export function openFile(path: string): Environment {
  const options = {
    path,
    noSubdir: true,
    encoder: ZERO_COPY_ENCODER,
    keyEncoder: { readKey, writeKey },
    // A commit then resolves only after it is synced.
    overlappingSync: false,
    // Event-turn batches have an unreachable promise, whose rejection would end the process when a commit fails.
    eventTurnBatching: false,
    // The writer starts only on a complete batch. Otherwise it would wait forever for a batch from a terminated worker
    // thread.
    batchStartThreshold: Infinity,
  } as const;
  return loadLmdb().open(options) as unknown as Environment;
}

/** Opens an existing store. Throws if another process has it open or its format is unsupported. */
export function openStore(directory: string): Environment {
  const environment = openFile(getDataFilePath(directory));
  try {
    const version = parseFormatVersion(environment.get(FORMAT_KEY));
    checkNoOtherReaders(directory, environment);
    if (version === undefined) throw createCorruptError(directory, 'it has no format version');
    if (version <= FORMAT_VERSION) return environment;
    const reason = `The store in ${directory} has format ${version}, and this Hotrail reads up to ${FORMAT_VERSION}`;
    throw new StoreError('newer', `${reason}; upgrade Hotrail`);
  } catch (error) {
    void environment.close();
    throw error;
  }
}

/**
 * Detects a Hotrail 0.1.0 router, which takes no directory lock. Every user of the store has a row in lmdb's reader
 * table until it closes, and opening removes the rows of dead processes.
 */
function checkNoOtherReaders(directory: string, environment: Environment): void {
  const readers = environment.readerList().match(/^ *\d+/gm) ?? [];
  if (readers.length <= 1) return;
  throw createLockedError(directory, readers.map(Number).find((pid) => pid !== process.pid) ?? process.pid);
}
