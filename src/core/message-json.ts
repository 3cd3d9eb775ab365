import { isAnyArrayBuffer, isBoxedPrimitive, isMap, isSet, isTypedArray, isUint8Array } from 'node:util/types';
import { ArgumentError, getErrorMessage } from '../common/errors.js';
import { LazyPayload } from '../common/lazy-payload.js';
import { BIGINT_SUFFIX, toJsonNumber } from '../common/numbers.js';
import { getJsonText } from './json-source.js';
import { type Message, NO_HEADERS } from './message.js';

/** Deeper values take the slow path, which also detects cycles. */
const MAX_FAST_PATH_DEPTH = 8;

/** Whether `JSON.stringify` alone serializes `value` correctly, which is the common and fastest case. */
function isPlainJson(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object') return typeof value === 'string' || typeof value === 'boolean';
  if (value === null) return true;
  if (depth === 0) return false;
  if (Array.isArray(value)) return value.every((item) => isPlainJson(item, depth - 1));
  if ((Object.getPrototypeOf(value) ?? Object.prototype) !== Object.prototype) return false;
  for (const key in value) if (!isPlainJson((value as Record<string, unknown>)[key], depth - 1)) return false;
  return true;
}

export const createSizeError = (maxBytes: number): ArgumentError =>
  new ArgumentError(`The message is too large to send: its JSON exceeds ${maxBytes} bytes`);

function serializeObject(
  value: object,
  maxBytes: number,
  marksBigints: boolean,
  ancestors: Set<object>,
): string | undefined {
  const serializeChild = (child: unknown): string | undefined =>
    serializeValue(child, maxBytes, marksBigints, ancestors);
  // Each element takes a digit and a comma, so this rejects a large array before the slow conversion.
  if (isTypedArray(value) && 2 * value.length > maxBytes) throw createSizeError(maxBytes);
  if (isUint8Array(value)) return `[${value.join()}]`;
  if (isAnyArrayBuffer(value)) return serializeChild(new Uint8Array(value));
  // The `toJSON` of a payload converts its bigints to numbers and strings.
  if (marksBigints && value instanceof LazyPayload) return serializeChild(value.toObject());
  if ('toJSON' in value && typeof value.toJSON === 'function') return serializeChild(value.toJSON());
  if (isBoxedPrimitive(value)) return serializeChild(value.valueOf());
  const isList = Array.isArray(value) || isMap(value) || isSet(value) || isTypedArray(value);
  if (isList) return `[${Array.from(value as Iterable<unknown>, (item) => serializeChild(item) ?? 'null').join()}]`;
  const fields = Error.isError(value) ? { name: value.name, message: value.message } : value;
  const members = Object.entries(fields).flatMap(([key, field]) => {
    const text = serializeChild(field);
    return text === undefined ? [] : `${JSON.stringify(key)}:${text}`;
  });
  return `{${members.join()}}`;
}

function serializeValue(
  value: unknown,
  maxBytes: number,
  marksBigints = false,
  ancestors?: Set<object>,
): string | undefined {
  if (typeof value === 'string' && value.length > maxBytes) throw createSizeError(maxBytes);
  if (isPlainJson(value, MAX_FAST_PATH_DEPTH)) return JSON.stringify(value);
  if (typeof value === 'bigint' && marksBigints) return `${value}${BIGINT_SUFFIX}`;
  if (typeof value === 'bigint' || typeof value === 'number') return JSON.stringify(toJsonNumber(value));
  if (typeof value !== 'object' || value === null) return undefined;
  const path = ancestors ?? new Set();
  if (path.has(value)) throw new ArgumentError('The value has a circular reference, which JSON cannot represent');
  const text = serializeObject(value, maxBytes, marksBigints, path.add(value));
  path.delete(value);
  return text;
}

/** Serializes types that JSON lacks as LWES events do: bytes as arrays, and unsafe integers and NaN as strings. */
export const stringifyValue = (value: unknown): string => serializeValue(value, Infinity) ?? 'null';

/** Returns the `headers` and `type` members of a message that has them, each after a comma. */
export function formatMetadata({ headers, type }: Message): string {
  const hasHeaders = headers !== NO_HEADERS && Object.keys(headers).length > 0;
  const json = hasHeaders ? `,"headers":${JSON.stringify(headers)}` : '';
  return type === undefined ? json : `${json},"type":${JSON.stringify(type)}`;
}

/** The fixed text of a message's JSON, in order. The metadata precedes `end`. */
export const MESSAGE_SYNTAX = {
  topic: '{"topic":',
  value: ',"value":',
  timestamp: ',"timestamp":',
  retained: ',"retained":true',
  live: ',"retained":false',
  end: '}',
} as const;

/** `valueMember` is the `value` or `error` member, after its comma. */
export function formatMessage(message: Message, valueMember: string, metadata: string): string {
  const { topic, timestamp, retained, live, end } = MESSAGE_SYNTAX;
  const start = topic + JSON.stringify(message.topic) + valueMember;
  return start + timestamp + message.timestamp + (message.retained ? retained : live) + metadata + end;
}

/** Returns the JSON of `message` with `error` in place of `value`. Omits its metadata if it would exceed `maxBytes`. */
export function formatFailedMessage(message: Message, error: unknown, maxBytes: number): string {
  const errorMember = `,"error":${JSON.stringify(getErrorMessage(error))}`;
  const json = formatMessage(message, errorMember, formatMetadata(message));
  return Buffer.byteLength(json) > maxBytes ? formatMessage(message, errorMember, '') : json;
}

/**
 * Throws if the value cannot be serialized, or has a string or typed array that alone exceeds `maxBytes`. With
 * `marksBigints`, each bigint is written as all its digits and `BIGINT_SUFFIX`.
 */
export function serializeMessageValue(message: Message, maxBytes: number, marksBigints: boolean): string {
  const sourceText = getJsonText(message);
  // The client would read a number such as `5E0` as a bigint.
  if (sourceText !== undefined && !(marksBigints && sourceText.includes(BIGINT_SUFFIX))) return sourceText;
  return serializeValue(message.value, maxBytes, marksBigints) ?? 'null';
}

/** If the value cannot be serialized, the result has `error` in place of `value`. */
export function stringifyMessage(message: Message): string {
  try {
    const valueText = serializeMessageValue(message, Infinity, false);
    return formatMessage(message, MESSAGE_SYNTAX.value + valueText, formatMetadata(message));
  } catch (error) {
    return formatFailedMessage(message, error, Infinity);
  }
}
