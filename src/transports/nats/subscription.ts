import type { Msg, PermissionViolationError, Subscription } from '@nats-io/transport-node';
import { createDeferred, noop } from '../../common/deferred.js';
import { ClosedError } from '../../common/errors.js';
import { SubscriptionError } from '../errors.js';

export interface SubscriptionHost {
  /** Writes a SUB. Calls `onResult` when the server has processed it, with an error if it exceeds a limit. */
  writeSubscription(subscription: RetryingSubscription, onResult: (error?: Error) => void): Subscription | undefined;
  removeSubscription(subscription: RetryingSubscription): void;
  reportError(error: Error): void;
}

const RETRY_INTERVAL_MS = 1000;

/** A subscription within one session. If the server rejects or revokes it, it is reported once and retried. */
export class RetryingSubscription {
  /** The reason that it is inactive, from a rejection until a retry succeeds. */
  error: SubscriptionError | undefined = undefined;
  private result = createDeferred();
  private active: Subscription | undefined = undefined;
  private retryTimer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly host: SubscriptionHost,
    readonly subject: string,
    readonly queue: string | undefined,
    readonly onMessage: (message: Msg) => void,
  ) {
    this.subscribe();
  }

  /** The result of the latest attempt. Rejects with a `SubscriptionError`, or with a `ClosedError` if closed first. */
  get confirmed(): Promise<void> {
    return this.result.promise;
  }

  /** Rejects this subscription if `violation` applies to it. Older servers name no queue when they revoke one. */
  handleViolation(violation: PermissionViolationError): void {
    if (!this.active || violation.subject !== this.subject) return;
    if (violation.queue === this.queue || violation.message.includes(`(sid "${this.active.getID()}")`)) {
      this.reject(violation);
    }
  }

  retryIfRejected(): void {
    if (this.retryTimer === undefined) return;
    clearTimeout(this.retryTimer);
    this.retryTimer = undefined;
    this.result = createDeferred();
    this.subscribe();
  }

  close(): void {
    this.active?.unsubscribe();
    this.release();
  }

  /** Closes it after the messages that the server has already sent are delivered. */
  drain(): void {
    this.active?.drain().catch(noop);
    this.release();
  }

  private subscribe(): void {
    const active = this.host.writeSubscription(this, (error) => {
      if (this.active !== active) return;
      if (error) this.reject(error);
      else {
        this.error = undefined;
        this.result.resolve();
      }
    });
    this.active = active;
  }

  private reject(cause: Error): void {
    this.active?.unsubscribe();
    this.active = undefined;
    const isNewFailure = this.error === undefined;
    this.error ??= new SubscriptionError(`NATS rejected the subscription to ${this.subject}: ${cause.message}`, {
      cause,
    });
    this.result.reject(this.error);
    // A revoked subscription's result has already resolved.
    this.result = createDeferred();
    this.result.reject(this.error);
    this.retryTimer = setTimeout(() => this.retryIfRejected(), RETRY_INTERVAL_MS).unref();
    if (isNewFailure) this.host.reportError(this.error);
  }

  private release(): void {
    clearTimeout(this.retryTimer);
    this.active = this.retryTimer = undefined;
    this.result.reject(new ClosedError('The subscription'));
    this.host.removeSubscription(this);
  }
}
