import { getErrorMessage } from '../../../common/errors.js';
import { StreamError, type StreamErrorCode } from '../../stream-log.js';

/** Values of `err_code` in the JetStream API. */
export const ApiCode = {
  ACCOUNT_FULL: 10002,
  NO_SUITABLE_PEERS: 10005,
  INSUFFICIENT_RESOURCES: 10023,
  TOO_MANY_STREAMS: 10027,
  NOT_ENABLED_FOR_ACCOUNT: 10039,
  INSUFFICIENT_STORAGE: 10047,
  NAME_IN_USE: 10058,
  STREAM_NOT_FOUND: 10059,
  WRONG_LAST_SEQUENCE: 10071,
  REPLICAS_NOT_SUPPORTED: 10074,
  NOT_ENABLED: 10076,
  STORE_FAILED: 10077,
  MAX_BYTES_REQUIRED: 10113,
  MAX_BYTES_TOO_LARGE: 10122,
  /** Servers from 2.11 return it while another write to the subject is being replicated. */
  CONCURRENT_WRITE: 10164,
} as const;

const ERROR_CODES = new Map<unknown, StreamErrorCode>([
  [ApiCode.ACCOUNT_FULL, 'ERR_STREAM_FULL'],
  [ApiCode.INSUFFICIENT_RESOURCES, 'ERR_STREAM_FULL'],
  [ApiCode.TOO_MANY_STREAMS, 'ERR_STREAM_FULL'],
  [ApiCode.INSUFFICIENT_STORAGE, 'ERR_STREAM_FULL'],
  [ApiCode.MAX_BYTES_TOO_LARGE, 'ERR_STREAM_FULL'],
  [ApiCode.STREAM_NOT_FOUND, 'ERR_STREAM_DELETED'],
  [ApiCode.NOT_ENABLED, 'ERR_STREAM_UNSUPPORTED'],
  [ApiCode.NOT_ENABLED_FOR_ACCOUNT, 'ERR_STREAM_UNSUPPORTED'],
  [ApiCode.REPLICAS_NOT_SUPPORTED, 'ERR_STREAM_UNSUPPORTED'],
  [ApiCode.NO_SUITABLE_PEERS, 'ERR_STREAM_STORAGE'],
]);
const NO_SPACE_PATTERN = /maximum bytes exceeded|no space left|insufficient storage/i;
const UNAVAILABLE_STATUS = 503;

type ClientError = Error & { code?: unknown; status?: number };

function listCauses(error: unknown): ClientError[] {
  return error instanceof Error ? [error, ...listCauses(error.cause)] : [];
}

/** Returns whether `error` or one of its causes has the JetStream error `code`. */
export const hasApiCode = (error: unknown, code: number): boolean =>
  listCauses(error).some((cause) => cause.code === code);

/** `hasJetStream` is false if the connected server runs without JetStream. */
export function toStreamError(stream: string, cause: unknown, hasJetStream: boolean): StreamError {
  if (cause instanceof StreamError) return cause;
  const createError = (code: StreamErrorCode, reason: string): StreamError =>
    new StreamError(code, stream, `JetStream operation on stream '${stream}' failed: ${reason}`, { cause });
  // A supplied connection may come from another copy of the client, so `instanceof` would not work.
  const causes = listCauses(cause);
  const violation = causes.find(({ name }) => name === 'PermissionViolationError');
  if (violation) return createError('ERR_STREAM_STORAGE', violation.message);
  const apiError = causes.find(({ name, code }) => name !== 'JetStreamStatusError' && typeof code === 'number');
  if (apiError) {
    const { code, message, status } = apiError;
    if (NO_SPACE_PATTERN.test(message)) return createError('ERR_STREAM_FULL', message);
    const isTransient = status === UNAVAILABLE_STATUS && code !== ApiCode.STORE_FAILED;
    return createError(
      ERROR_CODES.get(code) ?? (isTransient ? 'ERR_STREAM_UNAVAILABLE' : 'ERR_STREAM_STORAGE'),
      message,
    );
  }
  if (causes.some(({ name }) => name === 'InvalidArgumentError')) {
    return createError('ERR_STREAM_STORAGE', getErrorMessage(cause));
  }
  if (!causes.some(({ name }) => name === 'NoResponders' || name === 'JetStreamNotEnabled')) {
    return createError('ERR_STREAM_UNAVAILABLE', getErrorMessage(cause));
  }
  return hasJetStream
    ? createError('ERR_STREAM_UNAVAILABLE', 'no server responded')
    : createError('ERR_STREAM_UNSUPPORTED', 'JetStream is not enabled on the NATS server (start it with -js)');
}
