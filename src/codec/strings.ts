// V8 represents a substring as a slice, and a concatenation as a pair, that keeps the source strings alive.
import { isStringOneByteRepresentation } from 'node:v8';

/** A shorter string always owns its characters. */
const MIN_SLICE_LENGTH = 13;
/** V8 hashes a longer string by its length alone, so interning many of them takes quadratic time. */
export const MAX_INTERNED_LENGTH = 16_383;
export const STRING_HEADER_BYTES = 16;
/** The size of a slice itself, which `copyString` returns. */
export const SLICE_BYTES = 32;

const EMPTY_DICTIONARY: Record<string, undefined> = Object.create(null);

/** Whether `text` is long enough to be a slice or a pair. */
export const isSliceable = (text: string): boolean => text.length >= MIN_SLICE_LENGTH;

/** The heap bytes of `text`, provided that it owns its characters. */
export function getStringSize(text: string): number {
  const isOneByte = text.length < MIN_SLICE_LENGTH || isStringOneByteRepresentation(text);
  return STRING_HEADER_BYTES + (isOneByte ? text.length : text.length * 2);
}

/** Returns an equal string that keeps no other string alive. */
export function copyString(text: string): string {
  // `slice` first flattens the concatenation into a new string.
  return text.length < MIN_SLICE_LENGTH ? text : ` ${text}`.slice(1);
}

/** Concatenates into one flat string. A pair from `+` anywhere in a value makes `JSON.stringify` take twice as long. */
export const joinFlat = (first: string, second: string): string => [first, second].join('');

/**
 * Makes `text` itself release its source strings, for every holder: a property lookup interns the key, which turns it
 * into a reference to a flat copy. `text.length` must not exceed MAX_INTERNED_LENGTH.
 */
export function internString(text: string): void {
  if (text.length >= MIN_SLICE_LENGTH) void EMPTY_DICTIONARY[text];
}
