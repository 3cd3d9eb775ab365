import { isError } from '../../codec/packed-error.js';
import { getErrorMessage, HotrailError } from '../../common/errors.js';
import { isDictionary } from '../../common/validation.js';
import type { Headers } from '../message.js';

/** A handler's error, in the form in which it is sent to the caller. */
export interface Failure {
  readonly code: string;
  readonly message: string;
  readonly name?: string;
}

/** Never throws, even if a getter of `thrown` does. */
export function toFailure(thrown: unknown): Failure {
  try {
    const { code, name, message } = Object(thrown);
    return {
      code: typeof code === 'string' || typeof code === 'number' ? String(code) : 'HANDLER_ERROR',
      message: typeof message === 'string' ? message : getErrorMessage(thrown),
      name: typeof name === 'string' ? name : undefined,
    };
  } catch {
    return { code: 'HANDLER_ERROR', message: getErrorMessage(thrown) };
  }
}

export const createCancellationError = (): Error => new HotrailError('ERR_CANCELLED', 'The caller aborted the request');

/** A job was discarded without running. Its sender is not waiting, so this error holds the only copy. */
export class JobRejectedError extends HotrailError {
  readonly target: string;
  readonly type: string | undefined;
  readonly headers: Headers;
  readonly value: unknown;

  constructor(
    code: string,
    message: string,
    job: Pick<JobRejectedError, 'target' | 'type' | 'headers'>,
    value: unknown,
  ) {
    super(code, message);
    this.target = job.target;
    this.type = job.type;
    this.headers = job.headers;
    this.value = value;
  }
}

/** Copies the cause and the own properties of `thrown`, except those whose names `target` already has. */
function copyErrorProperties(thrown: unknown, target: Error): void {
  if (!isDictionary(thrown)) return;
  const enumerableKeys = Object.keys(thrown);
  const hiddenKeys = isError(thrown) ? ['cause', 'errors'].filter((key) => key in thrown) : [];
  for (const key of [...enumerableKeys, ...hiddenKeys]) {
    if (key in target) continue;
    const value = Reflect.get(thrown, key);
    const enumerable = !hiddenKeys.includes(key);
    Object.defineProperty(target, key, { value, enumerable, writable: true, configurable: true });
  }
}

/** The request failed on the handler's node. It has the `code`, `message`, `cause` and own properties of that error. */
export class RemoteError extends HotrailError {
  /** The id of the node that failed. */
  readonly source: string;
  /** The `name` of the original error. */
  readonly remoteName: string | undefined;
  /** What the handler threw, with its `stack`. It is a copy if it came from another thread or node. */
  readonly thrown: unknown;

  constructor(source: string, { code, message, name }: Failure, thrown?: unknown) {
    super(code, message);
    this.source = source;
    this.remoteName = name;
    this.thrown = thrown;
    try {
      copyErrorProperties(thrown, this);
    } catch {
      // A getter of `thrown` threw. The caller must still receive the failure.
    }
  }
}
