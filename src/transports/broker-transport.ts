import { setTimeout as sleep } from 'node:timers/promises';
import { createDeferred, type Deferred, noop } from '../common/deferred.js';
import { ClosedError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';
import { TransportError } from './errors.js';
import { getExactKey, getPrefixKey, type Selector } from './selector.js';
import type { MessageHandler, MessageKind, QueueReader, StatusHandler, Transport, WorkQueues } from './transport.js';

const NACK_DELAY_MS = 100;

/** The base of the built-in transports. It connects at first use, tracks the status, and restores subscriptions. */
export abstract class BrokerTransport implements Transport {
  abstract readonly queues: WorkQueues;
  /** Whether the broker is reachable. Subscriptions may still be unconfirmed. */
  protected isReachable = false;
  protected closed = false;
  private connected = false;
  private started = false;
  private connectionGeneration = 0;
  private firstConnection: Deferred | undefined = createDeferred();
  private handler: MessageHandler | undefined = undefined;
  private lastHandled: Promise<void> | undefined = undefined;
  private statusHandler: StatusHandler = noop;
  private readonly subscriptionEntries = new Map<
    string,
    { selector: Selector; confirmed: Deferred; isRejected?: true }
  >();
  private readonly requestReaders = new Map<string, QueueReader>();
  private closing: Promise<void> | undefined = undefined;

  /** Starts connecting. The subclass then calls `handleConnect` and `handleDisconnect` at each change. */
  protected abstract connect(): void;
  protected abstract publish(kind: MessageKind, destination: string, bytes: Uint8Array): Promise<unknown>;
  /** Called again after each reconnection. Rejects with a `TransportError` if the broker rejects it. */
  protected abstract addSubscription(selector: Selector): Promise<unknown>;
  protected abstract removeSubscription(selector: Selector): void;
  protected abstract disconnect(): Promise<unknown> | undefined;

  /** A getter, so that a wrapper that spreads this object does not inherit the declaration. */
  get ignoresAcknowledgements(): boolean {
    return true;
  }

  send(kind: MessageKind, destination: string, bytes: Uint8Array): Promise<unknown> {
    if (this.closed) return Promise.reject(new ClosedError('The transport'));
    if (!this.connected) {
      this.start();
      const deferredSend = this.firstConnection?.promise.then(() => this.send(kind, destination, bytes));
      return deferredSend ?? Promise.reject(new TransportError('The broker is not connected'));
    }
    return kind === 'REQUEST' ? this.enqueueRequest(destination, bytes) : this.publish(kind, destination, bytes);
  }

  subscribe(kind: MessageKind, destination: string): Promise<unknown> {
    if (kind === 'REQUEST' && !this.closed) return this.subscribeToRequests(destination);
    return this.registerSelector({ key: getExactKey(kind, destination), kind, isPrefix: false, text: destination });
  }

  unsubscribe(kind: MessageKind, destination: string): void {
    if (kind !== 'REQUEST') this.unregisterSelector(getExactKey(kind, destination));
    else {
      this.requestReaders.get(destination)?.stop();
      this.requestReaders.delete(destination);
    }
  }

  subscribePrefix(segment: string | undefined): Promise<unknown> {
    return this.registerSelector({ key: getPrefixKey(segment), kind: 'EVENT', isPrefix: true, text: segment });
  }

  unsubscribePrefix(segment: string | undefined): void {
    this.unregisterSelector(getPrefixKey(segment));
  }

  setMessageHandler(handler: MessageHandler): void {
    this.handler = handler;
    this.start();
  }

  setStatusHandler(handler: StatusHandler): void {
    this.statusHandler = handler;
    if (this.connected) handler(true);
  }

  close(): Promise<void> {
    this.closing ??= this.closeOnce();
    return this.closing;
  }

  protected deliver(bytes: Uint8Array): void {
    if (this.closed) return;
    const handled = this.handler?.(bytes);
    // A router returns the same promise for all the messages of one tick.
    if (handled !== this.lastHandled) handled?.catch(noop);
    this.lastHandled = handled;
  }

  protected async handleConnect(): Promise<void> {
    if (this.isReachable || this.closed) return;
    this.isReachable = true;
    const { connectionGeneration: connection } = this;
    await Promise.all(
      Array.from(this.subscriptionEntries.values(), (entry) =>
        this.confirmSubscription(entry.selector, entry.confirmed),
      ),
    );
    if (connection !== this.connectionGeneration || this.closed) return;
    this.connected = true;
    this.firstConnection?.resolve();
    this.firstConnection = undefined;
    this.statusHandler(true);
  }

  protected handleDisconnect(error: Error): void {
    this.isReachable = this.connected = false;
    this.connectionGeneration++;
    this.report(error);
  }

  protected report(error: Error): void {
    if (!this.closed) this.statusHandler(this.connected, error);
  }

  private start(): void {
    if (this.started || this.closed) return;
    this.started = true;
    this.connect();
  }

  private registerSelector(selector: Selector): Promise<void> {
    if (this.closed) return Promise.reject(new ClosedError('The transport'));
    this.start();
    const existing = this.subscriptionEntries.get(selector.key);
    if (existing && !existing.isRejected) return existing.confirmed.promise;
    const confirmed = createDeferred();
    this.subscriptionEntries.set(selector.key, { selector, confirmed });
    if (this.isReachable) void this.confirmSubscription(selector, confirmed);
    return confirmed.promise;
  }

  private unregisterSelector(key: string): void {
    const entry = this.subscriptionEntries.get(key);
    if (!entry) return;
    this.subscriptionEntries.delete(key);
    entry.confirmed.resolve();
    this.removeSubscription(entry.selector);
  }

  /** If the connection closes first, `confirmed` stays pending and the next connection subscribes again. */
  private confirmSubscription(selector: Selector, confirmed: Deferred): Promise<void> {
    return this.addSubscription(selector).then(
      () => confirmed.resolve(),
      (error) => {
        if (!(error instanceof TransportError)) return;
        confirmed.reject(error);
        // The entry is kept, so that the next connection or the next `subscribe` call retries it.
        const entry = this.subscriptionEntries.get(selector.key);
        if (entry) entry.isRejected = true;
        this.report(error);
      },
    );
  }

  private async enqueueRequest(destination: string, bytes: Uint8Array): Promise<void> {
    if ((await this.queues.offer(destination, [Buffer.from(bytes)])) === 1) return;
    throw new TransportError(`The request queue of ${describeValue(destination)} is full`);
  }

  private subscribeToRequests(destination: string): Promise<unknown> {
    this.start();
    let reader = this.requestReaders.get(destination);
    if (reader) return reader.ready;
    reader = this.queues.open([destination], { redeliver: false });
    this.requestReaders.set(destination, reader);
    void this.consumeRequests(destination, reader);
    return reader.ready;
  }

  /** Delivers one request at a time, for callers of `subscribe('REQUEST')`. Routers use `queues` instead. */
  private async consumeRequests(destination: string, reader: QueueReader): Promise<void> {
    while (this.requestReaders.get(destination) === reader) {
      for (const taken of await reader.take(1)) {
        try {
          if (this.closed || !this.handler) throw new ClosedError('The transport');
          await this.handler(taken.bytes);
        } catch {
          taken.giveBack?.();
          await sleep(NACK_DELAY_MS);
        }
      }
    }
    reader.close();
  }

  private async closeOnce(): Promise<void> {
    this.closed = true;
    const error = new ClosedError('The transport');
    this.firstConnection?.reject(error);
    for (const { confirmed } of this.subscriptionEntries.values()) confirmed.reject(error);
    for (const destination of this.requestReaders.keys()) this.unsubscribe('REQUEST', destination);
    if (this.started) await this.disconnect();
  }
}
