// The syntax of addresses: dotted topics and bracketed terminals. The other files here map patterns to values, using the
// engine's trie.

import { LimitError } from '../common/errors.js';
import { checkInteger, createArgumentError, describeValue } from '../common/validation.js';
import type { TrieOptions } from '../engine/kernels/trie.js';
import { AddressError } from './errors.js';

export interface AddressLimits {
  /** The longest address or pattern, in bytes of UTF-8. Default 1,024. */
  maxAddressBytes?: number;
  /** The most segments in an address or pattern. Default 64. */
  maxAddressSegments?: number;
}

export const LIMIT_KEYS = ['maxAddressBytes', 'maxAddressSegments'] as const;
export const MAX_LIMIT = 2 ** 24;

/** The separator, wildcards and size limits of addresses. */
export type Syntax = TrieOptions;

export interface ParsedAddress {
  terminal: boolean;
  /** As written. In a terminal, an empty one is a wildcard. */
  segments: string[];
  /** A terminal that ends in `>`. */
  open: boolean;
}

/** The router's syntax, under the given limits. */
export function createSyntax({ maxAddressBytes = 1024, maxAddressSegments = 64 }: AddressLimits = {}): Syntax {
  return {
    separator: '.',
    one: '?',
    many: '*',
    oneMatchesEmpty: true,
    terminals: true,
    maxAddressBytes: checkInteger('maxAddressBytes', maxAddressBytes, 1, MAX_LIMIT),
    maxAddressSegments: checkInteger('maxAddressSegments', maxAddressSegments, 1, MAX_LIMIT),
  };
}

export const DEFAULT_SYNTAX = createSyntax();

export const isTerminal = (text: string): boolean => text.startsWith('[');

/** Converts only A-Z to lower case, which is how terminals are compared. */
export const foldCase = (text: string): string => text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

function checkText(text: unknown, { maxAddressBytes }: Syntax): asserts text is string {
  if (typeof text !== 'string') throw createArgumentError('An address', 'a string', text);
  if (text.length <= maxAddressBytes && Buffer.byteLength(text) <= maxAddressBytes) return;
  throw new LimitError('maxAddressBytes', `The address ${describeValue(text)} is longer than ${maxAddressBytes} bytes`);
}

function splitWithinLimit(text: string, body: string, separator: string, { maxAddressSegments }: Syntax): string[] {
  const segments = body.split(separator, maxAddressSegments + 1);
  if (segments.length <= maxAddressSegments) return segments;
  const reason = `The address ${describeValue(text)} has more than ${maxAddressSegments} segments`;
  throw new LimitError('maxAddressSegments', reason);
}

/** Parses `text`, which must be a terminal. */
export function parseTerminal(text: unknown, syntax = DEFAULT_SYNTAX): ParsedAddress {
  checkText(text, syntax);
  if (text.length < 3) throw new AddressError(text, text.length, 'too-short');
  if (!isTerminal(text)) throw new AddressError(text, 0, 'bad-start');
  const open = text.endsWith('>');
  if (!open && !text.endsWith(']')) throw new AddressError(text, text.length - 1, 'bad-end');
  if (text.endsWith('>]')) throw new AddressError(text, text.length - 1, 'empty-last-section-when-closed');
  return { terminal: true, segments: splitWithinLimit(text, text.slice(1, -1), '>', syntax), open };
}

/** Parses a topic, terminal or pattern. Throws if `text` is not a string, is malformed or exceeds a limit. */
export function parseAddress(text: unknown, syntax = DEFAULT_SYNTAX): ParsedAddress {
  if (syntax.terminals && typeof text === 'string' && isTerminal(text)) return parseTerminal(text, syntax);
  checkText(text, syntax);
  return { terminal: false, segments: splitWithinLimit(text, text, syntax.separator, syntax), open: false };
}

/** Throws what `parseAddress` would throw. A short topic is not split. */
export function checkAddress(text: string, syntax: Syntax): void {
  if (isTerminal(text) || text.length >= syntax.maxAddressSegments) parseAddress(text, syntax);
  else checkText(text, syntax);
}
