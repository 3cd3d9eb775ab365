import type { Redis } from 'ioredis';
import { createDeferred, type Deferred, noop } from '../../common/deferred.js';
import { getErrorCode, getErrorMessage } from '../../common/errors.js';
import { Notifier } from '../../common/notifier.js';
import { OutcomeUnknownError, TransportError, UnsupportedError } from '../errors.js';
import { startWatchdog } from '../watchdog.js';
import { type ClientFactory, DISCONNECT_TIMEOUT_MS, MAX_RECONNECT_DELAY_MS } from './client-options.js';
import { CommandError } from './errors.js';
import {
  type Argument,
  createReplicaError,
  type Handshake,
  ignoreErrorReply,
  isReplicaReply,
  runHandshake,
  type ServerInfo,
} from './handshake.js';

/** The delay before a failed command is repeated. */
export const RETRY_DELAY_MS = 100;
/** Smaller commands wait for the end of the tick, to share one write. */
const MAX_CORKED_BYTES = 16_384;
/** BLMPOP, BLMOVE and WAIT get no reply for a second, which must not count as a dead connection. */
const MIN_BLOCKING_TIMEOUT_MS = 2000;

export interface ConnectionOptions {
  /** Whether to reconnect as soon as Sentinel announces a new primary. It costs a connection to each Sentinel. */
  readonly detectsFailover?: boolean;
  /** Whether it runs commands that block. */
  readonly isBlocking?: boolean;
  onReady?(info: ServerInfo): void;
  onDisconnect(error: Error): void;
}

/** A connection to the primary. It reconnects until it is closed, and accepts commands only after its handshake. */
export class Connection {
  readonly client: Redis;
  /** Identifies the server of the last successful handshake: its run ID, or without INFO its address. */
  serverId: string | undefined = undefined;
  private handshake: Handshake | undefined = undefined;
  private readonly readied = new Notifier();
  private failureCount = 0;
  private disconnectCause: unknown = undefined;
  /** The socket that `reconnect` is closing. Its disconnection has been reported. */
  private abandonedSocket: unknown = undefined;
  private reconnectTimer: NodeJS.Timeout | undefined = undefined;
  private isFlushScheduled = false;
  /** The role check that has been requested and not yet sent. */
  private pendingRoleCheck: Deferred | undefined = undefined;
  private isRoleCheckInFlight = false;
  private closing: Promise<void> | undefined = undefined;
  private readonly stopWatchdog: () => void;

  constructor(
    createClient: ClientFactory,
    linkTimeout: number,
    private readonly options: ConnectionOptions,
  ) {
    const client = createClient({
      failoverDetector: options.detectsFailover === true,
      // ioredis resets its own count before our handshake can fail.
      retryStrategy: () => Math.min(++this.failureCount * 50, MAX_RECONNECT_DELAY_MS) * (0.5 + Math.random() / 2),
    });
    this.client = client;
    client.on('error', (error) => (this.disconnectCause ??= error));
    client.on('connect', () => this.watchSocket());
    client.on('ready', () => void this.verifyServer());
    client.on('close', () => this.handleClose());
    // No Sentinel supplied an address.
    client.on('end', () => {
      if (this.closing) return;
      this.handleClose();
      this.reconnectTimer = setTimeout(() => client.connect().catch(noop), MAX_RECONNECT_DELAY_MS);
    });
    const timeoutMs = options.isBlocking ? Math.max(linkTimeout, MIN_BLOCKING_TIMEOUT_MS) : linkTimeout;
    this.stopWatchdog = startWatchdog(timeoutMs, {
      getReceivedCount: () =>
        client.status === 'ready' || client.status === 'connect' ? client.stream.bytesRead : Number.NaN,
      ping: () => this.callAndForget('ping', []),
      onTimeout: (error) => client.stream.destroy(error),
    });
  }

  get isReady(): boolean {
    return this.handshake !== undefined && this.client.status === 'ready' && this.client.stream.writable;
  }

  /** Also resolves after `timeoutMs`, and when the connection is closed. */
  async waitUntilReady(timeoutMs = Infinity): Promise<void> {
    if (!this.isReady && !this.closing) await this.readied.wait(timeoutMs);
  }

  /** Replies are Buffers. Rejects with a TransportError if the command did not run, or else OutcomeUnknownError. */
  call<Reply>(command: string, args: Argument[], sizeBytes = 0): Promise<Reply> {
    if (!this.isReady) return Promise.reject(new TransportError('Redis is not connected'));
    const { stream } = this.client;
    if (sizeBytes < MAX_CORKED_BYTES && stream.writableCorked === 0) {
      stream.cork();
      this.scheduleFlush();
    }
    return this.send(command, args);
  }

  /** For a command whose failure is harmless. */
  callAndForget(command: string, args: Argument[]): void {
    this.call(command, args).catch(noop);
  }

  /**
   * Resolves if the server is still a primary after the commands of this tick. Otherwise it reconnects, and rejects
   * with an OutcomeUnknownError. At most one check is in flight, and the calls made meanwhile share the next one.
   */
  checkRole(): Promise<void> {
    this.pendingRoleCheck ??= createDeferred();
    this.scheduleFlush();
    return this.pendingRoleCheck.promise;
  }

  /** Stops accepting commands at once. Replies that are already on their way are still read. */
  reconnect(cause: unknown): void {
    const { client } = this;
    if (this.closing || client.status !== 'ready' || client.stream === this.abandonedSocket) return;
    this.abandonedSocket = client.stream;
    client.disconnect(true);
    this.reportDisconnect(cause);
  }

  close(): Promise<void> {
    this.closing ??= new Promise((resolve) => {
      this.stopWatchdog();
      clearTimeout(this.reconnectTimer);
      this.readied.notify();
      const timer = setTimeout(resolve, DISCONNECT_TIMEOUT_MS + 50);
      this.client.once('end', () => {
        clearTimeout(timer);
        resolve();
      });
      this.ignoreSocketErrors();
      this.client.disconnect();
    });
    return this.closing;
  }

  private send<Reply>(command: string, args: Argument[]): Promise<Reply> {
    return (this.client.callBuffer(command, args) as Promise<Reply>).catch((cause) => {
      // This is how ioredis rejects the commands in flight; its message is about an option that users cannot change.
      if (cause?.name === 'MaxRetriesPerRequestError') throw new OutcomeUnknownError('the connection closed');
      if (cause?.name !== 'ReplyError') throw new OutcomeUnknownError(cause);
      const error = new CommandError(command, cause.message);
      if (error.replyCode === 'READONLY') this.reconnect(createReplicaError());
      throw error;
    });
  }

  private scheduleFlush(): void {
    if (this.isFlushScheduled) return;
    this.isFlushScheduled = true;
    process.nextTick(this.flush);
  }

  private readonly flush = (): void => {
    const { pendingRoleCheck } = this;
    this.isFlushScheduled = false;
    if (pendingRoleCheck && !this.isRoleCheckInFlight) {
      this.pendingRoleCheck = undefined;
      this.isRoleCheckInFlight = true;
      void this.sendRoleCommand().then(pendingRoleCheck.resolve, pendingRoleCheck.reject).then(this.finishRoleCheck);
    }
    this.client.stream?.uncork();
  };

  /** A pending check runs in this tick, so it either uses the socket of the commands that it covers, or fails. */
  private readonly finishRoleCheck = (): void => {
    this.isRoleCheckInFlight = false;
    if (this.pendingRoleCheck) this.scheduleFlush();
  };

  private async sendRoleCommand(): Promise<void> {
    if (!this.handshake) throw new OutcomeUnknownError('the connection closed');
    const { roleCommand } = this.handshake;
    if (!roleCommand) return;
    const reply = await this.send<unknown[]>(...roleCommand).catch(ignoreErrorReply);
    if (!reply || !isReplicaReply(roleCommand, reply)) return;
    const cause = createReplicaError();
    this.reconnect(cause);
    throw new OutcomeUnknownError(cause);
  }

  private async verifyServer(): Promise<void> {
    const { client } = this;
    const { stream } = client;
    const isCurrent = () => client.stream === stream && client.status === 'ready' && stream.writable;
    let handshake: Handshake;
    try {
      const protocol = client.condition?.protocol ?? 2;
      handshake = await runHandshake(this.send.bind(this), Number(client.options.db), protocol);
    } catch (error) {
      if (isCurrent()) this.reconnect(error);
      return;
    }
    if (!isCurrent()) return;
    this.handshake = handshake;
    this.serverId = handshake.info.run_id ?? `${stream.remoteAddress}:${stream.remotePort}`;
    this.failureCount = 0;
    this.disconnectCause = undefined;
    this.readied.notify();
    this.options.onReady?.(handshake.info);
  }

  private handleClose(): void {
    const { disconnectCause = 'the connection closed', abandonedSocket } = this;
    this.disconnectCause = this.abandonedSocket = undefined;
    if (abandonedSocket === undefined) this.reportDisconnect(disconnectCause);
  }

  private reportDisconnect(cause: unknown): void {
    this.handshake = undefined;
    if (this.closing) return;
    const message = `Redis is not connected: ${getErrorMessage(cause) || getErrorCode(cause)}`;
    this.options.onDisconnect(cause instanceof UnsupportedError ? cause : new TransportError(message, { cause }));
  }

  /** A socket is unwritable some time before it closes. An earlier report makes the router buffer its events meanwhile. */
  private watchSocket(): void {
    const { stream } = this.client;
    const abandon = (cause: unknown = 'the connection closed'): void => {
      if (this.client.stream === stream) this.reconnect(cause);
    };
    stream.on('end', abandon).on('error', abandon);
  }

  /** ioredis listens for a socket's first error only. TLS can emit a second, which would end the process. */
  private ignoreSocketErrors(): void {
    this.client.stream?.on('error', noop);
  }
}

/** The transport's connections, as its queues use them. */
export interface Connections {
  /** The shared connection for commands that do not block. */
  getCommandConnection(): Connection;
  /** A dedicated connection, which closes with the transport unless it is released earlier. By default it may block. */
  open(options?: ConnectionOptions): Connection;
  release(connection: Connection): void;
  /** Keeps the connections open, for a short time, until `operation` has resolved. */
  delayClose(operation: Promise<unknown>): void;
  report(error: Error): void;
}
