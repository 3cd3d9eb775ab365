// Persists declared topics in an lmdb file. It implements the core's `PersistentStore`.

import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { ClosedError } from '../common/errors.js';
import type { CopyFiles, PersistentStore, StoreStats, TopicSource } from '../core/retention/persistence.js';
import { StoreError } from '../core/retention/store-error.js';
import { loadLmdb } from '../packaging/libraries.js';
import { RecordArena } from './arena.js';
import { writeBackup } from './backup.js';
import { lockDirectory } from './directory-lock.js';
import { type Environment, getDataFilePath, openStore } from './environment.js';
import { createIoError, createReadError } from './errors.js';
import { inspectStore } from './inspect.js';
import { readTopics } from './load.js';
import { PinnedState } from './pinned-state.js';
import { FORMAT_KEY, type TopicOnDisk } from './records.js';
import { type DiskState, EMPTY_DISK_STATE, StoredTopic, type TopicHost } from './stored-topic.js';

/** Above this many uncommitted bytes, `publish` returns false. */
const HIGH_WATER_BYTES = 32 << 20;
const RETRY_DELAY_MS = 2000;

/** One commit runs at a time, and includes every change made before it began. */
export class Store implements PersistentStore, TopicHost {
  readonly name = 'store';
  private readonly directory: string;
  private readonly environment: Environment;
  private readonly lock: Disposable;
  /** Resolves when the last requested backup has ended, and is undefined while there is none. */
  private lastBackup: Promise<void> | undefined = undefined;
  private lastId = 0;
  private dirtyTopics: StoredTopic[] = [];
  /** Weak, so that an idle store holds no memory. */
  private arena: WeakRef<RecordArena> | undefined = undefined;
  private unflushedBytes = 0;
  /** The latest scheduled commit. It resolves with its error, if any, and never rejects. */
  private latestCommit: Promise<StoreError | undefined> = Promise.resolve(undefined);
  private isCommitScheduled = false;
  private failure: StoreError | undefined = undefined;
  private retryTimer: NodeJS.Timeout | undefined = undefined;
  private isClosed = false;
  private readonly counters: StoreStats = { commits: 0, failedCommits: 0, unflushed: 0 };
  private readonly report: (error: unknown) => void;

  constructor(directory: string, report: (error: unknown) => void) {
    this.directory = resolve(directory);
    this.report = report;
    try {
      // Without lmdb, fail before anything is created.
      loadLmdb();
      mkdirSync(this.directory, { recursive: true });
      using cleanup = new DisposableStack();
      cleanup.use(lockDirectory(this.directory));
      inspectStore(this.directory);
      this.environment = openStore(this.directory);
      this.lock = cleanup.move();
    } catch (error) {
      throw error instanceof StoreError ? error : createIoError(this.directory, error);
    }
  }

  get hasCapacity(): boolean {
    return this.unflushedBytes < HIGH_WATER_BYTES;
  }

  load<Source extends TopicSource>(restore: (topic: TopicOnDisk) => Source): Source[] {
    return Array.from(this.readStoredTopics(), (topic) => {
      const source = restore(topic);
      const { oldest, next, retain } = source;
      source.stored = new StoredTopic(this, topic.id, source, { oldest, next, retain, declarationVersion: 1 });
      this.lastId = topic.id;
      return source;
    });
  }

  add(source: TopicSource): void {
    source.stored = new StoredTopic(this, ++this.lastId, source, EMPTY_DISK_STATE);
    source.stored.markRedeclared();
  }

  markDirty(topic: StoredTopic, bytes: number): void {
    this.counters.unflushed++;
    this.unflushedBytes += bytes;
    this.addDirtyTopic(topic);
    if (!this.isCommitScheduled && this.failure === undefined) this.scheduleCommit();
  }

  checkWritable(): void {
    if (this.failure !== undefined) throw this.failure;
  }

  flush(): Promise<void> | undefined {
    if (this.counters.unflushed === 0) return undefined;
    if (this.dirtyTopics.length > 0) this.scheduleCommit();
    return this.latestCommit.then((failure) => failure && Promise.reject(failure));
  }

  /** Copies the store to `path`, once `pendingPublishes` has resolved and all changes are committed. One runs at a time. */
  backup(path: string, pendingPublishes?: Promise<unknown>, copyOtherFiles?: CopyFiles): Promise<void> {
    if (this.isClosed) return Promise.reject(new ClosedError('The store'));
    const destination = resolve(path);
    const backup = Promise.all([this.lastBackup, pendingPublishes]).then(async () => {
      await this.flush();
      // A close that timed out cancels the commit that `flush` waited for.
      if (this.isClosed && this.counters.unflushed > 0) throw new ClosedError('The store');
      using state = await this.pinState();
      await writeBackup(state, destination, copyOtherFiles);
    });
    const ended: Promise<void> = Promise.allSettled([backup]).then(() => {
      if (this.lastBackup === ended) this.lastBackup = undefined;
    });
    this.lastBackup = ended;
    return backup;
  }

  countUnfinished(): number {
    return this.counters.unflushed;
  }

  stats(): StoreStats {
    return { ...this.counters };
  }

  /** Writes nothing more. With no commit or backup in progress, the directory is unlocked when this returns. */
  async close(): Promise<void> {
    this.isClosed = true;
    clearTimeout(this.retryTimer);
    using _lock = this.lock;
    if (this.lastBackup) await this.lastBackup;
    const closing = this.environment.close();
    if (this.environment.status !== 'closed') await closing;
  }

  private *readStoredTopics(): Generator<TopicOnDisk> {
    try {
      yield* readTopics(this.environment);
    } catch (error) {
      throw createReadError(this.directory, error);
    }
  }

  /** Runs between two commits. */
  private pinState(): Promise<PinnedState> {
    const previousCommit = this.latestCommit;
    // A read keeps a row in the reader table, by which a 0.1.0 router sees that the store is in use.
    const keepReader = (): void => void this.environment.get(FORMAT_KEY);
    const state = previousCommit.then(
      () => new PinnedState(this.environment, getDataFilePath(this.directory), keepReader),
    );
    this.latestCommit = Promise.allSettled([state]).then(() => previousCommit);
    return state.catch((error) => Promise.reject(createIoError(this.directory, error)));
  }

  private addDirtyTopic(topic: StoredTopic): void {
    if (topic.isDirty) return;
    topic.isDirty = true;
    this.dirtyTopics.push(topic);
  }

  private scheduleCommit(): void {
    if (this.isCommitScheduled) return;
    this.isCommitScheduled = true;
    this.latestCommit = this.latestCommit.then(() => (this.isClosed ? this.failure : this.commit()));
  }

  private async commit(): Promise<StoreError | undefined> {
    const { dirtyTopics, environment, unflushedBytes, counters } = this;
    const { unflushed } = counters;
    this.dirtyTopics = [];
    this.isCommitScheduled = false;
    for (const topic of dirtyTopics) topic.isDirty = false;
    const written: DiskState[] = [];
    const arena = this.arena?.deref()?.reset() ?? new RecordArena();
    try {
      await environment.batch(() => {
        for (const topic of dirtyTopics) written.push(topic.write(environment, arena));
      });
    } catch (error) {
      for (const topic of dirtyTopics) this.addDirtyTopic(topic);
      return this.handleCommitFailure(await getCommitErrorCause(error));
    }
    for (let index = 0; index < dirtyTopics.length; index++) dirtyTopics[index].onDisk = written[index];
    this.arena = new WeakRef(arena);
    counters.commits++;
    counters.unflushed -= unflushed;
    this.unflushedBytes -= unflushedBytes;
    this.failure = undefined;
    if (this.dirtyTopics.length > 0) this.scheduleCommit();
    return undefined;
  }

  /** The accepted changes stay in memory, and are retried by a timer and by each flush. */
  private handleCommitFailure(cause: unknown): StoreError {
    this.counters.failedCommits++;
    const failure = createIoError(this.directory, cause);
    if (failure.problem !== this.failure?.problem) {
      this.failure = failure;
      this.report(failure);
    }
    clearTimeout(this.retryTimer);
    if (!this.isClosed) this.retryTimer = setTimeout(() => this.scheduleCommit(), RETRY_DELAY_MS).unref();
    return this.failure;
  }
}

/** lmdb reports the cause of a failed commit in a second rejected promise, `commitError`. */
async function getCommitErrorCause(error: unknown): Promise<unknown> {
  return (await (error as { commitError?: Promise<never> }).commitError?.catch((cause) => cause)) ?? error;
}
