import { growArray, NONE } from './columns.js';

const INITIAL_CAPACITY = 64;

/** A multimap from 32-bit hashes to small integer ids. */
export class HashIndex {
  private buckets = new Int32Array(INITIAL_CAPACITY * 2);
  /** For each id, its hash and then the next id in its bucket. */
  private links = new Int32Array((INITIAL_CAPACITY + 1) * 2);

  /** An id with this hash, or NONE. */
  findFirst(hash: number): number {
    return this.findFrom(hash, this.buckets[hash & (this.buckets.length - 1)]);
  }

  /** The next with the same hash, or NONE. */
  findNext(id: number): number {
    return this.findFrom(this.links[id * 2], this.links[id * 2 + 1]);
  }

  add(hash: number, id: number): void {
    while (id * 2 > this.buckets.length) this.grow();
    this.links[id * 2] = hash;
    this.link(id);
  }

  /** `id` must be in the index. */
  remove(id: number): void {
    const { buckets, links } = this;
    const bucket = links[id * 2] & (buckets.length - 1);
    let previous = buckets[bucket];
    if (previous === id) buckets[bucket] = links[id * 2 + 1];
    else {
      while (links[previous * 2 + 1] !== id) previous = links[previous * 2 + 1];
      links[previous * 2 + 1] = links[id * 2 + 1];
    }
  }

  private findFrom(hash: number, from: number): number {
    const { links } = this;
    let id = from;
    while (id !== NONE && links[id * 2] !== hash) id = links[id * 2 + 1];
    return id;
  }

  /** Appends `id` to its bucket, so that the oldest id, which is usually removed first, is found first. */
  private link(id: number): void {
    const { buckets, links } = this;
    const bucket = links[id * 2] & (buckets.length - 1);
    links[id * 2 + 1] = NONE;
    let last = buckets[bucket];
    if (last === NONE) buckets[bucket] = id;
    else {
      while (links[last * 2 + 1] !== NONE) last = links[last * 2 + 1];
      links[last * 2 + 1] = id;
    }
  }

  private grow(): void {
    const { buckets, links } = this;
    this.buckets = new Int32Array(buckets.length * 2);
    this.links = growArray(links, this.buckets.length + 2);
    for (const first of buckets) for (let id = first; id !== NONE; id = links[id * 2 + 1]) this.link(id);
  }
}
