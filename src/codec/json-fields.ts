import { CharCode, INVALID_JSON, type JsonKernel, MAX_FIELD_NAME_BYTES } from '../engine/kernels/json.js';
import { JsonValue } from './json-value.js';

const canLocate = (name: string): boolean =>
  name !== '__proto__' && name.isWellFormed() && Buffer.byteLength(name) <= MAX_FIELD_NAME_BYTES;

function parseField(bytes: Buffer, start: number, end: number): unknown {
  if (bytes[start] === CharCode.Quote) {
    const text = bytes.toString('utf8', start + 1, end - 1);
    if (!text.includes('\\')) return text;
  }
  return JSON.parse(bytes.toString('utf8', start, end));
}

/** Validates JSON with the engine's kernel, and decodes only the top-level fields that its caller needs. */
export class JsonFieldReader {
  private readonly encodedNames: Buffer;
  private readonly result: Int32Array;
  /** Undefined if whole values are parsed. */
  readonly names: readonly string[] | undefined;

  constructor(
    private readonly kernel: JsonKernel,
    names: readonly string[] | undefined,
  ) {
    this.names = names?.every(canLocate) ? names : undefined;
    this.encodedNames = Buffer.from(
      this.names?.flatMap((name) => [Buffer.byteLength(name), ...Buffer.from(name)]) ?? [],
    );
    this.result = new Int32Array(1 + 2 * (this.names?.length ?? 0));
  }

  /** Returns the offset after the array or object at `start`, or `INVALID_JSON`, as for any other value. */
  scanContainer(bytes: Buffer, start: number, maxDepth: number): number {
    if (bytes[start] !== CharCode.OpenBrace && bytes[start] !== CharCode.OpenBracket) return INVALID_JSON;
    return this.kernel.scan(bytes, start, maxDepth, this.encodedNames, this.result);
  }

  /** Returns the value that was scanned last, or undefined if its line breaks, numbers or names need more work. */
  readContainer(bytes: Buffer, start: number, end: number): JsonValue | undefined {
    const { names, result } = this;
    if (result[0] !== 0) return undefined;
    if (names === undefined || bytes[start] !== CharCode.OpenBrace) {
      const value: unknown = JSON.parse(bytes.toString('utf8', start, end));
      return new JsonValue(bytes, start, end, value, value);
    }
    const fields: Record<string, unknown> = {};
    for (let index = 0; index < names.length; index++) {
      const fieldEnd = result[2 + 2 * index];
      if (fieldEnd !== 0) fields[names[index]] = parseField(bytes, result[1 + 2 * index], fieldEnd);
    }
    return new JsonValue(bytes, start, end, fields);
  }
}
