import { PatternRejection } from './tree.js';

/** The letters of the active flags, as in `(?is)`. */
export type Flags = ReadonlySet<string>;

interface Token {
  char: string;
  /** Inside `\Q…\E`, so never an operator. */
  isQuoted: boolean;
  index: number;
}

const SPACE = /^[ \t-\r]$/;

/** Reads a pattern by code point. Handles `\Q…\E` and, under `(?x)`, whitespace and comments. */
export class Scanner {
  flags: Flags = new Set();
  readonly #tokens: Token[] = [];
  readonly #length: number;
  #position = 0;

  constructor(pattern: string) {
    this.#length = pattern.length;
    for (const { 0: text, 1: quote, index } of pattern.matchAll(/\\Q(.*?)(?:\\E|$)|\\?./gsu)) {
      let offset = quote === undefined ? index : index + 2;
      for (const char of quote ?? text) {
        this.#tokens.push({ char, isQuoted: quote !== undefined, index: offset });
        offset += char.length;
      }
    }
  }

  get isAtEnd(): boolean {
    return this.#position >= this.#tokens.length;
  }

  /** Returns the character `distance` positions ahead, or '' if it is quoted or past the end. */
  peek(distance = 0): string {
    const token = this.#tokens[this.#position + distance];
    return token && !token.isQuoted ? token.char : '';
  }

  /** Consumes the next character, quoted or not, and returns its code point. */
  readChar(): number {
    if (this.isAtEnd) throw this.createError('unexpected end of the pattern');
    return this.#tokens[this.#position++].char.codePointAt(0) as number;
  }

  startsWith(text: string): boolean {
    return [...text].every((char, distance) => this.peek(distance) === char);
  }

  consume(text: string): boolean {
    const isMatch = this.startsWith(text);
    if (isMatch) this.#position += text.length;
    return isMatch;
  }

  expect(text: string): void {
    if (!this.consume(text)) throw this.createError(`expected ${text}`);
  }

  /** Consumes up to `max` characters that each match `allowed`. */
  readWhile(allowed: RegExp, max = Infinity): string {
    let text = '';
    while (text.length < max && allowed.test(this.peek())) text += String.fromCodePoint(this.readChar());
    return text;
  }

  /** Whether the next character is one that `(?x)` ignores. */
  get isAtIgnorable(): boolean {
    return this.flags.has('x') && (this.startsWith('#') || SPACE.test(this.peek()));
  }

  skipIgnorable(): void {
    while (this.isAtIgnorable) {
      if (this.consume('#')) this.#skipComment();
      else this.#position++;
    }
  }

  #skipComment(): void {
    const commentCharacter = this.flags.has('d') ? /^[^\n\0]$/u : /^[^\n\r\0\x85\u2028\u2029]$/u;
    this.readWhile(commentCharacter);
    if (!this.isAtEnd && this.peek() === '') throw this.createError('\\Q is not supported in a comment');
  }

  createError(reason: string): PatternRejection {
    return new PatternRejection(`${reason} at index ${this.#tokens[this.#position]?.index ?? this.#length}`);
  }
}
