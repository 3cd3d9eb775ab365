const MIN_INSERTS_PER_MAP = 512;

/**
 * A Map for many short-lived entries. When V8 rehashes a Map, the old table keeps its entries and points to the new
 * one, so after one table is promoted to old space, all later entries are too. Replacing the Map periodically ends that
 * chain.
 */
export class CompactingMap<Key, Value> {
  private map = new Map<Key, Value>();
  private insertCount = 0;

  get size(): number {
    return this.map.size;
  }

  get(key: Key): Value | undefined {
    return this.map.get(key);
  }

  set(key: Key, value: Value): void {
    if (++this.insertCount > MIN_INSERTS_PER_MAP + this.map.size * 8) {
      this.map = new Map(this.map);
      this.insertCount = 0;
    }
    this.map.set(key, value);
  }

  delete(key: Key): boolean {
    return this.map.delete(key);
  }

  /** Returns a copy, so that the map may change during iteration. */
  entries(): [Key, Value][] {
    return [...this.map];
  }
}
