import { setImmediate } from 'node:timers/promises';
import { Notifier } from '../../common/notifier.js';
import {
  type Cursor,
  createDeletedError,
  createFullError,
  type LogConfig,
  type NewRecord,
  type RangeSize,
  type ReadOptions,
  type StoredRecord,
  type StreamLog,
  type VersionedDocument,
} from '../../transports/stream-log.js';
import { type Database, DELETE_BATCH_SIZE } from './database.js';
import { toStreamError } from './errors.js';
import {
  createBodyKey,
  createDocumentKey,
  createDocumentRange,
  createIndexKey,
  createStreamKey,
  decodeIndexEntry,
  encodeIndexEntry,
  getBodyPosition,
  type IndexEntry,
  type StreamState,
} from './layout.js';
import type { JsonReader, Transaction } from './transaction.js';

/** An append is atomic and a rejected one stores nothing, so a retry is safe even after its writer is evicted. */
const MAX_WRITER_COUNT = 1024;
/** Bounds the event loop delay of reading small records. */
const MAX_RECORDS_PER_CURSOR = 512;

/** One stream in the local database. All callers that open it share this object. */
export class LocalLog implements StreamLog {
  readonly maxRecordBytes = 64 << 20;
  readonly exclusiveSession: string;
  config: LogConfig;
  /** Notified after an append, and when the stream is deleted. */
  readonly changed = new Notifier();
  private readonly database: Database;
  private readonly name: string;
  private readonly streamId: number;
  private readonly stateKey: Buffer;
  /** By partition: while its message total is `totalCount`, it has no record from `position` on. */
  private readonly knownEnds = new Map<number, { position: number; totalCount: number }>();
  private readonly lastSequences = new Map<string, number>();

  constructor(database: Database, name: string, state: StreamState, exclusiveSession: string) {
    this.database = database;
    this.name = name;
    this.streamId = state.streamId;
    this.stateKey = createStreamKey(name);
    this.config = state.config;
    this.exclusiveSession = exclusiveSession;
  }

  async append(writerId: string, sequence: number, records: readonly NewRecord[]): Promise<void> {
    const { streamId, lastSequences } = this;
    if (lastSequences.get(writerId) === sequence) return this.query(() => {});
    const appendedBytes = records.reduce((sum, { bytes }) => sum + bytes.length, 0);
    await this.update((state, transaction) => {
      const byteCount = state.byteCount + appendedBytes;
      if (byteCount > state.config.maxBytes) throw createFullError(this.name, state.config.maxBytes);
      const appendTime = Math.max(Date.now(), state.lastAppendTime);
      for (const { partition, messageCount, bytes } of records) {
        const position = ++state.lastPosition;
        const [messageOffset, byteOffset] = state.totals[partition];
        const entry = { position, appendTime, messageCount, byteCount: bytes.length, messageOffset, byteOffset };
        transaction.put(createIndexKey(streamId, partition, position), encodeIndexEntry(entry));
        transaction.put(createBodyKey(streamId, appendTime, position), bytes);
        state.totals[partition] = [messageOffset + messageCount, byteOffset + bytes.length];
      }
      transaction.put(this.stateKey, Object.assign(state, { byteCount, lastAppendTime: appendTime }));
    }, appendedBytes);
    lastSequences.delete(writerId);
    lastSequences.set(writerId, sequence);
    if (lastSequences.size > MAX_WRITER_COUNT) lastSequences.delete(lastSequences.keys().next().value as string);
    this.changed.notify();
  }

  async read(cursors: readonly Cursor[], options: ReadOptions): Promise<StoredRecord[]> {
    const deadline = performance.now() + options.waitMs;
    await setImmediate();
    for (;;) {
      const records = this.query(({ totals }) =>
        cursors.flatMap((cursor) => this.readRecords(cursor, totals[cursor.partition][0], options)),
      );
      const remainingMs = deadline - performance.now();
      if (records.length > 0 || remainingMs <= 0 || options.signal?.aborted) return records;
      await this.changed.wait(remainingMs, options.signal);
      if (options.signal?.aborted) return [];
    }
  }

  async measure(cursors: readonly Cursor[]): Promise<RangeSize[]> {
    return this.query(({ totals }) =>
      cursors.map(({ partition, position }) => {
        const [first] = this.readIndex(partition, position, Infinity, 1);
        if (!first) return { messageCount: 0, byteCount: 0, first: undefined };
        const [messageCount, byteCount] = totals[partition];
        return {
          messageCount: messageCount - first.messageOffset,
          byteCount: byteCount - first.byteOffset,
          first: { position: first.position, appendTime: first.appendTime },
        };
      }),
    );
  }

  async findPosition(time: number): Promise<number> {
    return this.query(({ lastPosition }) => {
      const [start, end] = [createBodyKey(this.streamId, time, 0), createBodyKey(this.streamId + 1, 0, 0)];
      const [key] = this.database.environment.getKeys({ start, end, limit: 1 });
      return key ? getBodyPosition(key) : lastPosition + 1;
    });
  }

  async trim(cursors: readonly Cursor[]): Promise<void> {
    let hasMore = true;
    while (hasMore) hasMore = await this.update((state, transaction) => this.trimBatch(cursors, state, transaction));
  }

  async reconfigure(changes: Pick<LogConfig, 'maxBytes' | 'metadata'>): Promise<void> {
    this.config = await this.update((state, transaction) => {
      state.config = { ...state.config, ...changes };
      transaction.put(this.stateKey, state);
      return state.config;
    });
  }

  async listDocuments(): Promise<string[]> {
    return this.query(() => this.database.listNames(createDocumentRange(this.streamId)));
  }

  async readDocument(name: string): Promise<VersionedDocument | undefined> {
    return this.query(() => this.database.getJson<VersionedDocument>(createDocumentKey(this.streamId, name)));
  }

  writeDocument(name: string, text: string, expectedRevision: number): Promise<number | undefined> {
    const key = createDocumentKey(this.streamId, name);
    return this.update((state, transaction) => {
      if ((transaction.getJson<VersionedDocument>(key)?.revision ?? 0) !== expectedRevision) return undefined;
      transaction.put(key, { text, revision: ++state.lastRevision });
      transaction.put(this.stateKey, state);
      return state.lastRevision;
    });
  }

  deleteDocument(name: string): Promise<boolean> {
    const key = createDocumentKey(this.streamId, name);
    return this.update((_state, transaction) => transaction.getJson(key) !== undefined && transaction.delete(key));
  }

  async close(): Promise<void> {}

  private getState(reader: JsonReader): StreamState {
    const state = reader.getJson<StreamState>(this.stateKey);
    if (state?.streamId !== this.streamId) throw createDeletedError(this.name);
    return state;
  }

  /** Runs `read` synchronously, so that it sees one committed state. */
  private query<Result>(read: (state: StreamState) => Result): Result {
    try {
      this.database.checkOpen();
      return read(this.getState(this.database));
    } catch (error) {
      throw toStreamError(error, this.name, this.database.directory);
    }
  }

  private async update<Result>(
    apply: (state: StreamState, transaction: Transaction) => Result,
    appendedBytes = 0,
  ): Promise<Result> {
    try {
      return await this.database.update((transaction) => apply(this.getState(transaction), transaction), appendedBytes);
    } catch (error) {
      throw toStreamError(error, this.name, this.database.directory);
    }
  }

  private readIndex(
    partition: number,
    startPosition: number,
    endPosition: number,
    limit: number,
  ): Iterable<IndexEntry> {
    const start = createIndexKey(this.streamId, partition, startPosition);
    const end = createIndexKey(this.streamId, partition, endPosition);
    return this.database.environment.getRange({ start, end, limit }).map(({ value }) => decodeIndexEntry(value));
  }

  private readRecords(
    { partition, position: start }: Cursor,
    totalCount: number,
    { maxBytesPerCursor }: ReadOptions,
  ): StoredRecord[] {
    const knownEnd = this.knownEnds.get(partition);
    if (knownEnd?.totalCount === totalCount && start >= knownEnd.position) return [];
    const records: StoredRecord[] = [];
    let byteCount = 0;
    for (const entry of this.readIndex(partition, start, Infinity, MAX_RECORDS_PER_CURSOR)) {
      const { position, appendTime, messageCount } = entry;
      const bytes = this.database.environment.getBinary(createBodyKey(this.streamId, appendTime, position));
      if (!bytes) throw new Error(`the record at position ${position} is missing`);
      records.push({ partition, position, appendTime, messageCount, bytes });
      byteCount += bytes.length;
      if (entry.messageOffset + messageCount === totalCount)
        this.knownEnds.set(partition, { position: position + 1, totalCount });
      if (byteCount >= maxBytesPerCursor) break;
    }
    if (records.length === 0) this.knownEnds.set(partition, { position: start, totalCount });
    return records;
  }

  /** Deletes up to `DELETE_BATCH_SIZE` records, and returns whether it reached that limit. */
  private trimBatch(cursors: readonly Cursor[], state: StreamState, transaction: Transaction): boolean {
    const selected: [partition: number, entry: IndexEntry][] = [];
    for (const { partition, position } of cursors) {
      const limit = DELETE_BATCH_SIZE - selected.length;
      if (limit === 0) break;
      for (const entry of this.readIndex(partition, 0, position, limit)) selected.push([partition, entry]);
    }
    for (const [partition, { position, appendTime, byteCount }] of selected) {
      if (!transaction.delete(createIndexKey(this.streamId, partition, position))) continue;
      transaction.delete(createBodyKey(this.streamId, appendTime, position));
      state.byteCount -= byteCount;
      transaction.put(this.stateKey, state);
    }
    return selected.length === DELETE_BATCH_SIZE;
  }
}
