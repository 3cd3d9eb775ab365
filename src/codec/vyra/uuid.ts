// UUIDs are lower-case strings in the router and 16 bytes in CBOR. Each message has one, and these conversions are two
// to four times as fast as Node's hex conversions and `randomUUID`.
import { randomUUID } from 'node:crypto';
import { joinFlat } from '../strings.js';

export const UUID_BYTES = 16;

const UUID_PATTERN = /^[\da-f]{8}-[\da-f]{4}-[\da-f]{4}-[\da-f]{4}-[\da-f]{12}$/;
const HEX_DIGITS = Buffer.from('0123456789abcdef');
/** The offset in the string of each byte's two hex digits. */
const DIGIT_OFFSETS = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
const HEX_PAIRS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));
const charCodes = new Array<number>(36).fill('-'.charCodeAt(0));

const parseHexDigit = (code: number) => (code & 15) + 9 * (code >> 6);

export function writeUuid(uuid: string, target: Uint8Array, offset: number): void {
  for (let index = 0; index < UUID_BYTES; index++) {
    const digitOffset = DIGIT_OFFSETS[index];
    target[offset + index] =
      (parseHexDigit(uuid.charCodeAt(digitOffset)) << 4) | parseHexDigit(uuid.charCodeAt(digitOffset + 1));
  }
}

/** Accepts a string in either case, or 16 bytes. Returns undefined for any other value. */
export function readUuid(value: unknown): string | undefined {
  if (typeof value === 'string') {
    const text = value.toLowerCase();
    return UUID_PATTERN.test(text) ? text : undefined;
  }
  if (!(value instanceof Buffer) || value.length !== UUID_BYTES) return undefined;
  for (let index = 0; index < UUID_BYTES; index++) {
    charCodes[DIGIT_OFFSETS[index]] = HEX_DIGITS[value[index] >> 4];
    charCodes[DIGIT_OFFSETS[index] + 1] = HEX_DIGITS[value[index] & 15];
  }
  return String.fromCharCode(...charCodes);
}

/** Returns a generator of UUIDs that are random except for the last byte, which is a counter. */
export function createUuidGenerator(): () => string {
  let prefix = '';
  let count = HEX_PAIRS.length;
  return () => {
    if (count === HEX_PAIRS.length) [prefix, count] = [randomUUID().slice(0, -2), 0];
    return joinFlat(prefix, HEX_PAIRS[count++]);
  };
}
