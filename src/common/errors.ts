/** The base class of every Hotrail error. `code` is stable, and `message` may change between releases. */
export class HotrailError extends Error {
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
    this.code = code;
  }
}

/** An argument or option is missing, unknown, of the wrong type or out of range. */
export class ArgumentError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_ARGUMENT', message, options);
  }
}

/** Input exceeds a limit. `limit` is the name of the option that sets it. */
export class LimitError extends HotrailError {
  readonly limit: string;

  constructor(limit: string, message: string) {
    super('ERR_LIMIT', `${message} (limit: ${limit})`);
    this.limit = limit;
  }
}

/** The router, adapter or connection has been closed. */
export class ClosedError extends HotrailError {
  constructor(subject: string) {
    super('ERR_CLOSED', `${subject} is closed`);
  }
}

/** The requested engine cannot be loaded. */
export class EngineError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_ENGINE', message, options);
  }
}

/** Returns the message of any thrown value. Never throws. */
export function getErrorMessage(error: unknown): string {
  try {
    return String(Error.isError(error) || error instanceof Error ? error.message : error);
  } catch {
    return 'The thrown value cannot be converted to a string';
  }
}

/** Returns the `code` of a Node or system error. */
export const getErrorCode = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;
