import { getErrorMessage, HotrailError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';

/** The broker is unreachable or rejected the operation. Nothing was sent. */
export class TransportError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_TRANSPORT', message, options);
  }
}

/** A send was interrupted before its confirmation. The broker may have received it, so it is never retried. */
export class OutcomeUnknownError extends HotrailError {
  constructor(cause: unknown) {
    super(
      'ERR_OUTCOME_UNKNOWN',
      `A send was not confirmed, and may or may not have arrived: ${getErrorMessage(cause)}`,
      {
        cause,
      },
    );
  }
}

/** Events that other nodes published between `from` and `to` may have been lost, and their number is unknown. */
export class GapError extends HotrailError {
  readonly from: Date;
  readonly to: Date;

  constructor(from: Date, to: Date, reason: string) {
    super(
      'ERR_GAP',
      `Events published between ${from.toISOString()} and ${to.toISOString()} may have been lost without being counted in network.missed: ${reason}`,
    );
    this.from = from;
    this.to = to;
  }
}

/** The target has no handler, and the request cannot be queued until one is registered. */
export class NoResponderError extends HotrailError {
  constructor(message: string) {
    super('ERR_NO_RESPONDER', message);
  }
}

export const createNoResponderError = (terminal: string): NoResponderError =>
  new NoResponderError(`No live responder matches the terminal ${describeValue(terminal)}`);

/** The transport does not support a feature. */
export class UnsupportedError extends HotrailError {
  constructor(feature: string, environment: string) {
    super('ERR_UNSUPPORTED', `${feature} does not work with ${environment}`);
  }
}

/** The broker rejected or revoked a subscription. The router counts each instance once. */
export class SubscriptionError extends TransportError {}
