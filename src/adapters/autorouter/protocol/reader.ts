import { detachString } from './escapes.js';
import { BAR, type Message, TERMINATOR } from './message.js';
import { HEADER, type Parser } from './parser.js';
import type { Problem } from './problems.js';

export interface ReaderListener {
  onMessage(message: Message): void;
  onMalformed(problem: Problem, text: string): void;
  /** Set for a stream with several writers, where a truncated message can merge with another writer's message. */
  isDeliverable?(target: string, method: string): boolean;
}

const NEWLINE = 0x0a;
const RETURN = 0x0d;
const COLON = 0x3a;
const SHORT_MESSAGE_BYTES = 256;
const THREE_BARS = /\|{3}/g;
const MODES = /\|(?:event|query|reply)\|/gi;
const HEADERS = new RegExp(HEADER, 'gi');
const HEADER_AT_OFFSET = new RegExp(HEADER, 'iy');
const SIGNAL_FRAME = /^\|SIG(?:MBX|ALRM|PIPE|HUP|INT|TERM|IO)\|\|/;
/** How much of an oversized message's end to buffer, because it may contain the next header. */
const MAX_HEADER_BYTES = 512;
/** Replaces the discarded start of an oversized message. The zero bytes make the parser reject it. */
const DISCARDED = '|\0discarded\0';

/** A HyperScript process interrupts its own read by writing such a frame to its FIFO. It is not a message. */
export const isSignalFrame = (frame: string): boolean => SIGNAL_FRAME.test(frame);

export function hasHeaderAt(text: string, offset: number): boolean {
  HEADER_AT_OFFSET.lastIndex = offset;
  return HEADER_AT_OFFSET.test(text);
}

/** Skips a message whose header ends in `:HHMMSS`: it is assumed to be from HyperScript, which never truncates. */
function mayContainHeader({ text, modeEnd, senderEnd, headerEnd }: Message): boolean {
  const colon = headerEnd - ':HHMMSS'.length;
  if (colon > senderEnd && text.charCodeAt(colon) === COLON) return false;
  MODES.lastIndex = modeEnd;
  return MODES.test(text);
}

function findIndexOrEnd(text: string, searchText: string, from: number): number {
  const offset = text.indexOf(searchText, from);
  return offset < 0 ? text.length : offset;
}

function hasLineEndAt(text: string, offset: number): boolean {
  const code = text.charCodeAt(offset);
  return code === NEWLINE || (code === RETURN && text.charCodeAt(offset + 1) === NEWLINE);
}

/** Returns the offset of the consecutive bars that precede `newline`, or -1 if there are none. */
function findClosingBars(text: string, newline: number): number {
  const end = text.charCodeAt(newline - 1) === RETURN ? newline - 1 : newline;
  let offset = end;
  while (text.charCodeAt(offset - 1) === BAR) offset--;
  return offset < end ? offset : -1;
}

/** Splits a byte stream into messages. Each ends with three bars, or with a bar and a newline. */
export class MessageReader {
  /** The buffered partial message. */
  private tail = '';
  private lastLength = 0;

  constructor(
    private readonly parser: Pick<Parser, 'parse' | 'maxBytes'>,
    private readonly listener: ReaderListener,
  ) {}

  get partialMessage(): string {
    return this.tail === '|' ? '' : this.tail;
  }

  push(chunk: string): void {
    const text = this.tail + chunk;
    const { length } = text;
    this.tail = '';
    // Both searches only advance, so the time is linear even if one kind of terminator never occurs.
    let terminator = -1;
    let newline = -1;
    for (let start = this.findNextStart(text, 0); start < length;) {
      if (terminator < start) terminator = this.findTerminator(text, start);
      if (newline < start) newline = findIndexOrEnd(text, '\n', start);
      while (newline < terminator && findClosingBars(text, newline) < 0)
        newline = findIndexOrEnd(text, '\n', newline + 1);
      let end = terminator + TERMINATOR.length;
      if (newline < terminator) {
        this.processFrame(text.slice(start, findClosingBars(text, newline)) + TERMINATOR, true);
        end = newline + 1;
      } else if (terminator < length) {
        this.processFrame(text.slice(start, end), end < length && hasLineEndAt(text, end));
      } else {
        this.bufferTail(text.slice(start));
        return;
      }
      start = this.findNextStart(text, end);
    }
  }

  /** Rejects the partial message, if there is one. */
  discardPartial(): void {
    const { partialMessage } = this;
    this.tail = '';
    if (partialMessage) this.reject('unterminated', partialMessage);
  }

  /** `indexOf` is fast on long values but restarts at every bar, so a RegExp is faster for short messages. */
  private findTerminator(text: string, from: number): number {
    let offset: number;
    if (this.lastLength > SHORT_MESSAGE_BYTES) offset = findIndexOrEnd(text, TERMINATOR, from);
    else {
      THREE_BARS.lastIndex = from;
      offset = THREE_BARS.test(text) ? THREE_BARS.lastIndex - TERMINATOR.length : text.length;
    }
    this.lastLength = offset - from;
    return offset;
  }

  private findNextStart(text: string, from: number): number {
    const { length } = text;
    for (let offset = from; offset < length; offset++) {
      const code = text.charCodeAt(offset);
      if (code === BAR) {
        if (offset + 1 === length || (text.charCodeAt(offset + 1) !== BAR && !hasLineEndAt(text, offset + 1)))
          return offset;
      } else if (code > 0x20) {
        // The previous message had only two closing bars, and consumed this message's leading bar.
        if (offset === from && offset > 0 && hasHeaderAt(text, offset - 1)) return offset - 1;
        const bar = findIndexOrEnd(text, '|', offset);
        this.listener.onMalformed('no_leading_delimiter', text.slice(offset, bar));
        offset = bar - 1;
      }
    }
    return length;
  }

  private processFrame(frame: string, isLine: boolean): void {
    const parsed = this.parser.parse(frame, isLine);
    if (typeof parsed !== 'string') {
      const mayBeConcatenated = this.listener.isDeliverable !== undefined && mayContainHeader(parsed);
      const rest = mayBeConcatenated && this.extractLastMessage(frame, this.listener.isDeliverable);
      if (rest) this.processFrame(rest, isLine);
      else this.listener.onMessage(parsed);
    } else if (!isSignalFrame(frame)) {
      const rest = this.recoverMessage(parsed, frame);
      if (rest) this.processFrame(rest, isLine);
    }
  }

  private bufferTail(tail: string): void {
    const { maxBytes } = this.parser;
    const rest = tail.length > maxBytes ? this.recoverMessage('message_too_long', tail) : tail;
    if (rest.length > maxBytes) this.bufferTail(rest);
    else this.tail = detachString(rest || DISCARDED + tail.slice(-MAX_HEADER_BYTES));
  }

  /** Returns the last message that starts inside malformed `text`, or '' if there is none. Rejects the rest. */
  private recoverMessage(problem: Problem, text: string): string {
    const rest = this.extractLastMessage(text);
    if (!rest) this.reject(problem, text);
    return rest;
  }

  /**
   * Splits `text` at embedded headers, rejects every part but the last, and returns that. Returns '' without a header.
   */
  private extractLastMessage(text: string, isHeader: ReaderListener['isDeliverable'] = () => true): string {
    let start = 0;
    for (const { index, 1: target, 2: method } of text.matchAll(HEADERS)) {
      if (index === 0 || !isHeader(target, method)) continue;
      this.reject(index - start > this.parser.maxBytes ? 'message_too_long' : 'unterminated', text.slice(start, index));
      start = index;
    }
    return start > 0 ? text.slice(start) : '';
  }

  private reject(problem: Problem, text: string): void {
    if (!text.startsWith(DISCARDED)) this.listener.onMalformed(problem, text);
  }
}
