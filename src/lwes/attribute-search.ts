// Finds attributes in a valid event. `first` is the offset of its first attribute; results are offsets of type bytes.
import { FIXED_SIZES, Type } from '../engine/kernels/lwes-types.js';
import { readShortString } from '../engine/pure/lwes/text.js';
import { findValueEnd } from '../engine/pure/lwes/values.js';

export const MISSING = -1;
/** The key is not ASCII, so the lookup needs `mapAttributes`. */
export const NOT_ASCII = -2;

// V8 folds a module's own constants into the loop below, but not imported ones.
const SIZES = FIXED_SIZES;
const STRING = Type.STRING;

function matchesKey(bytes: Uint8Array, offset: number, key: string): boolean {
  for (let i = 0; i < key.length; i++)
    if (bytes[offset + i] !== key.charCodeAt(i) || bytes[offset + i] >= 0x80) return false;
  return true;
}

export function findAttribute(bytes: Uint8Array, first: number, end: number, key: string): number {
  // `offset` is negative only if the caller overwrote `bytes` after validation.
  for (let offset = first; offset < end && offset >= 0;) {
    const length = bytes[offset];
    const typeOffset = (offset + 1 + length) | 0;
    if (length === key.length && matchesKey(bytes, offset + 1, key)) return typeOffset;
    const type = bytes[typeOffset];
    if (type === STRING) offset = (typeOffset + 3 + ((bytes[typeOffset + 1] << 8) | bytes[typeOffset + 2])) | 0;
    else if (SIZES[type] > 0) offset = (typeOffset + 1 + SIZES[type]) | 0;
    else offset = findValueEnd(bytes, typeOffset + 1, end, type) | 0;
  }
  for (let i = 0; i < key.length; i++) if (key.charCodeAt(i) >= 0x80) return NOT_ASCII;
  return MISSING;
}

export function mapAttributes(bytes: Uint8Array, first: number, end: number): Map<string, number> {
  const offsets = new Map<string, number>();
  for (let offset = first; offset < end && offset >= 0;) {
    const type = offset + 1 + bytes[offset];
    offsets.set(readShortString(bytes, offset), type);
    offset = findValueEnd(bytes, type + 1, end, bytes[type]);
  }
  return offsets;
}
