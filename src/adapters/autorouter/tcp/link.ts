import type { Socket } from 'node:net';
import { unmapIpv4 } from '../../../common/endpoint.js';
import { IdleTimer } from '../idle-timer.js';
import { compactBytes } from '../protocol/escapes.js';
import type { MessageReader } from '../protocol/reader.js';
import { SendQueue, type SendQueueLimits } from '../send-queue.js';

const KEEP_ALIVE_MS = 30_000;
/** How long `closeSocket` waits for the remote end to close. */
const LINGER_MS = 1000;

export interface LinkListener {
  onLinkIdle(link: Link): void;
  /** See `SendQueueOwner.evict`. */
  evict(link: Link): void;
  /** The link lost its socket. `interrupted` contains the messages that were being written. */
  onLinkDown(link: Link, interrupted: string): void;
  onLinkError(link: Link, error: Error): void;
}

/** The connection to one node. An outbound link outlives its socket, so that messages stay queued for a reconnect. */
export class Link {
  readonly sendQueue: SendQueue;
  readonly idleTimer: IdleTimer;
  /** The nodes that senders on this link are authorized to claim. */
  readonly senderNodes = new Set<string>();
  /** The configured peers that resolve to `remoteAddress`. */
  peers: readonly string[] = [];
  socket: Socket | undefined = undefined;
  remoteAddress = '';
  localAddress = '';
  isDialing = false;
  private inFlight = '';

  constructor(
    /** The node that is appended to sender addresses without one. */
    readonly node: string,
    readonly isOutbound: boolean,
    idleTimeout: number,
    limits: SendQueueLimits,
    private readonly listener: LinkListener,
  ) {
    this.sendQueue = new SendQueue(limits, { write: () => this.write(), evict: () => listener.evict(this) });
    this.idleTimer = new IdleTimer(idleTimeout, () => listener.onLinkIdle(this));
  }

  get pendingBytes(): number {
    return this.sendQueue.byteCount + this.inFlight.length;
  }

  attach(socket: Socket, reader: MessageReader): void {
    this.socket = socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
    this.remoteAddress = unmapIpv4(socket.remoteAddress ?? '');
    this.localAddress = unmapIpv4(socket.localAddress ?? '');
    this.idleTimer.touch();
    socket.on('data', (chunk: Buffer) => {
      this.idleTimer.touch();
      reader.push(chunk.toString('latin1'));
    });
    socket.on('error', (error) => this.listener.onLinkError(this, error));
    socket.on('end', () => this.detach(socket));
    socket.on('close', () => {
      reader.discardPartial();
      this.detach(socket);
    });
    socket.resume();
    this.write();
  }

  /** Stops writing immediately, and continues to read until the remote end closes. */
  async closeSocket(): Promise<void> {
    const { socket } = this;
    if (socket === undefined) return;
    this.detach(socket);
    if (socket.destroyed) return;
    const timer = setTimeout(() => socket.destroy(), LINGER_MS);
    await new Promise((resolve) => socket.end().resume().once('close', resolve));
    clearTimeout(timer);
  }

  private detach(socket: Socket): void {
    if (this.socket !== socket) return;
    const interrupted = this.inFlight;
    this.socket = undefined;
    this.inFlight = '';
    if (interrupted) socket.destroy();
    this.listener.onLinkDown(this, interrupted);
    this.sendQueue.reportUsage(this.inFlight.length);
  }

  private write(): void {
    const { socket, sendQueue } = this;
    while (socket?.writable && this.inFlight === '' && sendQueue.byteCount > 0) {
      this.idleTimer.touch();
      const batch = sendQueue.take();
      socket.write(batch, 'latin1', (error) => {
        if (error || !isPending || socket.destroyed || this.socket !== socket) return;
        this.inFlight = '';
        this.write();
      });
      const isPending = socket.writableLength > 0 || socket.errored !== null;
      // A batch of one message is a slice that retains the whole read.
      if (isPending) this.inFlight = compactBytes(batch);
    }
    sendQueue.reportUsage(this.inFlight.length);
  }
}
