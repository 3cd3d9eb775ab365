import { crc32 } from 'node:zlib';

/** Up to this many bytes, the call into zlib costs more than the loop below. */
const MAX_LOOP_BYTES = 512;

/** Each step is invertible, so corruption within one word always changes the result. */
function mixWord(state: number, word: number): number {
  const product = Math.imul(state ^ word, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/** A 32-bit checksum of `length` bytes from `start`. It is part of the stored format and must not change. */
export function computeChecksum(view: DataView, start: number, length: number, seed: number): number {
  if (length > MAX_LOOP_BYTES)
    return crc32(new Uint8Array(view.buffer, view.byteOffset + start, length), seed >>> 0) | 0;
  const end = start + length;
  let state = mixWord(seed | 0, length);
  let offset = start;
  for (; offset + 4 <= end; offset += 4) state = mixWord(state, view.getInt32(offset, true));
  for (; offset < end; offset++) state = mixWord(state, view.getUint8(offset));
  return state;
}
