import { getCharSet, getRangeSet } from './case-folding.js';
import type { CharSet } from './char-set.js';
import { readEscape } from './escapes.js';
import type { Scanner } from './scanner.js';

/** Reads a class after its `[`. `&&` has lower precedence than union, and `^` negates the whole class. */
export function readClass(scanner: Scanner): CharSet {
  const negated = scanner.consume('^');
  let set = readOperand(scanner, true);
  while (scanner.consume('&&')) set = set.intersect(readOperand(scanner, false));
  scanner.expect(']');
  return negated ? set.negate() : set;
}

function readOperand(scanner: Scanner, isFirst: boolean): CharSet {
  let set: CharSet | undefined;
  let hasOnlyNested = true;
  for (;;) {
    if (scanner.isAtEnd) throw scanner.createError('unclosed character class');
    // A ] that comes first in its class is an ordinary character.
    if (scanner.startsWith('&&') || (scanner.startsWith(']') && (set || !isFirst))) {
      if (!set) throw scanner.createError('&& needs characters on both sides');
      // Java applies the second && to only part of the preceding operand.
      if (!isFirst && !hasOnlyNested && scanner.startsWith('&&'))
        throw scanner.createError('put each operand between two && in [ ]');
      return set;
    }
    if (!isFirst && hasOnlyNested && scanner.startsWith('&'))
      throw scanner.createError('write \\& for an ampersand after &&');
    const isNested = scanner.consume('[');
    hasOnlyNested &&= isNested;
    const item = isNested ? readClass(scanner) : readRange(scanner);
    set = set ? set.union(item) : item;
  }
}

function readRange(scanner: Scanner): CharSet {
  const min = readMember(scanner, scanner.startsWith('\\v-'));
  if (typeof min !== 'number') return min;
  if (scanner.startsWith('-[') || scanner.startsWith('-]') || !scanner.consume('-')) {
    return getCharSet(min, scanner.flags);
  }
  const max = readMember(scanner, true);
  if (typeof max !== 'number' || max < min)
    throw scanner.createError('a range needs two single characters in ascending order');
  return getRangeSet(min, max, scanner.flags);
}

function readMember(scanner: Scanner, isRangeEndpoint: boolean): number | CharSet {
  if (scanner.isAtIgnorable) throw scanner.createError('under (?x), escape a space or # in a class');
  // At either end of a range, \v is the vertical tab alone.
  if (isRangeEndpoint && scanner.consume('\\v')) return 0x0b;
  return scanner.consume('\\') ? readEscape(scanner) : scanner.readChar();
}
