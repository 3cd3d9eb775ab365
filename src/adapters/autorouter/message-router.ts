import { ByteBudget } from '../../common/byte-budget.js';
import { BounceQueue } from './bounce-queue.js';
import { type Failure, UndeliverableError } from './errors.js';
import { ClientRegistry, type LossListener } from './fifo/client-registry.js';
import type { FifoDirectory } from './fifo/directory.js';
import type { InputThrottle } from './input-throttle.js';
import type { AutoRouterMetrics } from './metrics.js';
import type { Settings } from './options.js';
import { type Address, compileWildcard, formatAddress, MAX_ADDRESS_BYTES, parseAddress } from './protocol/address.js';
import { composeMessage, createStamp, createTid, formatCurrentTime } from './protocol/compose.js';
import { addSenderNode, getBody, getMethod, getStamp, type Message } from './protocol/message.js';
import { Parser } from './protocol/parser.js';
import { isSignalFrame, MessageReader } from './protocol/reader.js';
import { type SendQueue, splitMessages } from './send-queue.js';
import type { Link } from './tcp/link.js';
import { LinkManager, type LinkManagerListener } from './tcp/link-manager.js';

const NOTICE_PREFIX = '||STATUS|%TARGET: Failed to route message to  |';
/** How long to pause the input after each read while a send queue is congested. */
const PAUSE_MS = 1;

const isConnect = (method: string): boolean => method === 'connect' || method === 'CONNECT';

/** Handles the messages whose target or sender is the router itself. */
export interface RouterEndpoint {
  call(message: Message, isRemote: boolean): void;
  /** Called when the router's own `message` is undeliverable. Returns true if the error reached its caller. */
  handleFailure(message: Message, createError: () => UndeliverableError): boolean;
}

const isNotice = (message: Message): boolean =>
  message.sender.isRouter && message.text.startsWith(NOTICE_PREFIX, message.headerEnd);

/** Delivers each message to its target, or bounces it to its sender. */
export class MessageRouter implements LossListener, LinkManagerListener {
  readonly parser: Parser;
  readonly clients: ClientRegistry;
  readonly linkManager: LinkManager;
  readonly bounces: BounceQueue;
  private readonly node: string;
  /** Has no length limits: escape normalization may have lengthened a valid message in a send queue. */
  private readonly lenientParser: Parser;
  private lastSender: Address | undefined = undefined;

  constructor(
    directory: FifoDirectory,
    settings: Settings,
    private readonly metrics: AutoRouterMetrics,
    private readonly throttle: InputThrottle,
    private readonly endpoint: RouterEndpoint,
  ) {
    this.node = settings.node;
    this.parser = new Parser(settings.name, settings.maxMessageBytes);
    this.lenientParser = new Parser(settings.name, Infinity);
    const budget = new ByteBudget(settings.maxTotalBytes);
    const queueLimits = { maxBytes: settings.maxQueuedBytes, budget, openQueueCount: 0 };
    this.clients = new ClientRegistry(directory, settings, queueLimits, metrics, this);
    this.linkManager = new LinkManager(settings, queueLimits, metrics, this);
    this.bounces = new BounceQueue(settings.maxTotalBytes / 2, (message, reason) =>
      this.bounceIfFailed(message, reason),
    );
  }

  /** Creates the reader for `link`, or for the input FIFO if `link` is undefined. */
  createReader(link?: Link): MessageReader {
    const source = link === undefined ? "the router's FIFO" : `the node ${link.node}`;
    return new MessageReader(this.parser, {
      onMessage:
        link === undefined
          ? (message) => this.receiveFromFifo(message)
          : (message) => this.receiveFromLink(message, link),
      onMalformed: (problem, text) => this.metrics.recordMalformed(problem, text, source),
      isDeliverable: link === undefined ? (target, method) => this.isDeliverable(target, method) : undefined,
    });
  }

  /** Routes a message from this node. Returns the reason of an immediate failure. */
  deliver(message: Message): Failure | undefined {
    const { node } = message.target;
    return node === undefined || this.linkManager.isLocal(node)
      ? this.deliverLocally(message, false)
      : this.deliverToNode(message, node);
  }

  /** Composes an event whose sender is the router. */
  composeEvent(target: string, method: string, body?: string): string {
    return composeMessage(
      { target, mode: 'event', method, sender: this.parser.routerName, stamp: createStamp() },
      body,
    );
  }

  /** Routes a reply or event that the router composed. */
  sendOwnMessage(text: string): void {
    const message = this.parser.parse(text);
    if (typeof message === 'string') this.metrics.recordMalformed(message, text, 'the router itself');
    else this.bounceIfFailed(message, this.deliver(message));
  }

  onUnread(batch: string, mayHaveRestarted: boolean): void {
    const messages = this.parseBatch(batch, 'unread');
    // Redelivery is synchronous, so that it precedes newer messages.
    while (mayHaveRestarted) {
      const { done, value: message } = messages.next();
      if (done) return;
      if (this.clients.find(message.target)?.send(message.text)) continue;
      this.bounceIfFailed(message, 'unread');
      break;
    }
    this.bounces.add(messages, 'unread', batch.length);
  }

  onUndelivered(batch: string, reason: Failure): void {
    if (batch !== '') this.bounces.add(this.parseBatch(batch, reason), reason, batch.length);
  }

  private isDeliverable(field: string, method: string): boolean {
    const target = parseAddress(field, this.parser.routerName);
    if (typeof target === 'string') return false;
    if (target.node !== undefined && !this.linkManager.isLocal(target.node))
      return this.linkManager.isKnownNode(target.node);
    if (target.isWildcard) return this.clients.findMatching(compileWildcard(target.client)).length > 0;
    return target.isRouter || isConnect(method) || this.clients.find(target) !== undefined;
  }

  private *parseBatch(batch: string, reason: Failure): Generator<Message> {
    for (const frame of splitMessages(batch)) {
      // The client may have read a message without its newline or padding.
      const text = frame.trim();
      if (text === '' || isSignalFrame(text)) continue;
      const isComplete = /^\|[^|].*\|\|\|$/s.test(text);
      const message = isComplete ? this.lenientParser.parse(text) : 'unterminated';
      if (typeof message !== 'string') yield message;
      else this.metrics.recordDropped(reason, '(unknown: partially read message)');
    }
  }

  private receiveFromFifo(message: Message): void {
    const { sender } = message;
    this.metrics.counters.received++;
    this.throttle.recordMessage(message);
    if (sender !== this.lastSender) this.recordSender(sender);
    this.bounceIfFailed(message, this.deliver(message));
  }

  /** Called once for consecutive messages from `sender` in one read. */
  private recordSender(sender: Address): void {
    if (this.lastSender === undefined) queueMicrotask(() => (this.lastSender = undefined));
    this.lastSender = sender;
    if (this.linkManager.isLocal(sender.node)) this.clients.recordActivity(sender);
  }

  private receiveFromLink(received: Message, link: Link): void {
    this.metrics.counters.received++;
    this.throttle.recordMessage(received);
    const { linkManager } = this;
    const lacksNode = received.sender.node === undefined && !isNotice(received);
    const message = lacksNode ? this.parser.parse(addSenderNode(received, link.node)) : received;
    if (typeof message === 'string') {
      this.bounceIfFailed(received, 'tooLong', link);
      return;
    }
    const { sender, target } = message;
    if (sender.node !== undefined && !linkManager.authorizeSender(sender.node, link)) {
      this.bounceIfFailed(message, 'falseSender', link);
    } else if (linkManager.isLocal(target.node) || target.node === link.localAddress) {
      this.bounceIfFailed(message, this.deliverLocally(message, true));
    } else {
      this.bounceIfFailed(message, 'relay', link);
    }
  }

  private deliverLocally(message: Message, isRemote: boolean): Failure | undefined {
    const { target } = message;
    if (target.isRouter) {
      this.endpoint.call(message, isRemote);
      return undefined;
    }
    if (target.isWildcard) return this.deliverToWildcard(message);
    const method = message.isLine && !isRemote && message.mode !== 'reply' ? getMethod(message) : '';
    const connects = isConnect(method);
    const client = connects ? this.clients.connect(target, true) : this.clients.find(target);
    if (client === undefined) return connects ? 'noFifo' : 'noTarget';
    if ((method === 'disconnect' || method === 'DISCONNECT') && client.readsLines) {
      this.clients.disconnect(client, message.text);
      return undefined;
    }
    this.pauseIfCongested(message, client.writer.sendQueue);
    return this.countIfForwarded(client.send(message.text) ? undefined : 'overflow');
  }

  private deliverToWildcard(message: Message): Failure | undefined {
    const clients = this.clients.findMatching(compileWildcard(message.target.client));
    const [tid = createTid(), ...timestamp] = getStamp(message);
    const header = { mode: message.mode, method: getMethod(message), sender: formatAddress(message.sender) };
    for (const client of clients) {
      const text = composeMessage({ ...header, target: client.name, stamp: [tid, ...timestamp] }, getBody(message));
      if (text.length > this.parser.maxBytes) this.bounceCopy(text, 'tooLong');
      else if (client.send(text)) this.countIfForwarded(undefined);
      else this.bounceCopy(text, 'overflow');
    }
    return clients.length === 0 ? 'noTarget' : undefined;
  }

  private bounceCopy(text: string, reason: Failure): void {
    for (const message of this.parseBatch(text, reason)) this.bounceIfFailed(message, reason);
  }

  private deliverToNode(message: Message, node: string): Failure | undefined {
    this.pauseIfCongested(message, this.linkManager.findLink(node)?.sendQueue);
    if (message.sender.node !== undefined || isNotice(message))
      return this.countIfForwarded(this.linkManager.send(node, message.text));
    const text = addSenderNode(message, this.node);
    const senderBytes = message.sender.path.length + 1 + this.node.length;
    const fits = text.length <= this.parser.maxBytes && senderBytes <= MAX_ADDRESS_BYTES;
    return fits ? this.countIfForwarded(this.linkManager.send(node, text)) : 'tooLong';
  }

  /** Skips the router's own messages, which pausing the input would not slow down. */
  private pauseIfCongested({ sender }: Message, sendQueue: SendQueue | undefined): void {
    if (sendQueue?.isCongested && !sender.isRouter) this.throttle.pauseSources(PAUSE_MS);
  }

  private countIfForwarded(failure: Failure | undefined): Failure | undefined {
    if (failure === undefined) this.metrics.counters.forwarded++;
    return failure;
  }

  /**
   * `link` is passed for failures that indicate a misconfigured peer. They bounce on that link and are always reported.
   */
  private bounceIfFailed(message: Message, reason: Failure | undefined, link?: Link): void {
    if (reason === undefined) return;
    const { metrics } = this;
    const { sender, mode } = message;
    const createError = () => new UndeliverableError(reason, formatAddress(message.target));
    metrics.counters.undelivered[reason]++;
    const isOwn = sender.isRouter && link === undefined && this.linkManager.isLocal(sender.node);
    // Bouncing a router's reply or notice could cause a loop.
    const isRouterReply = sender.isRouter && (mode === 'reply' || getMethod(message) === 'MESSAGE');
    const isSenderNotified = isOwn
      ? this.endpoint.handleFailure(message, createError)
      : !isRouterReply && this.sendNotice(message, link);
    if (!isSenderNotified || link !== undefined) metrics.report(createError);
  }

  private sendNotice(message: Message, link: Link | undefined): boolean {
    const { sender, target, mode } = message;
    const header = {
      target: `${sender.path}@${sender.node ?? link?.node ?? this.node}`,
      mode: mode === 'query' ? ('reply' as const) : ('event' as const),
      method: mode === 'query' ? getMethod(message) : 'MESSAGE',
      sender: this.parser.routerName,
      stamp: [getStamp(message)[0] ?? createTid(), formatCurrentTime()],
    };
    const notice = this.parser.parse(composeMessage(header, NOTICE_PREFIX + target.path));
    if (typeof notice === 'string') return false;
    const isSent =
      link === undefined ? this.deliver(notice) === undefined : !!link.socket && link.sendQueue.add(notice.text);
    if (isSent) this.metrics.counters.bounced++;
    return isSent;
  }
}
