import type { TlsOptions } from 'node:tls';
import { ArgumentError } from '../errors.js';
import { checkInteger, checkName, checkOptional, createArgumentError } from '../validation.js';
import { AccessControl } from './access-control.js';

export interface AccessOptions {
  /** Clients must send it as `Authorization: Bearer …` or as `?token=…`. */
  token?: string;
  /** `false` allows clients on other hosts without a token. */
  auth?: boolean;
  /** Origins, such as `https://app.example.com`, whose pages may connect; `*` is all. */
  allowOrigins?: readonly string[];
}

export interface ServerOptions extends AccessOptions {
  port?: number;
  /** Default 127.0.0.1. A non-loopback address requires `token` or `auth: false`. */
  host?: string;
  /** Shares the port with other processes that set it. The kernel assigns each connection to one. Default false. */
  reusePort?: boolean;
  /** Enables TLS. Passed to `https.createServer`, and needs at least `cert` and `key`. */
  tls?: TlsOptions;
}

export interface AccessSettings {
  accessControl: AccessControl;
  /** Whether `token` or `auth: false` was given. */
  allowsRemoteHost: boolean;
}

export interface ServerSettings extends AccessSettings {
  port: number;
  host: string;
  reusePort: boolean;
  tls?: TlsOptions;
}

export const ACCESS_KEYS = ['token', 'auth', 'allowOrigins'];
export const SERVER_KEYS = ['port', 'host', 'reusePort', 'tls', ...ACCESS_KEYS];

/** No error quotes the token. */
export function parseAccessOptions({ token, auth = true, allowOrigins = [] }: AccessOptions): AccessSettings {
  if (token !== undefined && !(typeof token === 'string' && /^[!-~]+$/.test(token))) {
    throw new ArgumentError('token must be printable ASCII with no spaces, and not empty');
  }
  if (typeof auth !== 'boolean') throw createArgumentError('auth', 'true or false', auth);
  if (!Array.isArray(allowOrigins) || !allowOrigins.every((origin) => typeof origin === 'string' && origin !== '')) {
    throw createArgumentError('allowOrigins', 'a list of origins', allowOrigins);
  }
  if (token && !auth) throw new ArgumentError('Set either a token (--token) or auth: false (--no-auth), not both');
  return { accessControl: new AccessControl(token, allowOrigins, !auth), allowsRemoteHost: Boolean(token) || !auth };
}

export function parseServerOptions(options: ServerOptions, defaultPort: number): ServerSettings {
  const { port = defaultPort, host = '127.0.0.1', reusePort = false, tls } = options;
  checkOptional('reusePort', reusePort, 'boolean');
  if (tls !== undefined && !((tls?.cert && tls.key) || tls?.pfx || tls?.SNICallback)) {
    throw new ArgumentError('tls must be an object with cert and key');
  }
  return {
    port: checkInteger('port', port, 0, 65_535),
    host: checkName('host', host),
    reusePort,
    tls,
    ...parseAccessOptions(options),
  };
}
