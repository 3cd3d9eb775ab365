import { requireRefa } from '../../packaging/libraries.js';
import { CharSet } from './char-set.js';
import { EMPTY_SET, parseRanges } from './sets.js';

/** Java 17 uses Unicode 13 and refa uses Unicode 15. These characters were assigned between those versions. */
const ADDED_AFTER_UNICODE_13 = parseRanges(`
  61d 870-88e 890-891 898-89f 8b5 8c8-8d2 c3c c5d cdd cf3 ece 170d 1715 171f 180f 1ac1-1ace 1b4c 1b7d-1b7e 1dfa 20c0
  2c2f 2c5f 2e53-2e5d 9ffd-9fff a7c0-a7c1 a7d0-a7d1 a7d3 a7d5-a7d9 a7f2-a7f4 fbc2 fd40-fd4f fdcf fdfe-fdff 10570-1057a
  1057c-1058a 1058c-10592 10594-10595 10597-105a1 105a3-105b1 105b3-105b9 105bb-105bc 10780-10785 10787-107b0
  107b2-107ba 10efd-10eff 10f70-10f89 11070-11075 110c2 1123f-11241 116b9 11740-11746 11ab0-11abf 11b00-11b09
  11f00-11f10 11f12-11f3a 11f3e-11f59 12f90-12ff2 1342f 13439-13455 16a70-16abe 16ac0-16ac9 1aff0-1aff3 1aff5-1affb
  1affd-1affe 1b11f-1b122 1b132 1b155 1cf00-1cf2d 1cf30-1cf46 1cf50-1cfc3 1d1e9-1d1ea 1d2c0-1d2d3 1df00-1df1e
  1df25-1df2a 1e030-1e06d 1e08f 1e290-1e2ae 1e4d0-1e4f9 1e7e0-1e7e6 1e7e8-1e7eb 1e7ed-1e7ee 1e7f0-1e7fe 1f6dc-1f6df
  1f774-1f776 1f77b-1f77f 1f7d9 1f7f0 1f979 1f9cc 1fa75-1fa77 1fa7b-1fa7c 1fa87-1fa88 1faa9-1faaf 1fab7-1fabd 1fabf
  1fac3-1fac5 1face-1facf 1fad7-1fadb 1fae0-1fae8 1faf0-1faf8 2a6de-2a6df 2b735-2b739 31350-323af`);

/** Characters whose membership differs between the two versions. */
const RECLASSIFIED = new Map([
  ['Cn', ADDED_AFTER_UNICODE_13],
  ['C', ADDED_AFTER_UNICODE_13],
  ['Mn', parseRanges('1734')],
  ['Mc', parseRanges('1734')],
  ['Alphabetic', parseRanges('c04 f82-f83 11080-11081')],
  ['Lowercase', parseRanges('10fc ab69')],
]);
const COMMON_TO_HAN = parseRanges('16fe2-16fe3');

const propertyCache = new Map<string, CharSet>();

function lookUpProperty(key: string, value: string | null): CharSet {
  const name = `${key}=${value}`;
  let set = propertyCache.get(name);
  if (!set) {
    const property = { kind: 'property', key, value, strings: false, negate: false } as const;
    set = new CharSet(requireRefa().JS.createCharSet([property], { unicode: true }).ranges).without(
      ADDED_AFTER_UNICODE_13,
    );
    const reclassified = key === 'Script' ? getReclassifiedForScript(set) : RECLASSIFIED.get(value ?? key);
    if (reclassified) set = set.without(reclassified).union(reclassified.without(set));
    propertyCache.set(name, set);
  }
  return set;
}

const getReclassifiedForScript = (set: CharSet) => (set.has(0x20) || set.has(0x4e00) ? COMMON_TO_HAN : undefined);

export const getBinaryProperty = (name: string): CharSet => lookUpProperty(name, null);

/** The union of general categories, given as in `Lu Ll`. */
export function getCategories(names: string): CharSet {
  return EMPTY_SET.union(...names.split(' ').map((name) => lookUpProperty('General_Category', name)));
}

/** A script by its name or four-letter code, in any letter case. */
export function getScript(name: string): CharSet | undefined {
  const title = name.toLowerCase().replace(/(?<![a-z])[a-z]/g, (letter) => letter.toUpperCase());
  // Java does not support the private-use script aliases.
  if (!/^(?!Qaa)[A-Za-z_]+$/.test(title)) return undefined;
  try {
    const set = lookUpProperty('Script', title === 'Signwriting' ? 'SignWriting' : title);
    return set.isEmpty ? undefined : set;
  } catch {
    return undefined;
  }
}
