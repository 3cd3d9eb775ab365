import { growArray, NONE } from './columns.js';

/** Numbered, circular, doubly linked lists of ids, oldest first. An id is in at most one list. */
export class CircularLists {
  private heads: Int32Array;
  /** For each id, the next id and then the previous one. */
  private links: Int32Array;

  /** List numbers and ids must be less than `capacity`. */
  constructor(capacity: number) {
    this.heads = new Int32Array(capacity);
    this.links = new Int32Array(capacity * 2);
  }

  getFirst(list: number): number {
    return this.heads[list];
  }

  getNext(list: number, id: number): number {
    const next = this.links[id * 2];
    return next === this.heads[list] ? NONE : next;
  }

  append(list: number, id: number): void {
    const { heads, links } = this;
    const first = heads[list] || id;
    const last = first === id ? id : links[first * 2 + 1];
    heads[list] = first;
    links[last * 2] = id;
    links[id * 2] = first;
    links[id * 2 + 1] = last;
    links[first * 2 + 1] = id;
  }

  remove(list: number, id: number): void {
    const { heads, links } = this;
    const next = links[id * 2];
    const previous = links[id * 2 + 1];
    links[previous * 2] = next;
    links[next * 2 + 1] = previous;
    if (heads[list] === id) heads[list] = next === id ? NONE : next;
  }

  grow(capacity: number): void {
    this.heads = growArray(this.heads, capacity);
    this.links = growArray(this.links, capacity * 2);
  }
}
