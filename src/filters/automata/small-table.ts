// Compiles a small pattern by subset construction. Every stage has a fixed work limit and loads no library, so it can run
// on the event loop.

import { DEAD, type Dfa } from '../../engine/kernels/dfa.js';
import { getExpandedSize, type PatternNode } from '../java/tree.js';
import { Alphabet } from './alphabet.js';
import { splitBranches } from './branches.js';
import { buildUtf8Table, type SymbolState } from './utf8-table.js';

const MAX_EXPANDED_SIZE = 512;
const MAX_NON_ASCII_RANGES = 48;
const MAX_STATES = 256;
/** Visits to NFA nodes, and transitions that are added. */
const MAX_SUBSET_STEPS = 40_000;
const MAX_UTF8_STEPS = 150_000;

/** Consumes one of `symbols` and continues at `targets`. Without `symbols`, it consumes nothing. */
interface NfaNode {
  symbols?: number[];
  targets: number[];
}

class Nfa {
  readonly nodes: NfaNode[] = [];
  /** Whether the pattern has a lookaround or an anchor that was left out. */
  isIncomplete = false;
  stepCount = 0;

  constructor(readonly alphabet: Alphabet) {}

  addNode(targets: number[], symbols?: number[]): number {
    return this.nodes.push({ symbols, targets }) - 1;
  }

  /** Returns the node that matches `tree` and continues at `next`. `isLast` is true if nothing can follow `tree`. */
  addTree(tree: PatternNode, next: number, isLast: boolean): number {
    if (++this.stepCount > MAX_SUBSET_STEPS) return next;
    switch (tree.type) {
      case 'chars':
        return this.addNode([next], this.alphabet.getSymbols(tree.set));
      case 'sequence':
        return tree.items.reduceRight(
          (following, item, index) => this.addTree(item, following, isLast && index === tree.items.length - 1),
          next,
        );
      case 'alternation':
        return this.addNode(tree.items.map((item) => this.addTree(item, next, isLast)));
      case 'repeat': {
        let start = next;
        if (tree.max === Infinity) {
          start = this.addNode([next]);
          this.nodes[start].targets.push(this.addTree(tree.body, start, false));
        } else {
          for (let count = tree.min; count < tree.max; count++)
            start = this.addNode([next, this.addTree(tree.body, start, false)]);
        }
        for (let count = 0; count < tree.min; count++) start = this.addTree(tree.body, start, false);
        return start;
      }
      default:
        // A match spans the whole text, so a final `$` or `\z` always holds.
        this.isIncomplete ||= !(isLast && tree.type === 'anchor' && (tree.kind === 'end' || tree.kind === 'lineEnd'));
        return next;
    }
  }

  /** Returns, in ascending order, the consuming and final nodes that `starts` reach without consuming a symbol. */
  computeClosure(starts: number[]): number[] {
    const reached = new Set(starts);
    const closure: number[] = [];
    for (const index of reached) {
      const { symbols, targets } = this.nodes[index];
      this.stepCount += targets.length;
      if (symbols || targets.length === 0) closure.push(index);
      else for (const target of targets) reached.add(target);
    }
    return closure.sort((a, b) => a - b);
  }
}

/** Returns `undefined` if the DFA exceeds `MAX_STATES` or `MAX_SUBSET_STEPS`. */
function determinize(
  nfa: Nfa,
  starts: number[],
  isAccepting: (subset: number[]) => boolean,
): SymbolState[] | undefined {
  const subsets: number[][] = [[]];
  const stateByKey = new Map([['', DEAD]]);
  const getState = (targets: number[]): number => {
    const subset = nfa.computeClosure(targets);
    return stateByKey.getOrInsertComputed(subset.join(), () => subsets.push(subset) - 1);
  };
  getState(starts);

  const states: SymbolState[] = [];
  for (const subset of subsets) {
    const targetsBySymbol = new Map<number, number[]>();
    for (const index of subset) {
      const { symbols = [], targets } = nfa.nodes[index];
      nfa.stepCount += symbols.length;
      for (const symbol of symbols) targetsBySymbol.getOrInsertComputed(symbol, () => []).push(targets[0]);
    }
    const next = new Array<number>(nfa.alphabet.size).fill(DEAD);
    const stateByTargets = new Map<string, number>();
    for (const [symbol, targets] of targetsBySymbol) {
      next[symbol] = stateByTargets.getOrInsertComputed(targets.join(), () => getState(targets));
      if (nfa.stepCount > MAX_SUBSET_STEPS || subsets.length > MAX_STATES) return undefined;
    }
    states.push({ isAccepting: isAccepting(subset), next });
  }
  return states;
}

/**
 * Returns `undefined` if `tree` exceeds a limit, or has a lookaround or an anchor other than a leading `^` or lookahead
 * and a final `$`.
 */
export function buildSmallTable(tree: PatternNode): Dfa | undefined {
  if (getExpandedSize(tree) > MAX_EXPANDED_SIZE) return undefined;
  const branches = splitBranches(tree);
  const alphabet = new Alphabet(...branches.flat().map((condition) => condition.tree));
  if (alphabet.ranges.filter(({ start }) => start > 0x7f).length > MAX_NON_ASCII_RANGES) return undefined;

  // All conditions run in one NFA, each with its own final node.
  const nfa = new Nfa(alphabet);
  const starts: number[] = [];
  const finals = branches.map((conditions) =>
    conditions.map((condition) => {
      const node = nfa.addNode([]);
      starts.push(nfa.addTree(condition.tree, node, true));
      return { node, mustMatch: condition.mustMatch };
    }),
  );
  if (nfa.isIncomplete || nfa.stepCount > MAX_SUBSET_STEPS) return undefined;
  const states = determinize(nfa, starts, (subset) => {
    const reached = new Set(subset);
    return finals.some((branch) => branch.every(({ node, mustMatch }) => reached.has(node) === mustMatch));
  });
  return states && buildUtf8Table(alphabet.ranges, states, { maxSteps: MAX_UTF8_STEPS });
}
