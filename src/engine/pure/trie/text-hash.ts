import { randomInt } from 'node:crypto';

// Random per thread, to prevent hash flooding.
const [A, B, C, D] = Array.from({ length: 4 }, () => randomInt(2 ** 30) | 1);

/** Hashes four characters per iteration, with independent multiplications. */
export function hashText(text: string): number {
  const { length } = text;
  let hash = length;
  let offset = 0;
  for (; offset + 3 < length; offset += 4) {
    const firstPair = Math.imul(text.charCodeAt(offset), A) + Math.imul(text.charCodeAt(offset + 1), B);
    const secondPair = Math.imul(text.charCodeAt(offset + 2), C) + Math.imul(text.charCodeAt(offset + 3), D);
    hash = Math.imul(hash ^ (hash >>> 15), 0x9e3779b1) ^ (firstPair + secondPair);
  }
  for (; offset < length; offset++) hash = Math.imul(hash ^ (hash >>> 15), A) ^ text.charCodeAt(offset);
  hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  return hash ^ (hash >>> 15);
}
