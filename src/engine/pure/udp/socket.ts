import { createSocket, type Socket, type SocketOptions } from 'node:dgram';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { isIPv6 } from 'node:net';

/** Creates a socket for an IP literal. `lookup` is synchronous, so `bind` and `send` take effect immediately. */
export function openSocket(ip: string, options: Partial<SocketOptions> = {}): Socket {
  const family = isIPv6(ip) ? 6 : 4;
  return createSocket({
    ...options,
    type: `udp${family}`,
    ipv6Only: family === 6 && ip !== '::',
    lookup: (literal, _, callback) => callback(null, literal, family),
  });
}

/** Formats `interfaceName` for dgram's multicast methods. */
export const formatInterface = (ip: string, interfaceName: string): string =>
  isIPv6(ip) ? `::%${interfaceName}` : interfaceName;

/** Returns the bytes of an IP literal, in network order. */
export function parseIpAddress(ip: string): number[] {
  if (!ip.includes(':')) return ip.split('.').map(Number);
  const parseGroup = (group: string) =>
    group.includes('.') ? parseIpAddress(group) : [Number.parseInt(group, 16) >> 8, Number.parseInt(group, 16) & 255];
  const [head, tail = []] = ip
    .split('%')[0]
    .split('::')
    .map((half) => half.split(':').filter(Boolean).flatMap(parseGroup));
  return [...head, ...new Array(16 - head.length - tail.length).fill(0), ...tail];
}

export interface KernelSocket {
  inode: string;
  port: number;
  drops: number;
}

/** Reads Linux's table of UDP sockets, because dgram does not report drops. Returns an empty list on other systems. */
export function listKernelSockets(ip: string): KernelSocket[] {
  let table: string;
  try {
    table = readFileSync(isIPv6(ip) ? '/proc/net/udp6' : '/proc/net/udp', 'latin1');
  } catch {
    return [];
  }
  return table
    .trim()
    .split('\n')
    .slice(1)
    .map((line) => line.trim().split(/\s+/))
    .map((columns) => ({
      inode: columns[9],
      port: Number.parseInt(columns[1].slice(-4), 16),
      drops: Number(columns[12]),
    }));
}

/** Selects this process's socket from `candidates`. Other processes can bind a shared port at the same moment. */
export function findOwnSocket(candidates: KernelSocket[]): KernelSocket | undefined {
  if (candidates.length < 2) return candidates[0];
  const ownInodes = readdirSync('/proc/self/fd')
    .map((fd) => statSync(`/proc/self/fd/${fd}`, { throwIfNoEntry: false }))
    .flatMap((stats) => (stats?.isSocket() ? String(stats.ino) : []));
  return candidates.find(({ inode }) => ownInodes.includes(inode));
}
