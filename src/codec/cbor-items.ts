// Writes the primitive items of CBOR (RFC 8949), for the value codec and for Vyra envelopes.
import { type ByteSink, MAX_TEXT_LOOP_LENGTH } from './byte-sink.js';

export enum Major {
  Unsigned = 0,
  Negative = 1,
  Bytes = 2,
  Text = 3,
  Array = 4,
  Map = 5,
  Tag = 6,
}

/** The low five bits of a head, which give the size of its argument. */
export enum Info {
  OneByte = 24,
  TwoBytes = 25,
  FourBytes = 26,
  EightBytes = 27,
  Indefinite = 31,
}

/** The complete initial bytes of major type 7. */
export enum Simple {
  False = 0xf4,
  True = 0xf5,
  Null = 0xf6,
  Undefined = 0xf7,
  Half = 0xf9,
  Float = 0xfa,
  Double = 0xfb,
  Break = 0xff,
}

export const MAX_HEAD_BYTES = 9;
const UINT64_LIMIT = 1n << 64n;

const getHeadSize = (number: number) => (number < 24 ? 1 : number < 0x100 ? 2 : number < 0x10000 ? 3 : 5);

/** Returns the offset after the head. */
function writeHead({ bytes, view }: ByteSink, offset: number, major: Major, number: number): number {
  if (number < 24) {
    bytes[offset] = (major << 5) | number;
    return offset + 1;
  }
  if (number < 0x100) {
    bytes[offset] = (major << 5) | Info.OneByte;
    bytes[offset + 1] = number;
    return offset + 2;
  }
  if (number < 0x10000) {
    bytes[offset] = (major << 5) | Info.TwoBytes;
    view.setUint16(offset + 1, number);
    return offset + 3;
  }
  bytes[offset] = (major << 5) | Info.FourBytes;
  view.setUint32(offset + 1, number);
  return offset + 5;
}

/** `number` must fit in 32 bits. */
export function appendHead(sink: ByteSink, major: Major, number: number): void {
  sink.reserve(MAX_HEAD_BYTES);
  sink.length = writeHead(sink, sink.length, major, number);
}

/** Rewrites the head at `start`, whose `estimate` was at most `number`. Moves the following bytes if it grows. */
export function amendHead(sink: ByteSink, start: number, major: Major, estimate: number, number: number): void {
  const growth = getHeadSize(number) - getHeadSize(estimate);
  if (growth > 0) {
    sink.reserve(growth);
    sink.bytes.copyWithin(start + growth, start, sink.length);
    sink.length += growth;
  }
  writeHead(sink, start, major, number);
}

export function appendDouble(sink: ByteSink, number: number): void {
  sink.reserve(MAX_HEAD_BYTES);
  sink.bytes[sink.length] = Simple.Double;
  sink.view.setFloat64(sink.length + 1, number);
  sink.length += MAX_HEAD_BYTES;
}

export function appendNumber(sink: ByteSink, number: number): void {
  if (number >>> 0 === number) appendHead(sink, Major.Unsigned, number);
  else if ((number | 0) === number) appendHead(sink, Major.Negative, -1 - number);
  else appendDouble(sink, number);
}

/** Always writes eight bytes. Returns false, and appends nothing, if `integer` does not fit. */
export function appendWideInteger(sink: ByteSink, integer: bigint): boolean {
  if (integer >= UINT64_LIMIT || integer <= -UINT64_LIMIT) return false;
  const isNegative = integer < 0n;
  sink.reserve(MAX_HEAD_BYTES);
  sink.bytes[sink.length] = ((isNegative ? Major.Negative : Major.Unsigned) << 5) | Info.EightBytes;
  sink.view.setBigUint64(sink.length + 1, isNegative ? -1n - integer : integer);
  sink.length += MAX_HEAD_BYTES;
  return true;
}

export function appendBytes(sink: ByteSink, bytes: Uint8Array): void {
  appendHead(sink, Major.Bytes, bytes.length);
  sink.append(bytes);
}

/** Returns false, and appends nothing, unless `text` is ASCII. Its length is at most MAX_TEXT_LOOP_LENGTH. */
function appendShortAscii(sink: ByteSink, text: string): boolean {
  const count = text.length;
  sink.reserve(MAX_HEAD_BYTES + MAX_TEXT_LOOP_LENGTH);
  const { bytes } = sink;
  const offset = writeHead(sink, sink.length, Major.Text, count);
  for (let index = 0; index < count; index++) {
    const code = text.charCodeAt(index);
    if (code > 0x7f) return false;
    bytes[offset + index] = code;
  }
  sink.length = offset + count;
  return true;
}

/**
 * Returns whether `text` is ASCII. Otherwise the caller must check that it is well formed. The head is amended
 * afterwards, since measuring costs as much as writing.
 */
export function appendText(sink: ByteSink, text: string): boolean {
  const count = text.length;
  if (count <= MAX_TEXT_LOOP_LENGTH && appendShortAscii(sink, text)) return true;
  const start = sink.length;
  appendHead(sink, Major.Text, count);
  const byteCount = sink.appendUtf8(text);
  if (byteCount !== count) amendHead(sink, start, Major.Text, count, byteCount);
  return byteCount === count;
}
