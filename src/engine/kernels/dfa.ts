/**
 * A pattern compiled to a transition table, which both engines run over valid UTF-8 bytes, beginning at `START`:
 * `state = next[state * classCount + classes[byte]]`. The text matches if the final state is accepting.
 */
export interface Dfa {
  /** Maps each of the 256 byte values to its equivalence class. */
  readonly classes: Uint8Array;
  readonly classCount: number;
  readonly next: Uint16Array;
  /** Indexed by state: 1 if the state is accepting. */
  readonly accepting: Uint8Array;
}

/** The non-accepting sink state. */
export const DEAD = 0;
export const START = 1;
