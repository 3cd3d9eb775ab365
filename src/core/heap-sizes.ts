// Approximate sizes of V8's heap objects on a 64-bit platform.
import { STRING_HEADER_BYTES } from '../codec/strings.js';

export const FIELD_BYTES = 8;
export const OBJECT_BYTES = 56;
export const HASH_ENTRY_BYTES = 40;
/** A typed array and its ArrayBuffer, without their content. */
export const VIEW_BYTES = 184;
export const LAZY_PAYLOAD_BYTES = 88 + VIEW_BYTES;
const NUMBER_BYTES = 16;
/** An object with more properties is assumed to be a hash table, which holds its own keys. */
const MAX_FAST_PROPERTIES = 16;

/** The size of an object's property number `index`, without its value. */
export const getPropertySize = (key: string, index: number): number =>
  key.length + (index < MAX_FAST_PROPERTIES ? FIELD_BYTES : HASH_ENTRY_BYTES + STRING_HEADER_BYTES);

/** The size of a primitive or function. A string counts one byte per character; `getStringSize` is exact. */
export function getPrimitiveSize(value: unknown): number {
  if (typeof value === 'number') return (value | 0) === value ? 0 : NUMBER_BYTES;
  if (typeof value === 'string') return STRING_HEADER_BYTES + value.length;
  if (typeof value !== 'bigint') return typeof value === 'function' ? OBJECT_BYTES : 0;
  return NUMBER_BYTES + (BigInt.asIntN(64, value) === value ? FIELD_BYTES : value.toString(16).length >> 1);
}
