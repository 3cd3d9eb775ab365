import { RE2Set } from 're2js';
import { parsePattern } from '../java/parser.js';
import { getExpandedSize, type PatternNode, PatternRejection } from '../java/tree.js';
import { splitBranches } from './branches.js';

/** A pattern matched by re2js. `sizeBytes` estimates its peak memory use. */
export interface LinearMatcher {
  matches(text: string): boolean;
  sizeBytes: number;
}

const MAX_EXPANDED_SIZE = 20_000;
/** re2js rejects larger repeat counts, including the product of nested counts. */
const MAX_REPEAT_COUNT = 1000;
const STATE_CACHE_BYTES = 256 * 1024;
const BYTES_PER_CHAR = 400;

/** Throws a `PatternRejection` if re2js cannot reproduce Java's semantics for `pattern`. */
export function createLinearMatcher(pattern: string): LinearMatcher {
  const tree = parsePattern(pattern);
  const size = getExpandedSize(tree);
  if (size > MAX_EXPANDED_SIZE)
    throw new PatternRejection(
      `it has ${size} characters with its repeats expanded; the maximum is ${MAX_EXPANDED_SIZE}`,
    );

  // All parts run in one pass. A branch matches if the result of each of its parts equals `mustMatch`.
  const set = new RE2Set(RE2Set.ANCHOR_BOTH, 0, STATE_CACHE_BYTES);
  const branches = splitBranches(tree).map((conditions) =>
    conditions.map(({ tree: part, mustMatch }) => ({ index: set.add(formatRe2(part, true)), mustMatch })),
  );
  set.compile();
  return {
    sizeBytes: STATE_CACHE_BYTES + size * BYTES_PER_CHAR,
    matches(text) {
      const matched = set.match(text);
      return branches.some((parts) => parts.every(({ index, mustMatch }) => matched.includes(index) === mustMatch));
    },
  };
}

/**
 * Writes each class as explicit ranges, so that RE2's class definitions never apply. `isLast` is true if nothing can
 * follow the node.
 */
function formatRe2(tree: PatternNode, isLast: boolean): string {
  switch (tree.type) {
    case 'chars': {
      const formatCodePoint = (char: number) => `\\x{${char.toString(16)}}`;
      const members = tree.set.ranges.map(({ min, max }) => `${formatCodePoint(min)}-${formatCodePoint(max)}`);
      return tree.set.isEmpty ? '[^\\x{0}-\\x{10ffff}]' : `[${members.join('')}]`;
    }
    case 'sequence':
      return tree.items.map((item, index) => formatRe2(item, isLast && index === tree.items.length - 1)).join('');
    case 'alternation':
      return `(?:${tree.items.map((item) => formatRe2(item, isLast)).join('|')})`;
    case 'repeat':
      return formatRepeat(
        `(?:${formatRe2(tree.body, isLast && tree.max <= 1)})`,
        tree.min,
        tree.max,
        getExpandedSize(tree.body),
      );
    case 'anchor':
      if (tree.kind === 'start') return '\\A';
      if (tree.kind === 'end' || (tree.kind === 'lineEnd' && isLast)) return '\\z';
  }
  throw new PatternRejection(
    'it is too large for a table, and without one it cannot use \\b, \\B, a possessive repeat, a lookbehind, ^ under (?m), ' +
      'a lookahead that does not come first or a $ that does not come last',
  );
}

function formatRepeat(group: string, min: number, max: number, groupSize: number): string {
  const maxChunkCount = Math.max(1, Math.floor(MAX_REPEAT_COUNT / groupSize));
  const formatChunks = (count: number, quantifier: (count: number) => string) =>
    (group + quantifier(maxChunkCount)).repeat(Math.floor(count / maxChunkCount)) +
    (count % maxChunkCount ? group + quantifier(count % maxChunkCount) : '');
  const optional = max === Infinity ? `${group}*` : formatChunks(max - min, (count) => `{0,${count}}`);
  return formatChunks(min, (count) => `{${count}}`) + optional;
}
