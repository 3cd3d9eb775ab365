import { DEAD, type Dfa } from '../../engine/kernels/dfa.js';

/** Maps the code points from `start` up to the next range's `start` to `symbol`. */
export interface SymbolRange {
  start: number;
  symbol: number;
}

/** A state of an automaton over symbols, numbered as in a `Dfa`. */
export interface SymbolState {
  isAccepting: boolean;
  next: number[];
}

/** A transition of the UTF-8 decoder: a symbol (0 and above), `INVALID`, or another node (-2 and below). */
type Transition = number;
const INVALID: Transition = -1;
const encodeNodeTransition = (node: number): Transition => -2 - node;
const decodeNodeTransition = (transition: Transition) => -2 - transition;

const MAX_STATES = 0xffff;
/** Indexed by the number of continuation bytes: the lead byte's marker and the range of code points. */
const UTF8_FORMS = [
  { marker: 0x00, min: 0, max: 0x7f },
  { marker: 0xc0, min: 0x80, max: 0x7ff },
  { marker: 0xe0, min: 0x800, max: 0xffff },
  { marker: 0xf0, min: 0x10000, max: 0x10ffff },
];

/**
 * Converts a DFA over symbols to a DFA over UTF-8 bytes. Returns `undefined` if the table exceeds `maxEntries`, or if
 * building it would resolve more than `maxSteps` transitions.
 */
export function buildUtf8Table(
  ranges: SymbolRange[],
  states: SymbolState[],
  { maxEntries = Infinity, maxSteps = Infinity },
): Dfa | undefined {
  const { classes, classCount, nodes } = buildByteClasses(buildDecoder(ranges));
  if (states.length * nodes.length * classCount > maxSteps) return undefined;
  const maxRows = Math.min(MAX_STATES, maxEntries / classCount);
  const table = new RowTable(states.map(() => []));

  for (const [index, state] of states.entries()) {
    const nodeRows: number[] = [];
    const resolveTransition = (transition: Transition) =>
      transition >= 0
        ? state.next[transition]
        : transition === INVALID
          ? DEAD
          : nodeRows[decodeNodeTransition(transition)];
    for (const node of nodes.slice(0, -1)) {
      const row = node.map(resolveTransition);
      nodeRows.push(row.every((target) => target === DEAD) ? DEAD : table.intern(row));
    }
    table.rows[index] = nodes[nodes.length - 1].map(resolveTransition);
    if (table.rows.length > maxRows) return undefined;
  }

  const next = new Uint16Array(table.rows.length * classCount);
  for (const [index, row] of table.rows.entries()) next.set(row, index * classCount);
  const accepting = Uint8Array.from(table.rows, (_, index) => (states[index]?.isAccepting ? 1 : 0));
  return { classes, classCount, next, accepting };
}

/** A list in which equal rows are stored once. */
class RowTable {
  readonly rows: number[][];
  readonly #indexes = new Map<string, number>();

  constructor(reserved: number[][] = []) {
    this.rows = reserved;
  }

  intern(row: number[]): number {
    const key = row.join();
    let index = this.#indexes.get(key);
    if (index === undefined) {
      index = this.rows.push(row) - 1;
      this.#indexes.set(key, index);
    }
    return index;
  }
}

/**
 * Builds a graph that maps the bytes of one character to its symbol. Nodes are in reverse topological order, with the
 * root last.
 */
function buildDecoder(ranges: SymbolRange[]): Transition[][] {
  const nodes = new RowTable();
  const uniformTransitions = new Map<string, Transition>();
  let rangeIndex = 0;

  // Called in ascending code point order, so `rangeIndex` only increases.
  function buildTransition(first: number, remainingBytes: number, form: (typeof UTF8_FORMS)[number]): Transition {
    const last = first + 64 ** remainingBytes - 1;
    if (last < form.min || first > form.max) return INVALID;
    while (ranges[rangeIndex + 1]?.start <= first) rangeIndex++;
    if (remainingBytes === 0) return ranges[rangeIndex].symbol;

    const isMixed = first < form.min || last > form.max || ranges[rangeIndex + 1]?.start <= last;
    const key = `${ranges[rangeIndex].symbol} ${remainingBytes}`;
    const cached = isMixed ? undefined : uniformTransitions.get(key);
    if (cached !== undefined) return cached;

    const node = new Array<Transition>(256).fill(INVALID);
    for (let bits = 0; bits < 64; bits++) {
      node[0x80 + bits] = buildTransition(first + bits * 64 ** (remainingBytes - 1), remainingBytes - 1, form);
    }
    const transition = encodeNodeTransition(nodes.intern(node));
    if (!isMixed) uniformTransitions.set(key, transition);
    return transition;
  }

  const root = new Array<Transition>(256).fill(INVALID);
  for (const [remainingBytes, form] of UTF8_FORMS.entries()) {
    for (let bits = 0; bits * 64 ** remainingBytes <= form.max; bits++) {
      root[form.marker + bits] = buildTransition(bits * 64 ** remainingBytes, remainingBytes, form);
    }
  }
  return [...nodes.rows, root];
}

/** Merges the bytes that have identical transitions in every node into one class. */
function buildByteClasses(byteNodes: Transition[][]): {
  classes: Uint8Array;
  classCount: number;
  nodes: Transition[][];
} {
  const columns = new RowTable();
  const classes = Uint8Array.from({ length: 256 }, (_, byte) => columns.intern(byteNodes.map((node) => node[byte])));
  const nodes = byteNodes.map((_, node) => columns.rows.map((column) => column[node]));
  return { classes, classCount: columns.rows.length, nodes };
}
