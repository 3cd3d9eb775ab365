import { REJECTED, type Trie, type TrieKernel, type TrieOptions } from '../kernels/trie.js';

/** Keeps a trie in C++ alive. */
type TrieHandle = object;

/**
 * Each function operates on the trie at `resultBuffer[TRIE_INDEX]`, and stores its result in `resultBuffer[RESULT]`.
 */
export interface TrieAddon {
  resultBuffer: ArrayBuffer;
  create(options: TrieOptions): TrieHandle;
  add(pattern: string): void;
  find(pattern: string): void;
  remove(pattern: string): void;
  match(address: string): void;
  hash(text: string): void;
  copyMatches(target: Int32Array): void;
  clear(): void;
  countNodes(): void;
  countSymbols(): void;
}

// Indexes into `resultBuffer`.
const TRIE_INDEX = 0;
const RESULT = 1;
const HASH = 2;
const MATCHES = 3;

export function createTrieKernel(addon: TrieAddon): TrieKernel {
  const resultBuffer = new Int32Array(addon.resultBuffer);
  const sharedMatches = resultBuffer.subarray(MATCHES);
  // V8 emits a direct call into C++ only if the function is a constant, so the class is declared inside this closure.
  const { add, find, remove, match, hash } = addon;
  /** The text whose hash is in `resultBuffer[HASH]`. */
  let lastHashedText: string | undefined;

  class NativeTrie implements Trie {
    matches: Int32Array = sharedMatches;
    readonly handle: TrieHandle;
    private readonly trieIndex: number;
    /** Longer text is rejected before it is copied to C++. */
    private readonly maxLength: number;

    constructor(options: TrieOptions) {
      this.handle = addon.create(options);
      this.trieIndex = resultBuffer[RESULT];
      this.maxLength = options.maxAddressBytes;
    }

    get nodeCount(): number {
      return this.callAddon(addon.countNodes, undefined);
    }

    get symbolCount(): number {
      return this.callAddon(addon.countSymbols, undefined);
    }

    add(pattern: string): number {
      return pattern.length > this.maxLength ? REJECTED : this.callAddon(add, pattern);
    }

    find(pattern: string): number {
      return pattern.length > this.maxLength ? REJECTED : this.callAddon(find, pattern);
    }

    remove(pattern: string): number {
      return pattern.length > this.maxLength ? REJECTED : this.callAddon(remove, pattern);
    }

    match(address: string): number {
      if (address.length > this.maxLength) return REJECTED;
      resultBuffer[TRIE_INDEX] = this.trieIndex;
      match(address);
      lastHashedText = address;
      const count = resultBuffer[RESULT];
      if (count > sharedMatches.length || this.matches !== sharedMatches) this.fetchMatches(count);
      return count;
    }

    clear(): void {
      this.callAddon(addon.clear, undefined);
    }

    private fetchMatches(count: number): void {
      if (count <= sharedMatches.length) {
        this.matches = sharedMatches;
        return;
      }
      if (count > this.matches.length) this.matches = new Int32Array(count * 2);
      addon.copyMatches(this.matches);
    }

    private callAddon<T>(operation: (argument: T) => void, argument: T): number {
      resultBuffer[TRIE_INDEX] = this.trieIndex;
      operation(argument);
      return resultBuffer[RESULT];
    }
  }

  return {
    create: (options) => new NativeTrie(options),
    hash(text) {
      if (text !== lastHashedText) hash(text);
      lastHashedText = text;
      return resultBuffer[HASH];
    },
  };
}
