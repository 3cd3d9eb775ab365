import { randomInt } from 'node:crypto';

// Random, so that an attacker who chooses the topics cannot cause collisions.
const [A, B, C] = Array.from({ length: 3 }, () => randomInt(2 ** 30) | 1);

/** Hashes `text` from `start` to `end`. Ignores bit 0x20 of each character, and therefore the case of A-Z. */
export function hashSegment(text: string, start = 0, end = text.length): number {
  let hash = B;
  for (let index = start; index < end; index++)
    hash = Math.imul(hash ^ (hash >>> 15) ^ (text.charCodeAt(index) | 0x20), A);
  return hashPair(hash, end - start);
}

export function hashPair(first: number, second: number): number {
  const product = Math.imul(Math.imul(first, C) ^ second, 0x9e3779b1);
  return product ^ (product >>> 15);
}
