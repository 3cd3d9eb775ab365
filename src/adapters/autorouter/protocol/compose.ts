import { randomInt } from 'node:crypto';
import { escapeBytes, toOctalEscape } from './escapes.js';
import { MAX_VALUE_BYTES, type Mode, TERMINATOR, type Token } from './message.js';

export interface Header {
  target: string;
  mode: Mode;
  method: string;
  sender: string;
  /** A transaction id, and then a timestamp. */
  stamp: readonly string[];
}

const MODE = /^(?:event|query|reply)$/i;

export const createTid = (): string => (randomInt(2 ** 32) + 2 ** 32).toString(16).slice(1);

/** `YYYYMMDD:HHMMSS`, in local time. */
export function formatCurrentTime(): string {
  const now = new Date();
  const date = now.getFullYear() * 10_000 + (now.getMonth() + 1) * 100 + now.getDate();
  const time = now.getHours() * 10_000 + now.getMinutes() * 100 + now.getSeconds();
  return `${date}:${String(time).padStart(6, '0')}`;
}

export const createStamp = (): string[] => [createTid(), formatCurrentTime()];

/** The protocol has no empty fields, so an empty `value` is written as one space. */
function formatValue(value: string, followingCount: number): string {
  // Escape a mode that two more values follow, because the sequence would parse as a header.
  if (followingCount >= 2 && MODE.test(value)) return toOctalEscape(value) + value.slice(1);
  return escapeBytes(value) || ' ';
}

export function composeBody(tokens: readonly Token[]): string {
  let body = '';
  for (const { name, values } of tokens) {
    body += `||${escapeBytes(name) || ' '}`;
    for (let index = 0; index < values.length; index++)
      body += `|${formatValue(values[index], values.length - index - 1)}`;
  }
  return body;
}

export const composeHeader = ({ target, mode, method, sender, stamp }: Header): string =>
  ['', target, mode, method, sender, ...stamp].join('|');

export const composeMessage = (header: Header, body = ''): string => composeHeader(header) + body + TERMINATOR;

/** An escape takes up to four bytes. */
export const MIN_CHUNK_BYTES = MAX_VALUE_BYTES / 4;

export const fitsOneValue = (bytes: string): boolean =>
  bytes.length <= MIN_CHUNK_BYTES || (bytes.length <= MAX_VALUE_BYTES && escapeBytes(bytes).length <= MAX_VALUE_BYTES);

/** Splits `bytes` into values that each fit MAX_VALUE_BYTES after escaping. */
export function splitIntoValues(bytes: string): string[] {
  if (bytes !== '' && fitsOneValue(bytes)) return [bytes];
  const values: string[] = [];
  for (let offset = 0; offset < bytes.length;) {
    let size = MAX_VALUE_BYTES;
    while (!fitsOneValue(bytes.slice(offset, offset + size))) size /= 2;
    values.push(bytes.slice(offset, offset + size));
    offset += size;
  }
  return values;
}
