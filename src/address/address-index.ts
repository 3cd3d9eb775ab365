import type { Engine } from '../engine/engine.js';
import { PatternTable } from './pattern-table.js';
import { type AddressLimits, createSyntax, type Syntax } from './syntax.js';

interface Entry<T> {
  readonly id: number;
  readonly pattern: string;
  readonly value: T;
}

/** Up to this length, insertion sort is faster than the built-in sort with its comparator calls. */
const MAX_INSERTION_SORT_LENGTH = 24;

function sortValuesById<T>(entries: Entry<T>[]): T[] {
  if (entries.length > MAX_INSERTION_SORT_LENGTH) entries.sort((a, b) => a.id - b.id);
  else {
    for (let sortedCount = 1; sortedCount < entries.length; sortedCount++) {
      const entry = entries[sortedCount];
      let index = sortedCount;
      for (; index > 0 && entries[index - 1].id > entry.id; index--) entries[index] = entries[index - 1];
      entries[index] = entry;
    }
  }
  // `entries` is a new array, so it is reused for the values.
  const values: unknown[] = entries;
  for (let index = 0; index < entries.length; index++) values[index] = entries[index].value;
  return values as T[];
}

/** Values by topic or terminal pattern, matched in insertion order. An invalid pattern or address throws. */
export class AddressIndex<T> {
  readonly syntax: Syntax;
  private readonly table: PatternTable<Entry<T>>;
  private readonly entries = new Map<number, Entry<T>>();
  private lastId = 0;

  constructor(engine: Engine, limits?: AddressLimits) {
    this.syntax = createSyntax(limits);
    this.table = new PatternTable(engine, this.syntax);
  }

  get size(): number {
    return this.table.size;
  }

  get nodeCount(): number {
    return this.table.nodeCount;
  }

  get symbolCount(): number {
    return this.table.symbolCount;
  }

  /** Returns an id for `remove`. Ids are never reused. */
  add(pattern: string, value: T): number {
    const entry = { id: ++this.lastId, pattern, value };
    this.table.add(pattern, entry);
    this.entries.set(entry.id, entry);
    return entry.id;
  }

  remove(id: number): boolean {
    const entry = this.entries.get(id);
    if (!entry) return false;
    this.entries.delete(id);
    return this.table.remove(entry.pattern, entry);
  }

  /** Oldest first. */
  *values(): Iterator<T> {
    for (const { value } of this.entries.values()) yield value;
  }

  /** A new array with each match once, oldest first. */
  match(address: string): T[] {
    return sortValuesById(this.table.match(address));
  }
}
