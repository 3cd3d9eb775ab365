import { createGunzip, type Gunzip } from 'node:zlib';
import { getErrorCode } from '../../common/errors.js';

/** The third byte distinguishes gzip from a plain journal whose first datagram has 0x1f8b bytes. */
const GZIP_MAGIC = Buffer.of(0x1f, 0x8b, 0x08);
export const CHUNK_BYTES = 256 * 1024;
/** Node discards the output chunk in which zlib finds corruption, so a source that is read once uses small chunks. */
const ONE_PASS_CHUNK_BYTES = 16 * 1024;
/** The write size of each recovery pass. Smaller writes recover more, because a successful write keeps its output. */
const RECOVERY_WRITE_BYTES = [256, 1];
/** Input that zlib may have consumed but not yet decoded. */
const LOOKAHEAD_BYTES = 8;

type Bytes = AsyncIterable<Uint8Array>;
/** Reopens the source at offset 0. */
export type Reread = () => Bytes;

export const isGzipCorruption = (error: unknown): boolean => getErrorCode(error) === 'Z_DATA_ERROR';

/**
 * Yields the bytes of `source`, decompressed if they are gzip. Yields the bytes before an error, and then throws it.
 */
export async function* decompress(source: Bytes, reread?: Reread): AsyncGenerator<Uint8Array> {
  const chunks = source[Symbol.asyncIterator]();
  let head = Buffer.alloc(0);
  while (head.length < GZIP_MAGIC.length) {
    const { done, value } = await chunks.next();
    if (done) break;
    head = Buffer.concat([head, value]);
  }
  async function* readAll(): AsyncGenerator<Uint8Array> {
    try {
      yield head;
      yield* { [Symbol.asyncIterator]: () => chunks };
    } finally {
      await chunks.return?.();
    }
  }
  yield* GZIP_MAGIC.equals(head.subarray(0, GZIP_MAGIC.length)) ? gunzipWithRecovery(readAll(), reread) : readAll();
}

/** Decompresses in large writes. After corruption, rereads in smaller writes to recover the discarded output. */
async function* gunzipWithRecovery(source: Bytes, reread: Reread | undefined): AsyncGenerator<Uint8Array> {
  const chunkSize = reread ? CHUNK_BYTES : ONE_PASS_CHUNK_BYTES;
  // The high-water mark lets zlib's thread decompress ahead of the consumer.
  const options = { chunkSize, highWaterMark: 4 * CHUNK_BYTES };
  let yieldedBytes = 0;
  for (let pass = 0, input = source; ; pass++) {
    const gunzip = createGunzip(options);
    let outputBytes = 0;
    try {
      for await (const chunk of readGunzip(gunzip, input)) {
        outputBytes += chunk.length;
        if (outputBytes > yieldedBytes) yield chunk.subarray(yieldedBytes - outputBytes);
        yieldedBytes = Math.max(yieldedBytes, outputBytes);
      }
      return;
    } catch (error) {
      if (!reread || !isGzipCorruption(error) || pass === RECOVERY_WRITE_BYTES.length) throw error;
      input = splitChunks(reread(), gunzip.bytesWritten - LOOKAHEAD_BYTES, RECOVERY_WRITE_BYTES[pass]);
    }
  }
}

/** Yields the bytes of `source`, in chunks of `step` bytes from the offset `start`. */
async function* splitChunks(source: Bytes, start: number, step: number): AsyncGenerator<Uint8Array> {
  let bytesBeforeStart = start;
  for await (const chunk of source) {
    if (bytesBeforeStart > 0) yield chunk.subarray(0, bytesBeforeStart);
    for (let offset = Math.max(0, bytesBeforeStart); offset < chunk.length; offset += step)
      yield chunk.subarray(offset, offset + step);
    bytesBeforeStart -= chunk.length;
  }
}

async function* readGunzip(gunzip: Gunzip, source: Bytes): AsyncGenerator<Uint8Array> {
  const written = { bytes: 0 };
  writeInput(gunzip, source, written).catch((error) => gunzip.destroy(error));
  try {
    yield* gunzip;
  } catch (error) {
    // A stream's iterator drops what is buffered when the stream fails.
    for (let chunk = gunzip.read(); chunk; chunk = gunzip.read()) yield chunk;
    throw error;
  }
  // Node treats a zero byte after a gzip member as padding, and ignores all further input without an error.
  if (gunzip.bytesWritten < written.bytes) {
    throw Object.assign(new Error('zero bytes where a gzip member should start'), { code: 'Z_DATA_ERROR' });
  }
}

/** Unlike `pipe`, calls `end` only after the last write completes: zlib would drop its output on truncated input. */
async function writeInput(gunzip: Gunzip, source: Bytes, written: { bytes: number }): Promise<void> {
  let wake = (): void => {};
  gunzip.on('close', () => wake());
  for await (const chunk of source) {
    written.bytes += chunk.length;
    await new Promise<void>((resolve) => {
      wake = resolve;
      gunzip.write(chunk, () => resolve());
    });
    if (gunzip.destroyed) return;
  }
  gunzip.end();
}
