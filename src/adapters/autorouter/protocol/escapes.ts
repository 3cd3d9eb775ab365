// Protocol text is held in byte strings: one character, 0 to 255, for each byte.

const CONTROLS: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };
const LETTERS = new Map(Object.entries(CONTROLS).map(([letter, byte]) => [byte, letter])).set('\\', '\\');
const ESCAPE = /\\(?:[abfnrtv\\"'`]|[0-7]{3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})/g;
const NEEDS_ESCAPE = /[^ -[\]-{}~\x80-\xff]/;
const NEEDS_ESCAPE_GLOBAL = new RegExp(NEEDS_ESCAPE, 'g');
/** An escape, or a backslash or newline that is not part of one. */
const ESCAPE_OR_SPECIAL_BYTE = new RegExp(`${ESCAPE.source}|[\\\\\\n]`, 'g');
/** The escapes that every `printf %b` decodes as the protocol does. */
const PORTABLE_ESCAPE = /^\\(?:[abfnrtv\\]|[0-3][0-7]{2})$/;
/** Matches `\\` too, so that its second backslash does not start an escape. */
const DIGITS_AFTER_ZERO_ESCAPE = /\\\\|(\\0[0-7]{2})([0-7]+)/g;
const NON_ASCII = /[\x80-\uffff]/;

function decodeEscape(sequence: string): string {
  const kind = sequence[1];
  if (sequence.length === 2) return CONTROLS[kind] ?? kind;
  if (kind === 'x' || kind === 'u') return Buffer.from(sequence.slice(2), 'hex').toString('latin1');
  return String.fromCharCode(Number.parseInt(sequence.slice(1), 8) & 0xff);
}

export const unescapeBytes = (wire: string): string =>
  wire.includes('\\') ? wire.replace(ESCAPE, decodeEscape) : wire;

export const toOctalEscape = (byte: string): string => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`;

const encodeEscape = (byte: string): string => (LETTERS.has(byte) ? `\\${LETTERS.get(byte)}` : toOctalEscape(byte));

/** `printf %b` reads up to three digits after `\0`, so octal digits that follow such an escape are escaped as well. */
function escapeAmbiguousDigits(wire: string): string {
  if (!wire.includes('\\0')) return wire;
  return wire.replace(DIGITS_AFTER_ZERO_ESCAPE, (match, sequence?: string, digits?: string) =>
    digits === undefined ? match : sequence + digits.replace(/./g, toOctalEscape),
  );
}

/** Quotes and bytes above 127 stay raw: every client reads them as data, and a script can use them as they are. */
export const escapeBytes = (bytes: string): string =>
  NEEDS_ESCAPE.test(bytes) ? escapeAmbiguousDigits(bytes.replace(NEEDS_ESCAPE_GLOBAL, encodeEscape)) : bytes;

function convertToPortableEscape(sequence: string): string {
  if (sequence.length === 1) return encodeEscape(sequence);
  if (PORTABLE_ESCAPE.test(sequence)) return sequence;
  // The remaining two-byte escapes are quotes, which need none.
  return sequence.length === 2 ? decodeEscape(sequence) : decodeEscape(sequence).replace(/./gs, toOctalEscape);
}

/**
 * Rewrites the tokens and values of `message` so that it is one line, and `printf %b` decodes each to the same bytes as
 * `unescapeBytes`. The header has no escapes and is unchanged. Idempotent.
 */
export function normalizeEscapes(message: string): string {
  if (!message.includes('\\') && !message.includes('\n')) return message;
  const headerEnd = message.indexOf('||');
  const body = message.slice(headerEnd).replace(ESCAPE_OR_SPECIAL_BYTE, convertToPortableEscape);
  return message.slice(0, headerEnd) + escapeAmbiguousDigits(body);
}

export const isAscii = (text: string): boolean => !NON_ASCII.test(text);

/** Converts bytes, or the UTF-8 encoding of a string, to a byte string. */
export function toByteString(data: string | Uint8Array): string {
  return typeof data === 'string' && isAscii(data) ? data : Buffer.from(data).toString('latin1');
}

/** Copies `bytes`, because a slice retains the whole read. V8 flattens the concatenation before slicing it. */
export const detachString = (bytes: string): string => ` ${bytes}`.slice(1);

/** A flat copy at one byte per character. V8 stores a concatenation at two if any of its parts is stored so. */
export const compactBytes = (bytes: string): string => Buffer.from(bytes, 'latin1').toString('latin1');
