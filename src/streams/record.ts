// Stream format 1. A record is an 8-byte header and one frame of event envelopes; docs/stream-format.md has the bytes.

import { crc32 } from 'node:zlib';
import { EnvelopeKind } from '../codec/envelope.js';
import type { FrameWriter } from '../codec/frame-writer.js';
import { getFrameBody } from '../core/json-source.js';
import type { Message } from '../core/message.js';
import { loadSnappy, type Snappy } from '../packaging/libraries.js';

export const STREAM_FORMAT_VERSION = 1;
export const RECORD_HEADER_BYTES = 8;
const VERSION_OFFSET = 4;
const COMPRESSION_OFFSET = 6;
/** A smaller frame has too few repetitions to repay the call. */
const MIN_COMPRESSED_FRAME_BYTES = 2 << 10;
/** A smaller saving does not repay each consumer's decompression. */
const MAX_COMPRESSED_FRACTION = 7 / 8;

enum Compression {
  None = 0,
  Snappy = 1,
}

let snappy: Snappy | undefined;

export function getSnappy(): Snappy {
  snappy ??= loadSnappy();
  return snappy;
}

/** Returns `frame` itself if compression does not pay. */
function compressFrame(frame: Buffer, compressor: Snappy): Buffer {
  if (frame.length < MIN_COMPRESSED_FRAME_BYTES) return frame;
  const compressed = compressor.compress(frame);
  return compressed.length <= frame.length * MAX_COMPRESSED_FRACTION ? compressed : frame;
}

export type MessageMetadata = Partial<Pick<Message, 'headers' | 'type' | 'sender'>>;

/** Appends a snapshot of `message` to the frame, and returns its size in bytes. */
export function writeMessage(frame: FrameWriter, message: Message, metadata: MessageMetadata | undefined): number {
  return frame.add(EnvelopeKind.Event, message.topic, message.timestamp, 0, getFrameBody(message), metadata);
}

export function encodeRecord(
  frame: Buffer,
  compressor?: Snappy,
  allocate: (length: number) => Buffer = Buffer.allocUnsafe,
): Buffer {
  const body = compressor ? compressFrame(frame, compressor) : frame;
  const record = allocate(RECORD_HEADER_BYTES + body.length);
  record.writeUInt16LE(STREAM_FORMAT_VERSION, VERSION_OFFSET);
  record.writeUInt16LE(body === frame ? Compression.None : Compression.Snappy, COMPRESSION_OFFSET);
  record.set(body, RECORD_HEADER_BYTES);
  record.writeUInt32LE(crc32(record.subarray(VERSION_OFFSET)), 0);
  return record;
}

/** Returns the format version of `record`, or `undefined` if its checksum does not match. */
export function verifyRecord(record: Buffer): number | undefined {
  if (record.length < RECORD_HEADER_BYTES) return undefined;
  const isIntact = record.readUInt32LE(0) === crc32(record.subarray(VERSION_OFFSET));
  return isIntact ? record.readUInt16LE(VERSION_OFFSET) : undefined;
}

/** Returns the frame of a verified record of this format. */
export function readFrame(record: Buffer): Buffer {
  const body = record.subarray(RECORD_HEADER_BYTES);
  return record.readUInt16LE(COMPRESSION_OFFSET) === Compression.Snappy ? getSnappy().uncompress(body) : body;
}

/** Returns the checksum of a verified record, as eight hexadecimal digits. */
export const formatChecksum = (record: Buffer): string => record.readUInt32LE(0).toString(16).padStart(8, '0');
