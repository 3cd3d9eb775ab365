import { CharCode, INVALID_JSON, type JsonKernel } from '../../kernels/json.js';

/** The number of digits of 2^53. */
const SAFE_DIGIT_COUNT = 16;
const LITERALS = ['true', 'false', 'null'].map((literal) => Buffer.from(literal));
const SHORT_ESCAPES = new Set(Buffer.from('"\\/bfnrt'));
const HEX_DIGITS = new Set(Buffer.from('0123456789abcdefABCDEF'));

const isDigit = (byte: number): boolean => byte >= CharCode.Zero && byte <= CharCode.Nine;

/** Each `skip` method returns the offset after what it has validated, or `INVALID_JSON`. */
class Scanner {
  private hasEscape = false;

  constructor(
    private readonly bytes: Uint8Array,
    private readonly names: Uint8Array,
    private readonly result: Int32Array,
  ) {}

  skipValue(start: number, remainingDepth: number, recordsFields: boolean): number {
    const byte = this.bytes[start];
    if (byte === CharCode.Quote) return this.skipString(start);
    if (byte <= CharCode.Nine) return this.skipNumber(start);
    if (byte === CharCode.OpenBrace || byte === CharCode.OpenBracket) {
      return remainingDepth === 0 ? INVALID_JSON : this.skipContainer(start, remainingDepth - 1, recordsFields);
    }
    for (const literal of LITERALS)
      if (this.matchesBytes(start, literal, 0, literal.length)) return start + literal.length;
    return INVALID_JSON;
  }

  private skipContainer(start: number, remainingDepth: number, recordsFields: boolean): number {
    const { bytes } = this;
    const isObject = bytes[start] === CharCode.OpenBrace;
    const closer = isObject ? CharCode.CloseBrace : CharCode.CloseBracket;
    let offset = this.skipWhitespace(start + 1);
    if (bytes[offset] === closer) return offset + 1;
    for (; ; offset = this.skipWhitespace(offset + 1)) {
      offset = isObject
        ? this.skipMember(offset, remainingDepth, recordsFields)
        : this.skipValue(offset, remainingDepth, false);
      if (offset === INVALID_JSON) return INVALID_JSON;
      offset = this.skipWhitespace(offset);
      if (bytes[offset] !== CharCode.Comma) return bytes[offset] === closer ? offset + 1 : INVALID_JSON;
    }
  }

  private skipMember(start: number, remainingDepth: number, recordsField: boolean): number {
    const { bytes, names, result } = this;
    this.hasEscape = false;
    const nameEnd = bytes[start] === CharCode.Quote ? this.skipString(start) : INVALID_JSON;
    if (nameEnd === INVALID_JSON) return INVALID_JSON;
    if (recordsField && this.hasEscape) result[0] = 1;
    const colonOffset = this.skipWhitespace(nameEnd);
    if (bytes[colonOffset] !== CharCode.Colon) return INVALID_JSON;
    const valueStart = this.skipWhitespace(colonOffset + 1);
    const valueEnd = this.skipValue(valueStart, remainingDepth, false);
    for (let offset = 0, index = 1; recordsField && offset < names.length; offset += 1 + names[offset], index += 2) {
      if (names[offset] !== nameEnd - start - 2 || !this.matchesBytes(start + 1, names, offset + 1, names[offset]))
        continue;
      result[index] = valueStart;
      result[index + 1] = valueEnd;
    }
    return valueEnd;
  }

  private skipString(start: number): number {
    const { bytes } = this;
    for (let offset = start + 1; offset < bytes.length; offset++) {
      const byte = bytes[offset];
      if (byte === CharCode.Quote) return offset + 1;
      if (byte < CharCode.Space) break;
      if (byte !== CharCode.Backslash) continue;
      this.hasEscape = true;
      if (bytes[++offset] === CharCode.LowerU) {
        for (let count = 0; count < 4; count++) if (!HEX_DIGITS.has(bytes[++offset])) return INVALID_JSON;
      } else if (!SHORT_ESCAPES.has(bytes[offset])) break;
    }
    return INVALID_JSON;
  }

  private skipNumber(start: number): number {
    const { bytes } = this;
    const integerStart = bytes[start] === CharCode.Minus ? start + 1 : start;
    let offset = bytes[integerStart] === CharCode.Zero ? integerStart + 1 : this.skipDigits(integerStart);
    if (offset === INVALID_JSON) return INVALID_JSON;
    let digitCount = offset - integerStart;
    if (bytes[offset] === CharCode.Dot) offset = this.skipDigits(offset + 1);
    if (bytes[offset] === CharCode.LowerE || bytes[offset] === CharCode.UpperE) {
      const sign = bytes[offset + 1];
      const exponentStart = offset + (sign === CharCode.Plus || sign === CharCode.Minus ? 2 : 1);
      offset = this.skipDigits(exponentStart);
      const exponent = offset - exponentStart > 1 ? SAFE_DIGIT_COUNT : bytes[exponentStart] - CharCode.Zero;
      if (sign !== CharCode.Minus) digitCount += exponent;
    }
    if (digitCount + Number(bytes[integerStart] === CharCode.Nine) > SAFE_DIGIT_COUNT) this.result[0] = 1;
    return offset;
  }

  private skipDigits(start: number): number {
    let offset = start;
    while (isDigit(this.bytes[offset])) offset++;
    return offset === start ? INVALID_JSON : offset;
  }

  private skipWhitespace(start: number): number {
    for (let offset = start; ; offset++) {
      const byte = this.bytes[offset];
      if (byte === CharCode.LineFeed || byte === CharCode.CarriageReturn) this.result[0] = 1;
      else if (byte !== CharCode.Space && byte !== CharCode.Tab) return offset;
    }
  }

  private matchesBytes(start: number, expected: Uint8Array, expectedStart: number, length: number): boolean {
    let index = 0;
    while (index < length && this.bytes[start + index] === expected[expectedStart + index]) index++;
    return index === length;
  }
}

export const jsonKernel: JsonKernel = {
  scan: (bytes, start, maxDepth, names, result) =>
    new Scanner(bytes, names, result.fill(0)).skipValue(start, maxDepth, names.length > 0),
};
