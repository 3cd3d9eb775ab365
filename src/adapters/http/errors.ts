import { JsonInputError } from '../../codec/json-input.js';
import { getErrorCode, getErrorMessage, HotrailError, LimitError } from '../../common/errors.js';

/** The response status for each reason why a request is rejected. */
export const REJECTION_STATUSES = {
  malformed: 400,
  token: 401,
  origin: 403,
  path: 404,
  method: 405,
  timeout: 408,
  size: 413,
  encoding: 415,
  capacity: 503,
  unavailable: 503,
} as const;

export type RejectionReason = keyof typeof REJECTION_STATUSES;

const SIZE_LIMITS = ['maxBodyBytes', 'maxLineBytes', 'maxValues', 'maxMessageBytes', 'maxBufferedBytes'];

/** The HTTP source could not start listening. */
export class HttpListenError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_HTTP_LISTEN', message, options);
  }
}

/** A request was rejected. */
export class HttpRequestError extends HotrailError {
  readonly reason: RejectionReason;
  readonly status: number;
  /** The 1-based line of the body that was rejected. */
  line: number | undefined = undefined;
  /** The client's address and port. */
  sender: string | undefined = undefined;

  constructor(reason: RejectionReason, message: string, options?: ErrorOptions) {
    super('ERR_HTTP_REQUEST', message, options);
    this.reason = reason;
    this.status = REJECTION_STATUSES[reason];
  }
}

/** For a failure of the router, its store, its transport or the stream. */
export const createUnavailableError = (cause: unknown): HttpRequestError =>
  new HttpRequestError('unavailable', getErrorMessage(cause), { cause });

/** Classifies an error that was thrown while a request was validated. */
export function toValidationError(error: unknown): HttpRequestError {
  if (error instanceof HttpRequestError) return error;
  const cause = error instanceof JsonInputError ? error.cause : error;
  if (/^ERR_(STORE|STREAM)/.test(getErrorCode(cause) ?? '')) return createUnavailableError(cause);
  const isTooLarge = cause instanceof LimitError && SIZE_LIMITS.includes(cause.limit);
  const result = new HttpRequestError(isTooLarge ? 'size' : 'malformed', getErrorMessage(error), { cause });
  if (error instanceof JsonInputError) result.line = error.line;
  return result;
}

export function createBodySizeError(maxBodyBytes: number, subject = 'The body'): HttpRequestError {
  return toValidationError(new LimitError('maxBodyBytes', `${subject} has more than ${maxBodyBytes} bytes`));
}
