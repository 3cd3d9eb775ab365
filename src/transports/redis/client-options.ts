import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { type Cluster, Redis, type RedisOptions } from 'ioredis';
import { ArgumentError } from '../../common/errors.js';
import { checkInteger } from '../../common/validation.js';
import { parseBrokerUrl } from '../broker-url.js';
import { createClusterError } from './errors.js';

export const DISCONNECT_TIMEOUT_MS = 200;
export const MAX_RECONNECT_DELAY_MS = 1000;

/** With other values ioredis repeats a command whose reply was lost, hides an outage, or depends on INFO. */
const OVERRIDES: RedisOptions = {
  autoResendUnfulfilledCommands: false,
  maxRetriesPerRequest: 0,
  enableOfflineQueue: false,
  autoResubscribe: false,
  enableAutoPipelining: false,
  enableReadyCheck: false,
  reconnectOnError: null,
  // A maintenance handoff replaces the socket without our handshake.
  maintNotifications: 'disabled',
  role: 'master',
  // Ends the attempt, so that the connection reports it and then retries.
  sentinelRetryStrategy: () => null,
  sentinelReconnectStrategy: () => MAX_RECONNECT_DELAY_MS,
  disconnectTimeout: DISCONNECT_TIMEOUT_MS,
  commandTimeout: undefined,
  socketTimeout: undefined,
  blockingTimeout: undefined,
  lazyConnect: false,
  keyPrefix: '',
  stringNumbers: false,
  replyMapping: 'legacy',
};

export type ClientFactory = (options: RedisOptions) => Redis;

/** Returns a client that only supplies options: it is never connected here. */
export function getTemplateClient(source: Redis | Cluster | string): Redis {
  if (typeof source === 'string') {
    const { pathname } = parseBrokerUrl('Redis', source, 'redis', 'rediss', 6379).url;
    // ioredis would use database 0. The path is not shown, because an unescaped password can end up in it.
    if (!/^(\/\d*)?$/.test(pathname)) throw new ArgumentError('The path of a Redis URL must be a database number');
    return new Redis(source, { lazyConnect: true });
  }
  if (source?.isCluster) throw createClusterError();
  if (typeof source?.duplicate !== 'function' || typeof source.callBuffer !== 'function') {
    throw new ArgumentError(`redisTransport takes a URL or an ioredis client, not a value of type ${typeof source}`);
  }
  return source as Redis;
}

export function createClientFactory(template: Redis): ClientFactory {
  const { db, host, sentinels } = template.options;
  // ioredis has resolved a profile name to options. For `rediss://` the value is `true`, which spreads to nothing.
  const tls = template.options.tls as ConnectionOptions | undefined;
  const overrides = { ...OVERRIDES, db: checkInteger('The Redis database', db ?? 0, 0) };
  // Node sends SNI only with `servername`, which must not be an IP address.
  if (tls && host && !sentinels && !isIP(host)) overrides.tls = { ...tls, servername: tls.servername ?? host };
  return (options) => template.duplicate({ ...overrides, ...options });
}
