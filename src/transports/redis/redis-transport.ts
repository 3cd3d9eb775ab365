import { setTimeout as sleep } from 'node:timers/promises';
import { asBuffer } from '../../common/bytes.js';
import { noop } from '../../common/deferred.js';
import { WaitGroup } from '../../common/wait-group.js';
import { BrokerTransport } from '../broker-transport.js';
import type { Selector } from '../selector.js';
import type { StreamStorage } from '../stream-log.js';
import type { MessageKind } from '../transport.js';
import { Channels } from './channels.js';
import { type ClientFactory, DISCONNECT_TIMEOUT_MS } from './client-options.js';
import { Connection, type ConnectionOptions, type Connections } from './connection.js';
import { readServerInfo, type ServerInfo } from './handshake.js';
import { type QueueSettings, RedisQueues } from './queues.js';
import { ServerMonitor } from './server-monitor.js';
import { Subscriber } from './subscriber.js';

const MAX_POLL_INTERVAL_MS = 1000;
/** How long closing waits for Redis to take back unfinished jobs. One that is not returned costs an attempt. */
const RETURN_TIMEOUT_MS = 2000;

export interface RedisSettings extends QueueSettings {
  readonly linkTimeout: number;
}

export class RedisTransport extends BrokerTransport {
  readonly queues: RedisQueues;
  private channels!: Channels;
  private commands!: Connection;
  private subscriber!: Subscriber;
  private readonly connections = new Set<Connection>();
  private readonly pendingOperations = new WaitGroup();
  private readonly connectionPool: Connections;
  private readonly monitor: ServerMonitor;
  private primaryId: string | undefined = undefined;
  private pollTimer: NodeJS.Timeout | undefined = undefined;
  private readonly reportError = (error: Error) => this.report(error);

  constructor(
    private readonly createClient: ClientFactory,
    private readonly settings: RedisSettings,
  ) {
    super();
    this.monitor = new ServerMonitor(this.reportError);
    this.connectionPool = {
      getCommandConnection: () => this.commands,
      open: (options = { isBlocking: true, onDisconnect: this.reportError }) => this.open(options),
      release: (connection) => void connection.close().then(() => this.connections.delete(connection)),
      delayClose: (operation) => {
        this.pendingOperations.add(1);
        void operation.then(() => this.pendingOperations.add(-1));
      },
      report: this.reportError,
    };
    this.queues = new RedisQueues(this.connectionPool, this.monitor, settings);
  }

  async openStreams(): Promise<StreamStorage> {
    const { RedisStreamStorage } = await import('./streams/storage.js');
    return new RedisStreamStorage(this.settings.prefix, this.connectionPool, this.monitor);
  }

  protected connect(): void {
    const onDisconnect = (error: Error) => this.handleDisconnect(error);
    this.commands = this.open({ detectsFailover: true, onReady: (info) => this.handlePrimary(info), onDisconnect });
    this.channels = new Channels(this.settings.prefix, Number(this.commands.client.options.db));
    this.subscriber = new Subscriber(this.open({ onReady: () => this.updateStatus(), onDisconnect }), this.channels, {
      deliver: (bytes) => this.deliver(bytes),
      report: this.reportError,
    });
    this.schedulePoll();
  }

  /** A replica accepts PUBLISH but delivers only to its own clients, so the role is checked after the command. */
  protected publish(kind: MessageKind, destination: string, bytes: Uint8Array): Promise<unknown> {
    const { commands } = this;
    const args = [this.channels.getName(kind, destination), asBuffer(bytes)];
    const published = commands.call<number>('publish', args, bytes.length);
    // A response has one recipient, so a delivery on this server is proof enough.
    if (kind === 'RESPONSE')
      return published.then((receiverCount) => (receiverCount > 0 ? undefined : commands.checkRole()));
    const roleCheck = commands.checkRole();
    return published.then(() => roleCheck);
  }

  protected addSubscription(selector: Selector): Promise<unknown> {
    return this.subscriber.subscribe(selector);
  }

  protected removeSubscription(selector: Selector): void {
    this.subscriber.unsubscribe(selector);
  }

  protected async disconnect(): Promise<unknown> {
    clearTimeout(this.pollTimer);
    this.queues.close();
    const idle = this.pendingOperations.waitForIdle();
    if (idle)
      await Promise.race([
        idle,
        sleep(this.commands.isReady ? RETURN_TIMEOUT_MS : DISCONNECT_TIMEOUT_MS, 0, { ref: false }),
      ]);
    return Promise.all(Array.from(this.connections, (connection) => connection.close()));
  }

  private open(options: ConnectionOptions): Connection {
    const connection = new Connection(this.createClient, this.settings.linkTimeout, options);
    this.connections.add(connection);
    return connection;
  }

  /** A former primary can keep serving its clients, so the other connections follow the command connection. */
  private handlePrimary(info: ServerInfo): void {
    const previousId = this.primaryId;
    this.primaryId = this.commands.serverId;
    if (previousId !== undefined && previousId !== this.primaryId) {
      for (const connection of this.connections) {
        if (connection.serverId === previousId) connection.reconnect('the primary changed');
      }
    }
    this.monitor.handleConnect(info);
    this.updateStatus();
  }

  private updateStatus(): void {
    if (this.commands.isReady && this.subscriber.connection.isReady) void this.handleConnect();
  }

  private schedulePoll(): void {
    if (this.closed) return;
    const poll = () => void this.pollServer().then(() => this.schedulePoll());
    this.pollTimer = setTimeout(poll, Math.min(this.settings.linkTimeout / 5, MAX_POLL_INTERVAL_MS)).unref();
  }

  /** Detects a demotion while the node is idle, and samples INFO unless the handshake found it unavailable. */
  private async pollServer(): Promise<void> {
    const { commands, subscriber, monitor } = this;
    subscriber.connection.checkRole().catch(noop);
    const position = monitor.getPosition();
    const sample = monitor.hasInfo ? readServerInfo(commands.call.bind(commands)) : undefined;
    const [info] = await Promise.all([sample, commands.checkRole()]).catch(() => []);
    if (info?.run_id !== undefined) monitor.addSample(info, position);
  }
}
