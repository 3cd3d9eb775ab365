// Finds the boundaries of JSON values in UTF-8, also of invalid ones, for which `JSON.parse` then gives the reason.

import { CharCode } from '../engine/kernels/json.js';

const SCALAR_TERMINATORS = new Set(Buffer.from(' \t\r\n,"[]{}'));

const isByteOrderMark = (bytes: Buffer, offset: number): boolean =>
  bytes[offset] === 0xef && bytes[offset + 1] === 0xbb && bytes[offset + 2] === 0xbf;

/** Also skips byte order marks, which concatenated files have between their values. */
export function skipWhitespace(bytes: Buffer, start: number): number {
  let offset = start;
  for (; offset < bytes.length; offset++) {
    const code = bytes[offset];
    const isLineBreak = code === CharCode.LineFeed || code === CharCode.CarriageReturn;
    if (isByteOrderMark(bytes, offset)) offset += 2;
    else if (!isLineBreak && code !== CharCode.Space && code !== CharCode.Tab) break;
  }
  return offset;
}

function findStringEnd(bytes: Buffer, start: number): number {
  for (let offset = start + 1; offset < bytes.length; offset++) {
    const code = bytes[offset];
    if (code === CharCode.Quote) return offset + 1;
    if (code === CharCode.LineFeed) break;
    if (code === CharCode.Backslash) offset++;
  }
  return -1;
}

function findScalarEnd(bytes: Buffer, start: number): number {
  let offset = start + 1;
  while (offset < bytes.length && !SCALAR_TERMINATORS.has(bytes[offset]) && !isByteOrderMark(bytes, offset)) offset++;
  return offset;
}

/** Returns the offset after the value that begins at `start`, or -1 if a string, array or object in it is not closed. */
export function findValueEnd(bytes: Buffer, start: number): number {
  if (start === bytes.length) return -1;
  const firstCode = bytes[start];
  if (firstCode === CharCode.Quote) return findStringEnd(bytes, start);
  if (firstCode !== CharCode.OpenBrace && firstCode !== CharCode.OpenBracket) return findScalarEnd(bytes, start);
  for (let offset = start, depth = 0; offset !== -1 && offset < bytes.length;) {
    const code = bytes[offset];
    offset = code === CharCode.Quote ? findStringEnd(bytes, offset) : offset + 1;
    if (code === CharCode.OpenBrace || code === CharCode.OpenBracket) depth++;
    else if ((code === CharCode.CloseBrace || code === CharCode.CloseBracket) && --depth === 0) return offset;
  }
  return -1;
}

/** Returns the 1-based line number of `offset`. A line ends with LF, CRLF or CR. */
export function getLineNumber(bytes: Buffer, offset: number): number {
  let lineNumber = 1;
  for (let index = 0; index < offset; index++) {
    const isLoneReturn = bytes[index] === CharCode.CarriageReturn && bytes[index + 1] !== CharCode.LineFeed;
    if (bytes[index] === CharCode.LineFeed || isLoneReturn) lineNumber++;
  }
  return lineNumber;
}
