export const INVALID_JSON = -1;
export const MAX_FIELD_NAME_BYTES = 255;

export interface JsonKernel {
  /**
   * Validates the JSON value whose first byte is at `start`, apart from its UTF-8. Returns the offset after it, or
   * `INVALID_JSON` if it is invalid or is nested deeper than `maxDepth`, which is at most 1,024.
   *
   * `names` lists top-level fields to locate, each as one length byte and its UTF-8. For a valid value, the offsets of
   * the start and the end of field `index` are written to `result[1 + 2 * index]` and the next element. Both are 0 if
   * the field is absent, and the last of duplicates counts.
   *
   * `result[0]` is 1 if the bytes cannot replace the parsed value: they contain a line break, or a number that may
   * exceed 2^53, or `names` is not empty and a top-level name has an escape sequence. Otherwise it is 0.
   */
  scan(bytes: Uint8Array, start: number, maxDepth: number, names: Uint8Array, result: Int32Array): number;
}

/** The bytes of JSON's syntax. */
export enum CharCode {
  Tab = 0x09,
  LineFeed = 0x0a,
  CarriageReturn = 0x0d,
  Space = 0x20,
  Quote = 0x22,
  Plus = 0x2b,
  Comma = 0x2c,
  Minus = 0x2d,
  Dot = 0x2e,
  Zero = 0x30,
  Nine = 0x39,
  Colon = 0x3a,
  UpperE = 0x45,
  OpenBracket = 0x5b,
  Backslash = 0x5c,
  CloseBracket = 0x5d,
  LowerE = 0x65,
  LowerU = 0x75,
  OpenBrace = 0x7b,
  CloseBrace = 0x7d,
}
