import {
  getLineTerminators,
  LINE_BREAK,
  lastLineEnd,
  lineEnd,
  lineStart,
  TEXT_END,
  TEXT_START,
  wordBoundary,
} from './anchors.js';
import { foldsUnicode, getCharSet, SHARP_S } from './case-folding.js';
import { readClass } from './character-class.js';
import { readEscape } from './escapes.js';
import { type Flags, Scanner } from './scanner.js';
import { ALL_CHARS, BMP_CHARS } from './sets.js';
import {
  alternation,
  chars,
  collectNodes,
  type Lookaround,
  lookaround,
  type PatternNode,
  repeat,
  sequence,
} from './tree.js';

const MAX_COUNT = 2 ** 31 - 1;
const MAX_DEPTH = 200;

const ZERO_WIDTH: Record<string, (flags: Flags) => PatternNode> = {
  '^': (flags) => (flags.has('m') ? lineStart(flags) : TEXT_START),
  $: (flags) => (flags.has('m') ? lineEnd(flags) : lastLineEnd(flags)),
  '\\A': () => TEXT_START,
  '\\G': () => TEXT_START,
  '\\z': () => TEXT_END,
  '\\Z': lastLineEnd,
  '\\b': (flags) => wordBoundary(flags, false),
  '\\B': (flags) => wordBoundary(flags, true),
};

const LOOKAROUNDS: [opening: string, direction: Lookaround['direction'], negated: boolean][] = [
  ['?=', 'ahead', false],
  ['?!', 'ahead', true],
  ['?<=', 'behind', false],
  ['?<!', 'behind', true],
];

/** Parses a `java.util.regex` pattern. Throws a `PatternRejection` unless the tree has exactly Java 17's semantics. */
export function parsePattern(pattern: string): PatternNode {
  return new Parser(pattern).readPattern();
}

class Parser {
  readonly #scanner: Scanner;
  readonly #groupNames = new Set<string>();
  /** Caches one node per anchor and flag set, so that the anchor's automata are built once. */
  readonly #anchors = new Map<string, PatternNode>();
  #depth = 0;

  constructor(pattern: string) {
    this.#scanner = new Scanner(pattern);
  }

  readPattern(): PatternNode {
    const tree = this.#readAlternation();
    if (!this.#scanner.isAtEnd) throw this.#scanner.createError('unmatched )');
    return tree;
  }

  #readAlternation(): PatternNode {
    const branches = [this.#readSequence()];
    while (this.#scanner.consume('|')) branches.push(this.#readSequence());
    return alternation(...branches);
  }

  #readSequence(): PatternNode {
    const scanner = this.#scanner;
    const items: PatternNode[] = [];
    for (
      scanner.skipIgnorable();
      !scanner.isAtEnd && !scanner.startsWith('|') && !scanner.startsWith(')');
      scanner.skipIgnorable()
    ) {
      const isUngrouped = !scanner.startsWith('(');
      const atom = this.#readAtom();
      if (atom) items.push(this.#readQuantifier(atom, isUngrouped));
    }
    return sequence(...items);
  }

  /** Returns `undefined` for a group that only sets flags. */
  #readAtom(): PatternNode | undefined {
    const scanner = this.#scanner;
    const { flags } = scanner;
    const next = scanner.peek();
    if (/^[?*+{]$/.test(next))
      throw scanner.createError(`${next} has nothing to repeat; write \\${next} for the character`);
    if (scanner.consume('(')) return this.#readGroup();
    if (scanner.consume('[')) return chars(readClass(scanner));
    if (scanner.consume('.')) return chars(flags.has('s') ? ALL_CHARS : getLineTerminators(flags).negate());
    if (scanner.consume('\\R')) return LINE_BREAK;

    const anchor = Object.keys(ZERO_WIDTH).find((text) => scanner.consume(text));
    if (anchor) {
      const key = anchor + [...flags].sort().join('');
      if (!this.#anchors.has(key)) this.#anchors.set(key, ZERO_WIDTH[anchor](flags));
      return this.#anchors.get(key);
    }

    const atom = scanner.consume('\\') ? readEscape(scanner) : scanner.readChar();
    if (typeof atom !== 'number') return chars(atom);
    if (atom >= 0xd800 && atom <= 0xdfff) throw scanner.createError('unpaired surrogate');
    // In Java, whether ß matches ẞ depends on the adjacent characters.
    if (atom === SHARP_S && foldsUnicode(flags)) throw scanner.createError('under (?iu), write ß as [ß] or [ßẞ]');
    return chars(getCharSet(atom, flags));
  }

  #readGroup(): PatternNode | undefined {
    const scanner = this.#scanner;
    const outerFlags = scanner.flags;
    if (scanner.startsWith('?>')) throw scanner.createError('an atomic group is not supported');
    const lookaroundSyntax = LOOKAROUNDS.find(([prefix]) => scanner.consume(prefix));
    if (!lookaroundSyntax && scanner.consume('?<')) {
      this.#readGroupName();
    } else if (!lookaroundSyntax && scanner.consume('?')) {
      this.#readFlags();
      if (scanner.consume(')')) return undefined;
      if (!scanner.consume(':')) throw scanner.createError('unknown flag or group type');
    }

    if (++this.#depth > MAX_DEPTH) throw scanner.createError(`groups are nested more than ${MAX_DEPTH} deep`);
    const body = this.#readAlternation();
    this.#depth--;
    if (lookaroundSyntax?.[1] === 'behind' && !isSupportedLookbehind(body)) {
      throw scanner.createError(
        'a lookbehind may contain only characters up to U+FFFF, | and bounded repeats of one character',
      );
    }
    if (!scanner.consume(')')) throw scanner.createError('unclosed group');
    scanner.flags = outerFlags;
    return lookaroundSyntax ? lookaround(lookaroundSyntax[1], lookaroundSyntax[2], body) : body;
  }

  #readGroupName(): void {
    const name = this.#scanner.readWhile(/^[A-Za-z0-9]$/);
    if (!/^[A-Za-z]/.test(name)) throw this.#scanner.createError('a group name must start with a letter');
    if (this.#groupNames.has(name)) throw this.#scanner.createError(`duplicate group name ${name}`);
    this.#groupNames.add(name);
    this.#scanner.expect('>');
  }

  #readFlags(): void {
    const scanner = this.#scanner;
    const readLetters = () => scanner.readWhile(/^[idmsuxU]$/).replaceAll('U', 'Uu');
    const flags = new Set([...scanner.flags, ...readLetters()]);
    if (scanner.consume('-')) for (const letter of readLetters()) flags.delete(letter);
    scanner.flags = flags;
  }

  #readQuantifier(body: PatternNode, isUngrouped: boolean): PatternNode {
    const scanner = this.#scanner;
    scanner.skipIgnorable();
    const counts = this.#readCounts();
    if (!counts) return body;
    const [min, max] = counts;

    // Java is inconsistent about backtracking into the \r\n of a repeated \R.
    if (collectNodes(body).has(LINE_BREAK)) throw scanner.createError('\\R cannot be repeated; use \\v');
    // Java stops repeating after an empty iteration, even below the minimum count.
    if (min > 1 && hasLookaround(body) && canBeEmpty(body)) {
      throw scanner.createError('a group that can match by an anchor or lookaround alone cannot have a minimum count');
    }

    scanner.skipIgnorable();
    if (scanner.consume('?') || !scanner.startsWith('+')) return repeat(body, min, max);
    if (!isUngrouped || body.type !== 'chars')
      throw scanner.createError('only a character or class can be repeated possessively');
    scanner.readChar();
    const maximalRun = sequence(repeat(body, min, max), lookaround('ahead', true, body));
    return max === Infinity ? maximalRun : alternation(repeat(body, max, max), maximalRun);
  }

  #readCounts(): [min: number, max: number] | undefined {
    const scanner = this.#scanner;
    if (scanner.consume('?')) return [0, 1];
    if (scanner.consume('*')) return [0, Infinity];
    if (scanner.consume('+')) return [1, Infinity];
    if (!scanner.consume('{')) return undefined;

    const readCount = () => {
      const count = Number.parseInt(scanner.readWhile(/^\d$/), 10);
      if (!(count <= MAX_COUNT)) throw scanner.createError('expected a count, as in {2}, {2,} or {2,5}');
      return count;
    };
    const min = readCount();
    const max = !scanner.consume(',') ? min : scanner.startsWith('}') ? Infinity : readCount();
    if (max < min) throw scanner.createError(`the minimum count ${min} exceeds the maximum count ${max}`);
    scanner.expect('}');
    return [min, max];
  }
}

const hasLookaround = (tree: PatternNode) => [...collectNodes(tree)].some((node) => node.type === 'lookaround');

function canBeEmpty(tree: PatternNode): boolean {
  if (tree.type === 'sequence') return tree.items.every(canBeEmpty);
  if (tree.type === 'alternation') return tree.items.some(canBeEmpty);
  if (tree.type === 'repeat') return tree.min === 0 || canBeEmpty(tree.body);
  return tree.type !== 'chars';
}

/** Java measures a lookbehind in UTF-16 code units, which is correct only for these nodes. */
function isSupportedLookbehind(tree: PatternNode): boolean {
  if (tree.type === 'chars') return tree.set.isSubsetOf(BMP_CHARS);
  if (tree.type === 'repeat')
    return tree.max < Infinity && tree.body.type === 'chars' && isSupportedLookbehind(tree.body);
  return 'items' in tree && tree.items.every(isSupportedLookbehind);
}
