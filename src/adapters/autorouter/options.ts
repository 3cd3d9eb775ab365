import { lookup as dnsLookup } from 'node:dns';
import type { LookupFunction } from 'node:net';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { foldCase } from '../../address/syntax.js';
import { ArgumentError } from '../../common/errors.js';
import {
  checkInteger,
  checkKeys,
  checkOptional,
  createArgumentError,
  isDictionary,
  MAX_TIMER_MS,
} from '../../common/validation.js';
import { getFifoName } from './fifo/directory.js';
import { Permissions } from './fifo/permissions.js';
import { isNodeName, parseAddress } from './protocol/address.js';
import { type Endpoint, parseEndpoint } from './tcp/endpoint.js';

export interface Limits {
  /** Milliseconds without a message after which a client becomes idle and a link is closed. Default 10 minutes. */
  idleTimeout: number;
  /** Milliseconds for which messages stay queued while connecting to a node. Default 5,000. */
  dialTimeout: number;
  /** Milliseconds after which a partial message in the router's FIFO is discarded. Default 5,000. */
  staleTimeout: number;
  /** Default 5,120, the size of HyperScript's read buffer. */
  maxMessageBytes: number;
  /** The queue limit of each client and link. Default 16 MiB. */
  maxQueuedBytes: number;
  /** The limit of all client and link queues together. Beyond it, the largest queue is evicted. Default 256 MiB. */
  maxTotalBytes: number;
  /** Default 1,024. */
  maxClients: number;
  /** Default 256. */
  maxLinks: number;
  /** Per client. Default 256. */
  maxSubscriptions: number;
  /** The limit on pending requests from clients, and separately on pending queries to them. Default 4,096. */
  maxRequests: number;
}

export interface AutoRouterOptions extends Partial<Limits> {
  /** The FIFO directory. Default `$AUTOFIFO`. */
  dir?: string;
  /** The router's address, and the name of its FIFO. Default `$AUTOROUTER`, or else `router`. */
  name?: string;
  /** This node's name. Default `$AUTOHOST`, or else the host name. */
  node?: string;
  /** Other names by which this node is addressed. */
  aliases?: readonly string[];
  /** Script clients whose FIFOs exist from the start until the AutoRouter closes. */
  clients?: readonly string[];
  /** The FIFOs' permissions. Default 0o600, or 0o660 with a `group`. */
  mode?: number;
  /** The FIFOs' group, by name or number. */
  group?: string | number;
  /** The `host` or `host:port` that accepts links. On a non-loopback address, only `peers` may connect. */
  listen?: string;
  /** Shares the port of `listen` with other processes that set it. Default false. */
  reusePort?: boolean;
  /** The `host` or `host:port` of other nodes, by name. */
  peers?: Readonly<Record<string, string>>;
  /** The port for nodes without an explicit one. Default the port of `listen`, or else 7001. */
  dialPort?: number;
  /** Resolves host names. Default `dns.lookup`. */
  lookup?: LookupFunction;
}

export interface Settings extends Readonly<Limits> {
  readonly dir: string;
  readonly name: string;
  readonly node: string;
  readonly aliases: readonly string[];
  readonly declaredClients: ReadonlySet<string>;
  readonly permissions: Permissions;
  readonly listen: Endpoint | undefined;
  readonly reusePort: boolean;
  readonly peers: ReadonlyMap<string, Endpoint>;
  readonly dialPort: number;
  readonly lookup: LookupFunction;
}

const DEFAULT_PORT = 7001;

/** The default, minimum and maximum of each limit. */
const LIMITS: Record<keyof Limits, [number, number, number]> = {
  idleTimeout: [600_000, 1, MAX_TIMER_MS],
  dialTimeout: [5000, 1, MAX_TIMER_MS],
  staleTimeout: [5000, 1, MAX_TIMER_MS],
  maxMessageBytes: [5120, 1024, 2 ** 20],
  maxQueuedBytes: [16 * 2 ** 20, 1024, 2 ** 28],
  maxTotalBytes: [256 * 2 ** 20, 1024, Number.MAX_SAFE_INTEGER],
  maxClients: [1024, 1, 2 ** 20],
  maxLinks: [256, 1, 2 ** 20],
  maxSubscriptions: [256, 1, 2 ** 20],
  maxRequests: [4096, 1, 2 ** 20],
};
const KEYS = [
  'dir',
  'name',
  'node',
  'aliases',
  'clients',
  'mode',
  'group',
  'listen',
  'reusePort',
  'peers',
  'dialPort',
  'lookup',
];

function parseNodeName(optionName: string, text: unknown): string {
  if (typeof text === 'string' && isNodeName(foldCase(text))) return foldCase(text);
  throw createArgumentError(optionName, '1 to 48 letters, digits or _ - . :', text);
}

function parseRouterName(text: unknown): string {
  if (typeof text === 'string' && /^\w{1,32}$/.test(text)) return foldCase(text);
  throw createArgumentError('name', '1 to 32 letters, digits or underscores', text);
}

function parseClientName(text: unknown, ownName: string): string {
  const address = typeof text === 'string' && !/[/@*]/.test(text) ? parseAddress(text, ownName) : undefined;
  if (typeof address === 'object' && !address.isRouter) return address.clientInstance ?? address.client;
  const syntax = `[instance#]object, of letters, digits and _ - . : + = $, other than ${ownName}`;
  throw createArgumentError('A name in clients', syntax, text);
}

function parseDeclaredClients(clients: unknown, ownName: string, maxClients: number): Set<string> {
  if (!Array.isArray(clients)) throw createArgumentError('clients', 'an array of names', clients);
  const names = new Set(Array.from(clients, (text) => parseClientName(text, ownName)));
  if (names.size > maxClients) {
    throw new ArgumentError(`clients has ${names.size} names, more than maxClients (${maxClients})`);
  }
  for (const [fifoName, [first, second]] of Map.groupBy(names, getFifoName)) {
    if (second) throw new ArgumentError(`clients has ${first} and ${second}, which both map to the FIFO ${fifoName}`);
  }
  return names;
}

function parsePeers(peers: unknown, dialPort: number, ownNames: string[]): Map<string, Endpoint> {
  if (!isDictionary(peers)) {
    throw createArgumentError('peers', "an object such as { fab2: '10.0.0.2:7001' }", peers);
  }
  const entries = Object.entries(peers).map(([name, text]): [string, Endpoint] => [
    parseNodeName("A peer's name", name),
    parseEndpoint(`The peer ${name}`, text, dialPort, 1),
  ]);
  // Ignore this node's own entry, so that every node can use the same `peers`.
  return new Map(entries.filter(([name]) => !ownNames.includes(name)));
}

export function parseOptions(options: AutoRouterOptions): Settings {
  checkKeys('startAutoRouter', options, [...KEYS, ...Object.keys(LIMITS)]);
  const { AUTOFIFO, AUTOROUTER, AUTOHOST } = process.env;
  const { dir = AUTOFIFO, aliases = [], peers = {}, lookup = dnsLookup } = options;
  checkOptional('dir', dir, 'string');
  checkOptional('reusePort', options.reusePort, 'boolean');
  checkOptional('lookup', lookup, 'function');
  if (!dir) throw new ArgumentError('The AutoRouter needs a FIFO directory: pass dir, or set AUTOFIFO');
  if (!Array.isArray(aliases)) throw createArgumentError('aliases', 'an array of names', aliases);
  const node = parseNodeName('node', options.node ?? (AUTOHOST || hostname().slice(0, 48)));
  const aliasNames = aliases.map((alias) => parseNodeName('An alias', alias));
  const listen = options.listen === undefined ? undefined : parseEndpoint('listen', options.listen, DEFAULT_PORT, 0);
  const dialPort = checkInteger('dialPort', options.dialPort ?? (listen?.port || DEFAULT_PORT), 1, 65_535);
  const limits = {} as Limits;
  for (const key of Object.keys(LIMITS) as (keyof Limits)[]) {
    const [defaultValue, min, max] = LIMITS[key];
    limits[key] = checkInteger(key, options[key] ?? defaultValue, min, max);
  }
  const name = parseRouterName(options.name ?? (AUTOROUTER || 'router'));
  return {
    ...limits,
    dir: resolve(dir),
    name,
    node,
    aliases: aliasNames,
    declaredClients: parseDeclaredClients(options.clients ?? [], name, limits.maxClients),
    permissions: new Permissions(options.mode, options.group),
    listen,
    reusePort: options.reusePort ?? false,
    peers: parsePeers(peers, dialPort, [node, ...aliasNames]),
    dialPort,
    lookup,
  };
}
