// V8 holds text beyond Latin-1 as UTF-16, which is several times faster to copy than to convert to UTF-8 and back. Long
// text is therefore written as the escape for UTF-16 where its size permits.
import { isStringOneByteRepresentation } from 'node:v8';
import type { ByteSink } from './byte-sink.js';
import { appendHead, MAX_HEAD_BYTES, Major } from './cbor-items.js';
import { ESCAPE_TAG, EscapeKind } from './value-escapes.js';

/** Converting shorter text costs less than decoding an escape. */
const MIN_LENGTH = 256;
/** For each envelope, so that a large message does not take twice its share of a queue. */
const MAX_GROWTH_BYTES = 256 << 10;
const SAMPLE_COUNT = 8;
/** The first code unit that takes three bytes in UTF-8. */
const MIN_THREE_BYTE_UNIT = 0x800;
/** The escape's tag, the head of its array, and its kind. */
const PREFIX = Uint8Array.of(0xd9, ESCAPE_TAG >> 8, ESCAPE_TAG & 0xff, 0x82, EscapeKind.Utf16Text);
const MAX_OVERHEAD_BYTES = PREFIX.length + MAX_HEAD_BYTES;

/** Samples `text` first, so that alphabetic text is not measured. */
function isSmallerInUtf16(text: string): boolean {
  let wideCount = 0;
  for (let sample = 0; sample < SAMPLE_COUNT; sample++)
    if (text.charCodeAt(Math.floor((sample * text.length) / SAMPLE_COUNT)) >= MIN_THREE_BYTE_UNIT) wideCount++;
  return wideCount >= SAMPLE_COUNT / 2 && text.length * 2 + MAX_OVERHEAD_BYTES <= Buffer.byteLength(text);
}

const canGrow = (sink: ByteSink, text: string): boolean =>
  sink.allowsTextGrowth && sink.textGrowthBytes + text.length <= MAX_GROWTH_BYTES;

export function prefersUtf16(sink: ByteSink, text: string): boolean {
  if (text.length < MIN_LENGTH) return false;
  return canGrow(sink, text) ? !isStringOneByteRepresentation(text) : isSmallerInUtf16(text);
}

export function appendUtf16(sink: ByteSink, text: string): void {
  const byteCount = text.length * 2;
  sink.append(PREFIX);
  appendHead(sink, Major.Bytes, byteCount);
  sink.reserve(byteCount);
  sink.length += sink.bytes.write(text, sink.length, byteCount, 'utf16le');
  if (canGrow(sink, text)) sink.textGrowthBytes += text.length + MAX_OVERHEAD_BYTES;
}

/** Whether the item at `offset` is the escape for UTF-16. */
export const isUtf16Escape = (bytes: Uint8Array, offset: number): boolean =>
  PREFIX.every((byte, index) => bytes[offset + index] === byte);
