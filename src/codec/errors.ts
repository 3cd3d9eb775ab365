import { HotrailError } from '../common/errors.js';

/** A value cannot be written in the chosen format without changing it. */
export class SerializationError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_SERIALIZATION', message, options);
  }
}

/** Bytes are not a valid value, frame or envelope. */
export class WireError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_WIRE', message, options);
  }
}
