import { isIP } from 'node:net';
import JSON5 from 'json5';
import { ArgumentError, getErrorMessage, LimitError } from '../../common/errors.js';
import { checkInteger, createArgumentError, describeValue, isObject, MAX_TIMER_MS } from '../../common/validation.js';
import { parseFilters } from '../../filters/limits.js';
import type { Filter } from '../../filters/types.js';
import type { Limits } from './limits.js';

export interface BatchOptions {
  batchSize: number;
  maxSecs: number;
  /** The maximum time that an event waits for its batch to fill. */
  maxMillis?: number;
}

export interface ChannelSource {
  ip: string;
  port: number;
  requests: Map<string, string[]>;
  filters: Filter[];
}

export interface TopicSource {
  subscribe: string[];
  replay: boolean;
}

export interface ClientConfig extends BatchOptions {
  maxRate?: number;
  burst?: number;
  label?: string;
  acknowledge: boolean;
  bigints: boolean;
  source: ChannelSource | TopicSource;
}

const MAX_LABEL_LENGTH = 100;
const INT32_MAX = 2 ** 31 - 1;
/** The maximum delay of a timer, in seconds. */
const MAX_SECS = Math.floor(MAX_TIMER_MS / 1000);

const isAbsent = (value: unknown): boolean => value === undefined || value === null;

const isStringArray = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((item) => typeof item === 'string');

function createConfigError(key: string, expected: string, value: unknown): ArgumentError {
  if (isAbsent(value)) return new ArgumentError(`${key} is missing; it must be ${expected}`);
  return createArgumentError(key, expected, value);
}

function checkLabel(label: unknown): string {
  if (typeof label === 'string' && label.length <= MAX_LABEL_LENGTH) return label;
  throw createConfigError('label', `a string of at most ${MAX_LABEL_LENGTH} characters`, label);
}

function checkBoolean(key: string, value: unknown): boolean {
  if (typeof value !== 'boolean') throw createConfigError(key, 'true or false', value);
  return value;
}

/** Like the Java server, ignores whatever follows the object's closing brace. */
function parseObject(configText: string): unknown {
  // json5 writes a warning to the console for each unescaped line or paragraph separator.
  const text = configText.replace(/\\.|[\u2028\u2029]/gs, (match) =>
    match.length > 1 ? match : `\\u${match.charCodeAt(0).toString(16)}`,
  );
  try {
    return JSON5.parse(text);
  } catch (error) {
    const { lineNumber, columnNumber } = error as { lineNumber: number; columnNumber: number };
    const errorOffset = text
      .split('\n', lineNumber - 1)
      .reduce((offset, line) => offset + line.length + 1, columnNumber - 1);
    try {
      return JSON5.parse(text.slice(0, text.lastIndexOf('}', errorOffset - 1) + 1));
    } catch {
      throw new ArgumentError(`The config is not valid JSON (${getErrorMessage(error)})`);
    }
  }
}

function parseRequests(requests: unknown): Map<string, string[]> {
  if (!isObject(requests))
    throw createConfigError('requests', 'an object of event names and attribute lists', requests);
  for (const [name, list] of Object.entries(requests)) {
    if (!isStringArray(list)) {
      throw createConfigError(`requests[${describeValue(name)}]`, 'a list of attribute names', list);
    }
  }
  return new Map(Object.entries(requests as Record<string, string[]>));
}

function parseChannelSource(config: Record<string, unknown>, limits: Limits): ChannelSource {
  if (typeof config.port !== 'number') throw createConfigError('port', 'an integer', config.port);
  const port = checkInteger('port', config.port, 1, 65_535);
  const { ip } = config;
  // A zone ID would let a client choose the server's interface.
  if (typeof ip !== 'string' || !isIP(ip) || ip.includes('%'))
    throw createConfigError('ip', 'an IPv4 or IPv6 address', ip);
  return { port, ip, requests: parseRequests(config.requests), filters: parseFilters(config.filters ?? [], limits) };
}

function parseTopicSource(config: Record<string, unknown>, limits: Limits): TopicSource {
  const { subscribe } = config;
  if (!isStringArray(subscribe) || subscribe.length === 0)
    throw createConfigError('subscribe', 'a list of patterns', subscribe);
  if (subscribe.length > limits.maxFilters) {
    throw new LimitError(
      'maxFilters',
      `subscribe has ${subscribe.length} patterns, and the maximum is ${limits.maxFilters}`,
    );
  }
  const channelKey = ['ip', 'port', 'requests', 'filters'].find((key) => !isAbsent(config[key]));
  if (channelKey) throw new ArgumentError(`${channelKey} is for LWES channels, and cannot be combined with subscribe`);
  return { subscribe, replay: checkBoolean('replay', config.replay ?? true) };
}

/**
 * Validates the keys in the same order as the Java server, and throws for the first invalid one. `null` counts as
 * absent.
 */
export function parseConfig(text: string, limits: Limits): ClientConfig {
  const config = parseObject(text);
  if (!isObject(config)) throw new ArgumentError(`The config must be a JSON object, not ${describeValue(config)}`);
  return {
    batchSize: checkInteger('batchSize', config.batchSize ?? 100, 1, INT32_MAX),
    maxSecs: checkInteger('maxSecs', config.maxSecs ?? 60, 1, MAX_SECS),
    maxRate: isAbsent(config.maxRate) ? undefined : checkInteger('maxRate', config.maxRate, 1, INT32_MAX),
    burst: isAbsent(config.burst) ? undefined : checkInteger('burst', config.burst, 1, INT32_MAX),
    label: isAbsent(config.label) ? undefined : checkLabel(config.label),
    maxMillis: isAbsent(config.maxMillis) ? undefined : checkInteger('maxMillis', config.maxMillis, 1, MAX_TIMER_MS),
    acknowledge: checkBoolean('acknowledge', config.acknowledge ?? false),
    bigints: checkBoolean('bigints', config.bigints ?? false),
    source: isAbsent(config.subscribe) ? parseChannelSource(config, limits) : parseTopicSource(config, limits),
  };
}
