import { createMatcher } from 'hotrail';
import { defaultEngine } from '#internal/engine/load.js';

export const engine = defaultEngine;
export { createMatcher };

export const matches = (pattern: string, address: string, options?) =>
  createMatcher(options).add(pattern, 'found').match(address);

const DOTTED = { separator: '.', one: '?', many: '*', terminals: true, oneMatchesEmpty: true };

function read(text: string, { separator, terminals }) {
  if (!terminals || text[0] !== '[') return { parts: text.split(separator) };
  return { terminal: true, parts: text.slice(1, -1).split('>'), open: text.endsWith('>') };
}

const foldCase = (text: string) => text.replace(/[A-Z]/g, (letter) => letter.toLowerCase());

/** A reference implementation of the matching rules that shares no code with src/. */
export function naiveMatch(patternText: string, addressText: string, options = {}): boolean {
  const syntax = { ...DOTTED, ...options };
  const pattern = read(patternText, syntax);
  const address = read(addressText, syntax);
  if (pattern.terminal) {
    const agree = pattern.parts.slice(0, address.parts.length).every((part, index) => {
      const other = address.parts[index];
      return part === '' || (address.terminal && other === '') || foldCase(part) === foldCase(other);
    });
    const shorter = pattern.parts.length < address.parts.length ? pattern : address;
    return agree && (pattern.parts.length === address.parts.length || shorter.open === true);
  }
  const fits = (p: number, a: number): boolean => {
    const part = pattern.parts[p];
    if (part === undefined) return a === address.parts.length;
    if (part === syntax.many) return fits(p + 1, a) || (a < address.parts.length && fits(p, a + 1));
    if (a === address.parts.length) return false;
    const other = address.parts[a];
    return (part === syntax.one ? syntax.oneMatchesEmpty || other !== '' : part === other) && fits(p + 1, a + 1);
  };
  return fits(0, 0);
}
