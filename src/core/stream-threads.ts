// What streams and worker threads need from each other. `wiring.ts` connects them.

import type { AppendSink } from './append-sink.js';

export interface GroupFailure {
  readonly message: string;
  readonly code?: string;
  /** Unix milliseconds. */
  readonly time: number;
}

export interface StreamSink extends AppendSink {
  getGroupFailure(group: string): GroupFailure | undefined;
  /** Returns undefined unless the stream rejects appends for lack of space. Resolves when that may have changed. */
  waitWhileFull(): Promise<void> | undefined;
}

/** The streams that are open in a router. */
export interface OpenStreams {
  /** The group members that have not yet ended. */
  readonly consumers: readonly unknown[];
  findStream(name: string): StreamSink | undefined;
  /** Waits until the messages appended so far are durable. */
  flush(): Promise<unknown> | undefined;
}

/** An undecoded message: the envelope at `frameOffset` of its record's frame. Its id is `idPrefix` and `index`. */
export interface StoredEntry {
  readonly record: { readonly partition: number; readonly frame: Buffer; readonly idPrefix: string };
  readonly index: number;
  readonly frameOffset: number;
}

/** Messages that a group member hands over at once. They run in order, or as one batch. */
export interface ThreadDelivery {
  readonly entries: readonly StoredEntry[];
  readonly attempt: number;
  /** How many of `entries` have succeeded, with all their appends accepted. */
  completedCount: number;
  /** Whether to start no more of `entries`. */
  isCancelled(): boolean;
}

/** The `failedCount` entries after the completed ones failed together. The rest are delivered again. */
export interface DeliveryFailure {
  readonly failedCount: number;
  readonly error: unknown;
  /** Whether another delivery may have caused it, as when a thread crashes while it runs several. */
  readonly isShared?: boolean;
}

/** Runs a group member's deliveries on a pool of threads. */
export interface ThreadExecutor {
  /** Rejects if the module does not load. */
  readonly ready: Promise<unknown>;
  /** How many deliveries may run at once. */
  readonly concurrency: number;
  /** Never rejects. Calls `onAppend` after each append that the handler makes. */
  run(delivery: ThreadDelivery, onAppend: (sink: AppendSink) => void): Promise<DeliveryFailure | undefined>;
  /** Waits for the running handlers, runs `teardown` and terminates the threads. */
  close(): Promise<void>;
}
