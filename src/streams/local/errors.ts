import { constants } from 'node:os';
import { getErrorMessage } from '../../common/errors.js';
import { isDiskFull, isDiskFullCode } from '../../store/errors.js';
import { StreamError } from '../../transports/stream-log.js';

/** Whether `cause` means a full disk. lmdb reports a short write as EIO. */
export function isDiskFullError(cause: unknown, directory: string): boolean {
  const { code } = cause as { code?: unknown };
  return isDiskFullCode(code) || (code === constants.errno.EIO && isDiskFull(directory));
}

/** Classifies a failure of the system or lmdb. One without an errno comes from reading invalid data. */
export function toStreamError(cause: unknown, stream: string, directory: string): StreamError {
  if (cause instanceof StreamError) return cause;
  const { code } = cause as { code?: unknown };
  const subject = `The stream storage in ${directory}`;
  if (isDiskFullError(cause, directory))
    return new StreamError('ERR_STREAM_FULL', stream, `${subject} is on a full disk`, { cause });
  const reason = getErrorMessage(cause);
  if (Number(code) > 0 || (typeof code === 'string' && code !== 'ERR_OUT_OF_RANGE'))
    return new StreamError('ERR_STREAM_STORAGE', stream, `${subject} failed: ${reason}`, { cause });
  const advice = 'Restore streams.mdb from a backup, or move it away to start empty';
  return new StreamError('ERR_STREAM_CORRUPT', stream, `${subject} is unreadable (${reason}). ${advice}`, { cause });
}
