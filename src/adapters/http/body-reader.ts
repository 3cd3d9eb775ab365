import type { IncomingMessage } from 'node:http';
import { createBodySizeError, HttpRequestError } from './errors.js';
import type { HttpLimits } from './options.js';
import type { HttpStats } from './stats.js';

/** The approximate memory of a request and its response, and of one chunk, apart from the body's bytes. */
export const REQUEST_OVERHEAD_BYTES = 4096;
const CHUNK_OVERHEAD_BYTES = 256;

/** Reads request bodies within the limits on size, time and total memory. */
export class BodyReader {
  /** The function that ends each read in progress. */
  private readonly reads = new Set<(error: Error) => void>();
  private readonly limits: HttpLimits;
  private readonly stats: HttpStats;

  constructor(limits: HttpLimits, stats: HttpStats) {
    this.limits = limits;
    this.stats = stats;
  }

  /** Counts `byteCount` against `maxBufferedBytes` until `releaseBytes`, or throws. */
  reserveBytes(byteCount: number): void {
    if (!this.tryReserveBytes(byteCount)) throw this.createMemoryError();
  }

  releaseBytes(byteCount: number): void {
    this.stats.bufferedBytes -= byteCount;
  }

  /** Resolves to undefined if the connection closes first. After a rejection, the rest of the body is discarded. */
  read(request: IncomingMessage): Promise<Buffer | undefined> {
    const { maxBodyBytes, receiveTimeout } = this.limits;
    if (Number(request.headers['content-length']) > maxBodyBytes) throw createBodySizeError(maxBodyBytes);
    return new Promise((resolve, reject) => {
      if (request.destroyed) return resolve(undefined);
      const chunks: Buffer[] = [];
      let byteCount = 0;
      let reservedBytes = 0;
      const finish = (error?: Error, body?: Buffer): void => {
        clearTimeout(timer);
        request.off('data', onData).off('end', onEnd).off('close', finish);
        this.reads.delete(finish);
        this.releaseBytes(reservedBytes);
        if (error) reject(error);
        else resolve(body);
      };
      const onData = (chunk: Buffer): void => {
        byteCount += chunk.length;
        if (byteCount > maxBodyBytes) finish(createBodySizeError(maxBodyBytes));
        else if (!this.tryReserveBytes(chunk.length + CHUNK_OVERHEAD_BYTES)) finish(this.createMemoryError());
        else {
          reservedBytes += chunk.length + CHUNK_OVERHEAD_BYTES;
          chunks.push(chunk);
        }
      };
      const onEnd = (): void => finish(undefined, chunks.length === 1 ? chunks[0] : Buffer.concat(chunks, byteCount));
      const timer = setTimeout(() => {
        const message = `The body did not arrive within ${receiveTimeout} ms (limit: receiveTimeout)`;
        finish(new HttpRequestError('timeout', message));
      }, receiveTimeout);
      this.reads.add(finish);
      request.on('data', onData).on('end', onEnd).on('close', finish).resume();
    });
  }

  /** Rejects every read in progress with `error`. */
  abortReads(error: Error): void {
    for (const finish of this.reads) finish(error);
  }

  private tryReserveBytes(byteCount: number): boolean {
    if (this.stats.bufferedBytes + byteCount > this.limits.maxBufferedBytes) return false;
    this.stats.bufferedBytes += byteCount;
    return true;
  }

  private createMemoryError(): HttpRequestError {
    const usage = `Requests in progress use ${this.stats.bufferedBytes} of ${this.limits.maxBufferedBytes} bytes`;
    return new HttpRequestError('capacity', `${usage} (limit: maxBufferedBytes)`);
  }
}
