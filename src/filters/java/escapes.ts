import { type CharSet, MAX_CODE_POINT } from './char-set.js';
import { resolveProperty, resolveShorthand } from './properties.js';
import type { Scanner } from './scanner.js';

const CONTROL_ESCAPES: Record<string, number> = { a: 0x07, e: 0x1b, f: 0x0c, n: 0x0a, r: 0x0d, t: 0x09 };
const HEX = /^[0-9a-fA-F]$/;
const OCTAL = /^[0-7]$/;

/** Reads the rest of an escape sequence that denotes a character or a character set. */
export function readEscape(scanner: Scanner): number | CharSet {
  const letter = scanner.peek();
  if (/^[1-9k]$/.test(letter)) throw scanner.createError('a back-reference cannot be matched in linear time');
  if (!/^[A-Za-z0]$/.test(letter)) return scanner.readChar();

  const value = CONTROL_ESCAPES[letter] ?? resolveShorthand(letter, scanner.flags);
  if (value === undefined && !'0cxupP'.includes(letter)) throw scanner.createError(`\\${letter} is not supported here`);
  scanner.readChar();
  if (value !== undefined) return value;
  if (letter === '0') return readOctal(scanner);
  if (letter === 'c') return readControl(scanner);
  if (letter === 'x') return readHex(scanner);
  if (letter === 'u') return readUtf16(scanner);
  return letter === 'p' ? readProperty(scanner) : readProperty(scanner).negate();
}

function readOctal(scanner: Scanner): number {
  const maxDigits = scanner.peek() <= '3' ? 3 : 2;
  const digits = scanner.readWhile(OCTAL, maxDigits);
  if (!digits) throw scanner.createError('\\0 needs an octal digit');
  if (digits.length < maxDigits) rejectIgnorable(scanner);
  return Number.parseInt(digits, 8);
}

function readControl(scanner: Scanner): number {
  rejectIgnorable(scanner);
  if (!scanner.peek()) throw scanner.createError('\\c needs a character');
  return scanner.readChar() ^ 0x40;
}

function readDigits(scanner: Scanner, count: number): number {
  const digits = scanner.readWhile(HEX, count);
  if (digits.length < count) throw scanner.createError(`expected ${count} hexadecimal digits`);
  return Number.parseInt(digits, 16);
}

function readHex(scanner: Scanner): number {
  if (!scanner.consume('{')) return readDigits(scanner, 2);
  const char = Number.parseInt(scanner.readWhile(HEX), 16);
  if (!(char <= MAX_CODE_POINT)) throw scanner.createError('\\x{…} needs a code point up to 10FFFF');
  scanner.expect('}');
  return char;
}

function readUtf16(scanner: Scanner): number {
  const unit = readDigits(scanner, 4);
  if (unit < 0xd800 || unit > 0xdbff) return unit;
  rejectIgnorable(scanner);
  const next = Array.from({ length: 6 }, (_, distance) => scanner.peek(distance) || ' ').join('');
  if (!/^\\u[dD][c-fC-F]/.test(next)) return unit;
  scanner.expect('\\u');
  return String.fromCharCode(unit, readDigits(scanner, 4)).codePointAt(0) as number;
}

function readProperty(scanner: Scanner): CharSet {
  const hasBraces = scanner.consume('{');
  const name = scanner.readWhile(/^[^}]$/, hasBraces ? Infinity : 1);
  const set = resolveProperty(name, scanner.flags);
  if (!set) {
    const hint = /^(?:In|blk=|block=)/.test(name)
      ? '; for a block, name its script, as in \\p{IsGreek}, or a range'
      : '';
    throw scanner.createError(`unknown or unsupported property ${JSON.stringify(name)}${hint}`);
  }
  if (hasBraces) scanner.expect('}');
  return set;
}

/** Java would skip the whitespace or comment, and parse the following text as part of the escape. */
function rejectIgnorable(scanner: Scanner): void {
  if (scanner.isAtIgnorable)
    throw scanner.createError('under (?x), a space or comment cannot follow this escape; use \\x{…}');
}
