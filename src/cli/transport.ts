import { Option } from 'commander';
import { ArgumentError } from '../common/errors.js';
import type { Transport } from '../transports/transport.js';

/** A broker URL, or an object with `url` and the transport's options. */
export type TransportSetting = string | { url?: unknown; prefix?: string };

export const createTransportOption = (): Option =>
  new Option(
    '-t, --transport <url>',
    'broker URL: redis://, rediss://, nats:// or tls:// (NATS accepts a comma-separated list)',
  ).env('HOTRAIL_TRANSPORT');

export const createSerializerOption = (): Option =>
  new Option('--serializer <name>', 'wire format; Java nodes require json or cbor (default: binary)').choices([
    'binary',
    'json',
    'cbor',
  ]);

/** Imports only the client library that the URL requires. Errors omit the URL, which may contain a password. */
export async function createTransport(setting: TransportSetting): Promise<Transport> {
  const { url, ...options } = typeof setting === 'string' ? { url: setting } : setting;
  if (typeof url === 'string' && /^rediss?:/.test(url)) {
    return (await import('../transports/redis/index.js')).redisTransport(url, options);
  }
  if (typeof url === 'string' && /^(nats|tls):/.test(url)) {
    return (await import('../transports/nats/index.js')).natsTransport(url, options);
  }
  throw new ArgumentError('The transport URL must start with redis://, rediss://, nats:// or tls://');
}
