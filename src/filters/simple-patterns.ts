import { DEAD, type Dfa, START } from '../engine/kernels/dfa.js';
import { buildSmallTable } from './automata/small-table.js';
import { parsePattern } from './java/parser.js';

/** Text with no operator but `|`, in which a backslash only comes before ASCII punctuation. */
const LITERALS = /^(?:[^\\^$.?*+()[{\p{Cs}]|\\[ -/:-@[-`{-~])*$/u;
/** Syntax that loads Unicode tables. An empty quotation could hide a flag. */
const UNICODE_SYNTAX = /\\[pPbB]|\(\?[a-zA-Z-]*[uU]|\\Q\\E/;
const MAX_PATTERN_LENGTH = 256;

/**
 * Compiles a pattern if that takes at most a few milliseconds, and otherwise returns `undefined`. May throw a
 * `PatternRejection`.
 */
export function buildSimpleTable(pattern: string): Dfa | undefined {
  if (pattern.length > MAX_PATTERN_LENGTH) return undefined;
  if (!LITERALS.test(pattern)) return UNICODE_SYNTAX.test(pattern) ? undefined : buildSmallTable(parsePattern(pattern));
  const literals = [''];
  for (const [token] of pattern.matchAll(/\\?./gs)) {
    if (token === '|') literals.push('');
    else literals[literals.length - 1] += token[token.length - 1];
  }
  return buildLiteralTable(literals.map((literal) => Buffer.from(literal)));
}

function buildLiteralTable(literals: Buffer[]): Dfa {
  const classes = new Uint8Array(256);
  const bytes = Buffer.concat(literals);
  let classCount = 1;
  for (const byte of bytes) classes[byte] ||= classCount++;

  const accepting = new Uint8Array(START + 1 + bytes.length);
  const next = new Uint16Array(accepting.length * classCount);
  let lastState = START;
  for (const literal of literals) {
    let state = START;
    for (const byte of literal) {
      const index = state * classCount + classes[byte];
      if (next[index] === DEAD) next[index] = ++lastState;
      state = next[index];
    }
    accepting[state] = 1;
  }
  return { classes, classCount, next, accepting };
}
