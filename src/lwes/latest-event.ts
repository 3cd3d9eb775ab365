import { type LwesKernel, TableField } from '../engine/kernels/lwes.js';
import { readShortString } from '../engine/pure/lwes/text.js';
import { findValueEnd } from '../engine/pure/lwes/values.js';
import { MISSING } from './attribute-search.js';
import { createDecodeError } from './errors.js';

// V8 folds a module's own constants into a loop, but not imported ones.
const { ATTRIBUTES: FIRST_ATTRIBUTE, EPOCH, NAME, KEY_CHANGES } = TableField;

/** The event that a kernel parsed last, as described by its table. Caches the string of each name and key symbol. */
export class LatestEvent {
  readonly table: Int32Array;
  /** Incremented for each parsed event, so that a view can detect whether `table` still describes it. */
  serial = 0;
  /** Unchanged while consecutive events have the same keys in the same order. */
  keysSerial = 0;
  count = 0;
  /** Changes when the kernel resets its symbols, which invalidates every cache that is keyed by symbol. */
  epoch = 0;
  /** Strings by symbol. Includes the name and every key of the latest event. */
  texts: string[] = [];
  private keyChanges = 0;
  private readonly symbols = new Map<string, number>();

  constructor(private readonly kernel: LwesKernel) {
    this.table = kernel.table;
  }

  get name(): string {
    return this.texts[this.table[NAME]];
  }

  validate(bytes: Uint8Array, start: number, end: number): void {
    this.serial++;
    this.applyResult(this.kernel.validate(bytes, start, end), bytes, start, end);
  }

  /** As `validate`, and also flags the strings in `table` that have one byte per character. */
  index(bytes: Uint8Array, start: number, end: number): void {
    this.serial++;
    this.applyResult(this.kernel.index(bytes, start, end), bytes, start, end);
  }

  getKey(attributeIndex: number): string {
    return this.texts[this.table[FIRST_ATTRIBUTE + 2 * attributeIndex]];
  }

  /** After `validate`, returns the offset of an attribute's type byte relative to the start of the event. */
  getTypeOffset(attributeIndex: number): number {
    return this.table[FIRST_ATTRIBUTE + 2 * attributeIndex + 1];
  }

  /** After `validate`, returns `start` plus the offset of the type byte of `key`, or MISSING. */
  find(key: string, start: number): number {
    const { table } = this;
    const symbol = this.symbols.get(key) ?? MISSING;
    for (let field = FIRST_ATTRIBUTE, last = FIRST_ATTRIBUTE + 2 * this.count; field < last; field += 2) {
      if (table[field] === symbol) return start + table[field + 1];
    }
    return MISSING;
  }

  private applyResult(count: number, bytes: Uint8Array, start: number, end: number): void {
    if (count < 0) throw createDecodeError(this.kernel, count);
    const { table } = this;
    const hasSameKeys = table[KEY_CHANGES] === this.keyChanges && count === this.count && table[EPOCH] === this.epoch;
    if (hasSameKeys && this.name !== undefined) return;
    this.keysSerial++;
    this.count = count;
    // Cache the strings eagerly, because the caller may overwrite `bytes` later.
    if (table[EPOCH] !== this.epoch || this.hasNewSymbols()) this.cacheSymbols(bytes, start, end);
    this.keyChanges = table[KEY_CHANGES];
  }

  private hasNewSymbols(): boolean {
    const { table, texts } = this;
    for (let field = FIRST_ATTRIBUTE, last = FIRST_ATTRIBUTE + 2 * this.count; field < last; field += 2) {
      if (texts[table[field]] === undefined) return true;
    }
    return texts[table[NAME]] === undefined;
  }

  private cacheSymbols(bytes: Uint8Array, start: number, end: number): void {
    const { table } = this;
    if (table[EPOCH] !== this.epoch) {
      this.epoch = table[EPOCH];
      this.texts = [];
      this.symbols.clear();
    }
    this.cacheSymbol(table[NAME], bytes, start);
    for (let attributeIndex = 0, nameOffset = start + bytes[start] + 3; attributeIndex < this.count; attributeIndex++) {
      this.cacheSymbol(table[FIRST_ATTRIBUTE + 2 * attributeIndex], bytes, nameOffset);
      const type = nameOffset + 1 + bytes[nameOffset];
      nameOffset = findValueEnd(bytes, type + 1, end, bytes[type]);
    }
  }

  private cacheSymbol(symbol: number, bytes: Uint8Array, nameOffset: number): void {
    if (this.texts[symbol] !== undefined) return;
    this.texts[symbol] = readShortString(bytes, nameOffset);
    this.symbols.set(this.texts[symbol], symbol);
  }
}
