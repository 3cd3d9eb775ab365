import { rm, stat, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { ClosedError } from '../../common/errors.js';
import { type Environment, openEnvironment } from './environment.js';
import { isDiskFullError } from './errors.js';
import type { KeyRange } from './layout.js';
import { type JsonReader, readJson, Transaction } from './transaction.js';

/** Disk space that appends cannot use, so that consumers can commit and trim on a full disk. */
const RESERVE_BYTES = 512 << 10;

/** The most records that one commit deletes. It bounds both the event loop delay and the disk space of that commit. */
export const DELETE_BATCH_SIZE = 256;

interface Update extends PromiseWithResolvers<unknown> {
  readonly apply: (transaction: Transaction) => unknown;
  readonly appendedBytes: number;
}

const isConsumerUpdate = (update: Update): boolean => update.appendedBytes === 0;

/** An lmdb file with group commit: one commit runs at a time, and includes every update queued before it began. */
export class Database implements JsonReader {
  readonly environment: Environment;
  readonly directory: string;
  private readonly path: string;
  private readonly reservePath: string;
  private hasReserve = false;
  private queue: Update[] = [];
  private lastTask: Promise<unknown> = Promise.resolve();
  private isClosed = false;

  constructor(path: string) {
    this.environment = openEnvironment(path);
    this.path = path;
    this.directory = dirname(path);
    this.reservePath = `${path}-reserve`;
  }

  getJson<Value>(key: Buffer): Value | undefined {
    return readJson(this.environment, key);
  }

  /** Returns the names that follow the prefix `range.start` in the keys of `range`. */
  listNames(range: KeyRange): string[] {
    return Array.from(this.environment.getKeys({ ...range }), (key) => key.toString('latin1', range.start.length));
  }

  /** Resolves with the result of `apply` once its changes are synced. `apply` may run again, and throws only before a change. */
  async update<Result>(apply: (transaction: Transaction) => Result, appendedBytes = 0): Promise<Result> {
    this.checkOpen();
    const update = { ...Promise.withResolvers<unknown>(), apply, appendedBytes };
    if (this.queue.push(update) === 1) void this.runBetweenCommits(() => this.commitQueue());
    return update.promise as Promise<Result>;
  }

  runBetweenCommits<Result>(task: () => Result): Promise<Awaited<Result>> {
    const result = this.lastTask.then(task) as Promise<Awaited<Result>>;
    this.lastTask = result.catch(() => {});
    return result;
  }

  checkOpen(): void {
    if (this.isClosed) throw new ClosedError('The store');
  }

  close(): Promise<void> {
    this.isClosed = true;
    return this.runBetweenCommits(() => this.environment.close());
  }

  private async commitQueue(): Promise<void> {
    await setImmediate();
    const updates = this.queue;
    this.queue = [];
    try {
      await this.checkSpace(updates.reduce((sum, { appendedBytes }) => sum + appendedBytes, 0));
      await this.commit(updates);
    } catch (error) {
      const retried = new Set(isDiskFullError(error, this.directory) ? updates.filter(isConsumerUpdate) : []);
      for (const update of updates) if (!retried.has(update)) update.reject(error);
      if (retried.size > 0) await this.commitWithReserve([...retried]);
    }
  }

  /** Throws ENOSPC unless appends leave `RESERVE_BYTES`, either in the reserve file or as free pages of the database. */
  private async checkSpace(appendedBytes: number): Promise<void> {
    if (this.hasReserve || appendedBytes === 0) return;
    try {
      await writeFile(this.reservePath, Buffer.alloc(RESERVE_BYTES));
      this.hasReserve = true;
    } catch (error) {
      const stats = this.environment.getStats() as Record<string, number>;
      const usedBytes = (stats.treeBranchPageCount + stats.treeLeafPageCount + stats.overflowPages) * stats.pageSize;
      const freeBytes = (await stat(this.path)).size - usedBytes;
      if (freeBytes - appendedBytes < RESERVE_BYTES) throw error;
    }
  }

  private async commitWithReserve(updates: Update[]): Promise<void> {
    try {
      this.hasReserve = false;
      await rm(this.reservePath, { force: true });
      await this.commit(updates);
    } catch (error) {
      for (const { reject } of updates) reject(error);
    }
  }

  /** Settles `updates` only if the commit succeeds, because each outcome may depend on the earlier updates. */
  private async commit(updates: Update[]): Promise<void> {
    const transaction = new Transaction(this.environment);
    const settlers = updates.map(({ apply, resolve, reject }) => {
      try {
        const result = apply(transaction);
        return () => resolve(result);
      } catch (error) {
        return () => reject(error);
      }
    });
    await transaction.commit();
    for (const settle of settlers) settle();
  }
}
