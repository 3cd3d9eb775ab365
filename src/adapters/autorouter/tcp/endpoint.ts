import { isIPv6 } from 'node:net';
import { createArgumentError } from '../../../common/validation.js';

export interface Endpoint {
  readonly host: string;
  readonly port: number;
}

/** Parses `host`, `host:port` or `[IPv6]:port`. */
export function parseEndpoint(optionName: string, text: unknown, defaultPort: number, minPort: number): Endpoint {
  const [, ipv6, host, digits] = /^(?:\[(.+)\]|([\w.-]+))(?::(\d+))?$/.exec(typeof text === 'string' ? text : '') ?? [];
  const port = digits === undefined ? defaultPort : Number(digits);
  const hasHost = ipv6 === undefined ? host !== undefined && !/^\d+$/.test(host) : isIPv6(ipv6);
  if (hasHost && port >= minPort && port <= 65_535) return { host: (ipv6 ?? host).toLowerCase(), port };
  throw createArgumentError(optionName, 'host or host:port', text);
}
