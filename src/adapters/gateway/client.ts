import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import type { BudgetAccount } from '../../common/byte-budget.js';
import { formatEndpoint } from '../../common/endpoint.js';
import { HotrailError, LimitError } from '../../common/errors.js';
import type { EventQueue } from '../../common/event-queue.js';
import { Batcher, type Connection } from './batcher.js';
import { ClientBackpressure, type GatewayBackpressure } from './client-backpressure.js';
import { type ChannelSource, type ClientConfig, parseConfig } from './config.js';
import { formatError, getLimitHint, type Limits } from './limits.js';
import type { GatewayMemory } from './memory.js';
import type { GatewayLogger } from './options.js';
import type { ClientListener } from './queues/client-listener.js';
import { Sampler } from './queues/sampler.js';
import type { SliceScheduler } from './slice-scheduler.js';
import type { CloseReason, GatewayStats, RefusalReason } from './stats.js';

/** The dependencies that a gateway provides to each client. */
export interface ClientHost {
  limits: Limits;
  stats: GatewayStats;
  memory: GatewayMemory;
  backpressure: GatewayBackpressure;
  scheduler: SliceScheduler;
  logger?: GatewayLogger;
  openQueue(source: ClientConfig['source'], listener: ClientListener): Promise<EventQueue>;
  /** Throws unless clients may read `channel` now. */
  checkChannel(channel: ChannelSource): void;
  report(error: unknown): void;
  readonly observers: ReadonlySet<ClientObserver>;
}

/** Why a client's subscription ended, and how many events it lost. */
export interface ClientClosure {
  reason: CloseReason;
  /** Defined if the server closed the client. */
  detail?: string;
  dropped: number;
  /** 0 until the connection has closed abnormally. */
  unconfirmed: number;
}

export interface ClientObserver {
  onRejection(peer: string, reason: RefusalReason): void;
  onSubscribe(): void;
  /** Called when the subscription ends, and again if `closure` changes. */
  onClosure(client: Client, closure: ClientClosure): void;
}

const ACKNOWLEDGEMENT = JSON.stringify({ type: 'ack', msg: '', data: [] });
const GOING_AWAY = 1001;
const ABNORMAL_CLOSURE = 1006;
const POLICY_VIOLATION = 1008;
/** The memory that a queue uses for each event beyond its JSON. */
const EVENT_OVERHEAD_BYTES = 24;

/** The reason in a close frame is limited to 123 bytes. The error message that precedes it has the details. */
const CLOSE_FRAME_REASONS = {
  slow: 'The client reads too slowly (--max-client-bytes)',
  totalBytes: 'The server is out of buffer space, and this client has the largest backlog (--max-total-bytes)',
  notExposed: 'The channel carries events that are not exposed (--allow-channel)',
  feedFailed: 'The filters are too expensive, or the channel failed',
};

/** One WebSocket connection: applies its config, enforces its limits and closes it. */
export class Client implements Connection {
  /** Resolves when the connection has closed and its events have been counted. */
  readonly closed: Promise<void>;
  readonly id: number;
  readonly peer: string;
  /** The channel or the patterns. Empty until a config takes effect. */
  source = '';
  label = '';
  skipped = 0;
  /** Defined once the subscription has ended. The connection may stay open until the client reads the close frame. */
  closure?: ClientClosure;
  private readonly abortController = new AbortController();
  /** Configs are applied one at a time, in order, until one is valid. The one at index 0 is in progress. */
  private pendingConfigs: Buffer[] = [];
  private queue?: EventQueue;
  private batcher?: Batcher;
  private channel?: ChannelSource;
  private account: BudgetAccount;
  private readonly backpressure: ClientBackpressure;
  private previousBacklogBytes = 0;
  private hasReceivedPong = true;
  private isAcknowledged = false;
  private sentCountAtPing = 0;
  private confirmedCount = 0;

  constructor(
    private readonly ws: WebSocket,
    readonly socket: Socket,
    private readonly host: ClientHost,
  ) {
    this.id = ++host.stats.accepted;
    this.peer = getPeerAddress(socket);
    this.account = host.memory.budget.openAccount(() => this.onEviction());
    this.backpressure = new ClientBackpressure(host.memory, host.backpressure);
    ws.on('message', (data, isBinary) => isBinary || this.onConfig(data as Buffer));
    // ws sends a pong for each ping, and those accumulate if the client does not read.
    ws.on('ping', () => this.checkBacklog());
    ws.on('pong', (data) => {
      this.hasReceivedPong = true;
      if (data.toString() === String(this.sentCountAtPing)) this.confirmedCount = this.sentCountAtPing;
    });
    ws.on('error', (error) => this.endSubscription('protocol', error.message));
    this.closed = new Promise((resolve) => {
      ws.on('close', (code) => {
        this.endSubscription('left');
        this.account.close();
        if (code === ABNORMAL_CLOSURE && this.closure) {
          host.stats.unconfirmed += this.unconfirmedCount;
          this.setClosure({ ...this.closure, unconfirmed: this.unconfirmedCount });
        }
        resolve();
      });
    });
    host.logger?.info({ peer: this.peer }, 'Client connected');
  }

  get isOpen(): boolean {
    return this.ws.readyState === this.ws.OPEN && this.socket.writable;
  }

  get isSubscribed(): boolean {
    return this.queue !== undefined;
  }

  get sent(): number {
    return this.batcher?.sentCount ?? 0;
  }

  get waiting(): number {
    const partlyWrittenCount = this.batcher?.unwrittenPayloadBytes ? 1 : 0;
    return (this.queue?.count ?? 0) + (this.queue?.blockedCount ?? 0) + partlyWrittenCount;
  }

  get waitingBytes(): number {
    return this.queuedBytes + (this.batcher?.unwrittenPayloadBytes ?? 0) + this.socket.writableLength;
  }

  private get queuedBytes(): number {
    return (this.queue?.byteLength ?? 0) + (this.queue?.blockedBytes ?? 0);
  }

  private get unconfirmedCount(): number {
    return this.sent - this.confirmedCount;
  }

  /** Call once per `pingInterval`. A ping carries `sent`, so its pong confirms that many events. */
  checkHeartbeat(): void {
    if (this.abortController.signal.aborted) return;
    if (!this.hasReceivedPong) {
      this.endSubscription(
        'deadPeer',
        `No pong was received within ${this.host.limits.pingInterval} ms${getLimitHint('pingInterval')}`,
      );
      this.ws.terminate();
      return;
    }
    this.hasReceivedPong = false;
    this.sentCountAtPing = this.sent;
    this.ws.ping(String(this.sentCountAtPing));
  }

  /** Closes the client, after sending what is queued, if it may no longer read its channel. */
  recheckChannel(): void {
    if (!this.channel || !this.queue) return;
    try {
      this.host.checkChannel(this.channel);
    } catch (error) {
      this.applySampling();
      this.batcher?.flush();
      this.closeWithError('notExposed', formatError(error));
    }
  }

  onWriteFinished(): void {
    this.checkBacklog();
  }

  async shutDown(sourcesStopped?: Promise<unknown>): Promise<void> {
    if (sourcesStopped) await sourcesStopped;
    await this.queue?.waitForPending();
    this.applySampling();
    this.batcher?.flush();
    this.endSubscription('shutdown');
    this.ws.close(GOING_AWAY, 'The server is shutting down');
  }

  /** Destroys the connection if it is still open at `closeTimeout`. */
  terminate(): void {
    if (this.ws.readyState === this.ws.CLOSED) return;
    const { limits, logger } = this.host;
    const detail = `The client had not finished reading after ${limits.closeTimeout} ms${getLimitHint('closeTimeout')}`;
    this.endSubscription('shutdown');
    logger?.warn({ peer: this.peer, detail, unconfirmed: this.unconfirmedCount }, 'Client cut off');
    this.ws.terminate();
  }

  private onConfig(data: Buffer): void {
    if (this.batcher || !this.isOpen) return;
    if (this.pendingConfigs.push(data) > 1) this.ws.pause();
    else void this.applyPendingConfigs();
  }

  private async applyPendingConfigs(): Promise<void> {
    while (this.pendingConfigs.length > 0 && !this.batcher && this.isOpen) {
      await this.applyConfig(this.pendingConfigs[0]);
      this.pendingConfigs.shift();
    }
    this.pendingConfigs = [];
    this.ws.resume();
  }

  private async applyConfig(data: Buffer): Promise<void> {
    const { limits, stats, logger, scheduler } = this.host;
    const text = data.length > limits.maxConfigBytes ? undefined : data.toString();
    try {
      if (text === undefined) {
        throw new LimitError(
          'maxConfigBytes',
          `The config has ${data.length} bytes, and the maximum is ${limits.maxConfigBytes}`,
        );
      }
      await this.subscribe(await scheduler.runTask(() => parseConfig(text, limits)));
    } catch (error) {
      if (!this.isOpen || this.abortController.signal.aborted) return;
      if (!(error instanceof HotrailError)) this.host.report(error);
      stats.badConfigs++;
      logger?.warn({ peer: this.peer, reason: formatError(error) }, 'Config refused');
      this.sendError(text === undefined ? formatError(error) : `${formatError(error)} in ${text}`);
      this.checkBacklog();
    }
  }

  private async subscribe(config: ClientConfig): Promise<void> {
    const { host, backpressure } = this;
    const { signal } = this.abortController;
    const onEvents = () => this.onEvents();
    const onFailure = (error: Error, lostCount: number) => {
      host.stats.dropped.feedFailed += lostCount;
      this.closeWithError('feedFailed', formatError(error));
    };
    const onEarlyLoss = (error: Error, lostCount: number) => {
      host.stats.dropped.feedFailed += lostCount;
      host.logger?.warn({ peer: this.peer, detail: error.message, dropped: lostCount }, 'Events dropped');
    };
    const { source, maxRate, batchSize } = config;
    const channel = 'subscribe' in source ? undefined : source;
    const onOverheadChange = () => this.checkBacklog();
    if (channel) host.checkChannel(channel);
    const queue = await host.openQueue(source, {
      signal,
      batchSize,
      marksBigints: config.bigints,
      backpressure,
      onEvents,
      onOverheadChange,
      onFailure,
      onEarlyLoss,
    });
    try {
      signal.throwIfAborted();
      // A listener may have started while the filters compiled or the socket opened.
      if (channel) host.checkChannel(channel);
    } catch (error) {
      queue.close();
      throw error;
    }
    this.channel = channel;
    this.isAcknowledged = config.acknowledge;
    if (config.acknowledge) this.ws.send(ACKNOWLEDGEMENT);
    this.queue = maxRate ? new Sampler(queue, maxRate, config.burst ?? maxRate, host.memory.slabs) : queue;
    this.label = config.label ?? '';
    this.batcher = new Batcher(this.queue, this, config, host.memory, host.stats);
    this.source =
      'subscribe' in source ? source.subscribe.join(' ').slice(0, 200) : formatEndpoint(source.ip, source.port);
    host.logger?.info({ peer: this.peer, source: this.source }, 'Client subscribed');
    for (const observer of host.observers) observer.onSubscribe();
    this.onEvents();
  }

  private onEvents(): void {
    this.applySampling();
    this.batcher?.writeDueBatches();
    this.checkBacklog();
  }

  private applySampling(): void {
    if (!(this.queue instanceof Sampler)) return;
    const skipped = this.queue.sampleSource();
    this.skipped += skipped;
    this.host.stats.skipped += skipped;
  }

  /** Applies both byte limits and updates backpressure. Call after each change of the backlog. */
  private checkBacklog(): void {
    const { queue, batcher, previousBacklogBytes } = this;
    const { writableLength } = this.socket;
    const { maxClientBytes } = this.host.limits;
    const eventOverheadBytes = this.waiting * EVENT_OVERHEAD_BYTES;
    const backlogBytes = this.waitingBytes + eventOverheadBytes;
    this.previousBacklogBytes = backlogBytes;
    // The arrival that crosses the limit is accepted, so that one large item or UDP batch closes nobody.
    if (
      previousBacklogBytes > maxClientBytes &&
      backlogBytes > previousBacklogBytes &&
      !this.abortController.signal.aborted
    ) {
      const detail = `The client reads too slowly: its backlog is ${backlogBytes} bytes, and the maximum is ${maxClientBytes}`;
      this.closeWithError('slow', detail + getLimitHint('maxClientBytes'));
      return;
    }
    // The overhead is excluded, so that the backlog of a client that is not blocked is always below the low-water mark.
    if (queue && batcher && !this.channel) this.backpressure.update(this.waitingBytes, batcher.sentBytes);
    const overheadBytes = queue?.overheadBytes ?? 0;
    const socketBytes = Math.max(writableLength - (batcher?.sharedWriteBytes ?? 0), batcher?.pinnedBytes ?? 0);
    const privateBytes = this.queuedBytes - (queue?.sharedBytes ?? 0) + eventOverheadBytes + socketBytes;
    this.account.update(privateBytes + overheadBytes, backlogBytes + overheadBytes);
  }

  /** A closing client still holds its last write. If that is evicted as well, the connection is terminated. */
  private onEviction(): void {
    if (!this.isOpen || this.abortController.signal.aborted) {
      this.endSubscription('left');
      this.ws.terminate();
      return;
    }
    const { memory, limits } = this.host;
    this.account = memory.budget.openAccount(() => this.onEviction());
    const detail = `All clients together use more than ${limits.maxTotalBytes} bytes, and this one has the largest backlog`;
    this.closeWithError('totalBytes', detail + getLimitHint('maxTotalBytes'));
  }

  /**
   * The error message follows the events already written. If the client does not read it, ws's close timeout applies.
   */
  private closeWithError(reason: keyof typeof CLOSE_FRAME_REASONS, detail: string): void {
    this.batcher?.finishPayload();
    const { waiting, isOpen } = this;
    this.endSubscription(isOpen ? reason : 'left', isOpen ? detail : undefined);
    if (!isOpen) return;
    this.sendError(`${detail}. Closing, with ${waiting} events unsent`, this.isAcknowledged ? waiting : undefined);
    this.ws.close(POLICY_VIOLATION, CLOSE_FRAME_REASONS[reason]);
    this.checkBacklog();
  }

  private sendError(msg: string, unsent?: number): void {
    this.ws.send(JSON.stringify({ type: 'error', msg, data: [], unsent }));
  }

  /** Ends the subscription and counts its queued events as dropped. Only the first call has an effect. */
  private endSubscription(reason: CloseReason, detail?: string): void {
    if (this.abortController.signal.aborted) return;
    const { stats, logger } = this.host;
    this.applySampling();
    this.batcher?.finishPayload();
    const dropped = this.waiting;
    stats.closed[reason]++;
    stats.dropped[reason] += dropped;
    this.batcher?.stop();
    this.queue?.close();
    this.queue = undefined;
    this.backpressure.release();
    this.abortController.abort();
    logger?.[detail ? 'warn' : 'info']({ peer: this.peer, reason, detail, dropped }, 'Client closed');
    this.setClosure({ reason, detail, dropped, unconfirmed: 0 });
  }

  private setClosure(closure: ClientClosure): void {
    this.closure = closure;
    for (const observer of this.host.observers) observer.onClosure(this, closure);
  }
}

export const getPeerAddress = (socket: Socket): string =>
  formatEndpoint(socket.remoteAddress ?? '', socket.remotePort ?? 0);
