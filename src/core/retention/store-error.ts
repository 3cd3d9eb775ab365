import { HotrailError } from '../../common/errors.js';

export type StoreProblem =
  /** The operation needs a store, and the router has none. */
  | 'missing'
  /** Another router has the directory open. */
  | 'locked'
  | 'corrupt'
  /** The path given to `backup` exists. */
  | 'exists'
  /** A later version of Hotrail wrote the store. */
  | 'newer'
  /** The disk is full. */
  | 'full'
  /** Any other failure to read or write. */
  | 'io';

/** A store operation failed. The stored data is unchanged. */
export class StoreError extends HotrailError {
  readonly problem: StoreProblem;

  constructor(problem: StoreProblem, message: string, options?: ErrorOptions) {
    super(`ERR_STORE_${problem.toUpperCase()}`, message, options);
    this.problem = problem;
  }
}
