import type * as Lmdb from 'lmdb';
import { loadLmdb } from '../../packaging/libraries.js';

export type Environment = Lmdb.RootDatabase<Buffer, Buffer> & { readonly status: 'open' | 'closing' | 'closed' };

export function openEnvironment(path: string): Environment {
  const options = {
    path,
    noSubdir: true,
    encoding: 'binary',
    keyEncoding: 'binary',
    // A commit is synced before it resolves or becomes visible.
    overlappingSync: false,
    // An implicit batch has a promise that cannot be caught when its commit fails.
    eventTurnBatching: false,
    // The writer thread must not wait for the rest of a batch from a terminated worker thread.
    batchStartThreshold: Infinity,
  } as const;
  return loadLmdb().open(options) as Environment;
}
