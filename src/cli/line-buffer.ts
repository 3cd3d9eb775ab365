/** One event loop iteration can produce megabytes, and buffering that many lines is slow because of garbage collection. */
const MAX_BUFFER_LENGTH = 32 << 10;

/** Joins lines into large writes. A line waits no longer than the end of the current event loop iteration. */
export class LineBuffer {
  /** Resolves when the last write has completed. */
  written: Promise<void> | void = undefined;
  #text = '';

  constructor(private readonly write: (text: string) => Promise<void> | void) {}

  /** `line` includes its line feed. */
  append(line: string): void {
    if (this.#text === '') setImmediate(() => this.flush());
    this.#text += line;
    if (this.#text.length >= MAX_BUFFER_LENGTH) void this.flush();
  }

  flush(): Promise<void> | void {
    const text = this.#text;
    this.#text = '';
    if (text !== '') this.written = this.write(text);
    return this.written;
  }
}
