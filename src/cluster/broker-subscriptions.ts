import { copyString } from '../codec/strings.js';
import { ROOT_CONTEXT } from '../common/async-context.js';
import { createDeferred, noop } from '../common/deferred.js';
import { ClosedError } from '../common/errors.js';
import { getExactKey, getPrefixKey } from '../transports/selector.js';
import type { MessageKind } from '../transports/transport.js';
import type { NetworkContext } from './connection.js';
import { EVENTS_PREFIX } from './destinations.js';
import type { StreamSelector } from './events/stream-positions.js';
import type { Barrier } from './presence/barrier.js';
import { callAsync, toSubscriptionError } from './send-errors.js';

/** A reference-counted subscription at the broker. Call `release` once for each `acquire`. */
export interface SubscriptionRef {
  /** The result of the first attempt, after the barrier. A failed subscription is retried until it is released. */
  readonly ready: Promise<void>;
  /** Resolves when an attempt has succeeded. */
  readonly confirmed: Promise<void>;
  release(): void;
}

/** The period in which a broker subscription should deliver every event of a destination. */
export interface Coverage {
  /** `performance.now()` when the broker confirmed it, or Infinity. */
  confirmedAt: number;
  /** Whether `SubscriptionRef.ready` has resolved. */
  isReady: boolean;
}

interface Entry extends SubscriptionRef, Coverage {
  refCount: number;
}

const NO_COVERAGE: Readonly<Coverage> = { confirmedAt: Infinity, isReady: false };
const RETRY_DELAY_MS = 1000;

/** This router's subscriptions at the broker. */
export class BrokerSubscriptions {
  private readonly entries = new Map<string, Entry>();

  constructor(
    private readonly context: NetworkContext,
    private readonly barrier: Pick<Barrier, 'synchronize'>,
  ) {}

  acquire(kind: MessageKind, name: string): SubscriptionRef {
    const { transport } = this.context;
    const destination = copyString(name);
    const selector = kind === 'EVENT' && destination.startsWith(EVENTS_PREFIX) ? destination : undefined;
    const unsubscribe = transport.unsubscribe?.bind(transport, kind, destination);
    const subscribe = () => transport.subscribe(kind, destination);
    return this.acquireEntry(getExactKey(kind, destination), subscribe, unsubscribe, selector);
  }

  /** Only for a transport that has `subscribePrefix`. */
  acquirePrefix(segment: string | undefined): SubscriptionRef {
    const { transport } = this.context;
    const unsubscribe = transport.unsubscribePrefix?.bind(transport, segment);
    const subscribe = () => transport.subscribePrefix?.(segment);
    return this.acquireEntry(getPrefixKey(segment), subscribe, unsubscribe, segment === undefined || undefined);
  }

  /** Returns the oldest of the subscriptions that deliver the frames of `destination`. */
  getCoverage(destination: string): Readonly<Coverage> {
    const exact = this.entries.get(getExactKey('EVENT', destination)) ?? NO_COVERAGE;
    const wildcard = this.entries.get(getPrefixKey(undefined)) ?? NO_COVERAGE;
    return exact.confirmedAt < wildcard.confirmedAt ? exact : wildcard;
  }

  close(): void {
    this.entries.clear();
  }

  private acquireEntry(
    key: string,
    subscribe: () => unknown,
    unsubscribe: (() => unknown) | undefined,
    selector: StreamSelector | undefined,
  ): SubscriptionRef {
    const existing = this.entries.get(key);
    if (existing) {
      existing.refCount++;
      return existing;
    }
    const { report } = this.context;
    const confirmed = createDeferred();
    const trySubscribe = (): Promise<void> =>
      ROOT_CONTEXT.runInAsyncScope(() => callAsync(subscribe)).then(
        async () => {
          entry.confirmedAt = performance.now();
          confirmed.resolve();
          await this.barrier.synchronize(selector);
          entry.isReady = true;
        },
        (error) => {
          const failure = toSubscriptionError(error);
          if (!(failure instanceof ClosedError)) report(failure);
          setTimeout(() => this.entries.get(key) === entry && trySubscribe().catch(noop), RETRY_DELAY_MS).unref();
          throw failure;
        },
      );
    const entry: Entry = {
      refCount: 1,
      ...NO_COVERAGE,
      ready: trySubscribe(),
      confirmed: confirmed.promise,
      release: () => {
        // If the transport cannot unsubscribe, the entry is kept, so that `subscribe` is never called twice for `key`.
        if (--entry.refCount > 0 || !unsubscribe || this.entries.get(key) !== entry) return;
        this.entries.delete(key);
        callAsync(unsubscribe).catch(report);
      },
    };
    entry.ready.catch(noop);
    this.entries.set(key, entry);
    return entry;
  }
}
