import { Socket } from 'node:net';
import { hasHeaderAt, type MessageReader } from '../protocol/reader.js';
import type { FifoDirectory } from './directory.js';
import { isSameFile, readAvailable, removeFifo } from './files.js';

/** On Linux, a write of up to this many bytes is atomic. */
const PIPE_BUF = 4096;

/** The FIFO that every local client writes to. It is opened read-write, so that it never reaches end-of-file. */
export class InputFifo {
  private readonly path: string;
  private readonly fd: number;
  private readonly socket: Socket;
  private readonly staleTimer: NodeJS.Timeout;
  private endedAtWriteBoundary = false;
  private isPaused = false;

  constructor(
    directory: FifoDirectory,
    private readonly reader: MessageReader,
    staleTimeout: number,
    onError: (error: Error) => void,
  ) {
    this.path = directory.inputPath;
    this.fd = directory.openOrCreateFifo(this.path, 'both');
    this.staleTimer = setTimeout(() => this.expirePartialMessage(), staleTimeout).unref();
    // Exceeds the pipe capacity: libuv immediately repeats a read that fills its buffer, which starves writes.
    const buffer = Buffer.allocUnsafe(128 * 1024);
    const callback = (size: number): boolean => {
      this.processChunk(buffer.toString('latin1', 0, size));
      return true;
    };
    this.socket = new Socket({ fd: this.fd, readable: true, writable: false, onread: { buffer, callback } });
    this.socket.on('error', onError).resume();
  }

  pause(): void {
    this.isPaused = true;
    this.socket.pause();
  }

  resume(): void {
    this.isPaused = false;
    this.socket.resume();
  }

  /** Unlinks the FIFO, and then routes the messages that are still buffered. */
  close(): void {
    if (this.socket.destroyed) return;
    if (isSameFile(this.path, this.fd)) removeFifo(this.path);
    const rest = readAvailable(this.fd);
    this.socket.destroy();
    this.processChunk(rest);
    this.reader.discardPartial();
    clearTimeout(this.staleTimer);
  }

  private processChunk(chunk: string): void {
    const { reader } = this;
    // A short read ends at a write boundary. If a header follows, the previous writer left a partial message.
    if (this.endedAtWriteBoundary && reader.partialMessage && hasHeaderAt(chunk, 0)) reader.discardPartial();
    this.endedAtWriteBoundary = chunk.length < PIPE_BUF;
    reader.push(chunk);
    if (reader.partialMessage) this.staleTimer.refresh();
  }

  private expirePartialMessage(): void {
    if (!this.reader.partialMessage) return;
    // After a blocked event loop, timers run before reads, so the rest of the message may be in the pipe.
    const available = this.isPaused ? '' : readAvailable(this.fd);
    if (this.isPaused) this.staleTimer.refresh();
    else if (available) this.processChunk(available);
    else this.reader.discardPartial();
  }
}
