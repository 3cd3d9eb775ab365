import { availableParallelism } from 'node:os';
import { pathToFileURL } from 'node:url';
import type { ResourceLimits } from 'node:worker_threads';
import { ArgumentError } from '../common/errors.js';
import { checkInteger, checkKeys, describeValue } from '../common/validation.js';
import type { BatchSettings } from '../core/subscriptions/batch-options.js';
import type { ThreadOptions } from '../core/worker-options.js';
import { type PackedData, packData } from './protocol/packed-data.js';

export interface ThreadSettings {
  readonly module: string;
  readonly threads: number;
  readonly concurrency: number;
  readonly isKeyed: boolean;
  readonly batch?: BatchSettings | undefined;
  readonly data: PackedData;
  readonly resourceLimits: ResourceLimits | undefined;
  readonly maxQueuedBytes: number;
}

export const THREAD_KEYS = ['worker', 'threads', 'key', 'data', 'resourceLimits'];
/** The default `maxQueued`. Encoded messages have an exact size, so `maxQueuedBytes` is the effective limit. */
export const MAX_QUEUED_FOR_THREADS = 2 ** 20;
const RESOURCE_KEYS = ['maxOldGenerationSizeMb', 'maxYoungGenerationSizeMb', 'codeRangeSizeMb', 'stackSizeMb'];
const MAX_THREADS = 256;

function resolveModuleUrl(worker: unknown): string {
  if (worker instanceof URL) return worker.href;
  if (typeof worker !== 'string' || worker === '') {
    throw new ArgumentError(`worker must be the URL or the path of a module, not ${describeValue(worker)}`);
  }
  return /^(file|data):/.test(worker) ? worker : pathToFileURL(worker).href;
}

function parseResourceLimits(resourceLimits: ResourceLimits): ResourceLimits {
  checkKeys('resourceLimits', resourceLimits, RESOURCE_KEYS);
  for (const [name, size] of Object.entries(resourceLimits)) checkInteger(name, size, 1);
  return { ...resourceLimits };
}

export function parseThreadOptions(
  options: ThreadOptions & { key?: unknown },
  defaultConcurrency: number,
): ThreadSettings {
  const { worker, key, data, resourceLimits, concurrency = defaultConcurrency, maxQueuedBytes = 64 << 20 } = options;
  const { threads = Math.min(Math.max(availableParallelism() - 1, 1), 8) } = options;
  if (key !== undefined && typeof key !== 'function' && (typeof key !== 'string' || key === '')) {
    throw new ArgumentError(`key must be a function or the name of an attribute, not ${describeValue(key)}`);
  }
  return {
    module: resolveModuleUrl(worker),
    threads: checkInteger('threads', threads, 1, MAX_THREADS),
    concurrency: checkInteger('concurrency', concurrency, 1, 2 ** 20),
    isKeyed: key !== undefined,
    data: packData(data),
    resourceLimits: resourceLimits === undefined ? undefined : parseResourceLimits(resourceLimits),
    maxQueuedBytes: checkInteger('maxQueuedBytes', maxQueuedBytes, 1),
  };
}
