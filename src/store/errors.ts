import { statfsSync } from 'node:fs';
import { constants } from 'node:os';
import { getErrorMessage } from '../common/errors.js';
import { StoreError } from '../core/retention/store-error.js';

export function createLockedError(directory: string, ownerPid: number | undefined): StoreError {
  const owner = ownerPid === undefined ? 'another router' : `process ${ownerPid}`;
  const advice = 'Close that router first, or give each its own directory';
  return new StoreError('locked', `The store in ${directory} is in use by ${owner}. ${advice}`);
}

export function createCorruptError(directory: string, reason: string, cause?: unknown): StoreError {
  const advice = 'It was not modified: restore it from a backup, or move it away to start empty';
  return new StoreError('corrupt', `The store in ${directory} is corrupt (${reason}). ${advice}`, { cause });
}

const DISK_FULL_CODES = ['ENOSPC', 'EDQUOT', 'EFBIG'] as const;
/** Even an empty store needs this much disk space. */
const MIN_FREE_BYTES = 128 << 10;

export function isDiskFull(directory: string): boolean {
  try {
    const { bavail, bsize } = statfsSync(directory);
    return bavail * bsize < MIN_FREE_BYTES;
  } catch {
    return false;
  }
}

export const isDiskFullCode = (code: unknown): boolean =>
  DISK_FULL_CODES.some((name) => code === name || code === constants.errno[name]);

/** Classifies a system or lmdb error. lmdb gives errno as a number, and reports a short write as EIO. */
export function createIoError(directory: string, cause: unknown): StoreError {
  const { code } = cause as { code?: string | number };
  const isFull = isDiskFullCode(code) || (code === constants.errno.EIO && isDiskFull(directory));
  if (!isFull)
    return new StoreError('io', `The store in ${directory} cannot be used: ${getErrorMessage(cause)}`, { cause });
  return createDiskFullError(directory, cause);
}

/** Classifies a read error. One that has no errno means corruption. */
export function createReadError(directory: string, cause: unknown): StoreError {
  if (cause instanceof StoreError) return cause;
  const isFromSystem = Number((cause as { code?: unknown }).code) > 0;
  return isFromSystem ? createIoError(directory, cause) : createCorruptError(directory, getErrorMessage(cause));
}

export function createDiskFullError(directory: string, cause?: unknown): StoreError {
  return new StoreError('full', `The disk that holds the store in ${directory} is full; free some space`, { cause });
}
