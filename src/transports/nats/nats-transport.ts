import type { NatsConnection, Status } from '@nats-io/transport-node';
import { noop } from '../../common/deferred.js';
import { ClosedError, getErrorMessage } from '../../common/errors.js';
import { Notifier } from '../../common/notifier.js';
import { BrokerTransport } from '../broker-transport.js';
import { TransportError } from '../errors.js';
import type { Selector } from '../selector.js';
import type { StreamStorage } from '../stream-log.js';
import type { MessageKind } from '../transport.js';
import { startWatchdog } from '../watchdog.js';
import { LENGTH_BYTES } from './batch.js';
import { NatsQueues } from './queues.js';
import { Session } from './session.js';
import { listenForStatus, type StatusListener } from './status-listener.js';
import { Subjects } from './subjects.js';
import type { RetryingSubscription } from './subscription.js';

/** A supplied connection, or a function that opens one for the transport to own. */
export type ConnectionSource = NatsConnection | (() => Promise<NatsConnection>);

const MAX_RETRY_DELAY_MS = 250;
const CLOSE_TIMEOUT_MS = 250;

/** Milliseconds between two attempts to connect to one server. */
export const getRetryDelay = (): number => MAX_RETRY_DELAY_MS * (0.5 + Math.random() / 2);

const createDisconnectError = (cause: unknown): TransportError =>
  new TransportError(`NATS is not connected: ${getErrorMessage(cause)}`, { cause });

export class NatsTransport extends BrokerTransport {
  readonly queues: NatsQueues;
  maxMessageBytes: number | undefined = undefined;
  isClustered = false;
  private readonly subjects: Subjects;
  private readonly ownsConnection: boolean;
  private client: NatsConnection | undefined = undefined;
  private session: Session | undefined = undefined;
  private statusListener: StatusListener | undefined = undefined;
  /** The subscriptions of `session`, by selector key. */
  private readonly subscriptions = new Map<string, RetryingSubscription>();
  private retryTimer: NodeJS.Timeout | undefined = undefined;
  private readonly sessionChanged = new Notifier();
  private disconnectError: Error | undefined = undefined;
  private pongCount = 0;
  private stopWatchdog = noop;

  constructor(
    private readonly source: ConnectionSource,
    prefix: string,
    private readonly linkTimeout: number,
  ) {
    super();
    this.ownsConnection = typeof source === 'function';
    this.subjects = new Subjects(prefix);
    this.queues = new NatsQueues(this.subjects);
  }

  async openStreams(): Promise<StreamStorage> {
    const { JetStreamStorage } = await import('./streams/storage.js');
    return new JetStreamStorage(
      (timeoutMs) => this.waitForSession(timeoutMs),
      this.subjects.root,
      (error) => this.report(error),
    );
  }

  protected connect(): void {
    if (typeof this.source !== 'function') this.attachClient(this.source);
    else {
      this.source().then(
        (client) => (this.closed ? void client.close() : this.attachClient(client)),
        (error) => this.handleClientClosed(error),
      );
    }
  }

  protected publish(kind: MessageKind, destination: string, bytes: Uint8Array): Promise<void> {
    const session = this.session as Session;
    try {
      const subject = this.subjects.getSubject(kind, destination);
      this.queues.sendAcknowledgements();
      session.publish(subject, bytes);
      return session.confirm(subject, kind !== 'RESPONSE');
    } catch (error) {
      return Promise.reject(error);
    }
  }

  protected addSubscription({ key, kind, isPrefix, text }: Selector): Promise<void> {
    let subscription = this.subscriptions.get(key);
    // A new call retries a rejected subscription at once.
    if (subscription) subscription.retryIfRejected();
    else {
      const subject = isPrefix ? this.subjects.getEventWildcard(text) : this.subjects.getSubject(kind, text);
      subscription = (this.session as Session).subscribe(subject, ({ data }) => this.deliver(data));
      this.subscriptions.set(key, subscription);
    }
    return subscription.confirmed;
  }

  protected removeSubscription({ key }: Selector): void {
    this.subscriptions.get(key)?.close();
    this.subscriptions.delete(key);
  }

  protected async disconnect(): Promise<void> {
    clearTimeout(this.retryTimer);
    await this.queues.close();
    const { session } = this;
    const error = new ClosedError('The transport');
    // Offers that are still in flight to this node are rejected, so that their callers try another worker.
    if (session && this.isReachable) {
      const timeout = Promise.withResolvers<void>();
      const timer = setTimeout(timeout.resolve, CLOSE_TIMEOUT_MS);
      await Promise.race([session.confirm().catch(noop), timeout.promise]);
      this.queues.sendAcknowledgements();
      if (session.isOpen) await Promise.race([session.confirm().catch(noop), timeout.promise]);
      clearTimeout(timer);
    }
    this.closeSession(error);
    this.stopWatchdog();
    this.statusListener?.stop();
    if (this.ownsConnection) await this.client?.close();
  }

  private async waitForSession(timeoutMs: number): Promise<Session> {
    const deadline = performance.now() + timeoutMs;
    while (!this.session) {
      if (this.closed) throw new ClosedError('The transport');
      const remainingMs = deadline - performance.now();
      if (remainingMs <= 0) throw this.disconnectError ?? createDisconnectError('no server responded');
      await this.sessionChanged.wait(remainingMs);
    }
    return this.session;
  }

  private attachClient(client: NatsConnection): void {
    this.client = client;
    this.stopWatchdog = startWatchdog(this.linkTimeout, {
      getReceivedCount: () => {
        this.queues.expireOffers();
        return client.stats().inBytes + this.pongCount;
      },
      ping: () => this.probeServer(client),
      onTimeout: (error) => {
        if (this.session) this.rejectPending(error);
        if (this.ownsConnection) client.reconnect().catch(noop);
      },
    });
    this.statusListener = listenForStatus(client, (status) => this.handleStatus(client, status));
    void this.statusListener.ended.then(async () => {
      if (this.closed) return;
      this.stopWatchdog();
      this.handleClientClosed((await client.closed()) ?? 'the connection closed');
    });
    this.probeServer(client);
  }

  /** Sends a PING. Its PONG marks the transport as connected. */
  private probeServer(client: NatsConnection): void {
    client.flush().then(() => {
      this.pongCount++;
      if (this.isReachable || this.closed || client.isClosed() || client.isDraining()) return;
      this.session ??= this.openSession(client);
      this.sessionChanged.notify();
      void this.handleConnect();
    }, noop);
  }

  private openSession(client: NatsConnection): Session {
    const session = new Session(client, {
      isShared: !this.ownsConnection,
      onError: (error) => this.report(error),
      onPublishDenied: (subject, error) => {
        this.queues.rejectDeniedOffer(subject, error);
        if (subject.startsWith(`${this.subjects.root}.`)) this.report(error);
      },
    });
    this.maxMessageBytes = session.maxPayloadBytes - LENGTH_BYTES;
    this.isClustered = session.isClustered;
    this.queues.attach(session);
    return session;
  }

  private handleStatus(client: NatsConnection, status: Status): void {
    if (status.type === 'disconnect') this.closeSession(createDisconnectError('the connection closed'));
    else if (status.type === 'reconnect') this.probeServer(client);
    else if (status.type === 'error' && !this.session?.handleServerError(status.error)) {
      this.report(new TransportError(`NATS: ${status.error.message}`, { cause: status.error }));
    }
  }

  /** The client failed to connect or has stopped reconnecting. One that the transport owns is replaced. */
  private handleClientClosed(cause: unknown): void {
    this.closeSession(createDisconnectError(cause));
    if (this.ownsConnection && !this.closed) this.retryTimer = setTimeout(() => this.connect(), getRetryDelay());
  }

  private rejectPending(error: Error): void {
    this.handleDisconnect(error);
    this.session?.rejectUnconfirmed(error);
    this.queues.abortOffers(error);
  }

  private closeSession(error: Error): void {
    this.rejectPending(error);
    this.session?.close(error);
    this.session = undefined;
    this.subscriptions.clear();
    this.disconnectError = error;
    this.sessionChanged.notify();
  }
}
