import { ensureCapacity, HashTable, MULTIPLIER, mixHash, SECOND_MULTIPLIER, SEED } from './hash-table.js';
import type { Segments } from './segments.js';

/** The key of a segment that occurs in no pattern. */
export const UNKNOWN = 0;
export const SINGLE_WILDCARD = 1;
export const MULTI_WILDCARD = 2;
const FIRST_SYMBOL = 3;

// The fields of a slot: hash, key, and the start and end offsets of the text in `pool`.
const SLOT_WIDTH = 4;

function hashSegment(units: Uint16Array, start: number, end: number): number {
  let hash = SEED;
  let offset = start;
  // Hashing two code units per iteration halves the chain of dependent multiplications.
  for (; offset + 1 < end; offset += 2) {
    hash = Math.imul(hash ^ units[offset], MULTIPLIER) ^ Math.imul(units[offset + 1] + 1, SECOND_MULTIPLIER);
    hash = (hash << 15) | (hash >>> 17);
  }
  return mixHash(offset < end ? Math.imul(hash ^ units[offset], MULTIPLIER) : hash);
}

/** Interns segments as keys, with one reference per edge. */
export class SymbolTable {
  private readonly slots = new HashTable(SLOT_WIDTH);
  private pool = new Uint16Array(0);
  private poolEnd = 0;
  /** Two fields per key: reference count and hash. In a free key, the second is the next free key. */
  private records: Int32Array = new Int32Array(0);
  private firstFree = UNKNOWN;

  get count(): number {
    return this.slots.count;
  }

  find({ units, bounds }: Segments, index: number): number {
    const start = bounds[2 * index];
    const end = bounds[2 * index + 1];
    const hash = hashSegment(units, start, end);
    const { data, mask } = this.slots;
    const { pool } = this;
    for (let slot = hash & mask; ; slot = (slot + 1) & mask) {
      const slotOffset = slot * SLOT_WIDTH;
      const key = data[slotOffset + 1];
      if (key === UNKNOWN) return UNKNOWN;
      if (data[slotOffset] !== hash || data[slotOffset + 3] - data[slotOffset + 2] !== end - start) continue;
      const poolShift = data[slotOffset + 2] - start;
      let offset = start;
      while (offset < end && units[offset] === pool[poolShift + offset]) offset++;
      if (offset === end) return key;
    }
  }

  /** Inserts a segment for which `find` returned `UNKNOWN`. The caller must `retain` the key. */
  insert({ units, bounds }: Segments, index: number): number {
    const start = bounds[2 * index];
    const end = bounds[2 * index + 1];
    if (this.poolEnd + end - start > this.pool.length) this.compactPool(end - start);
    const key = this.firstFree || FIRST_SYMBOL + this.count;
    this.records = ensureCapacity(this.records, 2 * key + 2);
    if (this.firstFree) this.firstFree = this.records[2 * key + 1];
    const hash = hashSegment(units, start, end);
    this.records[2 * key + 1] = hash;
    const slotOffset = this.slots.insert(hash, key);
    this.slots.data[slotOffset + 2] = this.poolEnd;
    for (let offset = start; offset < end; offset++) this.pool[this.poolEnd++] = units[offset];
    this.slots.data[slotOffset + 3] = this.poolEnd;
    return key;
  }

  retain(key: number): void {
    if (key >= FIRST_SYMBOL) this.records[2 * key]++;
  }

  release(key: number): void {
    if (key < FIRST_SYMBOL || --this.records[2 * key] > 0) return;
    this.slots.erase(this.records[2 * key + 1], key);
    this.records[2 * key + 1] = this.firstFree;
    this.firstFree = key;
  }

  /** Copies the live segments to a new pool of at least twice the required size. */
  private compactPool(extraLength: number): void {
    const { data } = this.slots;
    let requiredLength = extraLength;
    for (let slotOffset = 0; slotOffset < data.length; slotOffset += SLOT_WIDTH) {
      if (data[slotOffset + 1] !== UNKNOWN) requiredLength += data[slotOffset + 3] - data[slotOffset + 2];
    }
    const pool = new Uint16Array(2 * requiredLength + data.length);
    let end = 0;
    for (let slotOffset = 0; slotOffset < data.length; slotOffset += SLOT_WIDTH) {
      if (data[slotOffset + 1] === UNKNOWN) continue;
      const start = end;
      for (let offset = data[slotOffset + 2]; offset < data[slotOffset + 3]; offset++) pool[end++] = this.pool[offset];
      data[slotOffset + 2] = start;
      data[slotOffset + 3] = end;
    }
    this.pool = pool;
    this.poolEnd = end;
  }
}
