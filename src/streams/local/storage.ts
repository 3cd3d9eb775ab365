import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ClosedError } from '../../common/errors.js';
import { PinnedState } from '../../store/pinned-state.js';
import type { LogConfig, StreamLog, StreamStorage } from '../../transports/stream-log.js';
import { Database, DELETE_BATCH_SIZE } from './database.js';
import { toStreamError } from './errors.js';
import { inspectFile } from './inspect.js';
import {
  createContentRanges,
  createStreamKey,
  HEADER_KEY,
  type Header,
  STREAM_RANGE,
  type StreamState,
} from './layout.js';
import { LocalLog } from './log.js';
import type { Transaction } from './transaction.js';

const FILE_NAME = 'streams.mdb';

const getHeader = (transaction: Transaction): Header => transaction.getJson(HEADER_KEY) as Header;

function createStream(transaction: Transaction, key: Buffer, config: LogConfig): StreamState {
  const header = getHeader(transaction);
  const state: StreamState = {
    streamId: ++header.lastStreamId,
    config,
    byteCount: 0,
    lastPosition: 0,
    lastAppendTime: 0,
    lastRevision: 0,
    totals: Array.from({ length: config.partitionCount }, () => [0, 0]),
  };
  transaction.put(HEADER_KEY, header);
  transaction.put(key, state);
  return state;
}

/** Deletes one batch of the entries of a deleted stream. Returns false when none was left. */
function purgeBatch({ environment }: Database, transaction: Transaction, streamId: number): boolean {
  const keys = createContentRanges(streamId).flatMap((range) => [
    ...environment.getKeys({ ...range, limit: DELETE_BATCH_SIZE }),
  ]);
  for (const key of keys) transaction.delete(key);
  if (keys.length > 0) return true;
  const header = getHeader(transaction);
  header.deletedStreamIds = header.deletedStreamIds.filter((id) => id !== streamId);
  transaction.put(HEADER_KEY, header);
  return false;
}

/** Frees the space of deleted streams. After a failure, the next opening or deletion resumes. */
async function purgeDeletedStreams(database: Database): Promise<void> {
  for (const streamId of (database.getJson(HEADER_KEY) as Header).deletedStreamIds) {
    let hasMore = true;
    while (hasMore) hasMore = await database.update((transaction) => purgeBatch(database, transaction, streamId));
  }
}

/** The streams of a directory that the caller has locked. Its files are created with the first stream. */
export class LocalStreamStorage implements StreamStorage {
  private readonly directory: string;
  private readonly path: string;
  private readonly session = randomUUID();
  /** By `streamId`. */
  private readonly logs = new Map<number, LocalLog>();
  private opening: Promise<Database> | undefined = undefined;
  private copiesSettled = Promise.resolve();
  private closing: Promise<void> | undefined = undefined;

  constructor(directory: string) {
    this.directory = directory;
    this.path = join(directory, FILE_NAME);
  }

  async open(name: string, config?: LogConfig): Promise<StreamLog | undefined> {
    if (!config && !this.hasFile()) return undefined;
    const key = createStreamKey(name);
    return this.useDatabase(name, async (database) => {
      const state = await database.update(
        (transaction) => transaction.getJson<StreamState>(key) ?? (config && createStream(transaction, key, config)),
      );
      if (!state) return undefined;
      return this.logs.getOrInsertComputed(state.streamId, () => new LocalLog(database, name, state, this.session));
    });
  }

  async list(): Promise<string[]> {
    return this.hasFile() ? this.useDatabase('', async (database) => database.listNames(STREAM_RANGE)) : [];
  }

  async delete(name: string): Promise<boolean> {
    if (!this.hasFile()) return false;
    const key = createStreamKey(name);
    return this.useDatabase(name, async (database) => {
      const streamId = await database.update((transaction) => {
        const state = transaction.getJson<StreamState>(key);
        if (!state) return undefined;
        const header = getHeader(transaction);
        header.deletedStreamIds.push(state.streamId);
        transaction.put(HEADER_KEY, header);
        transaction.delete(key);
        return state.streamId;
      });
      if (streamId === undefined) return false;
      this.logs.get(streamId)?.changed.notify();
      this.logs.delete(streamId);
      await purgeDeletedStreams(database).catch(() => {});
      return true;
    });
  }

  /** Writes a consistent, synced copy of all streams into `directory`, on the thread pool. Commits continue meanwhile. */
  async copyTo(directory: string): Promise<void> {
    if (!this.hasFile()) return;
    if (this.closing) {
      await this.closing;
      await using storage = new LocalStreamStorage(this.directory);
      return await storage.copyTo(directory);
    }
    const copying = this.useDatabase('', async (database) => database).then(async (database) => {
      using state = await database.runBetweenCommits(() => new PinnedState(database.environment, this.path));
      await state.copyTo(join(directory, FILE_NAME));
    });
    this.copiesSettled = Promise.allSettled([this.copiesSettled, copying]).then(() => {});
    return copying;
  }

  close(): Promise<void> {
    this.closing ??= Promise.all([this.opening, this.copiesSettled]).then(
      ([database]) => database?.close(),
      () => {},
    );
    return this.closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  private hasFile(): boolean {
    return this.opening !== undefined || existsSync(this.path);
  }

  private async openDatabase(): Promise<Database> {
    try {
      await inspectFile(this.path);
      const database = new Database(this.path);
      purgeDeletedStreams(database).catch(() => {});
      return database;
    } catch (error) {
      this.opening = undefined;
      throw error;
    }
  }

  private async useDatabase<Result>(stream: string, use: (database: Database) => Promise<Result>): Promise<Result> {
    try {
      if (this.closing) throw new ClosedError('The store');
      this.opening ??= this.openDatabase();
      return await use(await this.opening);
    } catch (error) {
      throw toStreamError(error, stream, this.directory);
    }
  }
}
