import type { Msg, NatsConnection, PermissionViolationError, Subscription } from '@nats-io/transport-node';
import { createDeferred, type Deferred } from '../../common/deferred.js';
import { getErrorMessage } from '../../common/errors.js';
import { OutcomeUnknownError, TransportError } from '../errors.js';
import { RetryingSubscription, type SubscriptionHost } from './subscription.js';

export interface SessionHost {
  /** Whether other code also writes to the connection. */
  readonly isShared: boolean;
  onError(error: Error): void;
  /** Called for each denied message, including those that other users of a shared connection published. */
  onPublishDenied(subject: string, error: TransportError): void;
}

/** The commands written between two PINGs. The server sends their errors before the second PING's PONG. */
class CommandBatch {
  /** One result for each subject, because permissions apply to subjects. */
  readonly results = new Map<string, Deferred>();
  /** For the batch's only SUB: a subscription limit error does not name its subject. */
  onSubscribed: ((error?: Error) => void) | undefined = undefined;
}

const DELAYED_PING_MS = 2;
const SUBSCRIPTION_LIMIT_ERROR = /maximum subscriptions exceeded/i;

/** The transport's subscriptions and unconfirmed messages on one socket of a connection. A reconnection starts another. */
export class Session implements SubscriptionHost {
  /** The server's `max_payload`. */
  readonly maxPayloadBytes: number;
  readonly isClustered: boolean;
  private readonly subscriptions = new Set<RetryingSubscription>();
  /** Batches that await their PONG, oldest first, and then `openBatch`. */
  private readonly batches = new Set<CommandBatch>();
  private openBatch: CommandBatch | undefined = undefined;
  private isPingScheduled = false;
  private pingTimer: NodeJS.Timeout | undefined = undefined;
  private closeCause: Error | undefined = undefined;
  private readonly closeListeners = new Set<(cause: Error) => void>();

  constructor(
    readonly connection: NatsConnection,
    private readonly host: SessionHost,
  ) {
    this.maxPayloadBytes = connection.info?.max_payload ?? Infinity;
    this.isClustered = Boolean(connection.info?.cluster);
  }

  get isOpen(): boolean {
    return !this.closeCause && !this.connection.isClosed() && !this.connection.isDraining();
  }

  /** Throws a `TransportError` if the client rejects the message. */
  publish(subject: string, bytes: Uint8Array | string, reply?: string): void {
    try {
      this.connection.publish(subject, bytes, reply === undefined ? undefined : { reply });
    } catch (cause) {
      const size = `${bytes.length} bytes (max_payload ${this.maxPayloadBytes})`;
      throw new TransportError(`NATS rejected a message of ${size} for ${subject}: ${getErrorMessage(cause)}`, {
        cause,
      });
    }
  }

  /** Publishes a control message, or drops it if the session is closed. */
  publishIfOpen(subject: string, bytes: Uint8Array | string): void {
    if (this.isOpen) this.connection.publish(subject, bytes);
  }

  /**
   * Resolves when the server has processed everything written so far, and rejects if it denied a message just
   * published to `subject`. Calls share one PING, which is sent in this tick if `isUrgent` and otherwise after 2 ms.
   */
  confirm(subject = '', isUrgent = true): Promise<void> {
    const { results } = this.getOpenBatch();
    let result = results.get(subject);
    if (result === undefined) {
      result = createDeferred();
      results.set(subject, result);
    }
    if (!isUrgent) this.pingTimer ??= setTimeout(this.sendPing, DELAYED_PING_MS);
    else if (!this.isPingScheduled) {
      this.isPingScheduled = true;
      process.nextTick(this.sendPing);
    }
    return result.promise;
  }

  subscribe(subject: string, onMessage: (message: Msg) => void, queue?: string): RetryingSubscription {
    const subscription = new RetryingSubscription(this, subject, queue, onMessage);
    this.subscriptions.add(subscription);
    return subscription;
  }

  writeSubscription(
    { subject, queue, onMessage }: RetryingSubscription,
    onResult: (error?: Error) => void,
  ): Subscription | undefined {
    if (!this.isOpen) return undefined;
    if (this.host.isShared) {
      // Keeps the errors of other users' SUBs out of this one's batch.
      this.getOpenBatch();
      this.sendPing();
    }
    const callback = (error: Error | null, message: Msg): void => (error ? undefined : onMessage(message));
    const subscription = this.connection.subscribe(subject, { callback, queue });
    this.getOpenBatch().onSubscribed = onResult;
    this.sendPing();
    return subscription;
  }

  removeSubscription(subscription: RetryingSubscription): void {
    this.subscriptions.delete(subscription);
  }

  reportError(error: Error): void {
    this.host.onError(error);
  }

  /** Applies an -ERR to the command that caused it. Returns false if it is not the result of a command. */
  handleServerError(error: Error): boolean {
    const batch: CommandBatch | undefined = this.batches.values().next().value;
    if (SUBSCRIPTION_LIMIT_ERROR.test(error.message)) {
      batch?.onSubscribed?.(error);
      return true;
    }
    // A supplied connection may come from another copy of the client, so `instanceof` would not work.
    if (error.name !== 'PermissionViolationError') return false;
    const violation = error as PermissionViolationError;
    if (violation.subject === '') return false;
    if (violation.operation === 'subscription') {
      for (const subscription of this.subscriptions) subscription.handleViolation(violation);
    } else {
      const failure = new TransportError(`NATS rejected a message: ${error.message}`, { cause: error });
      batch?.results.get(violation.subject)?.reject(failure);
      this.host.onPublishDenied(violation.subject, failure);
    }
    return true;
  }

  /** Rejects every pending `confirm` with an `OutcomeUnknownError`. */
  rejectUnconfirmed(cause: Error): void {
    for (const { results } of this.batches) {
      for (const result of results.values()) result.reject(new OutcomeUnknownError(cause));
      results.clear();
    }
  }

  /** Also unsubscribes, so that the client does not restore subscriptions without confirmation when it reconnects. */
  close(cause: Error): void {
    this.closeCause = cause;
    clearTimeout(this.pingTimer);
    this.rejectUnconfirmed(cause);
    this.openBatch = undefined;
    for (const subscription of this.subscriptions) subscription.close();
    for (const listener of this.closeListeners) listener(cause);
  }

  /** Returns a function that removes `listener`. */
  addCloseListener(listener: (cause: Error) => void): () => void {
    if (this.closeCause) listener(this.closeCause);
    else this.closeListeners.add(listener);
    return () => void this.closeListeners.delete(listener);
  }

  /** Settles like `operation`, but rejects as soon as the session closes, because no response can arrive then. */
  abortOnClose<Result>(operation: Promise<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      operation.then(resolve, reject).then(this.addCloseListener(reject));
    });
  }

  private getOpenBatch(): CommandBatch {
    if (this.openBatch === undefined) {
      this.openBatch = new CommandBatch();
      this.batches.add(this.openBatch);
    }
    return this.openBatch;
  }

  private readonly sendPing = (): void => {
    const batch = this.openBatch;
    clearTimeout(this.pingTimer);
    this.openBatch = this.pingTimer = undefined;
    this.isPingScheduled = false;
    if (batch === undefined) return;
    this.connection.flush().then(
      () => {
        this.batches.delete(batch);
        for (const result of batch.results.values()) result.resolve();
        batch.onSubscribed?.();
      },
      (cause) => {
        this.batches.delete(batch);
        for (const result of batch.results.values()) result.reject(new OutcomeUnknownError(cause));
      },
    );
  };
}
