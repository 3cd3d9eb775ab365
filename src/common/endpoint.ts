import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { ArgumentError } from './errors.js';
import { checkInteger, describeValue } from './validation.js';

export interface EndpointOptions {
  /** An IPv4 or IPv6 address, unicast or multicast. A listener on `::` receives both. Default 127.0.0.1. */
  ip?: string;
  /** Default 9191. */
  port?: number;
  /** For multicast: the interface's name or address. By default the routing table chooses. */
  interface?: string;
}

export interface Endpoint {
  /** An IPv4 or IPv6 literal. A receiver on `::` also receives IPv4. */
  ip: string;
  port: number;
  multicast: boolean;
  /** For multicast: the interface's address for IPv4, its name for IPv6. The system chooses when it is absent. */
  interface?: string;
}

/** Importing a class would load the module for every router; see scripts/lazy-builtins.ts. */
const loadNet = () => process.getBuiltinModule('node:net');

/** Converts a canonical IPv4-mapped address, such as `::ffff:10.0.0.1`, to IPv4. Returns any other `ip` unchanged. */
export const unmapIpv4 = (ip: string): string => ip.replace(/^::ffff:(?=\d+\.)/, '');

export const ENDPOINT_KEYS = ['ip', 'port', 'interface'] as const;

/** `ip` must be in canonical form. */
const isMulticast = (ip: string): boolean => /^(22[4-9]\.|23\d\.|ff[\da-f]{2}:)/i.test(ip);

export function isLoopback(ip: string): boolean {
  const loopback = new (loadNet().BlockList)();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return loopback.check(ip, isIP(ip) === 6 ? 'ipv6' : 'ipv4');
}

export const formatEndpoint = (ip: string, port: number): string =>
  ip.includes(':') ? `[${ip}]:${port}` : `${ip}:${port}`;

/** Sockets select an IPv4 interface by its address, and an IPv6 interface by its name. */
function resolveInterface(requestedInterface: unknown, family: 'IPv4' | 'IPv6'): string {
  const interfaces = Object.entries(networkInterfaces());
  for (const [name, addresses = []] of interfaces) {
    const match = addresses.find(
      (entry) => entry.family === family && (name === requestedInterface || entry.address === requestedInterface),
    );
    if (match) return family === 'IPv4' ? match.address : name;
  }
  const names = interfaces.map(([name]) => name).join(', ');
  throw new ArgumentError(
    `No ${family} interface has the name or address ${describeValue(requestedInterface)}; there are ${names}`,
  );
}

export function parseEndpoint(
  { ip = '127.0.0.1', port = 9191, interface: requestedInterface }: EndpointOptions,
  minPort = 0,
): Endpoint {
  const version = typeof ip === 'string' && !ip.includes('%') ? isIP(ip) : 0;
  if (version === 0)
    throw new ArgumentError(`ip must be an IPv4 or IPv6 address such as 127.0.0.1, not ${describeValue(ip)}`);
  const { SocketAddress } = loadNet();
  const address = unmapIpv4(new SocketAddress({ address: ip, family: version === 4 ? 'ipv4' : 'ipv6' }).address);
  const endpoint: Endpoint = {
    ip: address,
    port: checkInteger('port', port, minPort, 65_535),
    multicast: isMulticast(address),
  };
  if (requestedInterface !== undefined && endpoint.multicast)
    endpoint.interface = resolveInterface(requestedInterface, isIP(address) === 4 ? 'IPv4' : 'IPv6');
  return endpoint;
}
