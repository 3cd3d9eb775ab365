// Low-level JSON writers that store 4 bytes at a time. Each may overwrite up to 3 bytes past its output, and returns
// the offset after that output.

/** Frequently written text, packed into little-endian 32-bit words. */
export class PackedText {
  readonly length: number;
  readonly words: number[] = [];

  constructor(text: string) {
    const bytes = Buffer.from(`${text}   `);
    this.length = bytes.length - 3;
    for (let offset = 0; offset < this.length; offset += 4) this.words.push(bytes.readInt32LE(offset));
  }
}

const QUOTE = 0x22;
const BASE64 = Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/');
const ZERO = 0x30;

/** Returns the 4 ASCII digits of `value` (below 10,000), with the most significant in the lowest byte. */
function packDigits(value: number): number {
  const high = (value / 100) | 0;
  const pairs = high | ((value - high * 100) << 16);
  const tens = (Math.imul(pairs, 103) >> 10) & 0x000f000f;
  return tens | ((pairs - tens * 10) << 8) | 0x30303030;
}

/** Whether all 4 bytes of `word` are ASCII other than control characters, quotes and backslashes. */
function isVerbatim(word: number): boolean {
  const underflow = (word - 0x20202020) | ((word ^ 0x22222222) - 0x01010101) | ((word ^ 0x5c5c5c5c) - 0x01010101);
  return ((word | underflow) & 0x80808080) === 0;
}

/** Returns the length of the multi-byte UTF-8 sequence at `offset`, or 0 if it is invalid. */
function getSequenceLength(text: DataView, offset: number, end: number): number {
  const lead = text.getUint8(offset);
  const length = lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (length === 0 || offset + length > end) return 0;
  let code = lead & (0x7f >> length);
  for (let i = offset + 1; i < offset + length; i++) {
    if ((text.getUint8(i) & 0xc0) !== 0x80) return 0;
    code = (code << 6) | (text.getUint8(i) & 0x3f);
  }
  if (length === 3) return code >= 0x800 && code >> 11 !== 0x1b ? 3 : 0;
  return length === 2 || (code >= 0x10000 && code <= 0x10ffff) ? length : 0;
}

/** Copies `words` to `out` at `offset`. */
export function writePackedText(out: DataView, offset: number, { words, length }: PackedText): number {
  for (let i = 0; i < words.length; i++) out.setInt32(offset + 4 * i, words[i], true);
  return offset + length;
}

export function writeAscii(out: DataView, offset: number, text: string): number {
  for (let i = 0; i < text.length; i++) out.setUint8(offset + i, text.charCodeAt(i));
  return offset + text.length;
}

/** Writes `text` as a JSON string if it needs no escaping or conversion. Otherwise returns -1. */
export function writeVerbatim(
  out: DataView,
  startOffset: number,
  text: DataView,
  start: number,
  end: number,
  isLatin1: boolean,
): number {
  const shift = startOffset + 1 - start;
  out.setUint8(startOffset, QUOTE);
  for (let offset = start; offset < end;) {
    for (; offset + 4 <= end && isVerbatim(text.getInt32(offset, true)); offset += 4)
      out.setInt32(offset + shift, text.getInt32(offset, true), true);
    if (offset === end) break;
    const byte = text.getUint8(offset);
    if (byte < 0x20 || byte === QUOTE || byte === 0x5c) return -1;
    const sequenceEnd = offset + (byte < 0x80 ? 1 : isLatin1 ? 0 : getSequenceLength(text, offset, end));
    if (sequenceEnd === offset) return -1;
    for (; offset < sequenceEnd; offset++) out.setUint8(offset + shift, text.getUint8(offset));
  }
  out.setUint8(end + shift, QUOTE);
  return end + shift + 1;
}

function writeEightDigits(out: DataView, offset: number, value: number): number {
  const high = (value / 10_000) | 0;
  out.setInt32(offset, packDigits(high), true);
  out.setInt32(offset + 4, packDigits(value - high * 10_000), true);
  return offset + 8;
}

/** `value` must be below 10^8. */
function writeSmallInteger(out: DataView, offset: number, value: number): number {
  const high = (value / 10_000) | 0;
  const first = high > 0 ? high : value;
  const width = first < 10 ? 1 : first < 100 ? 2 : first < 1000 ? 3 : 4;
  out.setInt32(offset, packDigits(first) >> (32 - 8 * width), true);
  if (high === 0) return offset + width;
  out.setInt32(offset + width, packDigits(value - high * 10_000), true);
  return offset + width + 4;
}

/** `value` must be a safe integer. */
export function writeInteger(out: DataView, startOffset: number, value: number): number {
  out.setUint8(startOffset, 0x2d);
  const offset = value < 0 ? startOffset + 1 : startOffset;
  const magnitude = Math.abs(value);
  if (magnitude < 1e8) return writeSmallInteger(out, offset, magnitude | 0);
  const high = Math.floor(magnitude / 1e8);
  return writeEightDigits(out, writeSmallInteger(out, offset, high | 0), (magnitude - high * 1e8) | 0);
}

/**
 * Fast path for doubles with at most 8 decimals: a form of up to 15 digits that round-trips is the shortest one.
 * Returns -1 for any other `value`.
 */
export function writeShortDouble(out: DataView, startOffset: number, value: number): number {
  const scaled = Math.round(value * 1e8);
  if (!(value >= 1e-3 && value < 1e7) || scaled / 1e8 !== value) return -1;
  const whole = Math.floor(value);
  const pointOffset = writeSmallInteger(out, startOffset, whole | 0);
  out.setUint8(pointOffset, 0x2e);
  let end = writeEightDigits(out, pointOffset + 1, (scaled - whole * 1e8) | 0);
  while (end > pointOffset + 2 && out.getUint8(end - 1) === ZERO) end--;
  return end;
}

export function writeBase64(out: DataView, startOffset: number, bytes: Uint8Array, start: number, end: number): number {
  let offset = startOffset;
  out.setUint8(offset++, QUOTE);
  for (let i = start; i < end; i += 3) {
    const group = (bytes[i] << 16) | (i + 1 < end ? bytes[i + 1] << 8 : 0) | (i + 2 < end ? bytes[i + 2] : 0);
    for (let part = 0; part < 4; part++)
      out.setUint8(offset++, i + part <= end ? BASE64[(group >> (18 - 6 * part)) & 63] : 0x3d);
  }
  out.setUint8(offset, QUOTE);
  return offset + 1;
}
