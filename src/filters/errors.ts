import { HotrailError } from '../common/errors.js';

/** A filter's pattern is malformed, or cannot be matched with Java's semantics. */
export class PatternError extends HotrailError {
  /** The path of the pattern in the arguments, such as `filters[0].value`. */
  readonly key: string;

  constructor(key: string, reason: string) {
    super('ERR_PATTERN', `${key} is not a usable pattern: ${reason}`);
    this.key = key;
  }
}
