import { decodeText } from '../../../common/text.js';
import { getTextStart, readUint16 } from './values.js';

export function readStringValue(bytes: Uint8Array, offset: number, type: number, isLatin1: boolean): string {
  const start = getTextStart(offset, type);
  return decodeText(bytes, start, start + readUint16(bytes, start - 2), isLatin1);
}

/** Reads the event name or key whose length byte is at `offset`. */
export const readShortString = (bytes: Uint8Array, offset: number): string =>
  decodeText(bytes, offset + 1, offset + 1 + bytes[offset], false);

/** Returns `text` as a JSON string, with upper-case hexadecimal escapes as in Java. */
export function quoteJson(text: string): string {
  return JSON.stringify(text).replace(/\\(?:u(....)|.)/g, (sequence, hex) =>
    hex ? `\\u${hex.toUpperCase()}` : sequence,
  );
}
