import { isUtf8 } from 'node:buffer';
import { restoreExactIntegers } from '../codec/exact-json.js';
import { ArgumentError } from '../common/errors.js';

/** A non-blank line: its `text`, or the `error` that made it unreadable. */
export type Line = { number: number } & ({ text: string; error?: undefined } | { text?: undefined; error: string });

const NEWLINE = 0x0a;
/** The number of decimal digits in the largest 64-bit integer. */
const MAX_INTEGER_DIGITS = 20;

/** Like `JSON.parse`, but an integer beyond 2^53 becomes a bigint. Throws an `ArgumentError`. */
export function parseJson(text: string): unknown {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (cause) {
    throw new ArgumentError(`Invalid JSON: ${(cause as Error).message}`, { cause });
  }
  try {
    return restoreExactIntegers(value, text, MAX_INTEGER_DIGITS);
  } catch (cause) {
    throw new ArgumentError('The JSON is nested too deeply', { cause });
  }
}

/**
 * Yields the complete lines of each chunk of `source`. Strips a byte order mark and a trailing CR, and also leading and
 * trailing whitespace unless `keepsSpaces` is true.
 */
export async function* readLines(
  source: AsyncIterable<Buffer>,
  maxLineBytes: number,
  keepsSpaces = false,
): AsyncGenerator<Line[]> {
  let number = 0;
  let parts: Buffer[] = [];
  let size = 0;

  function appendPart(part: Buffer): void {
    size += part.length;
    if (size <= maxLineBytes) parts.push(part);
  }

  function addLine(lines: Line[], rawText: string, byteCount: number, isValidUtf8: boolean): void {
    const text = keepsSpaces ? rawText.replace(/^\ufeff|\r$/g, '') : rawText.trim();
    number++;
    if (byteCount > maxLineBytes)
      lines.push({ number, error: `The line has ${byteCount} bytes (limit ${maxLineBytes})` });
    else if (rawText.startsWith('\0') || !isValidUtf8)
      lines.push({ number, error: 'Invalid UTF-8; save the input as UTF-8' });
    else if (text.includes('\r')) lines.push({ number, error: 'Lines must end with LF or CRLF, not CR alone' });
    else if (text !== '') lines.push({ number, text });
  }

  function endLine(lines: Line[]): void {
    const bytes = parts.length === 1 ? parts[0] : Buffer.concat(parts);
    addLine(lines, bytes.toString(), size, isUtf8(bytes));
    parts = [];
    size = 0;
  }

  for await (const chunk of source) {
    const lines: Line[] = [];
    // The first line may continue from an earlier chunk. The other complete lines are validated in one call.
    const areLinesUtf8 = isUtf8(chunk.subarray(chunk.indexOf(NEWLINE) + 1, chunk.lastIndexOf(NEWLINE) + 1));
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      if (start > 0 && areLinesUtf8) {
        addLine(lines, chunk.toString('utf8', start, end), end - start, true);
      } else {
        appendPart(chunk.subarray(start, end));
        endLine(lines);
      }
      start = end + 1;
    }
    if (start < chunk.length) appendPart(chunk.subarray(start));
    yield lines;
  }
  const last: Line[] = [];
  endLine(last);
  yield last;
}
