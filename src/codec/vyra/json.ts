import { isUtf8 } from 'node:buffer';
import { WireError } from '../errors.js';
import { isInexact, MAX_INTEGER_DIGITS, restoreExactIntegers } from '../exact-json.js';
import { addPathKey, checkDepth, isPlainObject, Rejection, rejectValue, toSerializationError } from '../value-walk.js';
import { BigintRecorder } from './bigints.js';
import type { Serializer } from './envelope.js';

const BIGINT_LIMIT = 10n ** BigInt(MAX_INTEGER_DIGITS);
const SUPPORTED_TYPES =
  "the 'json' serializer supports null, booleans, finite numbers, bigints, strings, arrays and plain objects";

/** Returns a value that `JSON.stringify` writes without loss: `value` itself if possible. Throws a Rejection. */
function prepareValue(value: unknown, depth: number, bigints: BigintRecorder): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
  if (typeof value === 'number') {
    bigints.numberCount++;
    if (!Number.isFinite(value)) rejectValue(value);
    // In their default syntax, -0 would be read as 0 and an unsafe integer as a bigint.
    if (Object.is(value, -0)) return JSON.rawJSON('-0.0');
    return isInexact(value) ? JSON.rawJSON(value.toExponential()) : value;
  }
  if (typeof value === 'bigint') {
    if (value >= BIGINT_LIMIT || value <= -BIGINT_LIMIT)
      throw new Rejection(`has more than ${MAX_INTEGER_DIGITS} digits`);
    bigints.recordBigint(value);
    return JSON.rawJSON(`${value}`);
  }
  if (typeof value !== 'object') rejectValue(value);
  checkDepth(depth + 1);
  if (Array.isArray(value)) return prepareArray(value, depth + 1, bigints);
  return isPlainObject(value) ? prepareObject(value, depth + 1, bigints) : rejectValue(value);
}

function prepareArray(array: unknown[], depth: number, bigints: BigintRecorder): unknown[] {
  // A copy with no prototype hides `toJSON` from `JSON.stringify`.
  let result: unknown[] = 'toJSON' in array ? Object.setPrototypeOf(Array.from(array), null) : array;
  let index = 0;
  try {
    for (; index < array.length; index++) {
      const element = array[index];
      const prepared = prepareValue(element, depth, bigints);
      if (prepared === element) continue;
      if (result === array) result = array.slice();
      result[index] = prepared;
    }
  } catch (error) {
    throw addPathKey(index, error);
  }
  return result;
}

function prepareObject(object: Record<string, unknown>, depth: number, bigints: BigintRecorder): object {
  const isSpecial = object.toJSON !== undefined || Object.getPrototypeOf(object) === null;
  // The copy hides `toJSON`, and makes a result of `JSON.rawJSON` an ordinary object.
  let result = isSpecial ? { __proto__: null, ...object } : object;
  for (const key in object) {
    // biome-ignore lint/suspicious/noPrototypeBuiltins: inside for-in, V8 optimizes this form away.
    if (!Object.prototype.hasOwnProperty.call(object, key)) continue;
    try {
      const member = object[key];
      const prepared = prepareValue(member, depth, bigints);
      if (prepared === member) continue;
      if (result === object) result = { ...object };
      result[key] = prepared;
    } catch (error) {
      throw addPathKey(key, error);
    }
  }
  return result;
}

export const jsonSerializer: Serializer = {
  encode(envelope) {
    const bigints = new BigintRecorder();
    try {
      const payload = prepareValue(envelope.payload, 0, bigints);
      const isUnchanged = payload === envelope.payload;
      return Buffer.from(
        JSON.stringify(isUnchanged ? envelope : { ...envelope, payload, headers: bigints.addHeader(envelope.headers) }),
      );
    } catch (error) {
      throw toSerializationError(error, SUPPORTED_TYPES);
    }
  },

  decode(bytes) {
    if (!isUtf8(bytes)) throw new WireError('Invalid envelope: the bytes are not UTF-8');
    const text = bytes.toString();
    return restoreExactIntegers(JSON.parse(text), text, MAX_INTEGER_DIGITS);
  },
};
