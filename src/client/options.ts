import { GatewayClientError } from './errors.js';
import { parseEvents, parseMessages } from './parser.js';
import type { ChannelOptions, ClientOptions, GatewaySocket, TopicOptions } from './types.js';

type Options = TopicOptions<unknown> | ChannelOptions<unknown>;

export interface Settings extends Pick<ClientOptions<unknown>, 'reconnect' | 'signal' | 'onGap' | 'onStatus'> {
  configText: string;
  maxBufferBytes: number;
  idleTimeout: number;
  maxReconnectDelay: number;
  openSocket(): GatewaySocket;
  parseBatch(json: string): unknown[];
  /** Creates an error about this gateway. `predicate` completes "The gateway at HOST", and has the token removed. */
  createError(code: GatewayClientError['code'], predicate: string): GatewayClientError;
}

const MAX_INTEGER = 2 ** 31 - 1;
const IDLE_HEARTBEAT_COUNT = 15;
const MAX_PREDICATE_LENGTH = 2000;
const OPTION_TYPES: Record<keyof TopicOptions | keyof ChannelOptions, string> = {
  subscribe: 'object',
  replay: 'boolean',
  channel: 'string or object',
  requests: 'object',
  filters: 'object',
  token: 'string',
  batchSize: 'number',
  maxWait: 'number',
  maxRate: 'number',
  burst: 'number',
  label: 'string',
  bigints: 'boolean',
  maxBufferBytes: 'number',
  idleTimeout: 'number',
  reconnect: 'boolean',
  maxReconnectDelay: 'number',
  signal: 'object',
  onGap: 'function',
  onStatus: 'function',
  createSocket: 'function',
  parseBatch: 'function',
};

const createArgumentError = (message: string) => new GatewayClientError('ERR_ARGUMENT', message);

/** Checks types and ranges. The gateway validates the patterns, the requests and the filters. */
function checkOptions(options: Options): void {
  if ((options?.subscribe === undefined) === (options?.channel === undefined))
    throw createArgumentError('The options of connectGateway must have either subscribe or channel');
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(OPTION_TYPES, name))
      throw createArgumentError(
        `connectGateway has no option '${name}'; it takes ${Object.keys(OPTION_TYPES).join(', ')}`,
      );
    if (value === undefined) continue;
    const expectedType = OPTION_TYPES[name as keyof typeof OPTION_TYPES];
    const type = value === null ? 'null' : typeof value;
    if (name === 'subscribe' && !Array.isArray(value))
      throw createArgumentError(`subscribe must be an array of patterns, not a value of type ${type}`);
    if (!expectedType.includes(type)) throw createArgumentError(`${name} must have type ${expectedType}, not ${type}`);
    if (type === 'number' && !(Number.isInteger(value) && value >= 1 && value <= MAX_INTEGER))
      throw createArgumentError(`${name} must be an integer from 1 to ${MAX_INTEGER}, not ${value}`);
  }
  if (options.signal && !(options.signal instanceof AbortSignal))
    throw createArgumentError('signal must be an AbortSignal');
}

function parseUrl(input: string | URL, token: string | undefined): URL {
  const url = URL.parse(String(input));
  // The message omits `input`, which may contain a token.
  if (!url || !/^(ws|http)s?:$/.test(url.protocol))
    throw createArgumentError('url must be an absolute ws:, wss:, http: or https: URL, such as ws://127.0.0.1:8887');
  url.protocol = url.protocol.replace('http', 'ws');
  url.hash = '';
  if (token) url.searchParams.set('token', token);
  return url;
}

function parseChannel(channel: ChannelOptions['channel']): { ip: string; port: number } {
  if (typeof channel !== 'string') return { ip: channel.ip, port: channel.port };
  const match = /^(?:\[(.+)\]|([^:]+)):(\d+)$/.exec(channel);
  if (!match)
    throw createArgumentError(`channel must have the form IP:PORT or [IP]:PORT, not ${JSON.stringify(channel)}`);
  return { ip: match[1] ?? match[2], port: Number(match[3]) };
}

/** Returns the token of `url`, both decoded and as the query has it. */
function getSecrets(url: URL): string[] {
  return [/[?&]token=([^&]+)/.exec(url.search)?.[1], url.searchParams.get('token')].filter((secret): secret is string =>
    Boolean(secret),
  );
}

export function parseOptions(input: string | URL, options: Options): Settings {
  checkOptions(options);
  const url = parseUrl(input, options.token);
  const { subscribe, replay, channel, requests, filters } = options as Omit<TopicOptions, 'channel'> &
    Partial<Omit<ChannelOptions, 'subscribe'>>;
  const {
    batchSize,
    maxRate,
    burst,
    label,
    maxWait = 100,
    bigints = true,
    reconnect,
    signal,
    onGap,
    onStatus,
  } = options;
  const { createSocket = (href: string): GatewaySocket => new WebSocket(href) } = options;
  // The empty batches of `maxSecs` are the heartbeat. It also bounds the latency of a server that ignores `maxMillis`.
  const maxSecs = Math.max(1, Math.floor(maxWait / 1000));
  const { idleTimeout = Math.min(IDLE_HEARTBEAT_COUNT * maxSecs * 1000, MAX_INTEGER) } = options;
  const source =
    channel === undefined ? { subscribe, requests } : { ...parseChannel(channel), requests: requests ?? { '': [] } };
  const config = {
    ...source,
    replay,
    filters,
    batchSize,
    maxRate,
    burst,
    label,
    maxSecs,
    maxMillis: maxWait,
    acknowledge: true,
    bigints,
  };
  const secrets = getSecrets(url);
  return {
    reconnect,
    signal,
    onGap,
    onStatus,
    idleTimeout,
    configText: JSON.stringify(config),
    maxBufferBytes: options.maxBufferBytes ?? 32 << 20,
    maxReconnectDelay: options.maxReconnectDelay ?? 5000,
    openSocket: () => createSocket(url.href),
    parseBatch: options.parseBatch ?? (bigints ? (subscribe ? parseMessages : parseEvents) : JSON.parse),
    createError(code, predicate) {
      const redacted = secrets.reduce((text, secret) => text.replaceAll(secret, '[token]'), predicate);
      return new GatewayClientError(code, `The gateway at ${url.host} ${redacted.slice(0, MAX_PREDICATE_LENGTH)}`);
    },
  };
}
