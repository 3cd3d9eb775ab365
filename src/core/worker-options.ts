// The options with which `subscribe` and `handle` run a handler in worker threads.

import type { ResourceLimits } from 'node:worker_threads';
import type { Message } from './message.js';
import type { Request } from './requests/incoming.js';
import type { HandleOptions } from './requests/options.js';
import type { SubscribeOptions } from './subscriptions/options.js';

/** Keys are compared as strings, so `7`, `7n` and `'7'` are equal. */
export type Key = string | number | bigint | boolean | Uint8Array | null | undefined;

export interface ThreadOptions {
  /** The module whose default export is the handler: a URL, or a path relative to the working directory. */
  worker: URL | string;
  /** Default: the core count minus one, from 1 to 8. */
  threads?: number;
  /** The maximum number of concurrent calls of an async handler in each thread. */
  concurrency?: number;
  /** Each thread receives a structured clone of it. */
  data?: unknown;
  /** Node's limits on each thread's heap and stack. */
  resourceLimits?: ResourceLimits;
  /** The maximum size of the encoded messages that are queued for the threads. Default 64 MiB. */
  maxQueuedBytes?: number;
}

/** A stream has its own key, and limits what its members prefetch. */
export type StreamThreadOptions = Omit<ThreadOptions, 'maxQueuedBytes'>;

export interface WorkerOptions<Received = Message> extends ThreadOptions, SubscribeOptions {
  /** Keeps each key on one thread and in order. A string names an LWES attribute, or a property of the value. */
  key?: string | ((message: Received) => Key);
}

export interface WorkerHandleOptions<Value = unknown> extends ThreadOptions, HandleOptions {
  /** Keeps each key on one thread and in order. A string names an LWES attribute, or a property of the value. */
  key?: string | ((value: Value, request: Request) => Key);
}

export const hasWorkerOption = (options: unknown): options is ThreadOptions =>
  typeof options === 'object' && options !== null && 'worker' in options;
