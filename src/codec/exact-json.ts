import { MAX_DEPTH } from './value-walk.js';

/** Parsing a longer integer would block the event loop. */
export const MAX_INTEGER_DIGITS = 1000;
const LONG_INTEGER = /^-?([1-9]\d{15,})$/;
/** Matches every number that has 16 integer digits or an exponent. A match inside a string is harmless. */
const LARGE_LITERAL = /(?<=^|[\s:,[])-?(?:\d{16}|\d[\d.]*[eE])[\d.eE+-]*/g;
/** Bounds the time that text spends on matches inside its strings, which no limit on values covers. */
export const MAX_LITERAL_COUNT = 10_000;

export const isInexact = (number: number): boolean => Math.abs(number) > Number.MAX_SAFE_INTEGER;

/** Traversing the parsed value costs a fraction of scanning its text. */
function mayHaveLostDigits(value: unknown, depth: number): boolean {
  if (typeof value === 'number') return isInexact(value);
  if (typeof value !== 'object' || value === null) return false;
  if (depth > MAX_DEPTH) return true;
  if (Array.isArray(value)) return value.some((element) => mayHaveLostDigits(element, depth + 1));
  for (const key in value) if (mayHaveLostDigits((value as Record<string, unknown>)[key], depth + 1)) return true;
  return false;
}

function toExactNumber(number: number, source: string, maxDigits: number): number | bigint {
  const digits = LONG_INTEGER.exec(source)?.[1];
  return digits !== undefined && digits.length <= maxDigits ? BigInt(source) : number;
}

/**
 * Maps each number that may be inexact to its literal. Returns undefined if two literals round to one number, or there
 * are more than MAX_LITERAL_COUNT.
 */
function findLiterals(text: string): Map<number, string> | undefined {
  const literals = new Map<number, string>();
  LARGE_LITERAL.lastIndex = 0;
  for (let count = 0; count <= MAX_LITERAL_COUNT; count++) {
    const literal = LARGE_LITERAL.exec(text)?.[0];
    if (literal === undefined) return literals;
    if (literals.getOrInsert(Number(literal), literal) !== literal) break;
  }
  return undefined;
}

/** Modifies the arrays and objects of `value`. Returns undefined if it is nested too deep. */
function replaceNumbers(value: unknown, literals: Map<number, string>, maxDigits: number, depth: number): unknown {
  if (typeof value === 'number' && isInexact(value)) return toExactNumber(value, literals.get(value) ?? '', maxDigits);
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MAX_DEPTH) return undefined;
  const members = value as Record<string, unknown>;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const member = members[key];
    const exactMember = replaceNumbers(member, literals, maxDigits, depth + 1);
    if (exactMember === undefined) return undefined;
    if (exactMember !== member) members[key] = exactMember;
  }
  return value;
}

/**
 * Returns `parsed`, the result of `JSON.parse(text)`, with a bigint for each unsafe integer of up to `maxDigits`. It may
 * modify `parsed`.
 */
export function restoreExactIntegers(parsed: unknown, text: string, maxDigits: number): unknown {
  if (!mayHaveLostDigits(parsed, 0)) return parsed;
  const literals = findLiterals(text);
  // A reviver is several times slower.
  return (
    (literals && replaceNumbers(parsed, literals, maxDigits, 0)) ??
    JSON.parse(text, (_key, member: unknown, context?: { source?: string }) =>
      typeof member === 'number' && isInexact(member)
        ? toExactNumber(member, context?.source ?? '', maxDigits)
        : member,
    )
  );
}
