import { isPromise } from 'node:util/types';
import { HotrailError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';
import { describeSubscription } from './errors.js';
import type { Message } from './message.js';

/** The subscription and the message that caused an error, if there are any. */
export interface ErrorContext {
  readonly pattern?: string;
  /** The option `name` of the subscription. */
  readonly name?: string;
  readonly message?: Message;
}

export type ErrorListener = (error: Error, context: ErrorContext) => unknown;
export type Report = (error: unknown, context?: ErrorContext) => void;

function logError(error: unknown, { pattern, name, message }: ErrorContext = {}): void {
  const subscription = pattern === undefined ? '' : ` subscription ${describeSubscription({ pattern, name })}`;
  const topic = message === undefined ? '' : ` on ${describeValue(message.topic)}`;
  console.error('%s', `hotrail${subscription}${topic}:`, error);
}

function toError(thrown: unknown): Error {
  // Errors made in another realm, such as a test runner's, fail `instanceof`.
  if (Error.isError(thrown) || thrown instanceof Error) return thrown;
  return new HotrailError('ERR_THROWN', `${describeValue(thrown)} was thrown`, { cause: thrown });
}

/** Returns a function that calls `onError` and never throws. If `onError` fails, both errors are logged. */
export function createReporter(onError: ErrorListener = logError): Report {
  return (error, context = {}) => {
    const logBoth = (failure: unknown) => {
      logError(error, context);
      logError(failure);
    };
    try {
      const result = onError(toError(error), context);
      if (isPromise(result)) result.catch(logBoth);
    } catch (failure) {
      logBoth(failure);
    }
  };
}
