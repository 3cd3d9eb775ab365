export interface TrieOptions {
  /** The separator of topic segments. Well-formed and not empty. */
  readonly separator: string;
  /** The wildcard that matches exactly one topic segment. */
  readonly one: string;
  /** The wildcard that matches zero or more topic segments. */
  readonly many: string;
  readonly oneMatchesEmpty: boolean;
  /** Whether text that starts with `[` is a terminal. */
  readonly terminals: boolean;
  /** Counted in UTF-8, where a lone surrogate takes three bytes. */
  readonly maxAddressBytes: number;
  readonly maxAddressSegments: number;
}

/** The text is malformed or exceeds a limit, and the trie is unchanged. `src/address/syntax.ts` diagnoses the cause. */
export const REJECTED = -1;
/** The trie does not contain the pattern. */
export const ABSENT = 0;

/**
 * A set of topic patterns and terminal patterns. Each has a small positive id, which is reused after its removal.
 * Terminals that differ only in the case of A-Z are the same pattern.
 */
export interface Trie {
  /** Returns the id of the new or existing pattern, or `REJECTED`. */
  add(pattern: string): number;
  /** Returns the pattern's id, `ABSENT` or `REJECTED`. */
  find(pattern: string): number;
  /** Returns the same as `find`, and frees every node and segment that only `pattern` used. */
  remove(pattern: string): number;
  /** Returns the number of matching patterns, or `REJECTED`. */
  match(address: string): number;
  /**
   * Begins with the distinct ids found by the last `match`. The property is valid only until the next call on any trie.
   */
  readonly matches: Int32Array;
  /** Removes every pattern and frees its memory. */
  clear(): void;
  readonly nodeCount: number;
  /** The number of interned segments. It may differ between the engines. */
  readonly symbolCount: number;
}

export interface TrieKernel {
  create(options: TrieOptions): Trie;
  /**
   * A 32-bit hash with a random seed, so it differs between the engines. It may be cached for the last matched address.
   */
  readonly hash: (text: string) => number;
}
