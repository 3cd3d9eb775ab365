// The stored settings of a stream, and how the options of `openStream` apply to them.

import { randomBytes } from 'node:crypto';
import { getErrorMessage } from '../common/errors.js';
import { describeValue } from '../common/validation.js';
import { type LogConfig, StreamError } from '../transports/stream-log.js';
import type { StreamOptions } from './options.js';
import { STREAM_FORMAT_VERSION } from './record.js';

/** The content of `LogConfig.metadata`. */
export interface StreamMetadata {
  /** A property name; `true` for a function; `null` for the topic. */
  readonly key: string | true | null;
  /** Stored as `null` if it is `Infinity`. */
  readonly maxAge: number;
  readonly overflow: 'error' | 'drop-oldest';
}

const DEFAULT_METADATA: StreamMetadata = { key: null, maxAge: 24 * 3_600_000, overflow: 'error' };

const toStoredKey = (key: StreamOptions['key']): string | true | undefined => (typeof key === 'function' ? true : key);

function describeKey(key: StreamMetadata['key']): string {
  return key === null ? 'the topic' : key === true ? 'a function' : describeValue(key);
}

function formatMetadata(stored: StreamMetadata, options: StreamOptions): string {
  const { maxAge = stored.maxAge, overflow = stored.overflow } = options;
  const key = toStoredKey(options.key) ?? stored.key;
  return JSON.stringify({ version: STREAM_FORMAT_VERSION, key, maxAge, overflow });
}

export function parseMetadata(name: string, { metadata }: LogConfig): StreamMetadata {
  try {
    const { version, key, maxAge, overflow } = JSON.parse(metadata);
    if (version === STREAM_FORMAT_VERSION) return { key, maxAge: maxAge ?? Infinity, overflow };
    throw new Error(`it has format ${version}, and this Hotrail reads format ${STREAM_FORMAT_VERSION}`);
  } catch (cause) {
    const message = `Stream '${name}' cannot be opened: ${getErrorMessage(cause)}`;
    throw new StreamError('ERR_STREAM_CORRUPT', name, message, { cause });
  }
}

/** Returns the configuration of a new stream. */
export function createConfig(options: StreamOptions): LogConfig {
  const { partitions: partitionCount = 16, maxBytes = 2 ** 30, replicas } = options;
  const metadata = formatMetadata(DEFAULT_METADATA, options);
  return { id: randomBytes(6).toString('hex'), partitionCount, maxBytes, metadata, ...(replicas && { replicas }) };
}

export function createMismatchError(name: string, reason: string): StreamError {
  return new StreamError('ERR_STREAM_MISMATCH', name, `Stream '${name}' ${reason}`);
}

/** Returns what `options` make of the settings that can change. Throws if they contradict one that cannot. */
export function applyOptions(
  name: string,
  config: LogConfig,
  options: StreamOptions,
): Pick<LogConfig, 'maxBytes' | 'metadata'> {
  const stored = parseMetadata(name, config);
  const { partitions = config.partitionCount, replicas = config.replicas, maxBytes = config.maxBytes } = options;
  const key = toStoredKey(options.key) ?? stored.key;
  if (partitions !== config.partitionCount) {
    throw createMismatchError(name, `has ${config.partitionCount} partitions, not ${partitions}`);
  }
  if (key !== stored.key) {
    throw createMismatchError(name, `has ${describeKey(stored.key)} as its key, not ${describeKey(key)}`);
  }
  if (config.replicas !== undefined && replicas !== config.replicas) {
    throw createMismatchError(name, `has ${config.replicas} replicas, not ${replicas}`);
  }
  return { maxBytes, metadata: formatMetadata(stored, options) };
}
