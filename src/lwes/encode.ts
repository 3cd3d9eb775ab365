import { isMap, isPromise } from 'node:util/types';
import { createArgumentError, describeValue } from '../common/validation.js';
import { Type } from '../engine/kernels/lwes-types.js';
import { inferType, NO_TYPE, TYPE_BYTES, type TypeName } from './attribute-types.js';
import { EncodeError } from './errors.js';
import { createValueError, InvalidValueError, ValueWriter } from './value-writer.js';
import type { LwesScalar } from './values.js';

type UntypedValue = LwesScalar | readonly (LwesScalar | null)[] | Uint8Array;

/** A value with an explicit wire type. */
export interface TypedValue {
  type: TypeName;
  value: UntypedValue | ArrayLike<number | bigint>;
}

/** An attribute that is `undefined` is omitted. */
export type AttributeInput = UntypedValue | TypedValue | undefined;
export type AttributesInput = Readonly<Record<string, AttributeInput>> | ReadonlyMap<string, AttributeInput>;

/** The Java decoder rejects longer names. */
const MAX_NAME_BYTES = 127;
const MAX_KEY_BYTES = 255;

export const isTyped = (input: unknown): input is TypedValue =>
  typeof input === 'object' && input !== null && 'type' in input;

function getAttributeType(key: string, input: AttributeInput): number {
  if (isTyped(input)) {
    const type = TYPE_BYTES.get(input.type);
    if (type === undefined) throw new InvalidValueError(`has the unknown type ${describeValue(input.type)}`);
    return type;
  }
  const type = key === 'enc' && typeof input === 'number' ? Type.INT16 : inferType(input);
  if (type !== NO_TYPE) return type;
  throw createValueError('a scalar, an array of one scalar type or { type, value }', input);
}

function writeAttribute(writer: ValueWriter, key: string, input: AttributeInput): void {
  try {
    writer.writeName(key, MAX_KEY_BYTES);
    writer.writeValue(isTyped(input) ? input.value : input, getAttributeType(key, input));
  } catch (error) {
    if (!(error instanceof InvalidValueError)) throw error;
    throw new EncodeError(`The attribute ${describeValue(key)} ${error.message}`, key);
  }
}

/**
 * Excludes objects such as a Set, view or promise, whose contents are not own keys and would encode as no attributes.
 */
function isAttributeContainer(attrs: object): boolean {
  const prototype = Object.getPrototypeOf(attrs);
  if (prototype === Object.prototype || isMap(attrs)) return true;
  if (Symbol.iterator in attrs || isPromise(attrs)) return false;
  return prototype === null || Object.getPrototypeOf(prototype) === null || Object.keys(attrs).length > 0;
}

/** Accepts a Map of any realm. `isMap` is a call into C++, which the first test saves for a plain object. */
export const isAttributeMap = (attrs: AttributesInput): attrs is ReadonlyMap<string, AttributeInput> =>
  Symbol.iterator in attrs && isMap(attrs);

export function checkAttributes(attrs: unknown): void {
  if (typeof attrs !== 'object' || attrs === null || !isAttributeContainer(attrs)) {
    throw createArgumentError("An event's attributes", 'a plain object or a Map', attrs);
  }
}

function writeEvent(writer: ValueWriter, name: string, attrs: AttributesInput): void {
  checkAttributes(attrs);
  writer.offset = 0;
  writer.latin1 = false;
  try {
    writer.writeName(name, MAX_NAME_BYTES);
  } catch (error) {
    if (!(error instanceof InvalidValueError)) throw error;
    throw new EncodeError(`The event name ${describeValue(name)} ${error.message}`);
  }
  const countOffset = writer.reserve(2);
  let count = 0;
  const record = attrs as Record<string, AttributeInput>;
  const map = isAttributeMap(attrs) ? attrs : undefined;
  // `enc` takes effect only as the first attribute.
  const enc = map ? map.get('enc') : record.enc;
  if (enc !== undefined) {
    writeAttribute(writer, 'enc', enc);
    writer.latin1 = getAttributeType('enc', enc) === Type.INT16 && Number(isTyped(enc) ? enc.value : enc) === 0;
    count++;
  }
  for (const key of map ? map.keys() : Object.keys(record)) {
    const input = map ? map.get(key) : record[key];
    if (input === undefined || key === 'enc') continue;
    writeAttribute(writer, key, input);
    count++;
  }
  writer.bytes.writeUInt16BE(count, countOffset);
}

/** Undefined while in use, because a getter in `attrs` may call `encode` reentrantly. */
let idleWriter: ValueWriter | undefined;

export function encode(name: string, attrs: AttributesInput = {}): Buffer {
  const writer = idleWriter ?? new ValueWriter();
  idleWriter = undefined;
  try {
    writeEvent(writer, name, attrs);
    const datagram = Buffer.allocUnsafe(writer.offset);
    writer.bytes.copy(datagram, 0, 0, writer.offset);
    return datagram;
  } finally {
    idleWriter = writer;
  }
}
