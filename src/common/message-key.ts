import { isUint8Array } from 'node:util/types';
import { asBuffer } from './bytes.js';
import { LazyPayload } from './lazy-payload.js';
import { createArgumentError } from './validation.js';

/** An ordering key. Keys are compared by their text, so `7`, `7n` and `'7'` are one key. */
export type Key = string | number | bigint | boolean | Uint8Array | null | undefined;

/** Returns the property or attribute `name` of a message's value. */
export function getProperty(value: unknown, name: string): unknown {
  return value instanceof LazyPayload ? value.get(name) : (value as Record<string, unknown> | undefined)?.[name];
}

export function convertKeyToString(key: unknown): string {
  if (isUint8Array(key)) return asBuffer(key).toString('latin1');
  if (key !== Object(key)) return String(key);
  throw createArgumentError('A key', 'a string, a number, a bigint, a boolean or bytes', key);
}
