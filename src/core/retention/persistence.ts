// The interface between retention and the store of persistent topics, which src/store/ implements.

import type { Snapshot } from './snapshot.js';

/** One retained message of a declared topic. */
export interface Entry {
  readonly timestamp: number;
  readonly value: Snapshot;
  /** A snapshot of its headers, type and sender, or the empty string. */
  readonly details: string;
}

export interface Declaration {
  readonly address: string;
  readonly retain: number;
  readonly metaSnapshot: string;
  readonly declaredAt: number;
  readonly inherited: boolean;
  readonly local?: boolean;
}

export interface LoadedTopic {
  readonly declaration: Declaration;
  /** Oldest first. The last one has the sequence number `next - 1`. */
  readonly entries: Entry[];
  readonly next: number;
}

/** A topic in memory, which the store reads at each commit. Its sequence numbers are `oldest` to `next - 1`. */
export interface TopicSource extends Declaration {
  /** Set by the store. */
  stored: PersistentTopic | undefined;
  readonly oldest: number;
  readonly next: number;
  getEntry(sequence: number): Entry;
}

/** Schedules the changes of one `TopicSource` for the next commit. */
export interface PersistentTopic {
  /** False while publishers should flush. */
  readonly hasCapacity: boolean;
  markAppended(entry: Entry): void;
  markRedeclared(): void;
  markCleared(): void;
  remove(): void;
}

export interface StoreStats {
  commits: number;
  failedCommits: number;
  /** Publishes and declarations that are not yet on disk. */
  unflushed: number;
}

export interface PersistentStore {
  /** False while publishers should flush. */
  readonly hasCapacity: boolean;
  /** Must be called once, before `add`. `restore` creates each stored topic in memory. */
  load<Source extends TopicSource>(restore: (topic: LoadedTopic) => Source): Source[];
  add(source: TopicSource): void;
  /** After a failed commit, throws its error until another commit succeeds. */
  checkWritable(): void;
  /** Copies the store to `path` once `pendingPublishes` has resolved and all changes are committed. */
  backup(path: string, pendingPublishes?: Promise<unknown>, copyOtherFiles?: CopyFiles): Promise<void>;
  close(): Promise<void>;
}

/** Writes synced copies of other files of the store directory into `directory`. */
export type CopyFiles = (directory: string) => Promise<void>;
