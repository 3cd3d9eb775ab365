/**
 * Evicts the oldest values while the sum of their sizes exceeds `maxSize`, but gives a second chance to each that has
 * been read. This approximates LRU, and a read does not reorder the map.
 */
export class BoundedCache<Value> {
  readonly #entries = new Map<string, { value: Value; size: number; wasRead: boolean }>();
  readonly #maxSize: number;
  #totalSize = 0;

  constructor(maxSize: number) {
    this.#maxSize = maxSize;
  }

  get(key: string): Value | undefined {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    entry.wasRead = true;
    return entry.value;
  }

  set(key: string, value: Value, size: number): void {
    this.delete(key);
    this.#entries.set(key, { value, size, wasRead: true });
    this.#totalSize += size;
    for (const [oldestKey, entry] of this.#entries) {
      if (this.#totalSize <= this.#maxSize) break;
      this.#entries.delete(oldestKey);
      if (entry.wasRead) this.#entries.set(oldestKey, entry);
      else this.#totalSize -= entry.size;
      entry.wasRead = false;
    }
  }

  clear(): void {
    this.#entries.clear();
    this.#totalSize = 0;
  }

  delete(key: string): void {
    this.#totalSize -= this.#entries.get(key)?.size ?? 0;
    this.#entries.delete(key);
  }
}
