// The protocol between a pool and its threads. `start`, `batch` and `stop` are piscina tasks. All output of a thread
// goes through one dedicated port, so that it stays in order and can be read after the thread has exited.
import type { MessagePort } from 'node:worker_threads';
import type { PackedError } from '../../codec/packed-error.js';
import type { EngineName } from '../../engine/engine.js';
import type { ThreadRole } from './envelopes.js';
import type { PackedData } from './packed-data.js';

export interface ThreadConfig {
  /** The URL of the user's module. */
  readonly module: string;
  readonly data: PackedData;
  readonly engine: EngineName;
  readonly concurrency: number;
  readonly maxMessageBytes: number;
  readonly role: ThreadRole;
}

export interface StartTask extends ThreadConfig {
  readonly thread: number;
  readonly sharedState: SharedArrayBuffer;
  readonly arena: SharedArrayBuffer;
  readonly port: MessagePort;
}

export interface StartResult {
  readonly error?: PackedError;
  readonly hasTeardown?: boolean;
}

/** `count` envelopes of the frame at `frameOffset` in the arena. `start` and `end` are offsets in that frame. */
export type ArenaRange = [frameOffset: number, start: number, end: number, count: number];

export interface BatchTask {
  /** A frame is transferred only if it did not fit in the arena. */
  readonly envelopes: ArenaRange | Uint8Array;
  /** The index of the batch's first message in `SharedWorkerState.messageStates`. */
  readonly page: number;
}

/** From a thread: a frame of output, or `null` to request another batch. */
export type ThreadMessage = Uint8Array | null;

/** To a thread: credit for output that the pool has received, or the cancellation of a call. */
export type PoolMessage = { readonly credit: number } | { readonly cancel: number; readonly reason: PackedError };

/** A thread starts no handler while output of this total cost has not been credited. */
export const OUTPUT_WINDOW_BYTES = 1 << 20;

/** Adds a fixed cost per message, because the downstream queues also limit the message count. */
export const getOutputCost = (bytes: number, count: number): number => bytes + count * 200;
