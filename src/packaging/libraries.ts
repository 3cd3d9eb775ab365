// Synchronous, lazy loading. Bundlers follow each literal `require`, which exists only in their output.
import type * as Cbor from 'cbor-x';
import type * as Lmdb from 'lmdb';
import type { Piscina } from 'piscina';
import type * as Refa from 'refa';
import { getErrorCode } from '../common/errors.js';
import { EXTERNAL_ADVICE, getDistPath, isBundled, requireInstalled } from './location.js';

/** A bundle gets the build of cbor-x that does not search the application's directory for an addon. */
export const requireCborX = (): typeof Cbor =>
  isBundled() ? require('cbor-x/index-no-eval') : requireInstalled('cbor-x');

export const requireRefa = (): typeof Refa => (isBundled() ? require('refa') : requireInstalled('refa'));

/** Returns the text of the live page's files, by file name. */
export const requirePageFiles = (): Record<string, string> =>
  isBundled() ? require('../embedded/page.cjs') : requireInstalled('../embedded/page.cjs');

/** Loads a library that has a native file, and therefore cannot be part of a bundle. */
export function requireNativeLibrary<Exports>(name: string): Exports {
  try {
    return requireInstalled(name);
  } catch (cause) {
    if (!isBundled() || getErrorCode(cause) !== 'MODULE_NOT_FOUND') throw cause;
    throw new Error(`${name} has a native file, which a bundle cannot contain. ${EXTERNAL_ADVICE}`, { cause });
  }
}

export interface Snappy {
  compress(bytes: Buffer): Buffer;
  uncompress(bytes: Buffer): Buffer;
}

/** Returns the native library, or a slower JavaScript implementation of its format where no native file can be loaded. */
export function loadSnappy(): Snappy {
  if (isBundled()) return require('snappyjs');
  try {
    const { compressSync, uncompressSync } = requireInstalled<typeof import('snappy')>('snappy');
    // An external Buffer is freed only when the event loop runs its finalizer.
    const options = { copyOutputData: true };
    return {
      compress: (bytes) => compressSync(bytes, options),
      // A Buffer from an addon has its own hidden class, which deoptimizes the readers after each full collection.
      uncompress: (bytes) => (uncompressSync(bytes, options) as Buffer).subarray(),
    };
  } catch {
    return requireInstalled('snappyjs');
  }
}

export const loadLmdb = (): typeof Lmdb => requireNativeLibrary('lmdb');

/** scripts/embed.ts builds each `path` into the source text that `requireSource` returns. */
export const THREAD_PROGRAMS = {
  worker: { path: 'workers/runtime/entry.js', requireSource: (): string => require('../embedded/worker.cjs') },
  filter: { path: 'filters/threads/worker.js', requireSource: (): string => require('../embedded/filter.cjs') },
};

/** The module name under which an embedded program gives its tasks to piscina. */
export const EMBEDDED_TASKS = 'hotrail:tasks';

type PoolOptions = ConstructorParameters<typeof Piscina>[0];

/** Creates a pool whose threads run the tasks that `program` exports. */
export function createThreadPool(program: keyof typeof THREAD_PROGRAMS, options: PoolOptions): Piscina {
  const { path, requireSource } = THREAD_PROGRAMS[program];
  const library: typeof import('piscina') = isBundled()
    ? require('../embedded/piscina.cjs')
    : requireInstalled('piscina');
  const location = isBundled()
    ? { filename: EMBEDDED_TASKS, workerData: requireSource() }
    : { filename: getDistPath(path) };
  return new library.Piscina({ ...options, ...location });
}
