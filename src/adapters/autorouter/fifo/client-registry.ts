import { closeSync } from 'node:fs';
import { ClosedError, LimitError } from '../../../common/errors.js';
import type { Failure } from '../errors.js';
import type { AutoRouterMetrics } from '../metrics.js';
import type { Settings } from '../options.js';
import type { Address } from '../protocol/address.js';
import type { SendQueueLimits } from '../send-queue.js';
import { Client, type ClientListener } from './client.js';
import type { FifoDirectory } from './directory.js';
import { openFifo, openIfHasReader, removeFifo } from './files.js';

const MAX_UNRESOLVED_SENDERS = 4096;

export interface LossListener {
  /** A client ended without reading `batch`. If `mayHaveRestarted`, a new process may already use its name. */
  onUnread(batch: string, mayHaveRestarted: boolean): void;
  onUndelivered(batch: string, reason: Failure): void;
}

/** The local clients, by name. */
export class ClientRegistry implements ClientListener {
  private readonly clientsByName = new Map<string, Client>();
  /** Senders whose FIFO has not been looked up. Only wildcards and `listAll` need them, so the lookup is deferred. */
  private readonly unresolvedSenders = new Set<string>();
  private isPersistenceEnabled = true;
  private isClosed = false;

  constructor(
    private readonly directory: FifoDirectory,
    private readonly settings: Settings,
    private readonly queueLimits: SendQueueLimits,
    private readonly metrics: AutoRouterMetrics,
    private readonly lossListener: LossListener,
  ) {}

  get connected(): Client[] {
    return [...this.clientsByName.values()];
  }

  /** Returns every client that has connected, sent a message or received one. */
  listAll(): Client[] {
    this.resolveSenders();
    return this.connected;
  }

  /** Creates the FIFOs of the declared clients. Throws if one cannot be created. */
  createDeclaredClients(): void {
    for (const name of this.settings.declaredClients) {
      // A crashed router may have assigned this FIFO to another name.
      this.directory.releaseFifo(name);
      this.createLineClient(name);
    }
  }

  /** Reopens the FIFOs that a crashed router created. */
  recoverClients(): void {
    for (const name of this.directory.listOwners()) {
      if (!this.clientsByName.has(name)) this.runGuarded(() => this.createLineClient(name));
    }
  }

  /** Returns the client at `address`, and opens its FIFO if necessary. */
  find(address: Address): Client | undefined {
    const client = this.lookUp(address);
    if (client !== undefined && (!client.isIdle || this.reactivateOrEnd(client))) return client;
    return this.openHyperScriptClient(address.client);
  }

  /** Returns the clients whose name, without the instance, satisfies `matches`. */
  findMatching(matches: (name: string) => boolean): Client[] {
    const matchingClients = this.listAll().filter(({ name }) => matches(name.slice(name.indexOf('#') + 1)));
    return matchingClients.filter((client) => !client.isIdle || this.reactivateOrEnd(client));
  }

  recordActivity(sender: Address): void {
    const client = this.lookUp(sender);
    if (client !== undefined) client.idleTimer.touch();
    else if (this.unresolvedSenders.add(sender.client).size > MAX_UNRESOLVED_SENDERS) this.resolveSenders();
  }

  /** Returns the client at `address`, and creates its FIFO if necessary. Reports a failure and returns undefined. */
  connect(address: Address, readsLines: boolean): Client | undefined {
    const existing = this.lookUp(address);
    if (existing !== undefined && !existing.isAtPath) this.end(existing);
    // A script that reconnects is about to read, even if it does not have its FIFO open yet.
    else if (existing?.readsLines) existing.reactivate();
    else if (existing !== undefined) this.reactivateOrEnd(existing);
    const { client: name, clientInstance } = address;
    const create = () =>
      readsLines ? this.createLineClient(clientInstance ?? name) : this.createHyperScriptClient(name);
    const client = this.find(address) ?? this.runGuarded(create);
    client?.idleTimer.touch();
    return client;
  }

  end(client: Client, mayHaveRestarted = false): void {
    const unread = this.remove(client);
    if (unread) this.lossListener.onUnread(unread, mayHaveRestarted);
  }

  /** Ends a session. Sends `finalMessage` if the FIFO has a reader, or if `isReply` and the FIFO persists. */
  disconnect(client: Client, finalMessage: string | undefined, isReply = false): void {
    const hasReader = this.runGuarded(() => client.releaseReader());
    if (finalMessage !== undefined && hasReader) client.send(finalMessage);
    if (hasReader && this.isPersistent(client) && client.isAtPath) {
      client.subscriptions?.close();
      this.runGuarded(() => client.reactivate());
      return;
    }
    this.end(client);
    if (finalMessage !== undefined && isReply && !hasReader) this.clientsByName.get(client.name)?.send(finalMessage);
  }

  /** After this call, declared clients end like other clients. */
  disablePersistence(): void {
    this.isPersistenceEnabled = false;
  }

  /** Ends the remaining clients, and rejects new ones. */
  close(): void {
    this.isClosed = true;
    this.disablePersistence();
    for (const client of this.connected) this.end(client);
  }

  onClientIdle(client: Client): void {
    if (this.runGuarded(() => client.releaseReader()) === false) this.end(client);
    else if (this.isPersistent(client)) this.runGuarded(() => client.reactivate());
  }

  /** A declared client loses only its queue. */
  evict(client: Client): void {
    const { sendQueue } = client.writer;
    const batch = this.isPersistent(client) ? sendQueue.takeAll() : this.remove(client);
    this.metrics.recordEviction(`client ${client.name}`, this.settings.maxTotalBytes);
    if (batch) this.lossListener.onUndelivered(batch, 'overflow');
  }

  onClientBroken(client: Client): void {
    this.end(client, true);
  }

  private isPersistent(client: Client): boolean {
    return this.isPersistenceEnabled && this.settings.declaredClients.has(client.name);
  }

  /** Ends `client` and returns its unread messages. A declared client is replaced by a new one on the same FIFO. */
  private remove(client: Client): string | undefined {
    const { name } = client;
    if (this.clientsByName.get(name) !== client) return undefined;
    this.clientsByName.delete(name);
    // The replacement opens first: a FIFO without a writer would give a new reader end-of-file.
    if (this.isPersistent(client)) {
      return this.runGuarded(() => client.end(() => void this.runGuarded(() => this.createLineClient(name))));
    }
    const unread = this.runGuarded(() => client.end());
    if (client.readsLines) this.runGuarded(() => this.directory.releaseFifo(name));
    return unread;
  }

  private lookUp({ client, clientInstance }: Address): Client | undefined {
    return (
      (clientInstance === undefined ? undefined : this.clientsByName.get(clientInstance)) ??
      this.clientsByName.get(client)
    );
  }

  /** Reactivates an idle client if its FIFO has a reader, and ends it otherwise. Returns true if it is active. */
  private reactivateOrEnd(client: Client): boolean {
    const hasReader = this.runGuarded(() => client.releaseReader()) !== false;
    if (hasReader) this.runGuarded(() => client.reactivate());
    else this.end(client, true);
    return hasReader;
  }

  private resolveSenders(): void {
    for (const name of this.unresolvedSenders) this.openHyperScriptClient(name);
    this.unresolvedSenders.clear();
  }

  private openHyperScriptClient(name: string): Client | undefined {
    if (this.clientsByName.has(name)) return this.clientsByName.get(name);
    return this.runGuarded(() => {
      const path = this.directory.getHyperScriptPath(name);
      if (path === undefined) return undefined;
      const fd = openIfHasReader(path);
      if (fd !== undefined) return this.add(name, path, false, fd, undefined);
      removeFifo(path);
      return undefined;
    });
  }

  private createHyperScriptClient(name: string): Client | undefined {
    this.directory.createClientDirectory();
    const path = this.directory.getHyperScriptPath(name);
    return path === undefined ? undefined : this.addWithReader(name, path, false);
  }

  private createLineClient(name: string): Client {
    this.directory.claimFifo(name);
    try {
      return this.addWithReader(name, this.directory.getLinePath(name), true);
    } catch (error) {
      this.directory.releaseFifo(name);
      throw error;
    }
  }

  private addWithReader(name: string, path: string, readsLines: boolean): Client {
    this.checkCapacity();
    return this.add(name, path, readsLines, undefined, this.directory.openOrCreateFifo(path, 'read'));
  }

  /** Takes ownership of `writeFd` and `readerFd`, and closes them on failure. */
  private add(name: string, path: string, readsLines: boolean, writeFd?: number, readerFd?: number): Client {
    const fds = writeFd === undefined ? [] : [writeFd];
    try {
      this.checkCapacity();
      while (fds.length < 2) fds.push(openFifo(path, 'write'));
    } catch (error) {
      for (const fd of [...fds, readerFd]) if (fd !== undefined) closeSync(fd);
      throw error;
    }
    const fifo = { name, path, readsLines, writeFds: [fds[0], fds[1]] as const, readerFd };
    const client = new Client(fifo, this.settings.idleTimeout, this.queueLimits, this);
    this.clientsByName.set(name, client);
    return client;
  }

  private checkCapacity(): void {
    const { maxClients } = this.settings;
    if (this.isClosed) throw new ClosedError('The AutoRouter');
    if (this.clientsByName.size >= maxClients)
      throw new LimitError('maxClients', `${maxClients} clients are connected`);
  }

  /** Reports an error from `action` and returns undefined: one client's file error must not stop the router. */
  private runGuarded<T>(action: () => T): T | undefined {
    try {
      return action();
    } catch (error) {
      this.metrics.report(() => error);
      return undefined;
    }
  }
}
