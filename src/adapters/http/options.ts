import { constants } from 'node:buffer';
import { appendSegments } from '../../address/source-topics.js';
import { MAX_DEPTH } from '../../codec/value-walk.js';
import type { AccessOptions, ServerOptions } from '../../common/http/server-options.js';
import { checkInteger, checkName, createArgumentError, MAX_TIMER_MS } from '../../common/validation.js';
import type { AppendTarget } from '../../core/adapter-host.js';

export interface HttpLimits {
  /** The size of a body, before and after decompression. Default 4 MiB. */
  maxBodyBytes: number;
  /** The size of one value's text, which may span lines. Default 1 MiB. */
  maxLineBytes: number;
  /** The nesting of arrays and objects in one value. Default 64. */
  maxDepth: number;
  /** The number of values in one request. Default 10,000. */
  maxValues: number;
  /** The memory of all requests in progress. Default 64 MiB, or four times `maxBodyBytes` if that is more. */
  maxBufferedBytes: number;
  /** Milliseconds within which a body must arrive. Default 30,000. */
  receiveTimeout: number;
  /** Milliseconds within which accepted values must be published and, with a stream, durable. Default 10,000. */
  flushTimeout: number;
}

export interface HttpHandlerOptions extends AccessOptions, Partial<HttpLimits> {
  /** Appends the values to this stream, and responds when they are durable. */
  stream?: AppendTarget;
  /** The first segments of every topic, or `''` for none. Default `'http'`. */
  prefix?: string;
  /** The top-level field of each value that is appended to its topic. */
  topicField?: string;
  /** The URL path that precedes the topic. Default `'/events'`. */
  path?: string;
}

export interface HttpListenOptions extends HttpHandlerOptions, ServerOptions {
  /** Default 8080. With 0, the system assigns a port. */
  port?: number;
  /** Further connections are closed at once. Default 4,096. */
  maxConnections?: number;
}

export interface SourceSettings extends HttpLimits {
  stream: AppendTarget | undefined;
  prefix: string;
  topicField: string | undefined;
  /** With no trailing slash. */
  path: string;
}

const LIMITS: Record<keyof HttpLimits, [defaultValue: number, max: number]> = {
  maxBodyBytes: [4 << 20, constants.MAX_STRING_LENGTH],
  maxLineBytes: [1 << 20, constants.MAX_STRING_LENGTH],
  maxDepth: [64, MAX_DEPTH / 2],
  maxValues: [10_000, Number.MAX_SAFE_INTEGER],
  maxBufferedBytes: [64 << 20, Number.MAX_SAFE_INTEGER],
  receiveTimeout: [30_000, MAX_TIMER_MS >> 2],
  flushTimeout: [10_000, MAX_TIMER_MS],
};

export const SOURCE_KEYS = ['stream', 'prefix', 'topicField', 'path', ...Object.keys(LIMITS)];

function parseLimits(options: Partial<HttpLimits>): HttpLimits {
  const limits = {} as HttpLimits;
  for (const key of Object.keys(LIMITS) as (keyof HttpLimits)[]) {
    limits[key] = checkInteger(key, options[key] ?? LIMITS[key][0], 1, LIMITS[key][1]);
  }
  const { maxBodyBytes, maxBufferedBytes } = limits;
  // Otherwise a valid body could get 503 on every attempt.
  if (options.maxBufferedBytes === undefined) limits.maxBufferedBytes = Math.max(maxBufferedBytes, 4 * maxBodyBytes);
  else checkInteger('maxBufferedBytes', maxBufferedBytes, 2 * maxBodyBytes + (16 << 10));
  return limits;
}

export function parseSourceOptions(options: HttpHandlerOptions): SourceSettings {
  const { stream, prefix = 'http', topicField, path = '/events' } = options;
  if (prefix !== '') appendSegments('', prefix, 'prefix');
  if (topicField !== undefined) checkName('topicField', topicField);
  if (typeof path !== 'string' || !/^\/[^\s?#]*$/.test(path)) {
    throw createArgumentError('path', "a URL path such as '/events'", path);
  }
  return { stream, prefix, topicField, path: path.replace(/\/$/, ''), ...parseLimits(options) };
}
