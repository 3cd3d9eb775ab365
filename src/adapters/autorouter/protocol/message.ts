import type { Address } from './address.js';
import { detachString, unescapeBytes } from './escapes.js';

export type Mode = 'event' | 'query' | 'reply';

export const BAR = 0x7c;
export const TERMINATOR = '|||';
export const MAX_METHOD_BYTES = 32;
export const MAX_TOKEN_BYTES = 256;
export const MAX_VALUE_BYTES = 512;

/** A valid message. Fields that routing does not need are parsed from `text` on demand. */
export interface Message {
  /** The whole message, including the leading bar and TERMINATOR. */
  readonly text: string;
  readonly target: Address;
  readonly mode: Mode;
  readonly sender: Address;
  /** The offset of the bar after the mode. */
  readonly modeEnd: number;
  readonly methodEnd: number;
  readonly senderEnd: number;
  /** The offset of the two bars before the first token, or of TERMINATOR if there is no token. */
  readonly headerEnd: number;
  /** True if a newline ended the message, which identifies a script. HyperScript never sends one. */
  readonly isLine: boolean;
}

export interface Token {
  readonly name: string;
  readonly values: readonly string[];
}

/** Returns a copy that does not retain the read that contained `message`. */
export const detachMessage = (message: Message): Message => ({ ...message, text: detachString(message.text) });

export const getMethod = ({ text, modeEnd, methodEnd }: Message): string => text.slice(modeEnd + 1, methodEnd);

/** Returns the transaction id and the timestamp, omitting those that are absent. */
export function getStamp({ text, senderEnd, headerEnd }: Message): string[] {
  return senderEnd === headerEnd ? [] : text.slice(senderEnd + 1, headerEnd).split('|', 2);
}

/** Returns the tokens in wire format, each preceded by two bars. */
export const getBody = ({ text, headerEnd }: Message): string => text.slice(headerEnd, -TERMINATOR.length);

/** Returns the unescaped tokens. */
export function getTokens({ text, headerEnd }: Message): Token[] {
  const tokens: Token[] = [];
  const end = text.length - TERMINATOR.length;
  const hasEscapes = text.includes('\\');
  const readField = (start: number, fieldEnd: number) =>
    hasEscapes ? unescapeBytes(text.slice(start, fieldEnd)) : text.slice(start, fieldEnd);
  for (let offset = headerEnd; offset < end;) {
    let next = text.indexOf('|', offset + 2);
    const name = readField(offset + 2, next);
    const values: string[] = [];
    for (offset = next; text.charCodeAt(offset + 1) !== BAR; offset = next) {
      next = text.indexOf('|', offset + 1);
      values.push(readField(offset + 1, next));
    }
    tokens.push({ name, values });
  }
  return tokens;
}

/** Returns the values of the first token called `name`. */
export function findTokenValues(tokens: readonly Token[], name: string): readonly string[] | undefined {
  return tokens.find((token) => token.name === name)?.values;
}

/** Returns the text with `@node` appended to the sender, which must have no node. */
export function addSenderNode({ text, senderEnd }: Message, node: string): string {
  return `${text.slice(0, senderEnd)}${text[senderEnd - 1] === '@' ? '' : '@'}${node}${text.slice(senderEnd)}`;
}
