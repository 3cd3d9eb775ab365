// The codec layer converts between values and bytes. This file is the value encoding that threads, disk, brokers and
// history share; frame-writer.ts and frame-reader.ts batch values into frames. See docs/wire-format.md.

import type { Encoder } from 'cbor-x';
import { asBuffer } from '../common/bytes.js';
import { getErrorMessage } from '../common/errors.js';
import { ByteSink, copyBytes } from './byte-sink.js';
import { Major } from './cbor-items.js';
import { CborReader } from './cbor-reader.js';
import { loadCborX } from './cbor-x.js';
import { SerializationError, WireError } from './errors.js';
import { appendPlain } from './plain-writer.js';
import { isUtf16Escape } from './utf16-text.js';
import { DATE_TAG, ESCAPE_TAG, escapeValue, restoreValue } from './value-escapes.js';
import { toSerializationError } from './value-walk.js';

const SUPPORTED_TYPES =
  'threads, disk and brokers support primitives, plain objects, arrays, Buffers, typed arrays, Date, RegExp, Map, Set and LWES views';
/** cbor-x's REUSE_BUFFER_MODE and RESET_BUFFER_MODE: it returns its own buffer, and overwrites it on the next call. */
const REUSE_BUFFER = 512 | 1024;
const MAX_RETAINED_BYTES = 8 << 20;
const TWO_BYTE_TAG = 0xd9;

type BorrowedBuffer = Buffer & { start: number; end: number };
type Codec = Encoder & {
  useBuffer(buffer: Buffer): void;
  encode(value: unknown, mode: number): BorrowedBuffer;
  decode(bytes: Buffer, end: number): unknown;
};

let codec: Codec;
/** cbor-x builds a DataView for each Buffer that it has not seen, which costs more than copying a small value here. */
let scratch: Buffer;

function loadCodec(): Codec {
  scratch = Buffer.allocUnsafeSlow(4096);
  codec = new (loadCborX().Encoder)({ useRecords: false, copyBuffers: true, tagUint8Array: true }) as Codec;
  return codec;
}

/** All encoders of cbor-x share one buffer and position, so a nested call would corrupt the outer one's output. */
let isLibraryEncoding = false;

function encodeWithLibrary(escaped: unknown): BorrowedBuffer {
  if (isLibraryEncoding) {
    throw new SerializationError(
      'A getter published or stored a value while its own was being encoded, and both contain a type such as Map, Set or a typed array',
    );
  }
  isLibraryEncoding = true;
  try {
    return (codec ?? loadCodec()).encode(escaped, REUSE_BUFFER) as BorrowedBuffer;
  } finally {
    isLibraryEncoding = false;
  }
}

function appendWithLibrary(sink: ByteSink, value: unknown): void {
  const encoded = encodeWithLibrary(escapeValue(value));
  // cbor-x never shrinks its buffer, which one large value makes many times that value's size.
  if (encoded.length > MAX_RETAINED_BYTES) codec.useBuffer(Buffer.allocUnsafeSlow(8192));
  sink.append(encoded, encoded.start, encoded.end);
}

/** Appends the bytes that `encodeValue` would return. If it throws, `sink` is unchanged. */
export function appendValue(sink: ByteSink, value: unknown): void {
  const start = sink.length;
  try {
    if (appendPlain(sink, value, 0)) return;
    sink.length = start;
    appendWithLibrary(sink, value);
  } catch (error) {
    sink.length = start;
    throw toSerializationError(error, SUPPORTED_TYPES);
  }
}

let idleSink: ByteSink | undefined;

/** Returns a shared sink that holds the encoding of `value` until the next value is encoded. */
export function borrowEncoding(value: unknown): ByteSink {
  // A getter inside the value may encode another.
  const sink = idleSink ?? new ByteSink(8192);
  idleSink = undefined;
  sink.length = 0;
  appendValue(sink, value);
  if (sink.bytes.length <= MAX_RETAINED_BYTES) idleSink = sink;
  return sink;
}

/** Throws a SerializationError for a value that would not round-trip. */
export function encodeValue(value: unknown): Buffer {
  return borrowEncoding(value).copy();
}

function decodeTagged(encoded: Buffer): unknown {
  const decoder = codec ?? loadCodec();
  const isSmall = encoded.length <= scratch.length;
  if (isSmall) copyBytes(encoded, 0, encoded.length, scratch, 0);
  const value = decoder.decode(isSmall ? scratch : encoded, encoded.length);
  return encoded[0] === TWO_BYTE_TAG && encoded.readUInt16BE(1) === ESCAPE_TAG ? restoreValue(value) : value;
}

const reader = new CborReader({
  undefinedValue: undefined,
  narrowsIntegers: false,
  decodeTag(tag, content, encoded) {
    if (tag === DATE_TAG) return new Date(Math.round((content as number) * 1000));
    if (encoded === undefined) return undefined;
    const text = isUtf16Escape(encoded, 0) ? (content as unknown[])[1] : undefined;
    return text instanceof Buffer ? text.toString('utf16le') : decodeTagged(encoded);
  },
});

/** The result shares no memory with `bytes`. Throws a WireError unless they are exactly one value. */
export function decodeValue(bytes: Uint8Array, start = 0, end = bytes.length): unknown {
  const buffer = asBuffer(bytes);
  try {
    return buffer[start] >> 5 === Major.Tag && !isUtf16Escape(buffer, start)
      ? decodeTagged(buffer.subarray(start, end))
      : reader.read(buffer, start, end);
  } catch (cause) {
    throw new WireError(`Cannot decode a value of ${end - start} bytes: ${getErrorMessage(cause)}`, { cause });
  }
}
