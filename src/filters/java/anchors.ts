import type { CharSet } from './char-set.js';
import { letterOrDigit, unicodeWord } from './properties.js';
import type { Flags } from './scanner.js';
import { ALL_CHARS, BMP_CHARS, createRange, LINE_TERMINATORS, VERTICAL_SPACE } from './sets.js';
import { type Anchor, alternation, chars, lookaround, type PatternNode, repeat, sequence } from './tree.js';
import { getCategories } from './unicode.js';

const lookahead = (body: PatternNode) => lookaround('ahead', false, body);
const negativeLookahead = (body: PatternNode) => lookaround('ahead', true, body);
const lookbehind = (body: PatternNode) => lookaround('behind', false, body);
const negativeLookbehind = (body: PatternNode) => lookaround('behind', true, body);
const anchor = (kind: Anchor['kind'], body: PatternNode): Anchor => ({ type: 'anchor', kind, body });

const ANY = chars(ALL_CHARS);
export const ANY_TEXT = repeat(ANY, 0, Infinity);
const CR = chars(createRange(0x0d));
const LF = chars(createRange(0x0a));
const OUTSIDE_CRLF = alternation(negativeLookbehind(CR), negativeLookahead(LF));

export const TEXT_START = anchor('start', negativeLookbehind(ANY));
export const TEXT_END = anchor('end', negativeLookahead(ANY));
export const LINE_BREAK = alternation(sequence(CR, LF), chars(VERTICAL_SPACE));

export const getLineTerminators = (flags: Flags): CharSet => (flags.has('d') ? LF.set : LINE_TERMINATORS);
const outsideTerminator = (flags: Flags) => (flags.has('d') ? sequence() : OUTSIDE_CRLF);

/** `^` under `(?m)`, which never matches at the end of the text. */
export function lineStart(flags: Flags): Anchor {
  const atStart = negativeLookbehind(chars(getLineTerminators(flags).negate()));
  return anchor('other', sequence(atStart, outsideTerminator(flags), lookahead(ANY)));
}

/** `$` under `(?m)`. */
export function lineEnd(flags: Flags): Anchor {
  return anchor(
    'lineEnd',
    sequence(negativeLookahead(chars(getLineTerminators(flags).negate())), outsideTerminator(flags)),
  );
}

/** `$` and `\Z`: the end, or before a terminator that is last in the text. */
export function lastLineEnd(flags: Flags): Anchor {
  const terminator = flags.has('d') ? LF : alternation(sequence(CR, LF), chars(LINE_TERMINATORS));
  return anchor('lineEnd', sequence(lookahead(sequence(repeat(terminator, 0, 1), TEXT_END)), outsideTerminator(flags)));
}

/** `\b`, or `\B` if `negated`. A combining mark belongs to the word of its base letter or digit. */
export function wordBoundary(flags: Flags, negated: boolean): Anchor {
  const word = flags.has('U') ? unicodeWord() : letterOrDigit().union(createRange(0x5f));
  const marks = getCategories('Mn').without(word);
  // Java scans for the base character by UTF-16 code unit, so it stops at any supplementary character.
  const baseCharacter = chars(letterOrDigit().intersect(BMP_CHARS));
  const baseWithMarks = (count: number) =>
    sequence(baseCharacter, repeat(chars(marks.intersect(BMP_CHARS)), count, Infinity));

  const left = alternation(chars(word), baseWithMarks(1));
  const wordOnRight = alternation(
    lookahead(chars(word)),
    sequence(lookbehind(baseWithMarks(0)), lookahead(chars(marks))),
  );
  const otherOnRight = negativeLookahead(wordOnRight);
  const [afterWord, afterOther] = negated ? [wordOnRight, otherOnRight] : [otherOnRight, wordOnRight];
  return anchor(
    'other',
    alternation(sequence(lookbehind(left), afterWord), sequence(negativeLookbehind(left), afterOther)),
  );
}
