import { CharSet } from './char-set.js';
import type { Flags } from './scanner.js';
import { createRange } from './sets.js';
import { getBinaryProperty, getCategories } from './unicode.js';

/** A letter, its single-character upper case, and the lower case of that. Java compares the `folded` values. */
interface CaseMapping {
  letter: number;
  upper: number;
  folded: number;
}

const DOTTED_CAPITAL_I = 0x130;
export const SHARP_S = 0xdf;
let caseMappings: Map<number, CaseMapping> | undefined;

function buildCaseMappings(): Map<number, CaseMapping> {
  const unassigned = getCategories('Cn');
  const convert = (letter: number, method: 'toUpperCase' | 'toLowerCase') => {
    const [first, ...rest] = Array.from(
      String.fromCodePoint(letter)[method](),
      (text) => text.codePointAt(0) as number,
    );
    return rest.length > 0 || unassigned.has(first) ? undefined : first;
  };
  // A Greek letter with iota subscript has a two-letter upper case, so Java uses its title case.
  const titles = new Map([...getCategories('Lt')].map((title) => [convert(title, 'toLowerCase'), title]));
  const mappings = new Map<number, CaseMapping>();
  for (const letter of getBinaryProperty('Changes_When_Casemapped')) {
    const upper = convert(letter, 'toUpperCase') ?? titles.get(letter) ?? letter;
    const folded = upper === DOTTED_CAPITAL_I ? 0x69 : (convert(upper, 'toLowerCase') ?? upper);
    mappings.set(letter, { letter, upper, folded });
  }
  return mappings;
}

function getCaseMappings(): Map<number, CaseMapping> {
  caseMappings ??= buildCaseMappings();
  return caseMappings;
}

function selectLetters(predicate: (mapping: CaseMapping) => boolean): CharSet {
  const mappings = [...getCaseMappings().values()].filter(predicate);
  return new CharSet(mappings.map(({ letter }) => ({ min: letter, max: letter })));
}

export const foldsUnicode = (flags: Flags) => flags.has('i') && flags.has('u');

/** Returns the characters that the literal `char` matches under `flags`. */
export function getCharSet(char: number, flags: Flags): CharSet {
  if (!foldsUnicode(flags)) return getRangeSet(char, char, flags);
  const mapping = getCaseMappings().get(char);
  if (!mapping || mapping.upper === mapping.folded) return createRange(char);
  return selectLetters(({ folded }) => folded === mapping.folded);
}

/** Returns the characters that the class range `min-max` matches under `flags`. */
export function getRangeSet(min: number, max: number, flags: Flags): CharSet {
  const set = createRange(min, max);
  if (!flags.has('i')) return set;
  if (flags.has('u')) return set.union(selectLetters(({ upper, folded }) => set.has(upper) || set.has(folded)));
  const shiftRanges = (letters: CharSet, delta: number) =>
    new CharSet(set.intersect(letters).ranges.map((part) => ({ min: part.min + delta, max: part.max + delta })));
  return set.union(shiftRanges(createRange(0x41, 0x5a), 0x20), shiftRanges(createRange(0x61, 0x7a), -0x20));
}
