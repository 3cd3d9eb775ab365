import { describeValue } from '../../common/validation.js';
import { type Position, SchemaError } from './errors.js';

export interface Token {
  kind: 'word' | 'text' | 'mark' | 'end';
  /** The source text, including the quotes of a string literal. */
  text: string;
  position: Position;
}

const TOKEN = /(\r\n?|\n)|[^\S\r\n]+|#[^\r\n]*|([\p{L}\p{M}\p{Nd}_:.+-]+)|("[^"\r\n]*")|(.)/gsu;
/** The characters that result from decoding a Latin-1 or UTF-16 file as UTF-8. */
const UNDECODED = /[\0\ufffd]/;

/** Has one token of lookahead, so that the first error in the file is the one reported. */
export class Tokenizer {
  next!: Token;
  readonly #matches: Iterator<RegExpExecArray>;
  readonly #length: number;
  readonly #file: string | undefined;
  #line = 1;
  #lineStart: number;

  constructor(source: string, file: string | undefined) {
    this.#matches = source.matchAll(TOKEN);
    this.#length = source.length;
    this.#file = file;
    this.#lineStart = source.startsWith('\ufeff') ? 1 : 0;
    this.take();
  }

  take(): Token {
    const taken = this.next;
    this.next = this.#read();
    if (!UNDECODED.test(this.next.text)) return taken;
    throw new SchemaError(this.next.position, 'invalid UTF-8; save the file as UTF-8');
  }

  consumeIf(text: string): boolean {
    const isMatch = this.next.text === text;
    if (isMatch) this.take();
    return isMatch;
  }

  expect(mark: string, where: string): void {
    if (!this.consumeIf(mark)) throw this.createUnexpectedError(`${mark} ${where}`);
  }

  createUnexpectedError(expected: string): SchemaError {
    const { kind, text, position } = this.next;
    if (text === '"') return new SchemaError(position, 'unterminated string literal');
    const actual = kind === 'end' ? 'the end of the file' : describeValue(text);
    return new SchemaError(position, `expected ${expected}, not ${actual}`);
  }

  #read(): Token {
    for (let match = this.#matches.next(); !match.done; match = this.#matches.next()) {
      const { 0: text, 1: lineEnd, 2: word, 3: quoted, 4: mark, index } = match.value;
      if (word || quoted || mark) return this.#createToken(word ? 'word' : quoted ? 'text' : 'mark', text, index);
      if (!lineEnd) continue;
      this.#line++;
      this.#lineStart = index + text.length;
    }
    return this.#createToken('end', '', this.#length);
  }

  #createToken(kind: Token['kind'], text: string, index: number): Token {
    return { kind, text, position: { file: this.#file, line: this.#line, column: index - this.#lineStart + 1 } };
  }
}
