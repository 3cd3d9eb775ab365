import { ArgumentError, getErrorMessage, LimitError } from '../../common/errors.js';
import { checkChoice, createArgumentError, describeValue } from '../../common/validation.js';
import { getAdapterHost } from '../../core/adapter-host.js';
import type { Message as Publication } from '../../core/message.js';
import type { Router } from '../../core/router.js';
import type { BridgeProducer } from './bridge-producer.js';
import { AutoRouterError } from './errors.js';
import type { Client } from './fifo/client.js';
import type { AutoRouterMetrics } from './metrics.js';
import type { Settings } from './options.js';
import { composeBody, composeHeader, MIN_CHUNK_BYTES } from './protocol/compose.js';
import { detachString } from './protocol/escapes.js';
import { findTokenValues, getTokens, type Message, TERMINATOR, type Token } from './protocol/message.js';
import { Subscriptions } from './subscriptions.js';
import { createTextToken, createValueTokens, decodeUtf8, parseJson, parseValueTokens, VALUE_TOKENS } from './values.js';

/** The limit on SUBSCRIBE calls that wait for a broker or a replay. One read contains fewer calls. */
const MAX_PENDING_SUBSCRIBES = 4096;
const PUBLISH_TOKENS = ['TOPIC', ...VALUE_TOKENS];
const SUBSCRIBE_TOKENS = ['TOPIC', 'REPLAY'];
const REQUEST_TOKENS = ['TARGET', 'TIMEOUT', ...VALUE_TOKENS];
/** Printable ASCII without bars or backslashes, which needs no decoding. */
const PLAIN_FIELD = '[ -[\\]-{}~]+';
/** Matches the most common PUBLISH body, which can be sliced without tokenizing. */
const PLAIN_PUBLICATION = new RegExp(`\\|\\|TOPIC\\|${PLAIN_FIELD}\\|\\|(?:VALUE|JSON)\\|${PLAIN_FIELD}\\|{3}`, 'y');

/** Rejects unknown tokens, so that a misspelled one is not treated as absent. Those without values are requests. */
function checkTokens(tokens: readonly Token[], knownNames: readonly string[]): void {
  const unknownToken = tokens.find(({ name, values }) => values.length > 0 && !knownNames.includes(name));
  if (unknownToken) checkChoice('A token name', unknownToken.name, knownNames);
}

/** Reads a topic or target. It may span several values, but only if the first is a full chunk. */
function parseAddressToken(tokens: readonly Token[], name: string): string {
  const values = findTokenValues(tokens, name) ?? [];
  if (values.length === 1) return decodeUtf8(values[0], name);
  if (values[0]?.length >= MIN_CHUNK_BYTES) return decodeUtf8(values.join(''), name);
  throw new ArgumentError(`The token ${name} must have one value, with two bars before the next token`);
}

/** Implements PUBLISH, SUBSCRIBE, UNSUBSCRIBE and REQUEST on the Hotrail router. */
export class Bridge {
  pendingRequestCount = 0;
  /** The subscribers of one publication are called consecutively, and share its serialized body. */
  private cachedBody: { publication: Publication; body: string } | undefined = undefined;
  private pendingSubscribeCount = 0;
  /** The route lookup is faster for the same string instance than for an equal one. */
  private lastTopic = '';

  constructor(
    private readonly router: Router,
    private readonly producer: BridgeProducer,
    private readonly settings: Settings,
    private readonly metrics: AutoRouterMetrics,
  ) {}

  /** Returns false to signal backpressure. */
  publish(message: Message): boolean {
    const { text, headerEnd } = message;
    PLAIN_PUBLICATION.lastIndex = headerEnd;
    if (PLAIN_PUBLICATION.test(text)) return this.publishPlain(text, headerEnd + '||TOPIC|'.length);
    const tokens = getTokens(message);
    checkTokens(tokens, PUBLISH_TOKENS);
    return this.producer.publish(parseAddressToken(tokens, 'TOPIC'), parseValueTokens(tokens));
  }

  subscribe(client: Client, tokens: readonly Token[]): Promise<Token[]> {
    checkTokens(tokens, SUBSCRIBE_TOKENS);
    if (this.pendingSubscribeCount >= MAX_PENDING_SUBSCRIBES) {
      const reason = `${this.pendingSubscribeCount} SUBSCRIBE calls are waiting for the broker or a replay`;
      throw new LimitError('pendingSubscribes', `${reason} (limit ${MAX_PENDING_SUBSCRIBES})`);
    }
    client.subscriptions ??= this.createSubscriptions(client);
    const ready = client.subscriptions.add(
      parseAddressToken(tokens, 'TOPIC'),
      findTokenValues(tokens, 'REPLAY') && true,
    );
    this.pendingSubscribeCount++;
    return ready.finally(() => this.pendingSubscribeCount--).then(() => []);
  }

  unsubscribe(client: Client, tokens: readonly Token[]): void {
    checkTokens(tokens, ['TOPIC']);
    const pattern = parseAddressToken(tokens, 'TOPIC');
    if (!client.subscriptions?.remove(pattern)) throw new ArgumentError(`Not subscribed to ${describeValue(pattern)}`);
  }

  /** Resolves with the tokens of the reply. If `expectsReply` is false, only enqueues the value for a handler. */
  request(tokens: readonly Token[], expectsReply: boolean): Promise<Token[]> {
    checkTokens(tokens, REQUEST_TOKENS);
    const { maxRequests } = this.settings;
    if (this.pendingRequestCount >= maxRequests)
      throw new LimitError('maxRequests', `${maxRequests} requests are pending`);
    const [target, value] = [parseAddressToken(tokens, 'TARGET'), parseValueTokens(tokens)];
    const [milliseconds] = findTokenValues(tokens, 'TIMEOUT') ?? [];
    if (milliseconds !== undefined && !/^\d{1,9}$/.test(milliseconds)) {
      throw createArgumentError('TIMEOUT', 'a number of milliseconds', milliseconds);
    }
    const options = milliseconds === undefined ? {} : { timeout: Number(milliseconds) };
    const { router } = this;
    const call = expectsReply ? router.request(target, value, options) : router.send(target, value, options);
    this.pendingRequestCount++;
    return call
      .then((reply) => (expectsReply ? createValueTokens(reply) : []))
      .finally(() => this.pendingRequestCount--);
  }

  private createSubscriptions(client: Client): Subscriptions {
    const { name, maxSubscriptions } = this.settings;
    const header = composeHeader({ target: client.name, mode: 'event', method: 'PUBLISH', sender: name, stamp: [] });
    const deliver = (publication: Publication) => this.deliver(client, header, publication);
    return new Subscriptions(getAdapterHost(this.router), maxSubscriptions, deliver, client.backpressure);
  }

  private publishPlain(text: string, topicStart: number): boolean {
    const topicEnd = text.indexOf('|', topicStart);
    const topic = text.slice(topicStart, topicEnd);
    if (topic !== this.lastTopic) this.lastTopic = detachString(topic);
    const isJson = text[topicEnd + 2] === 'J';
    const value = text.slice(topicEnd + (isJson ? '||JSON|' : '||VALUE|').length, -TERMINATOR.length);
    return this.producer.publish(this.lastTopic, isJson ? parseJson(value) : detachString(value));
  }

  private deliver(client: Client, header: string, publication: Publication): void {
    const { metrics, settings } = this;
    let text: string;
    try {
      text = header + this.serializeBody(publication) + TERMINATOR;
      if (text.length > settings.maxMessageBytes) {
        throw new LimitError(
          'maxMessageBytes',
          `The message has ${text.length} bytes, more than ${settings.maxMessageBytes}`,
        );
      }
    } catch (cause) {
      metrics.counters.unsendable++;
      const subject = `Cannot send the value of ${describeValue(publication.topic)} to ${client.name}`;
      metrics.report(() => new AutoRouterError(`${subject}: ${getErrorMessage(cause)}`, { cause }));
      return;
    }
    if (client.send(text)) metrics.counters.forwarded++;
    else metrics.recordDropped('overflow', client.name);
  }

  private serializeBody(publication: Publication): string {
    if (this.cachedBody?.publication !== publication) {
      const body = composeBody([createTextToken('TOPIC', publication.topic), ...createValueTokens(publication.value)]);
      // The cache must not retain a large value until the next publication.
      if (this.cachedBody === undefined) queueMicrotask(() => (this.cachedBody = undefined));
      this.cachedBody = { publication, body };
    }
    return this.cachedBody.body;
  }
}
