import { getErrorMessage, HotrailError, LimitError } from '../../common/errors.js';
import type { Bridge } from './bridge.js';
import { AutoRouterError, StatusError } from './errors.js';
import type { Client } from './fifo/client.js';
import type { MessageRouter } from './message-router.js';
import type { AutoRouterMetrics } from './metrics.js';
import type { Settings } from './options.js';
import { formatAddress } from './protocol/address.js';
import { composeBody, composeMessage, createTid } from './protocol/compose.js';
import {
  detachMessage,
  findTokenValues,
  getMethod,
  getStamp,
  getTokens,
  type Message,
  type Token,
} from './protocol/message.js';
import { createTextToken, VALUE_TOKENS } from './values.js';

const REJECTED = '%MESSAGE rejected, not found or not enabled for ';
const MAX_STATUS_LENGTH = 256;
const RESERVED_TOKENS = ['STATUS', 'REPLAY', ...VALUE_TOKENS];
const createStatusToken = (...values: string[]): Token => ({ name: 'STATUS', values });
const ACKNOWLEDGED = [createStatusToken('$ACK')];

/** The methods that only local clients may call. */
const LOCAL_METHODS = new Set(['DISCONNECT', 'ABORT', 'SUBSCRIBE', 'UNSUBSCRIBE']);

/** Normalizes an all-lowercase method to uppercase. Mixed case matches no method. */
function getMethodName(message: Message): string {
  const method = getMethod(message);
  if (method === 'PUBLISH') return 'PUBLISH';
  return method === method.toLowerCase() ? method.toUpperCase() : method;
}

/** Dispatches the messages that are addressed to the router. */
export class Methods {
  constructor(
    private readonly messageRouter: MessageRouter,
    private readonly bridge: Bridge,
    private readonly settings: Settings,
    private readonly metrics: AutoRouterMetrics,
  ) {}

  /** Returns false if the sender must wait for a flush. */
  call(message: Message, isRemote: boolean): boolean {
    const name = getMethodName(message);
    const isLocal = !isRemote && this.messageRouter.linkManager.isLocal(message.sender.node);
    let hasCapacity = true;
    try {
      if (name === 'PUBLISH') {
        hasCapacity = this.bridge.publish(message);
        this.reply(message, ACKNOWLEDGED);
      } else if (!isLocal && LOCAL_METHODS.has(name)) this.reject(message);
      else this.run(name, message, isLocal);
    } catch (error) {
      this.fail(message, error);
    }
    return hasCapacity;
  }

  private run(name: string, message: Message, isLocal: boolean): void {
    const { bridge } = this;
    const tokens = getTokens(message);
    switch (name) {
      case 'CONNECT':
        if (isLocal) this.connect(message);
        this.reply(message, ACKNOWLEDGED);
        break;
      case 'DISCONNECT':
      case 'ABORT': {
        const client = this.messageRouter.clients.find(message.sender);
        const finalMessage = message.mode === 'query' ? this.formatReply(message, ACKNOWLEDGED) : undefined;
        if (client) this.messageRouter.clients.disconnect(client, finalMessage, true);
        break;
      }
      case 'SUBSCRIBE':
        this.replyAsync(message, bridge.subscribe(this.connect(message), tokens));
        break;
      case 'UNSUBSCRIBE':
        bridge.unsubscribe(this.connect(message), tokens);
        this.reply(message, ACKNOWLEDGED);
        break;
      case 'REQUEST':
        if (isLocal && message.mode === 'query' && !this.messageRouter.clients.find(message.sender))
          this.connect(message);
        this.replyAsync(message, bridge.request(tokens, message.mode === 'query'));
        break;
      case 'LIST':
        this.reply(message, [createStatusToken('$ACKNOWLEDGE')]);
        break;
      case 'INTEGRITY_CHECK':
        this.sendEvent(message, name, { name: 'SECRET', values: findTokenValues(tokens, 'SECRET') ?? [] });
        break;
      case 'MESSAGE':
        this.recordNotice(message, tokens);
        break;
      default:
        this.reject(message);
    }
  }

  private connect({ sender, isLine }: Message): Client {
    const client = this.messageRouter.clients.connect(sender, isLine || sender.client.includes('.'));
    if (client) return client;
    throw new AutoRouterError(`Cannot create a FIFO for the client ${sender.client}`);
  }

  /** Handles a notice that a message from the router failed. It gets no reply, which could cause a loop. */
  private recordNotice({ sender }: Message, tokens: readonly Token[]): void {
    this.metrics.counters.notices++;
    this.metrics.report(() => new StatusError(tokens.flatMap(({ values }) => values).join(''), formatAddress(sender)));
  }

  private reject(message: Message): void {
    this.metrics.counters.failedCalls++;
    const values = [REJECTED, getMethod(message)];
    if (message.mode === 'query') this.reply(message, [createStatusToken(...values)]);
    else this.sendEvent(message, 'MESSAGE', { name: 'TEXT', values });
  }

  private fail(message: Message, error: unknown): void {
    const { metrics } = this;
    const code = error instanceof HotrailError ? error.code.replace(/^ERR_/, '') : 'ERROR';
    const failure = createTextToken('STATUS', `%${code}: ${getErrorMessage(error).slice(0, MAX_STATUS_LENGTH)}`);
    metrics.counters.failedCalls++;
    if (message.mode === 'query') {
      this.reply(message, [failure]);
      return;
    }
    // Also report it, because the sender of an event may have no FIFO or never read it.
    const description = `${getMethodName(message)} from ${formatAddress(message.sender)} failed: ${getErrorMessage(error)}`;
    metrics.report(() => new AutoRouterError(description, { cause: error }));
    const { sender } = message;
    if (!this.messageRouter.linkManager.isLocal(sender.node) || this.messageRouter.clients.find(sender)) {
      this.sendEvent(message, 'MESSAGE', failure);
    }
  }

  private replyAsync(message: Message, result: Promise<Token[]>): void {
    const detachedMessage = detachMessage(message);
    result
      .then((tokens) => this.reply(detachedMessage, [...tokens, ...ACKNOWLEDGED]))
      .catch((error) => this.fail(detachedMessage, error));
  }

  private reply(message: Message, tokens: readonly Token[]): void {
    if (message.mode !== 'query') return;
    const text = this.formatReply(message, tokens);
    const { maxMessageBytes } = this.settings;
    if (text.length <= maxMessageBytes || tokens.length === 1) this.messageRouter.sendOwnMessage(text);
    else throw new LimitError('maxMessageBytes', `The reply has ${text.length} bytes, more than ${maxMessageBytes}`);
  }

  /** Echoes each requested token that the router has no value for. */
  private formatReply(message: Message, tokens: readonly Token[]): string {
    const [tid = createTid(), ...timestamp] = getStamp(message);
    const requestedTokens = getTokens(message).filter(
      ({ name, values }) => values.length === 0 && !RESERVED_TOKENS.includes(name),
    );
    const header = { target: formatAddress(message.sender), method: getMethod(message), sender: this.settings.name };
    return composeMessage(
      { ...header, mode: 'reply', stamp: [tid, ...timestamp] },
      composeBody([...requestedTokens, ...tokens]),
    );
  }

  private sendEvent({ sender }: Message, method: string, token: Token): void {
    const { messageRouter } = this;
    messageRouter.sendOwnMessage(messageRouter.composeEvent(formatAddress(sender), method, composeBody([token])));
  }
}
