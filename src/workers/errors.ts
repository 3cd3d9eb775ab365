import { getErrorMessage, HotrailError } from '../common/errors.js';

/** A worker module failed to start (`ERR_WORKER_START`), or its thread exited unexpectedly (`ERR_WORKER_DIED`). */
export class WorkerError extends HotrailError {}

export const createStartError = (module: string, cause: unknown): WorkerError =>
  new WorkerError('ERR_WORKER_START', `The worker ${module} did not start: ${getErrorMessage(cause)}`, { cause });

export function createExitError(module: string, cause: unknown, isHandlingMessage: boolean): WorkerError {
  const detail = isHandlingMessage ? ' while handling this message' : '';
  return new WorkerError('ERR_WORKER_DIED', `A thread of ${module} died${detail}: ${getErrorMessage(cause)}`, {
    cause,
  });
}
