import { HotrailError } from '../../common/errors.js';

/** The gateway could not start listening. */
export class GatewayError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_GATEWAY', message, options);
  }
}
