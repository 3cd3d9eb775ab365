import { HotrailError } from '../../common/errors.js';
import { TransportError, UnsupportedError } from '../errors.js';

/** An error reply. It omits the command's arguments, which can hold a message or a password. */
export class CommandError extends TransportError {
  /** The first word of the reply, such as `NOPERM` or `OOM`. */
  readonly replyCode: string;

  constructor(command: string, reply: string) {
    super(`Redis rejected ${command.toUpperCase()}: ${reply}`);
    this.name = TransportError.name;
    // Redis 6 wraps the error of a command that a script called.
    this.replyCode = /^(?:ERR Error running script .*? -)?(\w*)/.exec(reply)?.[1] ?? '';
  }
}

export const hasReplyCode = (error: unknown, ...replyCodes: string[]): boolean =>
  error instanceof CommandError && replyCodes.includes(error.replyCode);

export const isUnknownCommand = (error: unknown): boolean =>
  error instanceof CommandError && error.message.includes('unknown command');

export const createClusterError = (): UnsupportedError =>
  new UnsupportedError('The Redis transport', 'Redis Cluster; use one server, or Sentinel');

/** The primary was replaced or restarted, so its most recent writes may be lost. */
export class FailoverError extends HotrailError {
  constructor(
    /** The time range of the writes that may be lost, in Unix milliseconds. */
    readonly from: number,
    readonly to: number,
    /** The number of jobs, requests and stream messages that this node queued in that range. */
    readonly count: number,
  ) {
    const range = `${new Date(from).toISOString()} to ${new Date(to).toISOString()}`;
    super(
      'ERR_FAILOVER',
      `The Redis primary may have been replaced or restarted. Writes from ${range} may be lost, including ` +
        `${count} stream messages, jobs and requests from this node; those consumed in that range may be delivered again`,
    );
  }
}

export class EvictionPolicyError extends HotrailError {
  constructor(readonly policy: string) {
    super(
      'ERR_EVICTION_POLICY',
      `The Redis maxmemory-policy is ${policy}, which can evict queued jobs; use noeviction or a volatile policy`,
    );
  }
}

export class EvictionError extends HotrailError {
  constructor(
    /** The number of keys evicted on the whole server since the previous report. */
    readonly count: number,
    readonly policy: string,
  ) {
    super('ERR_EVICTION', `Redis evicted ${count} keys under maxmemory-policy ${policy}; queued jobs may be lost`);
  }
}

/** A worker's lease ended before the worker released it. */
export class LeaseError extends HotrailError {
  constructor(message: string) {
    super('ERR_LEASE', message);
  }
}
