import { addAbortListener } from 'node:events';
import { isUint8Array } from 'node:util/types';
import { ClosedError, LimitError } from '../../common/errors.js';
import {
  checkChoice,
  checkKeys,
  checkSignal,
  checkTimeout,
  createArgumentError,
  isDictionary,
} from '../../common/validation.js';
import { TimeoutError } from '../../core/errors.js';
import { MalformedMessageError, StatusError, UndeliverableError } from './errors.js';
import type { MessageRouter } from './message-router.js';
import type { AutoRouterMetrics } from './metrics.js';
import type { Settings } from './options.js';
import { formatAddress } from './protocol/address.js';
import { composeBody, composeMessage, createStamp } from './protocol/compose.js';
import { toByteString } from './protocol/escapes.js';
import { getMethod, getStamp, getTokens, type Message, type Mode, type Token } from './protocol/message.js';

export type TokenValue = string | number | bigint | boolean | Uint8Array;
/** The values of each token. In a query, an empty array requests that token. */
export type Tokens = Readonly<Record<string, TokenValue | readonly TokenValue[]>>;

export interface QueryOptions {
  /** Milliseconds, or `Infinity`. Default 45,000. */
  timeout?: number;
  signal?: AbortSignal;
  /** The encoding of the reply's tokens. Default `'utf8'`; `'latin1'` preserves arbitrary bytes. */
  encoding?: 'utf8' | 'latin1';
}

export interface Reply {
  readonly sender: string;
  /** The values of `STATUS`, joined. */
  readonly status: string | undefined;
  /** The other tokens. The values of a repeated token are concatenated. */
  readonly tokens: Readonly<Record<string, string[]>>;
}

interface PendingQuery {
  readonly method: string;
  resolve(reply: Message): void;
  reject(error: unknown): void;
}

const ENCODINGS = ['utf8', 'latin1'] as const;

function serializeTokenValue(value: unknown): string {
  if (typeof value === 'string' || isUint8Array(value)) return toByteString(value);
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  throw createArgumentError("A token's value", 'a string, number, bigint, boolean or Uint8Array', value);
}

function parseTokens(tokens: unknown): Token[] {
  if (!isDictionary(tokens)) throw createArgumentError('tokens', "an object such as { LOT: 'L17' }", tokens);
  return Object.entries(tokens).map(([name, value]) => ({
    name: toByteString(name),
    values: (Array.isArray(value) ? value : [value]).map(serializeTokenValue),
  }));
}

/** Rejects delimiters in `text`, because header fields have no escapes. */
function parseHeaderField(name: string, text: unknown): string {
  if (typeof text === 'string' && /^[^|\n]+$/.test(text)) return toByteString(text);
  throw createArgumentError(name, 'a non-empty string without a bar or a newline', text);
}

function parseReply(message: Message, encoding: BufferEncoding): Reply {
  const decode = (bytes: string) => Buffer.from(bytes, 'latin1').toString(encoding);
  const tokens: Record<string, string[]> = Object.create(null);
  let status: string | undefined;
  for (const { name, values } of getTokens(message)) {
    if (name === 'STATUS') status = decode(values.join(''));
    else tokens[decode(name)] = (tokens[decode(name)] ?? []).concat(values.map(decode));
  }
  const sender = formatAddress(message.sender);
  if (status?.startsWith('%')) throw new StatusError(status, sender);
  return { sender, status, tokens };
}

/** Sends events and queries with the router as sender, and correlates replies with queries. */
export class Caller {
  private readonly queries = new Map<string, PendingQuery>();
  private isClosed = false;

  constructor(
    private readonly messageRouter: MessageRouter,
    private readonly settings: Settings,
    private readonly metrics: AutoRouterMetrics,
  ) {}

  get pendingCount(): number {
    return this.queries.size;
  }

  send(target: string, method: string, tokens: Tokens): void {
    this.deliver(this.createMessage(target, 'event', method, tokens));
  }

  async query(target: string, method: string, tokens: Tokens, options: QueryOptions): Promise<Reply> {
    checkKeys('query', options, ['timeout', 'signal', 'encoding']);
    const { signal } = options;
    const timeout = checkTimeout(options.timeout ?? 45_000);
    const encoding = checkChoice('encoding', options.encoding ?? 'utf8', ENCODINGS);
    const { maxRequests } = this.settings;
    checkSignal(signal);
    signal?.throwIfAborted();
    if (this.queries.size >= maxRequests) throw new LimitError('maxRequests', `${maxRequests} queries are pending`);
    const message = this.createMessage(target, 'query', method, tokens);
    const [tid] = getStamp(message);
    const { promise, resolve, reject } = Promise.withResolvers<Message>();
    const expire = () => reject(new TimeoutError(`${target} did not reply to ${method} within ${timeout} ms`));
    const timer = timeout === Infinity ? undefined : setTimeout(expire, timeout);
    const abortListener = signal && addAbortListener(signal, () => reject(signal.reason));
    this.queries.set(tid, { method: getMethod(message), resolve, reject });
    try {
      this.deliver(message);
      return parseReply(await promise, encoding);
    } finally {
      this.queries.delete(tid);
      clearTimeout(timer);
      abortListener?.[Symbol.dispose]();
    }
  }

  receiveReply(reply: Message): void {
    const query = this.takeQuery(reply);
    if (query) query.resolve(reply);
    else this.metrics.counters.strayReplies++;
  }

  /** Rejects the pending query that `message` belongs to. Returns false if there is none. */
  rejectQuery(message: Message, createError: () => unknown): boolean {
    const query = message.mode === 'query' ? this.takeQuery(message) : undefined;
    query?.reject(createError());
    return query !== undefined;
  }

  close(): void {
    this.isClosed = true;
    for (const query of this.queries.values()) query.reject(new ClosedError('The AutoRouter'));
  }

  private takeQuery(message: Message): PendingQuery | undefined {
    const [tid] = getStamp(message);
    const query = this.queries.get(tid);
    return query?.method === getMethod(message) && this.queries.delete(tid) ? query : undefined;
  }

  private createMessage(target: string, mode: Mode, method: string, tokens: Tokens): Message {
    if (this.isClosed) throw new ClosedError('The AutoRouter');
    let stamp = createStamp();
    while (this.queries.has(stamp[0])) stamp = createStamp();
    const header = {
      target: parseHeaderField('target', target),
      method: parseHeaderField('method', method),
      mode,
      stamp,
    };
    const text = composeMessage({ ...header, sender: this.settings.name }, composeBody(parseTokens(tokens)));
    const message = this.messageRouter.parser.parse(text);
    if (typeof message === 'string') throw new MalformedMessageError(message, text, 'send() or query()');
    return message;
  }

  private deliver(message: Message): void {
    const failure = this.messageRouter.deliver(message);
    if (failure === undefined) return;
    this.metrics.counters.undelivered[failure]++;
    throw new UndeliverableError(failure, formatAddress(message.target));
  }
}
