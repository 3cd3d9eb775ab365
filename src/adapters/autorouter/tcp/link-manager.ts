import { once } from 'node:events';
import { type AddressInfo, connect, createServer, isIP, type Server, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { isLoopback, unmapIpv4 } from '../../../common/endpoint.js';
import { ArgumentError, getErrorMessage, LimitError } from '../../../common/errors.js';
import { AutoRouterError, type Failure } from '../errors.js';
import type { AutoRouterMetrics } from '../metrics.js';
import type { Settings } from '../options.js';
import type { MessageReader } from '../protocol/reader.js';
import type { SendQueueLimits } from '../send-queue.js';
import type { Endpoint } from './endpoint.js';
import { Link, type LinkListener } from './link.js';
import { Peers, resolveHost } from './peers.js';

const MIN_RETRY_DELAY_MS = 25;
const MAX_RETRY_DELAY_MS = 500;
const MAX_NAMES_PER_LINK = 16;

export interface LinkManagerListener {
  createReader(link: Link): MessageReader;
  onUndelivered(batch: string, reason: Failure): void;
}

function removeLinkEntries(table: Map<string, Link>, link: Link): void {
  for (const [node, entryLink] of table) if (entryLink === link) table.delete(node);
}

/** Manages the TCP links to other routers, and the mapping from node names to links. */
export class LinkManager implements LinkListener {
  readonly links = new Set<Link>();
  listenEndpoint: Endpoint | undefined = undefined;
  /** The outbound link of each node. */
  private readonly routes = new Map<string, Link>();
  /** The link on which each node's messages last arrived. */
  private readonly origins = new Map<string, Link>();
  private readonly localNodes: Set<string>;
  private readonly connecting = new Set<Socket>();
  private readonly peers: Peers;
  private server: Server | undefined = undefined;
  private isClosed = false;

  constructor(
    private readonly settings: Settings,
    private readonly queueLimits: SendQueueLimits,
    private readonly metrics: AutoRouterMetrics,
    private readonly listener: LinkManagerListener,
  ) {
    this.localNodes = new Set([settings.node, ...settings.aliases]);
    this.peers = new Peers(settings.peers, settings.lookup, (error) => metrics.report(() => error));
  }

  /** The sockets of the connected links. */
  get sockets(): Socket[] {
    return [...this.links].flatMap((link) => link.socket ?? []);
  }

  async listen({ host, port }: Endpoint): Promise<void> {
    const [address] = await resolveHost(host, this.settings.lookup);
    const onlyPeers = !isLoopback(address);
    if (onlyPeers && this.peers.endpoints.size === 0) {
      throw new ArgumentError(
        `listen has the non-loopback host ${host}, so peers must list the nodes that may connect`,
      );
    }
    const server = createServer({ pauseOnConnect: true }, (socket) => void this.accept(socket, onlyPeers));
    server.maxConnections = this.settings.maxLinks;
    server.on('drop', (from) => this.reportRejection(from?.remoteAddress, this.createLinkLimitError().message));
    await once(server.listen({ port, host: address, reusePort: this.settings.reusePort }), 'listening');
    this.server = server.on('error', (error) => this.metrics.report(() => error));
    this.listenEndpoint = { host: address, port: (server.address() as AddressInfo).port };
    for (const name of [host, address]) if (this.peers.getName(name) === name) this.localNodes.add(name);
    for (const name of this.peers.endpoints.keys()) this.localNodes.delete(name);
  }

  isLocal(node: string | undefined): boolean {
    return node === undefined || this.localNodes.has(node);
  }

  send(node: string, text: string): Failure | undefined {
    const link = this.findLink(node) ?? this.createLink(this.peers.getName(node));
    if (link === undefined) return 'unreachable';
    if (!link.sendQueue.add(text)) return 'overflow';
    if (link.socket === undefined && !link.isDialing) void this.dial(link);
    return undefined;
  }

  /** Returns the existing link for messages to `node`. */
  findLink(node: string): Link | undefined {
    const name = this.peers.getName(node);
    // A configured peer is dialed even if an inbound link claims its name: other processes may share its address.
    return this.routes.get(name) ?? (this.peers.endpoints.has(name) ? undefined : this.origins.get(name));
  }

  isKnownNode(node: string): boolean {
    return this.findLink(node) !== undefined || this.peers.endpoints.has(this.peers.getName(node));
  }

  /** Returns true if a sender on `link` may claim `node`, and then records `link` as the return route. */
  authorizeSender(node: string, link: Link): boolean {
    const peer = this.peers.getName(node);
    const isKnown = link.senderNodes.has(node);
    if (isKnown && this.origins.has(peer)) return true;
    if (this.localNodes.has(node) || (!isKnown && link.senderNodes.size >= MAX_NAMES_PER_LINK)) return false;
    const existingLink = this.origins.get(node) ?? this.routes.get(node);
    if (this.peers.endpoints.has(peer)) {
      if (!link.peers.includes(peer)) return false;
    } else if (existingLink?.socket !== undefined && existingLink.remoteAddress !== link.remoteAddress) return false;
    link.senderNodes.add(node);
    if (link.socket !== undefined) this.origins.set(peer, link);
    return true;
  }

  onLinkIdle(link: Link): void {
    if (!link.isDialing) void this.removeLink(link);
  }

  evict(link: Link): void {
    const batch = link.sendQueue.takeAll();
    void this.removeLink(link);
    this.metrics.recordEviction(`link to ${link.node}`, this.settings.maxTotalBytes);
    this.listener.onUndelivered(batch, 'overflow');
  }

  onLinkDown(link: Link, interrupted: string): void {
    removeLinkEntries(this.origins, link);
    link.senderNodes.clear();
    if (!link.isOutbound) void this.removeLink(link);
    else if (link.sendQueue.byteCount > 0 && this.links.has(link)) void this.dial(link);
    this.listener.onUndelivered(interrupted, 'interrupted');
  }

  onLinkError(link: Link, cause: Error): void {
    const description = `The link to ${link.node} failed, and its last messages may be lost: ${cause.message}`;
    this.metrics.counters.brokenLinks++;
    this.metrics.report(() => new AutoRouterError(description, { cause }));
  }

  stopListening(): void {
    this.server?.close();
    this.server = undefined;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.stopListening();
    for (const socket of this.connecting) socket.destroy(new AutoRouterError('The router is closing'));
    await Promise.all(Array.from(this.links, (link) => this.removeLink(link)));
  }

  private addLink(node: string, isOutbound: boolean): Link {
    const link = new Link(node, isOutbound, this.settings.idleTimeout, this.queueLimits, this);
    this.links.add(link);
    return link;
  }

  private createLink(node: string): Link | undefined {
    const isListed = this.peers.endpoints.has(node);
    if (this.isClosed || (!isListed && node.includes(':') && !isIP(node))) return undefined;
    if (this.links.size >= this.settings.maxLinks) {
      this.metrics.report(() => this.createLinkLimitError());
      return undefined;
    }
    const link = this.addLink(node, true);
    this.routes.set(node, link);
    return link;
  }

  /** Retries until `dialTimeout` for a configured or previously connected node, which may be restarting. */
  private async dial(link: Link): Promise<void> {
    const { node } = link;
    const isKnown = this.peers.endpoints.has(node) || link.remoteAddress !== '';
    const deadline = performance.now() + this.settings.dialTimeout;
    link.isDialing = true;
    for (let delayMs = MIN_RETRY_DELAY_MS; this.links.has(link); delayMs = Math.min(delayMs * 2, MAX_RETRY_DELAY_MS)) {
      try {
        await this.connect(link, Math.max(deadline - performance.now(), MIN_RETRY_DELAY_MS));
        return;
      } catch (cause) {
        const remainingMs = deadline - performance.now();
        const inboundLink = this.origins.get(node);
        if (this.isClosed) return;
        if (inboundLink !== undefined) return this.removeLink(link, inboundLink);
        if (!isKnown || remainingMs <= 0) {
          this.metrics.report(() => new AutoRouterError(`Cannot reach ${node}: ${getErrorMessage(cause)}`, { cause }));
          return this.removeLink(link);
        }
        await sleep(Math.min(delayMs, remainingMs), undefined, { ref: false });
      }
    }
  }

  private async connect(link: Link, timeout: number): Promise<void> {
    const { lookup, dialPort, peers } = this.settings;
    const { host, port } = peers.get(link.node) ?? { host: link.node, port: dialPort };
    this.metrics.counters.dials++;
    const socket = connect({ host, port, lookup, localAddress: this.getSourceAddress(host) });
    const timer = setTimeout(() => socket.destroy(new AutoRouterError(`${host}:${port} timed out`)), timeout);
    this.connecting.add(socket);
    try {
      await once(socket, 'connect');
    } finally {
      clearTimeout(timer);
      this.connecting.delete(socket);
    }
    link.isDialing = false;
    link.peers = [link.node];
    // The link may have been evicted during the dial.
    if (this.links.has(link)) link.attach(socket, this.listener.createReader(link));
    else socket.destroy();
  }

  /** Peers identify this node by its listen address, so use that as the source address if it can reach `host`. */
  private getSourceAddress(host: string): string | undefined {
    const listenHost = this.listenEndpoint?.host;
    if (listenHost === undefined || listenHost === '0.0.0.0' || listenHost === '::') return undefined;
    if (!isIP(host)) return isLoopback(listenHost) || host === 'localhost' ? undefined : listenHost;
    return isIP(host) === isIP(listenHost) && isLoopback(host) === isLoopback(listenHost) ? listenHost : undefined;
  }

  private async accept(socket: Socket, onlyPeers: boolean): Promise<void> {
    const address = unmapIpv4(socket.remoteAddress ?? '');
    const { remotePort } = socket;
    const peers = await this.peers.findByAddress(address);
    if (this.isClosed || (onlyPeers && peers.length === 0)) {
      // A reset, unlike a normal close, tells the remote end that its data was not read.
      socket.on('error', () => {}).resetAndDestroy();
      return this.reportRejection(
        address,
        this.isClosed ? 'the router is closing' : 'it is not the address of a listed peer',
      );
    }
    const isThisHost = address === unmapIpv4(socket.localAddress ?? '');
    const isAddressInUse = isThisHost || peers.length > 0 || this.localNodes.has(address) || this.origins.has(address);
    const fallbackName = isAddressInUse ? `${address}:${remotePort}` : address;
    const node = peers.length === 1 && !isThisHost ? peers[0] : fallbackName;
    const link = this.addLink(node, false);
    link.peers = peers;
    link.attach(socket, this.listener.createReader(link));
    this.authorizeSender(link.node, link);
  }

  private reportRejection(address: string | undefined, reason: string): void {
    this.metrics.counters.refusedConnections++;
    this.metrics.report(() => new AutoRouterError(`Rejected a connection from ${address}: ${reason}`));
  }

  /** Removes `link`. Its queued messages move to `replacement`, or else bounce. */
  private async removeLink(link: Link, replacement?: Link): Promise<void> {
    if (!this.links.delete(link)) return;
    link.idleTimer.stop();
    link.sendQueue.close();
    removeLinkEntries(this.routes, link);
    if (replacement !== undefined) this.routes.set(link.node, replacement);
    const queued = link.sendQueue.takeAll();
    const socketClosed = link.closeSocket();
    if (!replacement?.sendQueue.add(queued)) this.listener.onUndelivered(queued, 'unreachable');
    await socketClosed;
  }

  private createLinkLimitError(): LimitError {
    return new LimitError('maxLinks', `${this.settings.maxLinks} links are open`);
  }
}
