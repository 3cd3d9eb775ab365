// UDP reception for any payload format. `ChannelTable` shares channels, and a `BatchSink` decodes their datagrams.

import { setImmediate as nextIteration, setTimeout as sleep } from 'node:timers/promises';
import { ROOT_CONTEXT } from '../../common/async-context.js';
import { formatEndpoint } from '../../common/endpoint.js';
import type { MetricDescriptors } from '../../common/metrics.js';
import { checkInteger, checkOptional } from '../../common/validation.js';
import type { Engine } from '../../engine/engine.js';
import { BATCH_BYTES } from '../../engine/kernels/record.js';
import type { Endpoint, Receiver } from '../../engine/kernels/udp.js';
import { ChannelError } from './errors.js';

export interface SocketOptions {
  /** The size of the ring buffer that queues datagrams for the event loop. Default 32 MiB. */
  ringBytes?: number;
  /** The requested socket buffer size. Default 4 MiB. */
  socketBufferBytes?: number;
  /** Shares a unicast port with other processes that set it. The kernel assigns each sender to one. Default false. */
  reusePort?: boolean;
}

export const SOCKET_KEYS = ['ringBytes', 'socketBufferBytes', 'reusePort'] as const;

/** Each datagram sent to a channel is in exactly one of these. */
export interface ChannelCounts {
  /** Datagrams that were decoded. */
  events: number;
  /** Datagrams that could not be decoded. */
  malformed: number;
  /** Dropped because the ring buffer was full: the event loop was too slow. */
  ringOverflows: number;
  /** Dropped by the kernel because the socket buffer was full. Only Linux reports this. */
  kernelDrops: number;
  /** Queued in the ring buffer. */
  waiting: number;
}

export const CHANNEL_METRICS: MetricDescriptors<ChannelCounts> = {
  events: 'counter',
  malformed: 'loss',
  ringOverflows: 'loss',
  kernelDrops: 'loss',
  waiting: 'gauge',
};

/** Decodes the datagrams of a channel. This is the only part that depends on the payload format. */
export interface BatchSink {
  /** Each datagram that was pushed is counted in exactly one of these two. */
  readonly validCount: number;
  readonly malformedCount: number;
  /** Whether the last `push` stopped before the end of its batch. The same batch is then pushed again. */
  readonly hasRemainder?: boolean;
  /**
   * Consumes the records in the first `length` bytes of `batch`, which is reused afterwards. Returns false to defer
   * the next batch to the next event loop iteration.
   */
  push(batch: Buffer, length: number): boolean;
}

/** A higher value delays sockets and timers. A lower one limits throughput when event loop iterations are long. */
const MAX_BATCHES_PER_TICK = 8;

/** Covers a datagram that another CPU has assigned to a socket, but not yet queued, when it leaves its port group. */
const PORT_HANDOVER_MS = 10;

/** The receive loop of one UDP socket: passes batches of datagrams to `sink`. */
export class Channel<Sink extends BatchSink> {
  /**
   * The minimum time between reads of the ring buffer, in milliseconds. Under load, a longer interval saves event loop
   * iterations and makes batches larger. A datagram that follows an idle interval is read immediately.
   */
  readIntervalMs = 0;
  private lastReadTime = -Infinity;
  private receiver!: Receiver;
  private readonly batch = Buffer.allocUnsafeSlow(BATCH_BYTES);
  private batchLength = 0;
  private isScheduled = false;
  private closed: Promise<void> | undefined;

  private constructor(
    readonly ip: string,
    readonly sink: Sink,
    /** Whether the socket has `SO_REUSEPORT`. */
    readonly reusesPort: boolean,
  ) {}

  /** `sink` gets no batch until after the tick in which the returned promise resolves. */
  static async open<Sink extends BatchSink>(
    engine: Engine,
    endpoint: Endpoint,
    sink: Sink,
    socketOptions: SocketOptions = {},
  ): Promise<Channel<Sink>> {
    const { ringBytes = 32 * 2 ** 20, socketBufferBytes = 4 * 2 ** 20, reusePort = false } = socketOptions;
    checkOptional('reusePort', reusePort, 'boolean');
    const options = {
      ...endpoint,
      reusePort: reusePort && !endpoint.multicast,
      ringBytes: checkInteger('ringBytes', ringBytes, BATCH_BYTES, 2 ** 31),
      socketBufferBytes: checkInteger('socketBufferBytes', socketBufferBytes, 4096, 2 ** 30),
    };
    const channel = new Channel(endpoint.ip, sink, options.reusePort);
    try {
      channel.receiver = await engine.udp.openReceiver(options, () => channel.onReadable());
    } catch (error) {
      throw new ChannelError(`listen on ${formatEndpoint(endpoint.ip, endpoint.port)}`, error);
    }
    return channel;
  }

  get port(): number {
    return this.receiver.port;
  }

  get socketBufferBytes(): number {
    return this.receiver.socketBufferBytes;
  }

  /**
   * Enable when every reader batches events itself: under load, fewer and larger batches cost a third less CPU time.
   */
  setLinger(isLingering: boolean): void {
    this.receiver.setExtendedLinger?.(isLingering);
  }

  getCounts(): ChannelCounts {
    const { validCount: events, malformedCount: malformed } = this.sink;
    const { received, ringOverflows, kernelDrops } = this.receiver.getCounters();
    return { events, malformed, ringOverflows, kernelDrops, waiting: received - ringOverflows - events - malformed };
  }

  /** Resolves when the datagrams that are now in the ring buffer have been pushed to `sink`. */
  async waitForPending(): Promise<void> {
    const { sink } = this;
    const targetCount = sink.validCount + sink.malformedCount + this.getCounts().waiting;
    while (sink.validCount + sink.malformedCount < targetCount) await nextIteration();
  }

  /** Closes the socket, and pushes the remaining datagrams to `sink`. */
  close(): Promise<void> {
    this.closed ??= this.drainAndClose();
    return this.closed;
  }

  private async drainAndClose(): Promise<void> {
    // Otherwise the kernel would discard, uncounted, what arrives between the last read and the close.
    if (this.reusesPort) {
      this.receiver.leavePortGroup();
      await sleep(PORT_HANDOVER_MS);
    }
    await this.receiver.stop();
    this.readBatches();
    await this.waitForPending();
  }

  /** The receiver does not call this again until its ring buffer has been read. */
  private onReadable(): void {
    const isRecentlyRead = this.readIntervalMs > 0 && performance.now() - this.lastReadTime < this.readIntervalMs;
    if (isRecentlyRead) setTimeout(() => this.readBatches(), this.readIntervalMs);
    else this.readBatches();
  }

  /** A datagram has no caller, so it must not inherit the async context that opened or closed the socket. */
  private readBatches(): void {
    if (this.readIntervalMs > 0) this.lastReadTime = performance.now();
    ROOT_CONTEXT.runInAsyncScope(this.pushBatches, this);
  }

  private pushBatches(): void {
    const { receiver, batch, sink } = this;
    // A call that resumes a batch may have consumed the receiver's notification, so `hasMore` can be outdated.
    const isResuming = sink.hasRemainder;
    let batchCount = 0;
    try {
      let hasCapacity: boolean;
      do {
        if (!sink.hasRemainder) this.batchLength = receiver.read(batch);
        hasCapacity = this.batchLength > 0 && sink.push(batch, this.batchLength);
      } while (hasCapacity && receiver.hasMore && ++batchCount < MAX_BATCHES_PER_TICK);
    } finally {
      if (receiver.hasMore || isResuming || sink.hasRemainder) this.scheduleRead();
    }
  }

  private scheduleRead(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    setImmediate(() => {
      this.isScheduled = false;
      this.readBatches();
    });
  }
}
