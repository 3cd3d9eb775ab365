// Fast path of the value codec. Validating a JSON-like value costs about as much as writing it, so this module does
// both in one pass, with the same bytes as cbor-x except for some long text. Other values fall back to cbor-x.
import { types } from 'node:util';
import type { ByteSink } from './byte-sink.js';
import {
  appendBytes,
  appendDouble,
  appendHead,
  appendNumber,
  appendText,
  appendWideInteger,
  Info,
  MAX_HEAD_BYTES,
  Major,
  Simple,
} from './cbor-items.js';
import { EncodedKeyCache, getNextKeySlot } from './map-keys.js';
import { appendUtf16, prefersUtf16 } from './utf16-text.js';
import { DATE_TAG, isExactInSeconds, isPlainText, isReservedKey } from './value-escapes.js';
import { MAX_DEPTH } from './value-walk.js';

const appendPlainText = (sink: ByteSink, text: string): boolean => appendText(sink, text) || isPlainText(text);

function appendString(sink: ByteSink, text: string, depth: number): boolean {
  // A decoder counts the escape for UTF-16 as a level of nesting.
  if (depth > MAX_DEPTH || !prefersUtf16(sink, text)) return appendPlainText(sink, text);
  appendUtf16(sink, text);
  return true;
}

const keyCache = new EncodedKeyCache();

function appendUncachedKey(sink: ByteSink, key: string, slot: number): boolean {
  const start = sink.length;
  if (isReservedKey(key) || !appendPlainText(sink, key)) return false;
  keyCache.set(sink, key, slot, start);
  return true;
}

function appendPlainNumber(sink: ByteSink, number: number): boolean {
  appendNumber(sink, number);
  return !Object.is(number, -0);
}

function appendDate(sink: ByteSink, date: Date): boolean {
  const seconds = date.getTime() / 1000;
  appendHead(sink, Major.Tag, DATE_TAG);
  if (seconds >>> 0 !== seconds) appendDouble(sink, seconds);
  else {
    sink.reserve(MAX_HEAD_BYTES);
    sink.appendByte((Major.Unsigned << 5) | Info.FourBytes);
    sink.length = sink.bytes.writeUInt32BE(seconds, sink.length);
  }
  return isExactInSeconds(date);
}

function appendArray(sink: ByteSink, array: unknown[], depth: number): boolean {
  const count = array.length;
  appendHead(sink, Major.Array, count);
  for (let index = 0; index < count; index++) {
    const element = array[index];
    if (typeof element === 'number') {
      if (!appendPlainNumber(sink, element)) return false;
    } else if ((element === undefined && !(index in array)) || !appendPlain(sink, element, depth)) return false;
  }
  return true;
}

function appendObject(sink: ByteSink, object: Record<string, unknown>, depth: number): boolean {
  const start = sink.length;
  sink.reserve(MAX_HEAD_BYTES);
  sink.length += 3;
  let count = 0;
  let slot = depth;
  for (const key in object) {
    // biome-ignore lint/suspicious/noPrototypeBuiltins: inside for-in, V8 optimizes this form away.
    if (!Object.prototype.hasOwnProperty.call(object, key)) continue;
    slot = getNextKeySlot(slot, key);
    if (!keyCache.append(sink, key, slot) && !appendUncachedKey(sink, key, slot)) return false;
    if (!appendPlain(sink, object[key], depth)) return false;
    count++;
  }
  sink.bytes[start] = (Major.Map << 5) | Info.TwoBytes;
  sink.view.setUint16(start + 1, count);
  return count <= 0xffff;
}

function appendInstance(sink: ByteSink, value: object, depth: number): boolean {
  if (depth > MAX_DEPTH) return false;
  const prototype = Object.getPrototypeOf(value);
  if (prototype === Object.prototype) return appendObject(sink, value as Record<string, unknown>, depth + 1);
  if (prototype === Array.prototype) return appendArray(sink, value as unknown[], depth + 1);
  if (prototype === Date.prototype) return types.isDate(value) && appendDate(sink, value);
  if (prototype !== Buffer.prototype) return false;
  appendBytes(sink, value as Buffer);
  return true;
}

/** Returns false if `value` contains an unsupported type. `sink` then holds a partial encoding. */
export function appendPlain(sink: ByteSink, value: unknown, depth: number): boolean {
  if (typeof value === 'string') return appendString(sink, value, depth);
  if (typeof value === 'number') return appendPlainNumber(sink, value);
  if (typeof value === 'boolean') sink.appendByte(value ? Simple.True : Simple.False);
  else if (value == null) sink.appendByte(value === null ? Simple.Null : Simple.Undefined);
  else if (typeof value === 'bigint') return appendWideInteger(sink, value);
  else return typeof value === 'object' && appendInstance(sink, value, depth);
  return true;
}
