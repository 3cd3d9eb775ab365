/** Up to this many values, a linear search is faster than a Map. */
const MAX_LINEAR_SEARCH = 32;

function addToCount<T>(counts: Map<T, number>, value: T, change: number): void {
  const count = (counts.get(value) ?? 0) + change;
  if (count === 0) counts.delete(value);
  else counts.set(value, count);
}

/** The values of one pattern, oldest first, with duplicates. Removal takes amortized constant time. */
export class ValueList<T> {
  size: number;
  private items: T[];
  /** The number of occurrences of each value. Created by the first removal from a long list. */
  private valueCounts: Map<T, number> | undefined = undefined;
  /** Removed values that remain in `items` until the next `compact`. */
  private removedCounts: Map<T, number> | undefined = undefined;

  constructor(items: T[]) {
    this.items = items;
    this.size = items.length;
  }

  get values(): readonly T[] {
    if (this.removedCounts !== undefined) this.compact(this.removedCounts);
    return this.items;
  }

  add(value: T): void {
    this.items.push(value);
    this.size++;
    if (this.valueCounts) addToCount(this.valueCounts, value, 1);
  }

  /** Removes the oldest occurrence. */
  remove(value: T): boolean {
    if (!this.valueCounts && this.size <= MAX_LINEAR_SEARCH) {
      const index = this.items.findIndex((item) => isSameValueZero(item, value));
      if (index < 0) return false;
      this.items.splice(index, 1);
      this.size--;
      return true;
    }
    if (!this.valueCounts) {
      this.valueCounts = new Map();
      for (const item of this.items) addToCount(this.valueCounts, item, 1);
    }
    if (!this.valueCounts.has(value)) return false;
    addToCount(this.valueCounts, value, -1);
    this.removedCounts ??= new Map();
    addToCount(this.removedCounts, value, 1);
    if (--this.size * 2 < this.items.length) this.compact(this.removedCounts);
    return true;
  }

  private compact(removedCounts: Map<T, number>): void {
    this.items = this.items.filter((item) => {
      if (removedCounts.size === 0 || !removedCounts.has(item)) return true;
      addToCount(removedCounts, item, -1);
      return false;
    });
    this.removedCounts = undefined;
  }
}

/** The equality of Map keys. */
export const isSameValueZero = (a: unknown, b: unknown): boolean => a === b || Object.is(a, b);
