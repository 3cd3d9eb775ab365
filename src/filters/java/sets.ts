import { CharSet } from './char-set.js';

export const EMPTY_SET = new CharSet([]);
export const ALL_CHARS = EMPTY_SET.negate();

export const createRange = (min: number, max = min): CharSet => new CharSet([{ min, max }]);

/** Reads a list of hexadecimal code points and ranges, such as `9-d 20`. */
export function parseRanges(list: string): CharSet {
  return new CharSet(
    list
      .trim()
      .split(/\s+/)
      .map((item) => {
        const [min, max = min] = item.split('-').map((digits) => Number.parseInt(digits, 16));
        return { min, max };
      }),
  );
}

export const LINE_TERMINATORS = parseRanges('a d 85 2028-2029');
export const VERTICAL_SPACE = parseRanges('a-d 85 2028-2029');
export const HORIZONTAL_SPACE = parseRanges('9 20 a0 1680 180e 2000-200a 202f 205f 3000');
/** The characters that occupy one UTF-16 code unit. */
export const BMP_CHARS = parseRanges('0-d7ff e000-ffff');
