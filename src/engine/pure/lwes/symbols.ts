import type { PackedText } from '../../../common/json-output.js';
import { RECEIPT_KEYS } from '../../kernels/lwes-types.js';
import { readShortString } from './text.js';

/** An event name or a key. */
export class LwesSymbol {
  /** The most recently seen encoding of `text`, including the length byte. */
  bytes: Uint8Array = Uint8Array.of(0, 0);
  /** The key that followed this symbol last time, used to predict the next key. */
  successor: LwesSymbol = this;
  /** The last event with this key; `position` is the key's index in it. */
  lastEventSequence = 0;
  position = 0;
  json: PackedText | undefined = undefined;

  constructor(
    readonly id: number,
    readonly text: string,
  ) {}

  matchesBytes(bytes: Uint8Array, offset: number): boolean {
    const expected = this.bytes;
    if (expected.length !== bytes[offset] + 1) return false;
    for (let i = 1; i < expected.length; i++) if (expected[i] !== bytes[offset + i]) return false;
    return true;
  }
}

const MAX_SYMBOLS = 16_384;
const RECENT_SLOTS = 8192;

/** Interns event names and keys, so that each distinct text is hashed, decoded and JSON-escaped once. */
export class SymbolTable {
  epoch = 0;
  private readonly byText = new Map<string, LwesSymbol>();
  /** A direct-mapped cache keyed by bytes. A collision costs only one lookup in `byText`. */
  private readonly recent: (LwesSymbol | undefined)[] = new Array(RECENT_SLOTS);
  private pinnedCount = 0;

  constructor() {
    this.clear();
  }

  get isFull(): boolean {
    return this.byText.size > this.pinnedCount + MAX_SYMBOLS;
  }

  /** The receipt keys always have the first symbols. */
  clear(): void {
    this.epoch++;
    this.byText.clear();
    this.recent.fill(undefined);
    for (const key of RECEIPT_KEYS) this.internText(key);
    this.pinnedCount = 0;
  }

  /** Excludes the existing symbols from the limit that `isFull` checks. */
  pinSymbols(): void {
    this.pinnedCount = this.byText.size;
  }

  internText(text: string): LwesSymbol {
    let symbol = this.byText.get(text);
    if (symbol === undefined) {
      symbol = new LwesSymbol(this.byText.size, text);
      this.byText.set(text, symbol);
    }
    return symbol;
  }

  /** `offset` is the position of the length byte. */
  internBytes(bytes: Uint8Array, offset: number): LwesSymbol {
    const end = offset + 1 + bytes[offset];
    let hash = 0;
    for (let i = offset; i < end; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
    const slot = (hash ^ (hash >>> 15)) & (RECENT_SLOTS - 1);
    const cached = this.recent[slot];
    if (cached?.matchesBytes(bytes, offset)) return cached;
    const symbol = this.internText(readShortString(bytes, offset));
    if (!symbol.matchesBytes(bytes, offset)) symbol.bytes = Uint8Array.from(bytes.subarray(offset, end));
    this.recent[slot] = symbol;
    return symbol;
  }
}
