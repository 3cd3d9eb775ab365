import { closeSync, writeSync } from 'node:fs';
import { Socket } from 'node:net';
import { getErrorCode } from '../../../common/errors.js';
import { compactBytes } from '../protocol/escapes.js';
import { SendQueue, type SendQueueLimits, splitMessages } from '../send-queue.js';

/** How long `finish` waits to write the rest of a partially written message. */
const LINGER_MS = 1000;

export interface PipeListener {
  onWrite(): void;
  /** The last reader closed the FIFO. */
  onBroken(): void;
  /** See `SendQueueOwner.evict`. */
  evict(): void;
}

/** Writes messages to a FIFO without blocking, and tracks exactly how many bytes were written. */
export class PipeWriter {
  readonly sendQueue: SendQueue;
  private readonly socket: Socket;
  private batch = '';
  private isBatchCompact = false;
  private writtenBytes = 0;
  private isOpen = true;

  /** `socketFd` is a second descriptor: a socket closes its own on error, which would discard the unread messages. */
  constructor(
    readonly fd: number,
    socketFd: number,
    limits: SendQueueLimits,
    private readonly listener: PipeListener,
  ) {
    this.sendQueue = new SendQueue(limits, { write: () => this.write(), evict: () => listener.evict() });
    this.socket = new Socket({ fd: socketFd, readable: false, writable: true });
    this.socket.on('error', () => this.isOpen && listener.onBroken());
  }

  get pendingBytes(): number {
    return this.sendQueue.byteCount + this.batch.length - this.writtenBytes;
  }

  private write(): void {
    while (this.isOpen && this.socket.writable && this.socket.writableLength === 0) {
      if (this.writtenBytes === this.batch.length) {
        this.batch = this.sendQueue.take();
        this.writtenBytes = 0;
        this.isBatchCompact = false;
        if (this.batch === '') break;
      }
      try {
        this.writtenBytes += writeSync(this.fd, this.batch.slice(this.writtenBytes), null, 'latin1');
        this.listener.onWrite();
      } catch (error) {
        if (getErrorCode(error) !== 'EAGAIN') this.socket.destroy(error as Error);
      }
      if (this.socket.writable && this.writtenBytes < this.batch.length) this.waitForWritable();
    }
    this.sendQueue.reportUsage(this.batch.length);
  }

  /** Closes a FIFO that has no reader. Returns the unwritten text. */
  abort(): string {
    this.sendQueue.close();
    this.isOpen = false;
    closeSync(this.fd);
    const unsent = this.batch.slice(this.writtenBytes) + this.sendQueue.takeAll();
    this.socket.destroy();
    return unsent;
  }

  /** Closes a FIFO that has a reader, after completing a partially written message. Returns the messages after it. */
  finish(): string {
    this.sendQueue.close();
    this.write();
    this.isOpen = false;
    closeSync(this.fd);
    const submittedBytes = this.writtenBytes + this.socket.writableLength;
    let boundary = 0;
    for (const message of splitMessages(this.batch)) if (boundary < submittedBytes) boundary += message.length;
    if (boundary === this.writtenBytes) this.socket.destroy();
    else {
      const timer = setTimeout(() => this.socket.destroy(), LINGER_MS);
      this.socket.write(this.batch.slice(submittedBytes, boundary), 'latin1', () => {
        clearTimeout(timer);
        this.socket.destroy();
      });
    }
    return this.batch.slice(boundary) + this.sendQueue.takeAll();
  }

  /** Only a socket can wait for writability. It writes a single byte, so a partial write is impossible. */
  private waitForWritable(): void {
    const { socket } = this;
    socket.write(this.batch[this.writtenBytes], 'latin1', (error) => {
      if (error || !isPending || !this.isOpen) return;
      this.writtenBytes++;
      this.write();
    });
    const isPending = socket.writableLength > 0;
    if (!isPending && !socket.errored) this.writtenBytes++;
    // A batch of one message is a slice that retains the whole read.
    if (isPending && !this.isBatchCompact) {
      this.batch = compactBytes(this.batch);
      this.isBatchCompact = true;
    }
  }
}
