import type { CharSet } from './char-set.js';
import type { Flags } from './scanner.js';
import { ALL_CHARS, HORIZONTAL_SPACE, parseRanges, VERTICAL_SPACE } from './sets.js';
import { getBinaryProperty, getCategories, getScript } from './unicode.js';

type PropertyTable = Record<string, (ignoreCase: boolean) => CharSet>;

const CATEGORY = /^(?:L[ultmoC]?|M[nec]?|N[dlo]?|Z[slp]?|C[cfosn]?|P[dsecoif]?|S[mcko]?)$/;

const alphabetic = () => getBinaryProperty('Alphabetic');
const whiteSpace = () => getBinaryProperty('White_Space');
const digit = () => getCategories('Nd');
const joinControl = () => parseRanges('200c-200d');
const cased = () => getBinaryProperty('Lowercase').union(getBinaryProperty('Uppercase'), getCategories('Lt'));
const lowercase = (ignoreCase: boolean) => (ignoreCase ? cased() : getBinaryProperty('Lowercase'));
const uppercase = (ignoreCase: boolean) => (ignoreCase ? cased() : getBinaryProperty('Uppercase'));
const titlecase = (ignoreCase: boolean) => (ignoreCase ? cased() : getCategories('Lt'));
const hexDigit = () => digit().union(getBinaryProperty('Hex_Digit'));
const graphic = () => getCategories('Z Cc Cs Cn').negate();
export const unicodeWord = () => alphabetic().union(getCategories('M Nd Pc'), joinControl());
export const letterOrDigit = () => getCategories('L Nd');

/** Case-sensitive property names that need no prefix. */
const UNPREFIXED: PropertyTable = {
  ASCII: () => parseRanges('0-7f'),
  Alnum: () => parseRanges('30-39 41-5a 61-7a'),
  Alpha: () => parseRanges('41-5a 61-7a'),
  Blank: () => parseRanges('9 20'),
  Cntrl: () => parseRanges('0-1f 7f'),
  Digit: () => parseRanges('30-39'),
  Graph: () => parseRanges('21-7e'),
  Lower: (ignoreCase) => (ignoreCase ? UNPREFIXED.Alpha(true) : parseRanges('61-7a')),
  Print: () => parseRanges('20-7e'),
  Punct: () => parseRanges('21-2f 3a-40 5b-60 7b-7e'),
  Space: () => parseRanges('9-d 20'),
  Upper: (ignoreCase) => (ignoreCase ? UNPREFIXED.Alpha(true) : parseRanges('41-5a')),
  XDigit: () => parseRanges('30-39 41-46 61-66'),
  L1: () => parseRanges('0-ff'),
  LD: letterOrDigit,
  all: () => ALL_CHARS,
  javaAlphabetic: alphabetic,
  javaDefined: () => getCategories('Cn').negate(),
  javaDigit: digit,
  javaIdeographic: () => getBinaryProperty('Ideographic'),
  javaISOControl: () => getCategories('Cc'),
  javaLetter: () => getCategories('L'),
  javaLetterOrDigit: letterOrDigit,
  javaLowerCase: lowercase,
  javaSpaceChar: () => getCategories('Z'),
  javaTitleCase: titlecase,
  javaUpperCase: uppercase,
  javaWhitespace: () => getCategories('Z').without(parseRanges('a0 2007 202f')).union(parseRanges('9-d 1c-1f')),
};

/** The POSIX classes after `Is` or under `(?U)`. The names are case-insensitive. */
const UNICODE_POSIX: PropertyTable = {
  ALNUM: () => alphabetic().union(digit()),
  ALPHA: alphabetic,
  BLANK: () => getCategories('Zs').union(parseRanges('9')),
  CNTRL: () => getCategories('Cc'),
  DIGIT: digit,
  GRAPH: graphic,
  LOWER: lowercase,
  PRINT: () => graphic().union(getCategories('Zs')),
  PUNCT: () => getCategories('P'),
  SPACE: whiteSpace,
  UPPER: uppercase,
  XDIGIT: hexDigit,
};

/** Case-insensitive property names that follow `Is`. */
const BINARY: PropertyTable = {
  ...UNICODE_POSIX,
  ALPHABETIC: alphabetic,
  ASSIGNED: UNPREFIXED.javaDefined,
  CONTROL: UNICODE_POSIX.CNTRL,
  HEXDIGIT: hexDigit,
  HEX_DIGIT: hexDigit,
  IDEOGRAPHIC: UNPREFIXED.javaIdeographic,
  JOINCONTROL: joinControl,
  JOIN_CONTROL: joinControl,
  LETTER: UNPREFIXED.javaLetter,
  LOWERCASE: lowercase,
  NONCHARACTERCODEPOINT: () => getBinaryProperty('Noncharacter_Code_Point'),
  NONCHARACTER_CODE_POINT: () => getBinaryProperty('Noncharacter_Code_Point'),
  PUNCTUATION: UNICODE_POSIX.PUNCT,
  TITLECASE: titlecase,
  UPPERCASE: uppercase,
  WHITESPACE: whiteSpace,
  WHITE_SPACE: whiteSpace,
  WORD: unicodeWord,
};

/** The characters of `\p{name}`. */
export function resolveProperty(name: string, flags: Flags): CharSet | undefined {
  const ignoreCase = flags.has('i');
  const findProperty = (table: PropertyTable, key: string) =>
    Object.hasOwn(table, key) ? table[key](ignoreCase) : undefined;
  const findUnprefixed = (key: string) =>
    CATEGORY.test(key) ? getCategories(ignoreCase && /^L[ult]$/.test(key) ? 'LC' : key) : findProperty(UNPREFIXED, key);

  const [, key, value] = /^(\w+)=(\w+)$/.exec(name) ?? [];
  if (key) {
    if (/^(?:sc|script)$/i.test(key)) return getScript(value);
    return /^(?:gc|general_category)$/i.test(key) ? findUnprefixed(value) : undefined;
  }
  if (!/^\w+$/.test(name)) return undefined;
  if (name.startsWith('Is')) {
    const rest = name.slice(2);
    return findProperty(BINARY, rest.toUpperCase()) ?? findUnprefixed(rest) ?? getScript(rest);
  }
  return (flags.has('U') ? findProperty(UNICODE_POSIX, name.toUpperCase()) : undefined) ?? findUnprefixed(name);
}

const SHORTHANDS: Record<string, (unicode: boolean) => CharSet> = {
  d: (unicode) => (unicode ? digit() : UNPREFIXED.Digit(false)),
  s: (unicode) => (unicode ? whiteSpace() : UNPREFIXED.Space(false)),
  w: (unicode) => (unicode ? unicodeWord() : parseRanges('30-39 41-5a 5f 61-7a')),
  h: () => HORIZONTAL_SPACE,
  v: () => VERTICAL_SPACE,
};

/** The characters of `\d`, `\D`, `\s` and so on. */
export function resolveShorthand(letter: string, flags: Flags): CharSet | undefined {
  if (!/^[dswhvDSWHV]$/.test(letter)) return undefined;
  const set = SHORTHANDS[letter.toLowerCase()](flags.has('U'));
  return letter < 'a' ? set.negate() : set;
}
