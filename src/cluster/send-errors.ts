import { ClosedError, getErrorMessage, LimitError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';
import { NoResponderError, OutcomeUnknownError, TransportError } from '../transports/errors.js';
import type { NetworkContext } from './connection.js';

/** Calls a transport's `method`, and converts a synchronous result or exception to a promise. */
export function callAsync<T>(method: () => Promise<T> | T): Promise<T> {
  try {
    return Promise.resolve(method());
  } catch (error) {
    return Promise.reject(error);
  }
}

/** Counts `count` failed messages, and returns the error to report. An unknown `error` means an unknown outcome. */
export function countSendFailure({ counters }: NetworkContext, error: unknown, count: number): Error {
  const isUnsent = error instanceof TransportError || error instanceof ClosedError || error instanceof NoResponderError;
  counters[isUnsent ? 'unsent' : 'unconfirmed'] += count;
  return isUnsent || error instanceof OutcomeUnknownError ? error : new OutcomeUnknownError(error);
}

export const toSubscriptionError = (error: unknown): Error =>
  error instanceof TransportError || error instanceof ClosedError
    ? error
    : new TransportError(`The transport could not subscribe: ${getErrorMessage(error)}`, { cause: error });

/** Returns an error if a message of `size` bytes exceeds a limit. `overhead` is the part that is not its value. */
export function findLimitError(
  context: NetworkContext,
  address: string,
  size: number,
  overhead: number,
  bufferedBytes: number,
): LimitError | undefined {
  const { maxMessageBytes, maxBufferedBytes, transport } = context;
  const brokerLimit = transport.maxMessageBytes ?? Infinity;
  const isTooLarge = size - overhead > maxMessageBytes;
  if (isTooLarge || size > brokerLimit) {
    const limit = isTooLarge ? maxMessageBytes : `the broker's ${brokerLimit}`;
    return new LimitError(
      'maxMessageBytes',
      `A message for ${describeValue(address)} takes ${size} bytes, more than ${limit}`,
    );
  }
  if (bufferedBytes + size <= maxBufferedBytes) return undefined;
  const advice = context.isOnline ? 'await flush() when publish returns false' : 'the transport is not connected';
  return new LimitError(
    'maxBufferedBytes',
    `Cannot buffer ${size} more bytes for the broker: ${bufferedBytes} of ${maxBufferedBytes} bytes are in use; ${advice}`,
  );
}
