import type { Key } from '../common/message-key.js';
import { checkChoice, checkInteger, checkKeys, checkOptional, createArgumentError } from '../common/validation.js';
import type { Message } from '../core/message.js';

export type KeyFunction<Received = Message> = (message: Received) => Key;

export interface StreamLocationOptions {
  /** Uses the router's `store` even if it has a transport. */
  local?: boolean;
}

/** An option that is omitted takes its stored value, or for a new stream its default. */
export interface StreamOptions<Received = Message> extends StreamLocationOptions {
  /** A property or attribute name, or a function. Messages with one key stay in order. Default: the topic. */
  key?: string | KeyFunction<Received>;
  /** The most members of one group that can work at once. Default 16. It cannot change. */
  partitions?: number;
  /** The limit on the stored bytes. Default 1 GiB. */
  maxBytes?: number;
  /** Milliseconds for which acknowledged messages are kept, or `Infinity`. Default 24 hours. */
  maxAge?: number;
  /** Whether a full stream rejects appends (`'error'`, the default) or deletes unacknowledged messages. */
  overflow?: 'error' | 'drop-oldest';
  /** The number of copies on JetStream. */
  replicas?: number;
  /** If false, a stream that does not exist is an error. Default true. */
  create?: boolean;
}

const OPTION_KEYS = ['key', 'partitions', 'maxBytes', 'maxAge', 'overflow', 'local', 'replicas', 'create'];
const MAX_KEY_LENGTH = 128;
const MAX_PARTITIONS = 256;
const MIN_STREAM_BYTES = 64 << 10;
const MAX_REPLICAS = 5;

/** Checks the name of a stream or a group, which backends use in keys, subjects and paths. */
export function checkIdentifier(parameter: string, value: unknown): string {
  if (typeof value === 'string' && /^[\w-][\w.-]{0,127}$/.test(value)) return value;
  throw createArgumentError(parameter, "1 to 128 ASCII letters, digits, '_', '-' or '.', with no leading '.'", value);
}

export function checkLocationOptions(owner: string, options: StreamLocationOptions, keys = ['local']): void {
  checkKeys(owner, options, keys);
  checkOptional('local', options.local, 'boolean');
}

export function checkStreamOptions(options: StreamOptions): void {
  checkLocationOptions('openStream', options, OPTION_KEYS);
  const { key, partitions, maxBytes, maxAge, overflow, replicas, create } = options;
  const isKeyName = typeof key === 'string' && key.length > 0 && key.length <= MAX_KEY_LENGTH;
  if (key !== undefined && typeof key !== 'function' && !isKeyName) {
    throw createArgumentError('key', `a function, or a name of 1 to ${MAX_KEY_LENGTH} characters`, key);
  }
  if (partitions !== undefined) checkInteger('partitions', partitions, 1, MAX_PARTITIONS);
  if (maxBytes !== undefined) checkInteger('maxBytes', maxBytes, MIN_STREAM_BYTES);
  if (maxAge !== undefined && maxAge !== Infinity) checkInteger('maxAge', maxAge, 0);
  if (overflow !== undefined) checkChoice('overflow', overflow, ['error', 'drop-oldest']);
  if (replicas !== undefined) checkInteger('replicas', replicas, 1, MAX_REPLICAS);
  checkOptional('create', create, 'boolean');
}
