// cbor-x silently changes some values: it renames `__proto__`, drops the sign of -0, flattens class instances and
// corrupts some strings. This module rejects unsupported values and encodes the others as escapes, which are a private
// tag around `[kind, content]`. Stores persist these bytes, so a kind's number and content never change.
import { types } from 'node:util';
import type { Tag } from 'cbor-x';
import { LazyPayload, type PayloadFormat } from '../common/lazy-payload.js';
import { pureEngine } from '../engine/pure/engine.js';
import { createRecordView } from '../lwes/view.js';
import { loadCborX } from './cbor-x.js';
import { WireError } from './errors.js';
import { addPathKey, checkDepth, isPlainObject, Rejection, rejectValue } from './value-walk.js';

export const ESCAPE_TAG = 0xc852;

export enum EscapeKind {
  /** Wraps a value that contains escapes, so that a decoder need not traverse any other value. */
  Root = 0,
  NegativeZero = 1,
  Utf16Text = 2,
  Entries = 3,
  BareEntries = 4,
  Map = 5,
  Set = 6,
  Milliseconds = 7,
  ArrayBuffer = 8,
  RegExp = 9,
  HexInteger = 10,
  LwesRecord = 11,
}

const PAYLOAD_KINDS: Readonly<Record<PayloadFormat, EscapeKind>> = { lwes: EscapeKind.LwesRecord };
const BYTE_ORDER_MARK = 0xfeff;
/** cbor-x takes quadratic time over longer integers. */
const BIGNUM_LIMIT = 1n << 1024n;

const createEscape = (kind: EscapeKind, content: unknown): Tag => new (loadCborX().Tag)([kind, content], ESCAPE_TAG);

export const isPlainText = (text: string): boolean => text.isWellFormed() && text.charCodeAt(0) !== BYTE_ORDER_MARK;

export const DATE_TAG = 1;
export const isExactInSeconds = (date: Date): boolean => Math.round((date.getTime() / 1000) * 1000) === date.getTime();

/** Returns `value` itself if cbor-x encodes it without loss. Throws a Rejection. */
export function escapeValue(value: unknown): unknown {
  const result = escapeMember(value, 0);
  return Object.is(result, value) ? value : createEscape(EscapeKind.Root, result);
}

function escapeMember(value: unknown, depth: number): unknown {
  if (typeof value === 'string') {
    return isPlainText(value) ? value : createEscape(EscapeKind.Utf16Text, Buffer.from(value, 'utf16le'));
  }
  if (typeof value === 'number') return Object.is(value, -0) ? createEscape(EscapeKind.NegativeZero, 0) : value;
  if (typeof value === 'object') {
    if (value === null) return value;
    checkDepth(depth);
    const prototype = Object.getPrototypeOf(value);
    if (prototype === Object.prototype) return escapeObject(value as Record<string, unknown>, depth + 1);
    if (prototype === Array.prototype) return escapeArray(value as unknown[], depth + 1);
    return prototype === Buffer.prototype ? value : escapeInstance(value, depth + 1);
  }
  if (typeof value === 'bigint') {
    return value < BIGNUM_LIMIT && value > -BIGNUM_LIMIT
      ? value
      : createEscape(EscapeKind.HexInteger, value.toString(16));
  }
  return typeof value === 'boolean' || value === undefined ? value : rejectValue(value);
}

/** cbor-x reads `constructor` to choose an encoding. */
export const isReservedKey = (key: string): boolean => key === '__proto__' || key === 'constructor';

function escapeObject(object: Record<string, unknown>, depth: number): unknown {
  for (const key in object) {
    if (isReservedKey(key) || !isPlainText(key))
      return createEscape(EscapeKind.Entries, escapeEntries(Object.entries(object), depth));
  }
  let result = object;
  for (const key in object) {
    try {
      const member = object[key];
      const escaped = escapeMember(member, depth);
      if (Object.is(escaped, member)) continue;
      if (result === object) result = { ...object };
      result[key] = escaped;
    } catch (error) {
      throw addPathKey(key, error);
    }
  }
  return result;
}

function escapeArray(array: unknown[], depth: number): unknown[] {
  let result = array;
  let index = 0;
  try {
    for (; index < array.length; index++) {
      const element = array[index];
      if (element === undefined && !(index in array)) throw new Rejection('is a hole in a sparse array');
      const escaped = escapeMember(element, depth);
      if (Object.is(escaped, element)) continue;
      if (result === array) result = array.slice();
      result[index] = escaped;
    }
  } catch (error) {
    throw addPathKey(index, error);
  }
  return result;
}

/** Returns alternating keys and values. */
function escapeEntries(entries: Iterable<[unknown, unknown]>, depth: number): unknown[] {
  const flat: unknown[] = [];
  for (const [key, member] of entries) {
    try {
      flat.push(escapeMember(key, depth), escapeMember(member, depth));
    } catch (error) {
      throw addPathKey(typeof key === 'string' ? key : flat.length / 2, error);
    }
  }
  return flat;
}

/** Classes are matched by name, so that those of another realm are accepted and subclasses are rejected. */
function escapeInstance(value: object, depth: number): unknown {
  const prototype = Object.getPrototypeOf(value);
  if (isPlainObject(value)) {
    return createEscape(
      prototype ? EscapeKind.Entries : EscapeKind.BareEntries,
      escapeEntries(Object.entries(value), depth),
    );
  }
  if (value instanceof LazyPayload) return createEscape(PAYLOAD_KINDS[value.payloadFormat], value.toRecord());
  const name = prototype.constructor?.name;
  if (name === 'Date' && types.isDate(value)) {
    return value instanceof Date && isExactInSeconds(value)
      ? value
      : createEscape(EscapeKind.Milliseconds, value.getTime());
  }
  if (name === 'Map' && types.isMap(value)) return createEscape(EscapeKind.Map, escapeEntries(value, depth));
  if (name === 'Set' && types.isSet(value)) return createEscape(EscapeKind.Set, escapeArray([...value], depth));
  if (name === 'Array' && Array.isArray(value)) return escapeArray([...value], depth);
  if (name === 'ArrayBuffer' && types.isArrayBuffer(value))
    return createEscape(EscapeKind.ArrayBuffer, Buffer.from(value));
  if (name === 'RegExp' && types.isRegExp(value)) {
    return createEscape(EscapeKind.RegExp, escapeArray([value.source, value.flags], depth));
  }
  if (types.isTypedArray(value) && name === value[Symbol.toStringTag]) {
    const LocalClass = globalThis[value[Symbol.toStringTag]] as new (source: unknown) => object;
    return prototype === LocalClass.prototype ? value : new LocalClass(value);
  }
  return rejectValue(value);
}

/** Reverses `escapeValue` on a value that cbor-x decoded, in place. */
export function restoreValue(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof loadCborX().Tag) {
    if (value.tag !== ESCAPE_TAG) throw new WireError(`Unsupported CBOR tag ${value.tag}`);
    return restoreEscape(value.value[0], restoreValue(value.value[1]));
  }
  if (Array.isArray(value)) return value.map(restoreValue);
  if (isPlainObject(value)) for (const key in value) value[key] = restoreValue(value[key]);
  return value;
}

function* iterateEntries(flat: unknown): Generator<[unknown, unknown]> {
  if (!Array.isArray(flat)) throw new WireError('Invalid escape: the entries are not an array');
  for (let index = 0; index < flat.length; index += 2) yield [flat[index], flat[index + 1]];
}

function restoreEscape(kind: EscapeKind, content: unknown): unknown {
  switch (kind) {
    case EscapeKind.Root:
      return content;
    case EscapeKind.NegativeZero:
      return -0;
    case EscapeKind.Utf16Text:
      return (content as Buffer).toString('utf16le');
    case EscapeKind.Entries:
      return Object.fromEntries(iterateEntries(content));
    case EscapeKind.BareEntries:
      return Object.setPrototypeOf(Object.fromEntries(iterateEntries(content)), null);
    case EscapeKind.Map:
      return new Map(iterateEntries(content));
    case EscapeKind.Set:
      return new Set(content as unknown[]);
    case EscapeKind.Milliseconds:
      return new Date(content as number);
    case EscapeKind.ArrayBuffer:
      return Uint8Array.prototype.slice.call(content).buffer;
    case EscapeKind.RegExp:
      return new RegExp(...(content as [string, string]));
    case EscapeKind.HexInteger: {
      const digits = content as string;
      return digits.startsWith('-') ? -BigInt(`0x${digits.slice(1)}`) : BigInt(`0x${digits}`);
    }
    case EscapeKind.LwesRecord:
      return createRecordView(pureEngine, content as Buffer);
    default:
      throw new WireError(`Unknown escape kind ${kind}: the value may come from a newer version of Hotrail`);
  }
}
