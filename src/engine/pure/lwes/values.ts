// Locates and decodes LWES values. Only `findValueEnd` accepts unvalidated bytes.
import { DecodeFailure } from '../../kernels/lwes.js';
import { ARRAY, FIXED_SIZES, getElementType, NULLABLE_ARRAY, Type } from '../../kernels/lwes-types.js';

export const NULL_ELEMENT = -1;

const words = new Int32Array(2);
const floats = new Float32Array(words.buffer);
const doubles = new Float64Array(words.buffer);
const signed = new BigInt64Array(words.buffer);
const unsigned = new BigUint64Array(words.buffer);
const LOW_WORD_INDEX = new Uint8Array(Uint16Array.of(1).buffer)[0] === 1 ? 0 : 1;

export const readUint16 = (bytes: Uint8Array, offset: number): number => (bytes[offset] << 8) | bytes[offset + 1];

export const readInt32 = (bytes: Uint8Array, offset: number): number =>
  (bytes[offset] << 24) | (bytes[offset + 1] << 16) | (bytes[offset + 2] << 8) | bytes[offset + 3];

function loadWords(bytes: Uint8Array, offset: number): void {
  words[1 - LOW_WORD_INDEX] = readInt32(bytes, offset);
  words[LOW_WORD_INDEX] = readInt32(bytes, offset + 4);
}

export function readFloat(bytes: Uint8Array, offset: number): number {
  words[0] = readInt32(bytes, offset);
  return floats[0];
}

export function readDouble(bytes: Uint8Array, offset: number): number {
  loadWords(bytes, offset);
  return doubles[0];
}

export function readBigint(bytes: Uint8Array, offset: number, type: number): bigint {
  loadWords(bytes, offset);
  return type === Type.INT64 ? signed[0] : unsigned[0];
}

/** For the 16- and 32-bit types. */
export function readInteger(bytes: Uint8Array, offset: number, type: number): number {
  if (type === Type.INT32) return readInt32(bytes, offset);
  if (type === Type.UINT32) return readInt32(bytes, offset) >>> 0;
  return type === Type.UINT16 ? readUint16(bytes, offset) : (readUint16(bytes, offset) << 16) >> 16;
}

const OCTETS = Array.from({ length: 256 }, (_, octet) => `${octet}.`);

export function readAddress(bytes: Uint8Array, offset: number, type: number): string {
  if (type === Type.IP_ADDR)
    return OCTETS[bytes[offset + 3]] + OCTETS[bytes[offset + 2]] + OCTETS[bytes[offset + 1]] + bytes[offset];
  return Array.from({ length: 8 }, (_, group) => readUint16(bytes, offset + 2 * group).toString(16)).join(':');
}

/** Whether the first attribute of a valid event is an int16 `enc` of 0, which makes its strings ISO-8859-1. */
export function isLatin1Event(bytes: Uint8Array, start: number, end: number): boolean {
  const offset = start + bytes[start] + 3;
  return (
    offset < end &&
    readInt32(bytes, offset) === 0x03656e63 &&
    bytes[offset + 4] === Type.INT16 &&
    readUint16(bytes, offset + 5) === 0
  );
}

export function isAscii(bytes: Uint8Array, start: number, end: number): boolean {
  let bits = 0;
  for (let offset = start; offset < end; offset++) bits |= bytes[offset];
  return bits < 0x80;
}

const isPresent = (bytes: Uint8Array, bitmap: number, element: number): number =>
  (bytes[bitmap + (element >> 3)] >> (element & 7)) & 1;

function findArrayEnd(bytes: Uint8Array, start: number, end: number, type: number): number {
  if (type <= ARRAY || type > NULLABLE_ARRAY + Type.DOUBLE) return DecodeFailure.UNKNOWN_TYPE;
  if (start + 2 > end) return DecodeFailure.TRUNCATED;
  const count = readUint16(bytes, start);
  let offset = start + 2;
  let presentCount = count;
  if (type > NULLABLE_ARRAY) {
    if (offset + 2 > end) return DecodeFailure.TRUNCATED;
    if (readUint16(bytes, offset) !== count) return DecodeFailure.COUNT_MISMATCH;
    offset += 2 + ((count + 7) >> 3);
    if (offset > end) return DecodeFailure.TRUNCATED;
    presentCount = 0;
    for (let element = 0; element < count; element++) presentCount += isPresent(bytes, start + 4, element);
  }
  const size = FIXED_SIZES[getElementType(type)];
  if (size > 0) return offset + presentCount * size;
  for (; presentCount > 0; presentCount--) {
    if (offset + 2 > end) return DecodeFailure.TRUNCATED;
    offset += 2 + readUint16(bytes, offset);
  }
  return offset;
}

/** Returns the offset after the value at `offset`, which may exceed `end`, or a `DecodeFailure`. */
export function findValueEnd(bytes: Uint8Array, offset: number, end: number, type: number): number {
  const size = FIXED_SIZES[type];
  if (size > 0) return offset + size;
  if (type === Type.STRING) return offset + 2 > end ? DecodeFailure.TRUNCATED : offset + 2 + readUint16(bytes, offset);
  if (type !== Type.LONG_STRING) return findArrayEnd(bytes, offset, end, type);
  return offset + 4 > end || readUint16(bytes, offset) !== 0
    ? DecodeFailure.TRUNCATED
    : offset + 4 + readUint16(bytes, offset + 2);
}

/** Returns the offset of a string's bytes. The preceding u16 is its length, since an event is smaller than 64 KiB. */
export const getTextStart = (offset: number, type: number): number => offset + (type === Type.STRING ? 2 : 4);

/** The offset of each element of an array, or `NULL_ELEMENT`. */
export function getElementOffsets(bytes: Uint8Array, start: number, type: number): number[] {
  const count = readUint16(bytes, start);
  const isNullable = type > NULLABLE_ARRAY;
  const size = FIXED_SIZES[getElementType(type)];
  const offsets: number[] = [];
  let offset = isNullable ? start + 4 + ((count + 7) >> 3) : start + 2;
  for (let element = 0; element < count; element++) {
    if (isNullable && !isPresent(bytes, start + 4, element)) {
      offsets.push(NULL_ELEMENT);
    } else {
      offsets.push(offset);
      offset += size || 2 + readUint16(bytes, offset);
    }
  }
  return offsets;
}
