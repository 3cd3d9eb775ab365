import { isUtf8 } from 'node:buffer';
import { isUint8Array } from 'node:util/types';
import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { stringifyValue } from '../../core/message-json.js';
import { fitsOneValue, splitIntoValues } from './protocol/compose.js';
import { detachString, isAscii, toByteString } from './protocol/escapes.js';
import type { Token } from './protocol/message.js';

export const VALUE_TOKENS = ['VALUE', 'JSON', 'BYTES'];

/** Decodes a byte string. The result is never a slice of the read, because the router may retain it. */
export function decodeUtf8(bytes: string, token: string): string {
  if (isAscii(bytes)) return detachString(bytes);
  const buffer = Buffer.from(bytes, 'latin1');
  if (isUtf8(buffer)) return buffer.toString();
  throw new ArgumentError(`${token} is not valid UTF-8; use a BYTES token for binary data`);
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw new ArgumentError(`The JSON token is invalid: ${getErrorMessage(cause)}`, { cause });
  }
}

/** Converts the VALUE, JSON or BYTES token to a JavaScript value. */
export function parseValueTokens(tokens: readonly Token[]): unknown {
  const [token, second] = tokens.filter(({ name }) => VALUE_TOKENS.includes(name));
  if (token === undefined) return undefined;
  if (second !== undefined)
    throw new ArgumentError(`A call takes one value token, not ${token.name} and ${second.name}`);
  const { name, values } = token;
  if (name === 'BYTES') return Buffer.from(values.join(''), 'latin1');
  if (name === 'VALUE')
    return values.length > 1 ? values.map((value) => decodeUtf8(value, name)) : decodeUtf8(values[0] ?? '', name);
  return parseJson(decodeUtf8(values.join(''), name));
}

/** Serializes `value` as a VALUE, JSON or BYTES token, or as no token if it is undefined. */
export function createValueTokens(value: unknown): Token[] {
  if (value === undefined) return [];
  if (isUint8Array(value)) return [{ name: 'BYTES', values: splitIntoValues(toByteString(value)) }];
  if (typeof value === 'string') {
    const bytes = toByteString(value);
    if (fitsOneValue(bytes)) return [{ name: 'VALUE', values: bytes === '' ? [] : [bytes] }];
  }
  if (typeof value === 'function' || typeof value === 'symbol') {
    throw new ArgumentError(`${describeValue(value)} cannot be serialized as JSON`);
  }
  return [createTextToken('JSON', stringifyValue(value))];
}

/** Splits `text` of any length into values, which the receiver concatenates. */
export const createTextToken = (name: string, text: string): Token => ({
  name,
  values: splitIntoValues(toByteString(text)),
});
