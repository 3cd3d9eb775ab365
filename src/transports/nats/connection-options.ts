import { readFileSync } from 'node:fs';
import {
  type Authenticator,
  credsAuthenticator,
  type NodeConnectionOptions,
  nkeyAuthenticator,
} from '@nats-io/transport-node';
import { ArgumentError } from '../../common/errors.js';
import { isObject } from '../../common/validation.js';
import { parseBrokerUrl } from '../broker-url.js';

// Any value here may be a secret, so errors name the option and never include its value.

/** The options of a connection that the transport opens. */
export interface NatsConnectionOptions
  extends Pick<NodeConnectionOptions, 'user' | 'pass' | 'token' | 'authenticator' | 'tls' | 'name'> {
  /** An NKey seed. */
  nkey?: string;
  /** The path of a file that contains an NKey seed. Read at each connection. */
  nkeyFile?: string;
  /** The contents of a `.creds` file. */
  creds?: string;
  /** The path of a `.creds` file. Read at each connection. */
  credsFile?: string;
  /** Connects only to the given servers, not to those that the cluster advertises. */
  ignoreClusterUpdates?: boolean;
}

export type ClientOptions = NodeConnectionOptions & { servers: string[] };

const STRING_KEYS = ['user', 'pass', 'token', 'nkey', 'nkeyFile', 'creds', 'credsFile', 'name'] as const;
export const CONNECTION_KEYS = [...STRING_KEYS, 'authenticator', 'tls', 'ignoreClusterUpdates'] as const;
const TLS_FILE_KEYS = ['caFile', 'certFile', 'keyFile'] as const;
const QUERY_KEYS: readonly string[] = ['credsFile', 'nkeyFile', ...TLS_FILE_KEYS];
/** A comma separates URLs only before a scheme, so a password may contain one. */
const URL_SEPARATOR = /\s*,\s*(?=(?:nats|tls):\/\/)/;

interface ParsedUrls {
  readonly servers: string[];
  readonly requiresTls: boolean;
  /** Credentials and query parameters, which apply to every server. */
  readonly parameters: Record<string, string>;
}

function parseUrls(urls: string | readonly string[]): ParsedUrls {
  const texts = typeof urls === 'string' ? urls.split(URL_SEPARATOR) : urls;
  if (texts.length === 0 || texts.some((text) => typeof text !== 'string')) {
    throw new ArgumentError('A list of NATS servers must contain one or more URL strings');
  }
  const parameters: Record<string, string> = {};
  const parsed = texts.map((text) => parseBrokerUrl('NATS', text, 'nats', 'tls', 4222));
  for (const { url, user, pass } of parsed) {
    if (url.hostname === '' || url.hostname.includes(',')) {
      throw new ArgumentError('Each NATS URL needs a scheme and one host, as in nats://a:4222,nats://b:4222');
    }
    if (url.searchParams.keys().some((key) => !QUERY_KEYS.includes(key))) {
      throw new ArgumentError(`The query of a NATS URL accepts only ${QUERY_KEYS.join(', ')}`);
    }
    const credentials = Object.entries(pass ? { user, pass } : user ? { token: user } : {});
    for (const [key, value] of [...credentials, ...url.searchParams]) {
      parameters[key] ??= value;
      if (parameters[key] !== value) throw new ArgumentError(`The NATS URLs have different values for ${key}`);
    }
  }
  const requiresTls = parsed.some(({ url }) => url.protocol === 'tls:');
  return { servers: parsed.map(({ url }) => url.host), requiresTls, parameters };
}

function readOptionFile(key: string, path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw new ArgumentError(`The file in the NATS option ${key} cannot be read: ${Object(error).code}`);
  }
}

/** Returns an authenticator for the option `key`, after checking that its current value can sign a nonce. */
function createAuthenticator(key: 'nkey' | 'nkeyFile' | 'creds' | 'credsFile', value: string): Authenticator {
  const isSeed = key.startsWith('nkey');
  const authenticate: Authenticator = (...parameters) => {
    const text = (key.endsWith('File') ? readOptionFile(key, value) : value).trim();
    try {
      const authenticator = isSeed
        ? nkeyAuthenticator(Buffer.from(text))
        : credsAuthenticator(Buffer.from(`${text}\n`));
      return authenticator(...parameters);
    } catch {
      throw new ArgumentError(`The NATS option ${key} must give ${isSeed ? 'an NKey seed' : 'a JWT and an NKey seed'}`);
    }
  };
  void authenticate('nonce');
  return authenticate;
}

function checkTypes(options: NatsConnectionOptions): void {
  const { authenticator = [], tls, ignoreClusterUpdates = false } = options;
  const createError = (key: string, expected: string, value: unknown): ArgumentError =>
    new ArgumentError(`The NATS option ${key} must be ${expected}, not of type ${typeof value}`);
  for (const key of STRING_KEYS) {
    if (options[key] !== undefined && typeof options[key] !== 'string')
      throw createError(key, 'a string', options[key]);
  }
  if ([authenticator].flat().some((element) => typeof element !== 'function')) {
    throw createError('authenticator', 'a function or an array of functions', authenticator);
  }
  if (tls != null && !isObject(tls)) throw createError('tls', 'an object or null', tls);
  if (typeof ignoreClusterUpdates !== 'boolean') {
    throw createError('ignoreClusterUpdates', 'a boolean', ignoreClusterUpdates);
  }
}

/** Validates `urls` and `options` and converts them to the client's options. `options` override the URLs. */
export function parseConnectionOptions(
  urls: string | readonly string[],
  options: NatsConnectionOptions,
): ClientOptions {
  checkTypes(options);
  const { servers, requiresTls, parameters } = parseUrls(urls);
  const getString = (key: (typeof STRING_KEYS)[number]): string | undefined => options[key] ?? parameters[key];
  const [user, pass, token] = [getString('user'), getString('pass'), getString('token')];
  if (options.pass !== undefined && user === undefined) throw new ArgumentError('The NATS option pass requires user');

  const authenticator = [options.authenticator ?? []].flat();
  for (const key of ['nkey', 'nkeyFile', 'creds', 'credsFile'] as const) {
    const value = getString(key);
    if (value !== undefined) authenticator.push(createAuthenticator(key, value));
  }

  let { tls } = options;
  const tlsFiles = Object.entries(parameters).filter(([key]) => TLS_FILE_KEYS.some((fileKey) => fileKey === key));
  if (requiresTls || tlsFiles.length > 0) {
    if (tls === null) throw new ArgumentError('The NATS option tls is null, but a URL requires TLS');
    tls = { ...Object.fromEntries(tlsFiles), ...tls };
  }
  for (const key of TLS_FILE_KEYS) if (tls?.[key] !== undefined) readOptionFile(key, tls[key]);

  const { name, ignoreClusterUpdates } = options;
  return { servers, user, pass, token, authenticator, tls, name, ignoreClusterUpdates };
}
