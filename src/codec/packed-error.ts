// Serializes thrown values between threads and nodes. A structured clone would lose an error's name, code and other properties.

import { describeValue } from '../common/validation.js';
import { encodeValue } from './value-codec.js';

export type PackedError =
  | { readonly value: unknown }
  | { readonly list: PackedError[] }
  | {
      readonly builtIn: number;
      readonly hidden: Record<string, PackedError>;
      readonly visible: Record<string, PackedError>;
    };

const BUILT_IN_ERRORS = [
  TypeError,
  RangeError,
  SyntaxError,
  ReferenceError,
  URIError,
  EvalError,
  AggregateError,
  Error,
];
const NON_ENUMERABLE_KEYS = ['name', 'message', 'stack', 'code', 'cause', 'errors'];
const MAX_ERRORS = 32;

export const isError = (value: unknown): value is Error => value instanceof Error || Error.isError(value);

/**
 * The index in `BUILT_IN_ERRORS` of the nearest class that `error` extends. Compares names, to support other realms.
 */
function findBuiltInIndex(error: Error): number {
  for (let prototype = Object.getPrototypeOf(error); prototype; prototype = Object.getPrototypeOf(prototype)) {
    const index = BUILT_IN_ERRORS.findIndex(({ name }) => name === prototype.constructor?.name);
    if (index >= 0) return index;
  }
  return -1;
}

/**
 * Returns a value that the codec can encode. A description replaces an unencodable value, a repeated error, and a value
 * with which the encoded values would exceed `maxValueBytes` in total.
 */
export function packError(thrown: unknown, maxValueBytes = Infinity): PackedError {
  const seen = new Set<Error>();
  let remainingBytes = maxValueBytes;
  function toEncodable(value: unknown): unknown {
    try {
      const { length } = encodeValue(value);
      if (length > remainingBytes) return describeValue(value);
      remainingBytes -= length;
      return value;
    } catch {
      return describeValue(value);
    }
  }
  function packRead(read: () => unknown): PackedError {
    try {
      return pack(read());
    } catch {
      return { value: '[unreadable]' };
    }
  }
  function pack(value: unknown): PackedError {
    if (Array.isArray(value) && value.some(isError)) {
      return {
        list: Array.from(value, (element) => (isError(element) ? pack(element) : { value: toEncodable(element) })),
      };
    }
    if (!isError(value) || seen.has(value) || seen.size === MAX_ERRORS) return { value: toEncodable(value) };
    seen.add(value);
    const properties = (keys: string[]) =>
      Object.fromEntries(keys.map((key) => [key, packRead(() => Reflect.get(value, key))]));
    const visible = Object.keys(value);
    const hidden = NON_ENUMERABLE_KEYS.filter((key) => key in value && !visible.includes(key));
    const builtIn = findBuiltInIndex(value);
    return { builtIn, hidden: properties(hidden), visible: properties(visible) };
  }
  return packRead(() => thrown);
}

export function unpackError(packed: PackedError): unknown {
  if ('value' in packed) return packed.value;
  if ('list' in packed) return packed.list.map(unpackError);
  const error = Object.setPrototypeOf(new Error(), (BUILT_IN_ERRORS[packed.builtIn] ?? Error).prototype);
  for (const properties of [packed.hidden, packed.visible]) {
    const enumerable = properties === packed.visible;
    for (const [key, value] of Object.entries(properties)) {
      Object.defineProperty(error, key, { value: unpackError(value), enumerable, writable: true, configurable: true });
    }
  }
  return error;
}
