import { type BigIntStats, closeSync, constants, fstatSync, lstatSync, openSync, readSync, unlinkSync } from 'node:fs';
import { getErrorCode } from '../../../common/errors.js';
import { AutoRouterError } from '../errors.js';

const { O_RDONLY, O_WRONLY, O_RDWR, O_NONBLOCK, O_NOFOLLOW, O_NOCTTY } = constants;
const ACCESS = { read: O_RDONLY, write: O_WRONLY, both: O_RDWR };
const PIPE_BYTES = 64 * 1024;
/** The largest pipe capacity that an unprivileged process can set. */
const MAX_PIPE_BYTES = 1024 * 1024;

/**
 * Node stores the last non-bigint `stat` in a shared array, and `realpathSync` stops following symbolic links while
 * that array describes a FIFO. Modules would then load from the wrong path under pnpm. Bigint results use another
 * array.
 */
const BIGINT_STATS = { bigint: true } as const;

export const statPath = (path: string): BigIntStats | undefined =>
  lstatSync(path, { ...BIGINT_STATS, throwIfNoEntry: false });

export const statDescriptor = (fd: number): BigIntStats => fstatSync(fd, BIGINT_STATS);

export const isOwnedByProcess = (stats: BigIntStats): boolean => Number(stats.uid) === process.geteuid?.();

/** Opens only a FIFO, without blocking or following a symbolic link. Throws ENXIO for 'write' if it has no reader. */
export function openFifo(path: string, access: keyof typeof ACCESS): number {
  if (lstatSync(path, BIGINT_STATS).isFIFO()) {
    const fd = openSync(path, ACCESS[access] | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    if (statDescriptor(fd).isFIFO()) return fd;
    closeSync(fd);
  }
  throw new AutoRouterError(`${path} is not a FIFO`);
}

/** Opens `path` for writing. Returns undefined if it is not a FIFO or has no reader. */
export function openIfHasReader(path: string): number | undefined {
  try {
    return statPath(path)?.isFIFO() ? openFifo(path, 'write') : undefined;
  } catch (error) {
    if (getErrorCode(error) === 'ENXIO' || getErrorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export function hasReader(path: string): boolean {
  const fd = openIfHasReader(path);
  if (fd !== undefined) closeSync(fd);
  return fd !== undefined;
}

/** Returns true if `path` refers to the file that is open as `fd`. */
export function isSameFile(path: string, fd: number): boolean {
  const [pathStats, descriptorStats] = [statPath(path), statDescriptor(fd)];
  return pathStats?.ino === descriptorStats.ino && pathStats.dev === descriptorStats.dev;
}

/**
 * Opens the FIFO of `fd` again, on Linux even if unlinked. Returns undefined if it is inaccessible or has no reader.
 */
export function reopenFifo(path: string, fd: number, access: 'read' | 'write'): number | undefined {
  try {
    return isSameFile(path, fd) ? openFifo(path, access) : openSync(`/proc/self/fd/${fd}`, ACCESS[access] | O_NONBLOCK);
  } catch (error) {
    if (getErrorCode(error) === 'ENXIO' || getErrorCode(error) === 'ENOENT' || getErrorCode(error) === 'EACCES')
      return undefined;
    throw error;
  }
}

export function readFirstCharacter(path: string): string {
  const [fd, byte] = [openSync(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW), Buffer.alloc(1)];
  try {
    return byte.toString('latin1', 0, readSync(fd, byte));
  } finally {
    closeSync(fd);
  }
}

/** Deletes `path` if it is a FIFO. */
export function removeFifo(path: string): void {
  try {
    if (statPath(path)?.isFIFO()) unlinkSync(path);
  } catch (error) {
    // The client may delete it concurrently.
    if (getErrorCode(error) !== 'ENOENT') throw error;
  }
}

/** Reads the buffered bytes of a FIFO without blocking. */
export function readAvailable(fd: number): string {
  const buffer = Buffer.allocUnsafe(PIPE_BYTES);
  let text = '';
  try {
    for (let size = 1; size > 0 && text.length < MAX_PIPE_BYTES; text += buffer.toString('latin1', 0, size)) {
      size = readSync(fd, buffer);
    }
  } catch (error) {
    if (getErrorCode(error) !== 'EAGAIN') throw error;
  }
  return text;
}
