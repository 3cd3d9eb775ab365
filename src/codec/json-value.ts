/** A valid JSON value with the bytes that it came from, so that it is not encoded again, and parsed only on demand. */
export class JsonValue {
  constructor(
    /** Has the value as one line of UTF-8. Undefined if `JSON.parse` would not return `value`, as for a bigint. */
    readonly bytes: Buffer | undefined,
    readonly start: number,
    readonly end: number,
    /** Has the top-level fields that the parser was asked for, with their values in `value`. It may lack the others. */
    readonly fields: unknown,
    private parsedValue?: unknown,
  ) {}

  get text(): string | undefined {
    return this.bytes?.toString('utf8', this.start, this.end);
  }

  get value(): unknown {
    if (this.parsedValue === undefined) this.parsedValue = JSON.parse(this.text as string);
    return this.parsedValue;
  }
}
