// The NATS transport's entry point: validates the options, and opens or adopts the connection.
import { connect, type NatsConnection, type NodeConnectionOptions } from '@nats-io/transport-node';
import { ArgumentError } from '../../common/errors.js';
import { checkKeys, checkOptional, isObject } from '../../common/validation.js';
import { UnsupportedError } from '../errors.js';
import type { Transport } from '../transport.js';
import { checkLinkTimeout } from '../watchdog.js';
import {
  type ClientOptions,
  CONNECTION_KEYS,
  type NatsConnectionOptions,
  parseConnectionOptions,
} from './connection-options.js';
import { type ConnectionSource, getRetryDelay, NatsTransport } from './nats-transport.js';

export interface NatsTransportOptions extends NatsConnectionOptions {
  /** The first token of every subject. Default `hotrail`. */
  prefix?: string;
  /** Milliseconds without input after which the connection counts as lost. Default 10,000. */
  linkTimeout?: number;
}

/** Rejects once every server has failed. After a connection, the client retries all known servers without limit. */
async function openConnection(options: ClientOptions): Promise<NatsConnection> {
  const connection = await connect({
    ...options,
    maxReconnectAttempts: -1,
    // Otherwise the client captures two stack traces for each request.
    noAsyncTraces: true,
    ignoreAuthErrorAbort: true,
    reconnectDelayHandler: getRetryDelay,
  });
  // The client permanently removes the servers that it tried before its first connection.
  const knownServers = connection.getServers().map(({ src }) => src);
  const removedServers = options.servers.filter((server) => !knownServers.includes(server));
  if (removedServers.length > 0) connection.setServers([...knownServers, ...removedServers]);
  return connection;
}

function createSource(
  target: NatsConnection | string | readonly string[],
  options: NatsConnectionOptions,
  timeout: number,
): ConnectionSource {
  if (typeof target === 'string' || Array.isArray(target)) {
    const clientOptions = parseConnectionOptions(target, options);
    return () => openConnection({ ...clientOptions, timeout });
  }
  const connection = target as NatsConnection & { options?: NodeConnectionOptions };
  if (typeof connection?.publish !== 'function' || typeof connection.status !== 'function') {
    throw new ArgumentError(
      `natsTransport takes a URL, an array of URLs or a connection, not a value of type ${typeof target}`,
    );
  }
  const key = CONNECTION_KEYS.find((name) => options[name] !== undefined);
  if (key) throw new ArgumentError(`The NATS option ${key} cannot be applied to a connection that is already open`);
  if (connection.options?.noEcho) {
    throw new UnsupportedError('The NATS transport', 'a noEcho connection, on which a node cannot call itself');
  }
  return connection;
}

/**
 * `connectionOrUrls` is a URL, URLs in an array or separated by commas, or an open connection. A supplied connection
 * is never closed, and any number of routers may share it.
 */
export function natsTransport(
  connectionOrUrls: NatsConnection | string | readonly string[],
  options: NatsTransportOptions = {},
): Transport {
  // checkKeys would print the value, which may be a misplaced secret.
  if (!isObject(options as unknown)) {
    throw new ArgumentError(`The options of natsTransport must be an object, not of type ${typeof options}`);
  }
  checkKeys('natsTransport', options, ['prefix', 'linkTimeout', ...CONNECTION_KEYS]);
  const { prefix = 'hotrail' } = options;
  checkOptional('prefix', prefix, 'string');
  const linkTimeout = checkLinkTimeout(options.linkTimeout);
  return new NatsTransport(createSource(connectionOrUrls, options, linkTimeout), prefix, linkTimeout);
}
