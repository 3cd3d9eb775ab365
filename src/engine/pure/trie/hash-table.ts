import { randomInt } from 'node:crypto';

/** Random per thread, to prevent hash flooding. */
export const SEED = randomInt(2 ** 30);
export const [MULTIPLIER, SECOND_MULTIPLIER] = [0, 1].map(() => randomInt(2 ** 28, 2 ** 29) * 2 + 1);

const MIN_SLOTS = 16;
const MAX_SPARSE_SLOTS = 1 << 14;

/** Most lookups are misses, so the load factor is at most 1/4 for a small table, and 5/8 for a large one. */
export const shouldGrow = (count: number, slotCount: number): boolean =>
  count * (slotCount <= MAX_SPARSE_SLOTS ? 4 : 1.6) > slotCount;
const shouldShrink = (count: number, slotCount: number): boolean => slotCount > MIN_SLOTS && count * 16 < slotCount;

/** Returns `array` if it has at least `length` elements, otherwise a larger copy. */
export function ensureCapacity(array: Int32Array, length: number): Int32Array {
  if (length <= array.length) return array;
  const resized = new Int32Array(Math.max(length, array.length * 2));
  resized.set(array);
  return resized;
}

/**
 * An open-addressing hash table with linear probing. A slot is `width` integers, beginning with the hash and a value
 * that is 0 only in a free slot.
 */
export class HashTable {
  data: Int32Array;
  mask = MIN_SLOTS - 1;
  count = 0;

  constructor(private readonly width: number) {
    this.data = new Int32Array(MIN_SLOTS * width);
  }

  /** Allocates a slot for a key that is not in the table, and returns the slot's offset in `data`. */
  insert(hash: number, value: number): number {
    if (shouldGrow(++this.count, this.mask + 1)) this.resize((this.mask + 1) * 2);
    const offset = this.findFreeSlot(hash);
    this.data[offset] = hash;
    this.data[offset + 1] = value;
    return offset;
  }

  /** Backward-shift deletion, which leaves no tombstones to lengthen probe sequences. */
  erase(hash: number, value: number): void {
    const { data, mask, width } = this;
    let gap = hash & mask;
    while (data[gap * width + 1] !== value) gap = (gap + 1) & mask;
    for (let slot = (gap + 1) & mask; data[slot * width + 1] !== 0; slot = (slot + 1) & mask) {
      if (((slot - data[slot * width]) & mask) < ((slot - gap) & mask)) continue;
      for (let field = 0; field < width; field++) data[gap * width + field] = data[slot * width + field];
      gap = slot;
    }
    data[gap * width + 1] = 0;
    if (shouldShrink(--this.count, mask + 1)) this.resize((mask + 1) / 2);
  }

  private findFreeSlot(hash: number): number {
    const { data, mask, width } = this;
    let slot = hash & mask;
    while (data[slot * width + 1] !== 0) slot = (slot + 1) & mask;
    return slot * width;
  }

  private resize(slotCount: number): void {
    const { data: oldData, width } = this;
    this.data = new Int32Array(slotCount * width);
    this.mask = slotCount - 1;
    for (let sourceOffset = 0; sourceOffset < oldData.length; sourceOffset += width) {
      if (oldData[sourceOffset + 1] === 0) continue;
      const targetOffset = this.findFreeSlot(oldData[sourceOffset]);
      for (let field = 0; field < width; field++) this.data[targetOffset + field] = oldData[sourceOffset + field];
    }
  }
}

export function mixHash(hash: number): number {
  const mixed = Math.imul(hash ^ (hash >>> 16), 0x2c1b3c6d);
  return mixed ^ (mixed >>> 15);
}
