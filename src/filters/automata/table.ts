import { DEAD, type Dfa, START } from '../../engine/kernels/dfa.js';
import { ANY_TEXT } from '../java/anchors.js';
import { parsePattern } from '../java/parser.js';
import { getExpandedSize, type PatternNode } from '../java/tree.js';
import { Alphabet } from './alphabet.js';
import { Determinizer, type State } from './determinizer.js';
import { relaxPattern } from './prefilter.js';
import { TooManyNodesError } from './refa.js';
import { buildUtf8Table, type SymbolState } from './utf8-table.js';

/** 2 MiB of table. */
const MAX_TABLE_ENTRIES = 2 ** 20;
/** The maximum expanded size per allowed state. Above 1 because alternatives often share states. */
const CHARS_PER_STATE = 4;

/**
 * Compiles a Java pattern. Returns `undefined` if the DFA exceeds `maxStates` or `MAX_TABLE_ENTRIES`. Throws a
 * `PatternRejection` for an invalid or unsupported pattern.
 */
export const buildTable = (pattern: string, maxStates: number): Dfa | undefined =>
  compileTree(parsePattern(pattern), maxStates);

/** Compiles a DFA that accepts every text that matches `pattern`, and possibly others. */
export const buildPrefilter = (pattern: string, maxStates: number): Dfa | undefined =>
  compileTree(relaxPattern(parsePattern(pattern)), maxStates);

function compileTree(tree: PatternNode, maxStates: number): Dfa | undefined {
  if (getExpandedSize(tree) > maxStates * CHARS_PER_STATE) return undefined;
  const alphabet = new Alphabet(tree, ANY_TEXT);
  try {
    const { start } = new Determinizer(tree, alphabet, maxStates);
    return buildUtf8Table(alphabet.ranges, numberStates(start), { maxEntries: MAX_TABLE_ENTRIES });
  } catch (error) {
    if (error instanceof TooManyNodesError) return undefined;
    throw error;
  }
}

function numberStates(start: State): SymbolState[] {
  const numbers = new Map<State | undefined, number>([
    [undefined, DEAD],
    [start, START],
  ]);
  const getStateNumber = (state: State | undefined) => {
    if (!numbers.has(state)) numbers.set(state, numbers.size);
    return numbers.get(state) as number;
  };
  const states: SymbolState[] = [];
  for (const state of numbers.keys()) {
    states.push({
      isAccepting: state?.isAccepting ?? false,
      next: state ? state.next.map(getStateNumber) : start.next.map(() => DEAD),
    });
  }
  return states;
}
