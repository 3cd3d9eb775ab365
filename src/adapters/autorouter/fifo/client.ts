import { closeSync } from 'node:fs';
import { IdleTimer } from '../idle-timer.js';
import type { SendQueueLimits } from '../send-queue.js';
import type { Subscriptions } from '../subscriptions.js';
import { isSameFile, readAvailable, removeFifo, reopenFifo } from './files.js';
import { frameAsLine, frameForHyperScript } from './framing.js';
import { PipeWriter } from './pipe-writer.js';
import { ReaderBackpressure } from './reader-backpressure.js';

/** A HyperScript client cannot start while its FIFO exists, so one that the router created expires early. */
const HYPERSCRIPT_IDLE_TIMEOUT_MS = 5000;

export interface ClientFifo {
  readonly name: string;
  readonly path: string;
  /** True for a script client, which reads one message per line from a FIFO that the router created. */
  readonly readsLines: boolean;
  readonly writeFds: readonly [number, number];
  /** A read descriptor that is never read. It keeps messages in the pipe while the client has the FIFO closed. */
  readonly readerFd: number | undefined;
}

export interface ClientListener {
  onClientIdle(client: Client): void;
  onClientBroken(client: Client): void;
  evict(client: Client): void;
}

/** A local process, represented by its FIFO. */
export class Client {
  readonly name: string;
  readonly readsLines: boolean;
  readonly idleTimer: IdleTimer;
  readonly writer: PipeWriter;
  readonly backpressure = new ReaderBackpressure(() => this.writer.sendQueue.isCongested);
  subscriptions: Subscriptions | undefined = undefined;
  /** Set by `releaseReader`. The write end stays open, because closing it would give a blocked `read` end-of-file. */
  isIdle = false;
  private readonly path: string;
  private readonly idleTimeout: number;
  private readerFd: number | undefined;

  constructor(fifo: ClientFifo, idleTimeout: number, limits: SendQueueLimits, listener: ClientListener) {
    ({ name: this.name, path: this.path, readsLines: this.readsLines, readerFd: this.readerFd } = fifo);
    this.idleTimeout = idleTimeout;
    const isHyperScriptPlaceholder = fifo.readerFd !== undefined && !fifo.readsLines;
    const timeoutMs = isHyperScriptPlaceholder ? Math.min(idleTimeout, HYPERSCRIPT_IDLE_TIMEOUT_MS) : idleTimeout;
    this.idleTimer = new IdleTimer(timeoutMs, () => listener.onClientIdle(this));
    this.writer = new PipeWriter(...fifo.writeFds, limits, {
      onWrite: () => {
        this.idleTimer.touch();
        this.backpressure.recordWrite();
      },
      onBroken: () => listener.onClientBroken(this),
      evict: () => listener.evict(this),
    });
  }

  /** Returns false if the send queue is full or closed. */
  send(text: string): boolean {
    return this.writer.sendQueue.add(this.readsLines ? frameAsLine(text) : frameForHyperScript(text));
  }

  get isAtPath(): boolean {
    return isSameFile(this.path, this.writer.fd);
  }

  /** Closes `readerFd`. Returns true if another process has the FIFO open for reading. */
  releaseReader(): boolean {
    if (this.readerFd !== undefined) closeSync(this.readerFd);
    this.readerFd = undefined;
    this.isIdle = true;
    this.idleTimer.timeoutMs = this.idleTimeout;
    const probe = reopenFifo(this.path, this.writer.fd, 'write');
    if (probe !== undefined) closeSync(probe);
    return probe !== undefined;
  }

  reactivate(): void {
    if (this.readsLines) this.readerFd ??= reopenFifo(this.path, this.writer.fd, 'read');
    this.isIdle = false;
  }

  /**
   * Closes the FIFO and returns the unread messages, of which the first may be partial. `onReleased` runs before the
   * descriptors close; by default it deletes the FIFO.
   */
  end(onReleased = () => this.deleteFifo()): string {
    const { path, writer } = this;
    this.idleTimer.stop();
    this.subscriptions?.close();
    writer.sendQueue.close();
    const hasReader = this.releaseReader();
    const readFd = hasReader ? undefined : reopenFifo(path, writer.fd, 'read');
    const unreadText = readFd === undefined ? '' : readAvailable(readFd);
    if (readFd !== undefined) closeSync(readFd);
    onReleased();
    return hasReader ? writer.finish() : unreadText + writer.abort();
  }

  private deleteFifo(): void {
    if (this.isAtPath) removeFifo(this.path);
  }
}
