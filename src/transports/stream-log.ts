// The storage interface under durable streams. A backend stores opaque records and small documents; partitioning,
// record encoding, consumer groups, retries and retention are implemented once, above it.

import { HotrailError } from '../common/errors.js';

/**
 * A stream operation failed.
 *
 * | `code` | Meaning |
 * |---|---|
 * | `ERR_STREAM_FULL` | The stream is at `maxBytes`, or the disk or broker has no space. |
 * | `ERR_STREAM_DELETED` | The stream or group was deleted after it was opened, even if one of that name exists again. |
 * | `ERR_STREAM_UNAVAILABLE` | A transient failure with an unknown outcome, such as a lost connection. Retry. |
 * | `ERR_STREAM_UNSUPPORTED` | The transport or server cannot hold a stream safely. |
 * | `ERR_STREAM_STORAGE` | The disk or broker rejected the operation for another reason, such as permissions. |
 * | `ERR_STREAM_CORRUPT` | A record or document is damaged, or has a newer format version. |
 * | `ERR_STREAM_NOT_FOUND` | The stream or group does not exist. |
 * | `ERR_STREAM_MISMATCH` | An existing stream or group has other settings than the requested ones. |
 */
export class StreamError extends HotrailError {
  declare readonly code: StreamErrorCode;
  /** The name of the stream. */
  readonly stream: string;

  constructor(code: StreamErrorCode, stream: string, message: string, options?: ErrorOptions) {
    super(code, message, options);
    this.stream = stream;
  }
}

export type StreamErrorCode =
  `ERR_STREAM_${'FULL' | 'DELETED' | 'UNAVAILABLE' | 'UNSUPPORTED' | 'STORAGE' | 'CORRUPT' | 'NOT_FOUND' | 'MISMATCH'}`;

/**
 * The streams of one directory or broker. Stream and document names match `/^[A-Za-z0-9_-][A-Za-z0-9_.-]{0,127}$/` and
 * are case-sensitive. Every method of a backend settles in bounded time, and rejects only with a `StreamError`.
 */
export interface StreamStorage {
  /** Opens a stream. If it does not exist, creates it atomically with `config`, or without one returns `undefined`. */
  open(name: string, config?: LogConfig): Promise<StreamLog | undefined>;
  list(): Promise<string[]>;
  /** Deletes a stream's records and documents, and returns whether it existed. */
  delete(name: string): Promise<boolean>;
  /** Called after its logs are closed. */
  close(): Promise<void>;
}

export interface LogConfig {
  /** Random text that distinguishes this stream from earlier and later ones of the same name. */
  readonly id: string;
  readonly partitionCount: number;
  /** The limit on the total size of stored records. A backend may include its own overhead per record. */
  readonly maxBytes: number;
  /** The number of copies, for a broker that replicates each stream separately. */
  readonly replicas?: number;
  /** The other settings of the stream, at most 1 KiB. The backend stores them without reading them. */
  readonly metadata: string;
}

export interface NewRecord {
  readonly partition: number;
  readonly messageCount: number;
  readonly bytes: Buffer;
}

export interface StoredRecord extends NewRecord {
  /**
   * A positive safe integer that increases in append order across all partitions, with gaps. It is never reused, even
   * after a failover has lost the latest records.
   */
  readonly position: number;
  /** When the backend stored the record, in Unix milliseconds by the backend's clock. */
  readonly appendTime: number;
}

/** Selects the records of `partition` whose position is `position` or greater. */
export interface Cursor {
  readonly partition: number;
  readonly position: number;
}

/** The records that a cursor selects. */
export interface RangeSize {
  readonly messageCount: number;
  /** In the unit that `maxBytes` limits. */
  readonly byteCount: number;
  /** The first record, if there is one. */
  readonly first: Pick<StoredRecord, 'position' | 'appendTime'> | undefined;
}

export interface ReadOptions {
  /** The approximate limit for each cursor. A cursor that selects any record yields at least one, whatever its size. */
  readonly maxBytesPerCursor: number;
  /** How long to wait for an append if no cursor selects a record. 0 returns at once. */
  readonly waitMs: number;
  /** Ends the wait, with an empty result. */
  readonly signal?: AbortSignal;
}

export interface VersionedDocument {
  readonly text: string;
  /** Changes with every write, and is not reused after the document is deleted and created again. */
  readonly revision: number;
}

/** One stream: partitions of immutable records, and named documents with compare-and-set. */
export interface StreamLog {
  /** As stored, which may differ from the `config` that was passed to `open`. */
  readonly config: LogConfig;
  /** The largest `bytes` of one record. */
  readonly maxRecordBytes: number;
  /** Set by a backend for which a byte costs more than compressing it does, such as one that is reached by a socket. */
  readonly prefersCompression?: boolean;
  /**
   * Set by a backend that only one process can open at a time, to a value that is new for each opening. A group member
   * that joined under another value is then known to be dead, without waiting for its lease to expire.
   */
  readonly exclusiveSession?: string;

  /**
   * Stores at most one record for each partition, and resolves when all are durable. A writer has one call in flight,
   * and increments `sequence` after each success. After a rejection any subset may have been stored; repeating the
   * call with the same arguments stores only the rest. The caller reuses `bytes` once the call has resolved. A
   * backend may forget a writer that has been idle for a day.
   */
  append(writerId: string, sequence: number, records: readonly NewRecord[]): Promise<void>;
  /**
   * Returns durable records, in order and without gaps within each partition. It may omit a partition that has
   * records only if it returns another's, and then not repeatedly. The caller owns the returned `bytes`. Calls may
   * overlap, and a waiting call delays no other method.
   */
  read(cursors: readonly Cursor[], options: ReadOptions): Promise<StoredRecord[]>;
  /** Returns one result for each cursor, without loading record bodies. */
  measure(cursors: readonly Cursor[]): Promise<RangeSize[]>;
  /**
   * Returns a position that every record appended at `time` (Unix milliseconds) or later has or exceeds, and that no
   * earlier record does. `Infinity` gives the current end: above every stored record, and not above any future one.
   */
  findPosition(time: number): Promise<number>;
  /** Deletes the records before each cursor. */
  trim(cursors: readonly Cursor[]): Promise<void>;
  /** Replaces the stored `maxBytes` and `metadata`, and updates `config`. It deletes no record. */
  reconfigure(changes: Pick<LogConfig, 'maxBytes' | 'metadata'>): Promise<void>;

  listDocuments(): Promise<string[]>;
  /** Sees every write that has resolved, on any node. */
  readDocument(name: string): Promise<VersionedDocument | undefined>;
  /**
   * Durably writes `text` if the document has `expectedRevision` (0: does not exist). Returns the new revision, or
   * `undefined` on a conflict. Documents stay writable when the stream is full, so that consumers can drain it.
   */
  writeDocument(name: string, text: string, expectedRevision: number): Promise<number | undefined>;
  deleteDocument(name: string): Promise<boolean>;

  /** Releases this handle's resources. The caller has aborted its waiting reads. */
  close(): Promise<void>;
}

export const isStreamError = (error: unknown, code: StreamErrorCode): error is StreamError =>
  error instanceof StreamError && error.code === code;

export const createDeletedError = (stream: string): StreamError =>
  new StreamError('ERR_STREAM_DELETED', stream, `Stream '${stream}' was deleted`);

export const createFullError = (stream: string, maxBytes: number): StreamError =>
  new StreamError('ERR_STREAM_FULL', stream, `Stream '${stream}' is full (maxBytes: ${maxBytes})`);
