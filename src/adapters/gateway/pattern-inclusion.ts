import { foldCase, type ParsedAddress } from '../../address/syntax.js';

const ONE = Symbol('one segment');
const MANY = Symbol('zero or more segments');

function getTokens({ terminal, segments, open }: ParsedAddress): (string | symbol)[] {
  if (!terminal) return segments.map((segment) => (segment === '*' ? MANY : segment === '?' ? ONE : segment));
  return [...segments.map((segment) => (segment === '' ? ONE : foldCase(segment))), ...(open ? [MANY] : [])];
}

/**
 * Returns true only if `outer` matches every address that `inner` matches. It can return false for equivalent patterns
 * of different forms, such as `?.*` and `*.?`, or a topic and a terminal.
 */
export function includesPattern(outer: ParsedAddress, inner: ParsedAddress): boolean {
  const [outerTokens, innerTokens] = [getTokens(outer), getTokens(inner)];
  if (outerTokens.every((token) => token === MANY)) return true;
  if (outer.terminal !== inner.terminal) return false;
  // `isIncluded[count]` is whether the outer tokens so far include the first `count` inner tokens.
  let isIncluded = [true, ...innerTokens.map(() => false)];
  for (const outerToken of outerTokens) {
    const previous = isIncluded;
    isIncluded = [previous[0] && outerToken === MANY];
    for (const [index, innerToken] of innerTokens.entries()) {
      if (outerToken === MANY) isIncluded.push(previous[index + 1] || isIncluded[index]);
      else isIncluded.push(previous[index] && (outerToken === ONE ? innerToken !== MANY : innerToken === outerToken));
    }
  }
  return isIncluded[innerTokens.length];
}

/** Returns true only if no topic matches both patterns. It compares only the segments before the first `*`. */
export function areDisjointTopics(first: ParsedAddress, second: ParsedAddress): boolean {
  if (first.terminal || second.terminal) return false;
  const secondTokens = getTokens(second);
  for (const [index, token] of getTokens(first).slice(0, secondTokens.length).entries()) {
    const other = secondTokens[index];
    if (token === MANY || other === MANY) return false;
    if (token !== ONE && other !== ONE && token !== other) return true;
  }
  return false;
}
