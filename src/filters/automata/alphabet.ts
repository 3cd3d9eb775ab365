import { type CharSet, MAX_CODE_POINT } from '../java/char-set.js';
import { collectNodes, type PatternNode } from '../java/tree.js';
import type { SymbolRange } from './utf8-table.js';

/** Partitions the characters into the equivalence classes of a pattern, so that automata use a small set of symbols. */
export class Alphabet {
  readonly size: number;
  /** Ascending. No set of the pattern begins or ends inside a range. */
  readonly ranges: SymbolRange[];
  readonly #symbolsBySet = new Map<CharSet, number[]>();

  constructor(...trees: PatternNode[]) {
    const nodes = new Set<PatternNode>();
    for (const tree of trees) collectNodes(tree, nodes);
    const sets = new Set([...nodes].flatMap((node) => (node.type === 'chars' ? [node.set] : [])));
    const boundaries = new Set([0, MAX_CODE_POINT + 1]);
    for (const set of sets) for (const { min, max } of set.ranges) boundaries.add(min).add(max + 1);
    const starts = [...boundaries].sort((a, b) => a - b);
    const indexByStart = new Map(starts.map((start, index) => [start, index]));
    this.ranges = starts.slice(0, -1).map((start) => ({ start, symbol: 0 }));
    const getCoveredRanges = (set: CharSet): SymbolRange[] =>
      set.ranges.flatMap(({ min, max }) => this.ranges.slice(indexByStart.get(min), indexByStart.get(max + 1)));

    // Each set splits every class that it overlaps. The classes that remain are then numbered from 0.
    let lastSymbol = 0;
    for (const set of sets) renumberSymbols(getCoveredRanges(set), () => ++lastSymbol);
    let size = 0;
    renumberSymbols(this.ranges, () => size++);
    this.size = size;
    for (const set of sets)
      this.#symbolsBySet.set(set, [...new Set(getCoveredRanges(set).map(({ symbol }) => symbol))]);
  }

  /** `set` must be part of the pattern. */
  getSymbols(set: CharSet): number[] {
    return this.#symbolsBySet.get(set) as number[];
  }
}

/** Replaces each distinct symbol in `ranges` with a result of `createSymbol`. */
function renumberSymbols(ranges: SymbolRange[], createSymbol: () => number): void {
  const replacements = new Map<number, number>();
  for (const range of ranges) range.symbol = replacements.getOrInsertComputed(range.symbol, createSymbol);
}
