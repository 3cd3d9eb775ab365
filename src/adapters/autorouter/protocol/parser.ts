import { type Address, MAX_ADDRESS_BYTES, parseAddress } from './address.js';
import { detachString } from './escapes.js';
import {
  BAR,
  MAX_METHOD_BYTES,
  MAX_TOKEN_BYTES,
  MAX_VALUE_BYTES,
  type Message,
  type Mode,
  TERMINATOR,
} from './message.js';
import type { Problem } from './problems.js';

const MODES: readonly Mode[] = ['event', 'query', 'reply'];
const MAX_STAMP_FIELD_BYTES = 20;
const MAX_STAMP_FIELDS = 10;
const MAX_CACHED_ADDRESSES = 8192;

const ADDRESS_FIELD = `[^|\\s]{1,${MAX_ADDRESS_BYTES}}`;
/** Matches the leading bar of a target, mode, method and sender. Captures the target and the method. */
export const HEADER = `\\|(?=(${ADDRESS_FIELD})\\|(?:${MODES.join('|')})\\|([^|\\n]{1,${MAX_METHOD_BYTES}})\\|${ADDRESS_FIELD}\\|)`;
const HEADER_ANYWHERE = new RegExp(HEADER, 'i');
const HEADER_ON_NEW_LINE = new RegExp(`\\n${HEADER}`, 'i');

/** A message's target, mode, method and sender. `text` includes the bar after the sender. */
type HeaderPrefix = Omit<Message, 'headerEnd' | 'isLine'>;

function parseMode(field: string): Mode | undefined {
  if (field === 'event') return 'event';
  const folded = field.toLowerCase();
  return MODES.find((mode) => mode === folded);
}

/** Validates the fields after the sender, and returns `headerEnd`. */
function checkStamp(text: string, senderEnd: number): number | Problem {
  let offset = senderEnd;
  let fieldCount = 0;
  while (text.charCodeAt(offset + 1) !== BAR) {
    const next = text.indexOf('|', offset + 1);
    if (next - offset - 1 > MAX_STAMP_FIELD_BYTES) return 'header_field_too_long';
    if (++fieldCount > MAX_STAMP_FIELDS) return 'too_many_header_fields';
    offset = next;
  }
  // Fields after the timestamp are ignored, unless they contain a header, which indicates a truncated message.
  return fieldCount > 2 && HEADER_ANYWHERE.test(text.slice(1, offset + 1)) ? 'unterminated' : offset;
}

function checkBody(text: string, headerEnd: number): Problem | undefined {
  const end = text.length - TERMINATOR.length;
  // Stop when the remainder is within the smallest field limit.
  for (let offset = headerEnd; end - offset > MAX_TOKEN_BYTES;) {
    const isToken = text.charCodeAt(offset + 1) === BAR;
    const start = offset + (isToken ? 2 : 1);
    offset = text.indexOf('|', start);
    if (isToken && offset - start > MAX_TOKEN_BYTES) return 'token_too_long';
    if (offset - start > MAX_VALUE_BYTES) return 'value_too_long';
  }
  return undefined;
}

export class Parser {
  readonly routerName: string;
  readonly maxBytes: number;
  /** Cleared when full. */
  private readonly addresses = new Map<string, Address>();
  /** Set only while consecutive messages have one target, so that mixed traffic skips the comparison. */
  private lastPrefix: HeaderPrefix | undefined = undefined;
  private lastTarget: Address | undefined = undefined;

  /** A `maxBytes` of `Infinity` also disables the length limits of tokens and values. */
  constructor(routerName: string, maxBytes: number) {
    this.routerName = routerName;
    this.maxBytes = maxBytes;
  }

  /** `text` must start with one bar, and end at its first TERMINATOR. */
  parse(text: string, isLine = false): Message | Problem {
    if (text.length > this.maxBytes) return 'message_too_long';
    if (text.includes('\0')) return 'zero_byte';
    const newline = text.indexOf('\n');
    if (newline >= 0 && HEADER_ON_NEW_LINE.test(text)) return 'unterminated';

    // Consecutive messages often share a prefix, and comparing it is faster than parsing it.
    const { lastPrefix: last } = this;
    const prefix = last !== undefined && text.slice(0, last.text.length) === last.text ? last : this.parsePrefix(text);
    if (typeof prefix === 'string') return prefix;
    const { target, mode, sender, modeEnd, methodEnd, senderEnd } = prefix;
    const headerEnd = checkStamp(text, senderEnd);
    if (typeof headerEnd === 'string') return headerEnd;
    if (newline >= 0 && newline < headerEnd) return 'newline_in_header';
    const bodyProblem = this.maxBytes === Infinity ? undefined : checkBody(text, headerEnd);
    return bodyProblem ?? { text, target, mode, sender, modeEnd, methodEnd, senderEnd, headerEnd, isLine };
  }

  private parsePrefix(text: string): HeaderPrefix | Problem {
    const targetEnd = text.indexOf('|', 1);
    if (targetEnd - 1 > MAX_ADDRESS_BYTES) return 'target_too_long';
    const modeEnd = text.indexOf('|', targetEnd + 1);
    if (modeEnd === targetEnd + 1) return 'missing_mode';
    const mode = parseMode(text.slice(targetEnd + 1, modeEnd));
    if (mode === undefined) return 'bad_mode';
    const methodEnd = text.indexOf('|', modeEnd + 1);
    if (methodEnd === modeEnd + 1) return 'missing_method';
    if (methodEnd - modeEnd - 1 > MAX_METHOD_BYTES) return 'method_too_long';
    const senderEnd = text.indexOf('|', methodEnd + 1);
    if (senderEnd === methodEnd + 1) return 'missing_sender';
    if (senderEnd - methodEnd - 1 > MAX_ADDRESS_BYTES) return 'sender_too_long';
    const target = this.resolveAddress(text.slice(1, targetEnd));
    if (typeof target === 'string') return target;
    const sender = this.resolveAddress(text.slice(methodEnd + 1, senderEnd));
    if (typeof sender === 'string') return sender;
    // A reply to a wildcard sender would be broadcast.
    if (sender.isWildcard) return 'bad_address';
    const isRun = target === this.lastTarget;
    const prefixText = isRun ? text.slice(0, senderEnd + 1) : '';
    const prefix = { text: prefixText, target, mode, sender, modeEnd, methodEnd, senderEnd };
    this.lastPrefix = isRun ? prefix : undefined;
    this.lastTarget = target;
    return prefix;
  }

  private resolveAddress(field: string): Address | Problem {
    const cached = this.addresses.get(field);
    if (cached !== undefined) return cached;
    const key = detachString(field);
    const address = parseAddress(key, this.routerName);
    if (typeof address === 'string') return address;
    if (this.addresses.size === MAX_CACHED_ADDRESSES) this.addresses.clear();
    this.addresses.set(key, address);
    return address;
  }
}
