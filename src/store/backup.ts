import { chmod, lstat, mkdir, mkdtemp, open, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { getErrorCode, getErrorMessage } from '../common/errors.js';
import type { CopyFiles } from '../core/retention/persistence.js';
import { StoreError } from '../core/retention/store-error.js';
import { getDataFilePath } from './environment.js';
import { isDiskFullCode } from './errors.js';
import type { PinnedState } from './pinned-state.js';

const PERMISSION_BITS = 0o777;

async function syncDirectory(directory: string): Promise<void> {
  if (process.platform === 'win32') return;
  await using handle = await open(directory, 'r');
  await handle.sync();
}

async function checkAbsent(destination: string): Promise<void> {
  try {
    await lstat(destination);
  } catch (error) {
    if (getErrorCode(error) === 'ENOENT') return;
    throw error;
  }
  throw new StoreError('exists', `The backup path ${destination} exists and is never overwritten; choose another path`);
}

async function copyStore(state: PinnedState, destination: string, copyOtherFiles?: CopyFiles): Promise<void> {
  await checkAbsent(destination);
  await mkdir(dirname(destination), { recursive: true });
  const temporaryDirectory = await mkdtemp(`${destination}.partial-`);
  try {
    await state.copyTo(getDataFilePath(temporaryDirectory));
    await copyOtherFiles?.(temporaryDirectory);
    await syncDirectory(temporaryDirectory);
    await chmod(temporaryDirectory, (await stat(dirname(state.path))).mode & PERMISSION_BITS);
    // Fails if a file or a directory with entries has appeared at `destination` during the copy.
    await rename(temporaryDirectory, destination);
  } catch (error) {
    await rm(temporaryDirectory, { recursive: true, force: true });
    await checkAbsent(destination);
    throw error;
  }
  await syncDirectory(dirname(destination));
}

/**
 * Copies `state` to the new directory `destination`, on the thread pool. Commits
 * continue meanwhile. `destination` appears only when the copy is complete and synced. Rejects with a StoreError.
 */
export async function writeBackup(state: PinnedState, destination: string, copyOtherFiles?: CopyFiles): Promise<void> {
  try {
    await copyStore(state, destination, copyOtherFiles);
  } catch (cause) {
    if (cause instanceof StoreError) throw cause;
    const problem = isDiskFullCode(getErrorCode(cause)) ? 'full' : 'io';
    throw new StoreError(problem, `The backup to ${destination} failed: ${getErrorMessage(cause)}`, { cause });
  }
}
