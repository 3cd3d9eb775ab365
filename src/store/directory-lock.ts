import { closeSync, constants, openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { createLockedError } from './errors.js';
import { getFileLocks } from './file-locks.js';

/** Never deleted: a process that had opened the old file and one that created a new file would both get a lock. */
const LOCK_FILE_NAME = 'store.lock';
/** The process id is padded to this length, so that it replaces the previous one without a new disk block. */
const PID_LENGTH = 10;

/** Records the owner for another router's error message. The lock does not depend on it, so a full disk is no error. */
function writeOwnerPid(descriptor: number): void {
  try {
    writeSync(descriptor, `${String(process.pid).padEnd(PID_LENGTH)}\n`, 0);
  } catch {}
}

/** Locks `directory` until the result is disposed, or the thread or process ends. Throws `ERR_STORE_LOCKED`. */
export function lockDirectory(directory: string): Disposable {
  const locks = getFileLocks();
  const descriptor = openSync(join(directory, LOCK_FILE_NAME), constants.O_RDWR | constants.O_CREAT);
  using cleanup = new DisposableStack();
  cleanup.adopt(descriptor, closeSync);
  if (!locks.tryLock(descriptor)) {
    throw createLockedError(directory, Number.parseInt(readFileSync(descriptor, 'latin1'), 10) || undefined);
  }
  // Closing is not enough while a child process, between fork and exec, has a duplicate of `descriptor`.
  cleanup.adopt(descriptor, locks.unlock);
  writeOwnerPid(descriptor);
  return cleanup.move();
}
