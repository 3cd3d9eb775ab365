// Caches the keys of CBOR maps with their encodings, which are compared and copied four bytes at a time.
import type { ByteSink } from './byte-sink.js';

const SLOT_BITS = 11;
export const KEY_SLOT_COUNT = 1 << SLOT_BITS;
/** The maximum size of a cached encoding, including its head. */
export const MAX_KEY_BYTES = 64;
const SLOT_WORD_COUNT = MAX_KEY_BYTES / 4;

/** Returns the last four of `size` bytes at `offset`, or all of them if there are fewer. `size` is at least 1. */
function readLastWord(view: DataView, offset: number, size: number): number {
  if (size >= 4) return view.getInt32(offset + size - 4, true);
  return view.getUint8(offset) | (view.getUint8(offset + (size >> 1)) << 8) | (view.getUint8(offset + size - 1) << 16);
}

/** A direct-mapped cache from an encoding to its key. A cached key needs no allocation, and V8 has interned it. */
export class DecodedKeyCache {
  readonly keys = new Array<string>(KEY_SLOT_COUNT).fill('');
  /** For each slot, the leading words of the encoding and then its last word. */
  private readonly words = new Int32Array(KEY_SLOT_COUNT * SLOT_WORD_COUNT);

  /** Returns the slot of the text item of `size` bytes at `offset`, or the slot's complement if it holds another. */
  findSlot(view: DataView, offset: number, size: number): number {
    const { words } = this;
    const lastWord = readLastWord(view, offset, size);
    const leadingWordCount = (size - 1) >> 2;
    let hash = lastWord;
    for (let index = 0; index < leadingWordCount; index++)
      hash = (Math.imul(hash, 0x01000193) + view.getInt32(offset + 4 * index, true)) | 0;
    const slot = Math.imul(hash, 0x9e3779b1) >>> (32 - SLOT_BITS);
    const base = slot * SLOT_WORD_COUNT;
    // The first word contains the head, so encodings of different sizes differ in it.
    let difference = words[base + leadingWordCount] ^ lastWord;
    for (let index = 0; index < leadingWordCount; index++)
      difference |= words[base + index] ^ view.getInt32(offset + 4 * index, true);
    return difference === 0 ? slot : ~slot;
  }

  set(slot: number, key: string, view: DataView, offset: number, size: number): void {
    const base = slot * SLOT_WORD_COUNT;
    const leadingWordCount = (size - 1) >> 2;
    for (let index = 0; index < leadingWordCount; index++)
      this.words[base + index] = view.getInt32(offset + 4 * index, true);
    this.words[base + leadingWordCount] = readLastWord(view, offset, size);
    this.keys[slot] = key;
  }
}

/** Returns the slot of `key` in an `EncodedKeyCache`, given the slot of the key that was written before it. */
export const getNextKeySlot = (previousSlot: number, key: string): number =>
  (previousSlot * 157 + key.length + 1) & (KEY_SLOT_COUNT - 1);

/** The encoding of the latest key in each slot. Consecutive values usually have the same keys in the same order. */
export class EncodedKeyCache {
  private readonly keys = new Array<string>(KEY_SLOT_COUNT).fill('');
  /** 0 for an empty slot. */
  private readonly sizes = new Uint8Array(KEY_SLOT_COUNT);
  private readonly words = new Int32Array(KEY_SLOT_COUNT * SLOT_WORD_COUNT);

  /** Appends the encoding of `key` if it is in `slot`, and returns whether it is. */
  append(sink: ByteSink, key: string, slot: number): boolean {
    const size = this.sizes[slot];
    if (size === 0 || this.keys[slot] !== key) return false;
    sink.reserve(MAX_KEY_BYTES);
    const { view, length: start } = sink;
    const { words } = this;
    for (let offset = 0, index = slot * SLOT_WORD_COUNT; offset < size; offset += 4)
      view.setInt32(start + offset, words[index++], true);
    sink.length = start + size;
    return true;
  }

  /** Caches the encoding of `key`, which `sink` holds from `start` to its end. */
  set(sink: ByteSink, key: string, slot: number, start: number): void {
    const size = sink.length - start;
    if (size > MAX_KEY_BYTES) return;
    sink.reserve(3);
    for (let offset = 0, index = slot * SLOT_WORD_COUNT; offset < size; offset += 4)
      this.words[index++] = sink.view.getInt32(start + offset, true);
    this.keys[slot] = key;
    this.sizes[slot] = size;
  }
}
