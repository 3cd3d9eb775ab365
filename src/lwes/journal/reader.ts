import { createReadStream, type Stats, statSync } from 'node:fs';
import { Readable } from 'node:stream';
import { getErrorCode, getErrorMessage } from '../../common/errors.js';
import { checkKeys, createArgumentError } from '../../common/validation.js';
import { Type } from '../../engine/kernels/lwes-types.js';
import {
  ADDRESS_OFFSET,
  getRecordLength,
  HEADER_BYTES,
  PORT_OFFSET,
  readReceiptTime,
} from '../../engine/kernels/record.js';
import { readAddress } from '../../engine/pure/lwes/values.js';
import { Converter } from './converter.js';
import { BrokenJournalError, JournalError } from './errors.js';
import { type AddressOrder, isReversed, SITE_OFFSET } from './format.js';
import { CHUNK_BYTES, decompress, isGzipCorruption, type Reread } from './inflate.js';

/** A file, or a stream of its bytes. */
export type JournalSource = string | URL | AsyncIterable<Uint8Array>;

export interface JournalReadOptions {
  /** `'network'` for files of the Java journaller. Default `'reversed'`. */
  addressOrder?: AddressOrder;
}

export interface JournalRecord {
  /** The datagram as it was received, which need not be a valid event. */
  bytes: Buffer;
  /** Unix milliseconds. */
  time: number;
  ip: string;
  port: number;
  siteId: number;
}

/** Yields the records of a journal in batches. Each batch is overwritten by the next. */
export async function* readJournalBatches(
  source: AsyncIterable<Uint8Array>,
  name: string,
  order?: AddressOrder,
  reread?: Reread,
): AsyncGenerator<Buffer> {
  const converter = new Converter(isReversed(order));
  const createBrokenError = (reason: string) =>
    new BrokenJournalError(`${name} ${reason}`, converter.recordCount, converter.offset);
  try {
    reading: for await (const chunk of decompress(source, reread)) {
      for (let offset = 0; offset < chunk.length; offset += CHUNK_BYTES) {
        converter.add(chunk.subarray(offset, offset + CHUNK_BYTES));
        for (let batch = converter.readBatch(); batch; batch = converter.readBatch()) yield batch;
        if (converter.isCorrupt) break reading;
      }
    }
  } catch (cause) {
    if (getErrorCode(cause) === 'Z_BUF_ERROR') throw createBrokenError('is truncated');
    if (isGzipCorruption(cause)) throw createBrokenError(`has corrupt gzip data (${getErrorMessage(cause)})`);
    throw new JournalError(`${name} cannot be read: ${getErrorMessage(cause)}`, { cause });
  }
  if (converter.isCorrupt && converter.recordCount === 0) throw new JournalError(`${name} is not an LWES journal`);
  if (converter.isCorrupt) throw createBrokenError('has a corrupt record header');
  if (converter.hasPartialEntry) throw createBrokenError('is truncated');
}

export const openJournalFile = (path: string | URL) => createReadStream(path, { highWaterMark: CHUNK_BYTES });

/** Returns undefined for an inaccessible `path`; the subsequent read reports the error. */
export function tryStat(path: string | URL): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

/** Returns a function that reopens `path`, or undefined if it is not a regular file, such as a pipe. */
export function createReopener(path: string | URL): (() => Readable) | undefined {
  const first = tryStat(path);
  if (!first?.isFile()) return undefined;
  return () => {
    if (tryStat(path)?.ino === first.ino) return openJournalFile(path);
    throw new Error('it has corrupt gzip data, and was moved while it was read');
  };
}

export async function* readJournal(
  source: JournalSource,
  options: JournalReadOptions = {},
): AsyncGenerator<JournalRecord> {
  checkKeys('readJournal', options, ['addressOrder']);
  isReversed(options.addressOrder);
  const isFile = typeof source === 'string' || source instanceof URL;
  if (!isFile && !source?.[Symbol.asyncIterator]) {
    throw createArgumentError('A journal', 'a path or a stream', source);
  }
  const batches = isFile
    ? readJournalBatches(openJournalFile(source), String(source), options.addressOrder, createReopener(source))
    : readJournalBatches(source, 'The journal', options.addressOrder);
  try {
    for await (const batch of batches) {
      for (let offset = 0; offset < batch.length; offset += getRecordLength(batch, offset)) {
        yield {
          bytes: Buffer.from(batch.subarray(offset + HEADER_BYTES, offset + getRecordLength(batch, offset))),
          time: readReceiptTime(batch, offset) / 1000,
          ip: readAddress(batch, offset + ADDRESS_OFFSET, Type.IP_ADDR),
          port: batch.readUInt16BE(offset + PORT_OFFSET),
          siteId: batch.readUInt16BE(offset + SITE_OFFSET),
        };
      }
    }
  } finally {
    // Decompression reads ahead, and a pending read would keep an idle stream open.
    if (source instanceof Readable) source.destroy();
  }
}
