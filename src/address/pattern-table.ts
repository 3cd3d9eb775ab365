import { EngineError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';
import type { Engine } from '../engine/engine.js';
import { ABSENT, REJECTED, type Trie } from '../engine/kernels/trie.js';
import { parseAddress, type Syntax } from './syntax.js';
import { isSameValueZero, ValueList } from './value-list.js';

const EMPTY_SLOT = Symbol('vacant');
/** A table with more slots than this is reset when it becomes empty, to release its memory. */
const MAX_IDLE_SLOTS = 4096;
/** From this average number of values per matching pattern, `concat` is faster than a loop. */
const MIN_CONCAT_LENGTH = 64;
const MAX_ARGUMENTS = 4096;

/** Stores the values of the patterns in a trie, which identifies each pattern by an id. */
export class PatternTable<T> {
  size = 0;
  private readonly trie: Trie;
  /** By pattern id. Most patterns have one value, which then needs no list. */
  private slots: (T | ValueList<T> | typeof EMPTY_SLOT)[] = [EMPTY_SLOT];

  constructor(
    private readonly engine: Engine,
    private readonly syntax: Syntax,
  ) {
    this.trie = engine.trie.create(syntax);
  }

  get nodeCount(): number {
    return this.trie.nodeCount;
  }

  get symbolCount(): number {
    return this.trie.symbolCount;
  }

  add(pattern: string, value: T): this {
    const id = typeof pattern === 'string' ? this.trie.add(pattern) : REJECTED;
    if (id === REJECTED) this.throwRejection(pattern);
    const { slots } = this;
    while (slots.length <= id) slots.push(EMPTY_SLOT);
    const slot = slots[id];
    if (slot === EMPTY_SLOT) slots[id] = value;
    else if (slot instanceof ValueList) slot.add(value);
    else slots[id] = new ValueList([slot, value]);
    this.size++;
    return this;
  }

  remove(pattern: string, ...only: [value?: T]): boolean {
    const id = typeof pattern === 'string' ? this.trie.find(pattern) : REJECTED;
    if (id === REJECTED) this.throwRejection(pattern);
    if (id === ABSENT) return false;
    const slot = this.slots[id];
    if (only.length > 0 && slot instanceof ValueList) {
      if (!slot.remove(only[0] as T)) return false;
      if (slot.size === 1) this.slots[id] = slot.values[0];
      this.size--;
      return true;
    }
    if (only.length > 0 && !isSameValueZero(slot, only[0])) return false;
    this.trie.remove(pattern);
    this.slots[id] = EMPTY_SLOT;
    this.size -= slot instanceof ValueList ? slot.size : 1;
    if (this.size === 0 && this.slots.length > MAX_IDLE_SLOTS) this.clear();
    return true;
  }

  match(address: string): T[] {
    const count = typeof address === 'string' ? this.trie.match(address) : REJECTED;
    if (count === 0) return [];
    if (count === REJECTED) this.throwRejection(address);
    return this.collectValues(this.trie.matches, count);
  }

  clear(): void {
    this.trie.clear();
    this.slots = [EMPTY_SLOT];
    this.size = 0;
  }

  /** The values of the patterns with the first `count` ids. */
  private collectValues(ids: Int32Array, count: number): T[] {
    const { slots } = this;
    if (count === 1) {
      const slot = slots[ids[0]];
      return slot instanceof ValueList ? slot.values.slice() : [slot as T];
    }
    let total = 0;
    for (let index = 0; index < count; index++) {
      const slot = slots[ids[index]];
      total += slot instanceof ValueList ? slot.size : 1;
    }
    if (total >= MIN_CONCAT_LENGTH * count && count <= MAX_ARGUMENTS) return this.joinLists(ids, count);
    const matches = new Array<T>(total);
    let matchCount = 0;
    for (let index = 0; index < count; index++) {
      const slot = slots[ids[index]];
      if (slot instanceof ValueList) {
        const { values } = slot;
        for (let valueIndex = 0; valueIndex < values.length; valueIndex++) matches[matchCount++] = values[valueIndex];
      } else {
        matches[matchCount++] = slot as T;
      }
    }
    return matches;
  }

  private joinLists(ids: Int32Array, count: number): T[] {
    const lists = new Array<readonly T[]>(count);
    for (let index = 0; index < count; index++) {
      const slot = this.slots[ids[index]];
      lists[index] = slot instanceof ValueList ? slot.values : [slot as T];
    }
    return ([] as T[]).concat(...lists);
  }

  /** For speed, the kernels reject an address without a reason. `parseAddress` throws the specific error. */
  private throwRejection(text: unknown): never {
    parseAddress(text, this.syntax);
    throw new EngineError(`The ${this.engine.name} engine rejected the valid address ${describeValue(text)}`);
  }
}
