import { randomInt } from 'node:crypto';
import type { FrameSender } from '../codec/frame-writer.js';
import type { Serializer } from '../codec/vyra/envelope.js';
import { ROOT_CONTEXT } from '../common/async-context.js';
import { ErrorThrottle } from '../common/error-throttle.js';
import { getErrorMessage } from '../common/errors.js';
import type { Settings } from '../core/options.js';
import { SubscriptionError } from '../transports/errors.js';
import type { Transport } from '../transports/transport.js';
import { NetworkCounters } from './counters.js';
import type { NetworkSettings, NetworkStatus } from './options.js';

/** The read-only view of a `Connection` that the components of the cluster layer share. */
export type NetworkContext = Readonly<Omit<Connection, 'status' | 'open' | 'close'>>;

/** Tracks the status of the connection to the broker, and reports the errors of the cluster layer. */
export class Connection implements FrameSender {
  readonly origin = randomInt(1, 2 ** 48);
  readonly counters = new NetworkCounters();
  readonly source: string;
  readonly transport: Transport;
  readonly serializer: Serializer | undefined;
  readonly maxMessageBytes: number;
  readonly maxBufferedBytes: number;
  readonly heartbeat: number;
  status: NetworkStatus = 'connecting';
  /** Whether the transport is connected and the subscriptions for replies are confirmed. */
  isOnline = false;
  /** `performance.now()` when the connection was last lost. */
  disconnectedAt = -Infinity;
  private isTransportConnected = false;
  private isSubscribed = false;
  private readonly pendingActions: (() => void)[] = [];
  /** An outage, or a broker that rejects every command, raises the same error many times a second. */
  private readonly throttle = new ErrorThrottle({ intervalMs: 60_000 });
  private readonly countedErrors = new WeakSet<SubscriptionError>();

  constructor(
    private readonly routerSettings: Settings,
    settings: NetworkSettings,
    private readonly onStatusChange: (status: NetworkStatus) => void,
  ) {
    this.source = routerSettings.instance.nodeId;
    this.maxMessageBytes = routerSettings.maxMessageBytes;
    this.transport = settings.transport;
    this.serializer = settings.serializer;
    this.maxBufferedBytes = settings.maxBufferedBytes;
    this.heartbeat = settings.heartbeat;
  }

  /** Passes `error` to `onError`, unless it repeats a recent one. */
  readonly report = (error: unknown): void => {
    if (error instanceof SubscriptionError && !this.countedErrors.has(error)) {
      this.countedErrors.add(error);
      this.counters.rejectedSubscriptions++;
    }
    if (this.status !== 'closed' && this.throttle.allow(getErrorMessage(error))) this.routerSettings.report(error);
  };

  countDecodeError(error: unknown): void {
    this.counters.junk++;
    this.counters.lastJunk = getErrorMessage(error);
  }

  /** Runs `action` now if online or closed, and otherwise when that next becomes true. */
  runWhenOnline(action: () => void): void {
    if (this.isOnline || this.status === 'closed') action();
    else this.pendingActions.push(action);
  }

  /** Follows the transport's status. The connection stays offline until the promise from `subscribe` resolves. */
  open(subscribe: () => Promise<unknown>): void {
    this.isTransportConnected = this.transport.setStatusHandler === undefined;
    this.transport.setStatusHandler?.((isConnected, error) =>
      ROOT_CONTEXT.runInAsyncScope(() => {
        this.isTransportConnected = isConnected;
        this.updateStatus();
        if (error) this.report(error);
      }),
    );
    void subscribe().then(() => {
      this.isSubscribed = true;
      this.updateStatus();
    });
  }

  close(): void {
    this.setStatus('closed');
  }

  private updateStatus(): void {
    if (this.isTransportConnected && this.isSubscribed) this.setStatus('connected');
    else if (this.isOnline) this.setStatus('disconnected');
  }

  private setStatus(status: NetworkStatus): void {
    if (status === this.status || this.status === 'closed') return;
    this.status = status;
    this.isOnline = status === 'connected';
    if (this.isOnline) this.throttle.reset();
    if (status === 'disconnected') {
      this.counters.disconnects++;
      this.disconnectedAt = performance.now();
    }
    this.onStatusChange(status);
    if (status !== 'disconnected') for (const action of this.pendingActions.splice(0)) action();
  }
}
