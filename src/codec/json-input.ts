import { isUtf8 } from 'node:buffer';
import { getErrorMessage, HotrailError, LimitError } from '../common/errors.js';
import { CharCode, INVALID_JSON } from '../engine/kernels/json.js';
import { isInexact, MAX_INTEGER_DIGITS, restoreExactIntegers } from './exact-json.js';
import type { JsonFieldReader } from './json-fields.js';
import { findValueEnd, getLineNumber, skipWhitespace } from './json-scanner.js';
import { JsonValue } from './json-value.js';

export interface JsonInputLimits {
  /** The size of one value's text, which may span lines. */
  readonly maxLineBytes: number;
  /** The nesting of arrays and objects in one value. */
  readonly maxDepth: number;
  readonly maxValues: number;
}

/** JSON input was rejected. `cause` is a `SyntaxError`, a `LimitError`, or what the `onValue` callback threw. */
export class JsonInputError extends HotrailError {
  /** 1-based. If the exact position is unknown, the line on which the value begins. */
  readonly line: number;

  constructor(line: number, cause: unknown) {
    // V8 quotes the input, and gives a position that is relative to the value.
    const reason = getErrorMessage(cause)
      .replace(/ at position \d+.*$/, '')
      .replace(/\p{Cc}+/gu, ' ');
    super('ERR_JSON', `Line ${line}: ${reason}`, { cause });
    this.line = line;
  }
}

/** In valid JSON, a line break can occur only between tokens. */
const LINE_BREAKS = /[\r\n][ \t\r\n]*/g;

enum NumberRange {
  Safe = 0,
  Unsafe = 1,
  Infinite = 3,
}

/** Returns the widest range of any number in `value`. Throws if it is nested deeper than `maxDepth`. */
function inspectValue(value: unknown, depth: number, maxDepth: number): NumberRange {
  if (typeof value === 'number') {
    if (!isInexact(value)) return NumberRange.Safe;
    return Number.isFinite(value) ? NumberRange.Unsafe : NumberRange.Infinite;
  }
  if (typeof value !== 'object' || value === null) return NumberRange.Safe;
  if (depth === maxDepth) throw new LimitError('maxDepth', `The value is nested more than ${maxDepth} deep`);
  let range = NumberRange.Safe;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) range |= inspectValue(value[index], depth + 1, maxDepth);
    return range;
  }
  for (const key in value) {
    const member = (value as Record<string, unknown>)[key];
    if (typeof member !== 'string') range |= inspectValue(member, depth + 1, maxDepth);
  }
  return range;
}

function checkUtf8(bytes: Buffer): void {
  if (isUtf8(bytes)) return;
  const offset = Buffer.from(bytes.toString()).findIndex((byte, index) => byte !== bytes[index]);
  const cause = new SyntaxError('The text is not valid UTF-8, which JSON requires');
  throw new JsonInputError(getLineNumber(bytes, offset), cause);
}

/**
 * Calls `onValue` with each value of its input: one value, a sequence such as JSON Lines, or, if `splitsArray`, the
 * elements of a single array. Unsafe integers become bigints. Throws a `JsonInputError`, possibly after some calls.
 * The values refer to `bytes`.
 */
export class JsonInputParser {
  /** The offset of the next value. */
  private offset: number;
  /** The offset to which an error refers. */
  private errorOffset = 0;
  private valueCount = 0;
  private readonly isArray: boolean;
  /** Set while `parseLine` applies and has not failed. */
  private parsesLines: boolean;

  constructor(
    private readonly bytes: Buffer,
    private readonly reader: JsonFieldReader,
    private readonly limits: JsonInputLimits,
    splitsArray: boolean,
    private readonly onValue: (source: JsonValue) => void,
  ) {
    checkUtf8(bytes);
    this.offset = skipWhitespace(bytes, 0);
    if (this.offset === bytes.length) throw new JsonInputError(1, new SyntaxError('There is no JSON value'));
    this.isArray = splitsArray && this.isSingleArray();
    this.parsesLines = !this.isArray && reader.names === undefined;
    if (this.isArray) this.offset = skipWhitespace(bytes, this.offset + 1);
  }

  /** Parses the values that begin in the next `length` bytes. Returns true at the end of the input. */
  parseSlice(length: number): boolean {
    const { bytes } = this;
    const sliceEnd = Math.min(this.offset + length, bytes.length);
    try {
      if (this.isArray) return this.parseElements(sliceEnd);
      while (this.offset < sliceEnd) this.offset = skipWhitespace(bytes, this.readValue(this.offset));
      return this.offset === bytes.length;
    } catch (cause) {
      throw new JsonInputError(getLineNumber(bytes, this.errorOffset), cause);
    }
  }

  /** Whether the input is one array, possibly unclosed, and not the first of several values. */
  private isSingleArray(): boolean {
    const { bytes, offset } = this;
    if (bytes[offset] !== CharCode.OpenBracket) return false;
    const validEnd = this.reader.scanContainer(bytes, offset, this.limits.maxDepth + 1);
    const end = validEnd === INVALID_JSON ? findValueEnd(bytes, offset) : validEnd;
    return end === -1 || skipWhitespace(bytes, end) === bytes.length;
  }

  /** Returns true at the end of the array. */
  private parseElements(sliceEnd: number): boolean {
    const { bytes } = this;
    if (this.valueCount === 0 && bytes[this.offset] === CharCode.CloseBracket) return true;
    while (this.offset <= sliceEnd) {
      this.errorOffset = skipWhitespace(bytes, this.readValue(this.offset));
      const code = bytes[this.errorOffset];
      if (code === CharCode.CloseBracket) return true;
      if (code !== CharCode.Comma) throw new SyntaxError("Expected ',' or ']' after array element in JSON");
      this.offset = skipWhitespace(bytes, this.errorOffset + 1);
    }
    return false;
  }

  /** Returns the offset after the value. */
  private readValue(start: number): number {
    this.errorOffset = start;
    return this.parseLine(start) ?? this.scanValue(start);
  }

  /** Fast path for a line of one object that must be parsed anyway, and so needs no scan. */
  private parseLine(start: number): number | undefined {
    if (!this.parsesLines) return undefined;
    const { bytes } = this;
    this.parsesLines = false;
    let end = bytes.indexOf(CharCode.LineFeed, start);
    if (end === -1) end = bytes.length;
    if (bytes[end - 1] === CharCode.CarriageReturn) end--;
    if (bytes[end - 1] !== CharCode.CloseBrace || end - start > this.limits.maxLineBytes) return undefined;
    const text = bytes.toString('utf8', start, end);
    let value: unknown;
    try {
      value = JSON.parse(text);
    } catch {
      return undefined;
    }
    this.parsesLines = true;
    this.addValue(this.wrapValue(value, text, start, end));
    return end;
  }

  private scanValue(start: number): number {
    const { bytes, reader } = this;
    const { maxDepth, maxLineBytes } = this.limits;
    const validEnd = reader.scanContainer(bytes, start, maxDepth);
    const end = validEnd === INVALID_JSON ? findValueEnd(bytes, start) : validEnd;
    if (end === -1) throw new SyntaxError('The JSON value that begins here is incomplete');
    if (end - start > maxLineBytes) {
      throw new LimitError('maxLineBytes', `The value has ${end - start} bytes, more than ${maxLineBytes}`);
    }
    this.addValue(
      (end === validEnd ? reader.readContainer(bytes, start, end) : undefined) ?? this.parseValue(start, end),
    );
    return end;
  }

  private addValue(source: JsonValue): void {
    const { maxValues } = this.limits;
    if (++this.valueCount > maxValues) throw new LimitError('maxValues', `There are more than ${maxValues} values`);
    this.onValue(source);
  }

  private parseValue(start: number, end: number): JsonValue {
    const text = this.bytes.toString('utf8', start, end);
    let value: unknown;
    try {
      value = JSON.parse(text);
    } catch (error) {
      const position = Number(/ at position (\d+) \(.*\)$/.exec(getErrorMessage(error))?.[1] ?? 0);
      this.errorOffset += Buffer.byteLength(text.slice(0, position));
      throw error;
    }
    return this.wrapValue(value, text, start, end);
  }

  /** `value` is the result of `JSON.parse(text)`. Throws if its depth or one of its numbers is out of range. */
  private wrapValue(value: unknown, text: string, start: number, end: number): JsonValue {
    const { maxDepth } = this.limits;
    if (inspectValue(value, 0, maxDepth) === NumberRange.Safe) {
      if (!text.includes('\n') && !text.includes('\r')) return new JsonValue(this.bytes, start, end, value, value);
      const lineBytes = Buffer.from(text.replace(LINE_BREAKS, ''));
      return new JsonValue(lineBytes, 0, lineBytes.length, value, value);
    }
    const exactValue = restoreExactIntegers(value, text, MAX_INTEGER_DIGITS);
    if (inspectValue(exactValue, 0, maxDepth) === NumberRange.Infinite) {
      throw new SyntaxError(`A number is too large for a double, or for an integer of ${MAX_INTEGER_DIGITS} digits`);
    }
    return new JsonValue(undefined, start, end, exactValue, exactValue);
  }
}
