import type { WaitGroup } from '../../common/wait-group.js';
import type { CapacityGate, DeliveryState } from '../backpressure/capacity-gate.js';
import type { Counters, Drops } from '../counters.js';
import type { Message } from '../message.js';
import type { NamedCounters, SubscriptionStats } from '../named-counters.js';
import type { Report } from '../reporter.js';
import type { SubscriptionSettings } from './options.js';
import type { RunningCalls } from './running-calls.js';
import type { Subscription } from './subscription.js';

export type ConsumerKind = 'values' | 'meta';
export type EndReason = 'unsubscribed' | 'closed';

/** The members of the bus that consumers use. */
export interface ConsumerHost {
  readonly counters: Counters;
  readonly namedSubscriptions: NamedCounters<SubscriptionStats>;
  readonly dispatcher: DeliveryState;
  /** Messages queued for iterators that are not counted in `handlerWork`. */
  unreadCount: number;
  /** The work that `close()` waits for before it ends the subscriptions. */
  readonly handlerWork: WaitGroup;
  readonly report: Report;
  readonly runningCalls: RunningCalls;
  /** Stops routing to a consumer that has ended. */
  removeConsumer(consumer: Consumer): void;
}

export interface ConsumerSpec {
  readonly host: ConsumerHost;
  readonly kind: ConsumerKind;
  readonly pattern: string;
  readonly settings: SubscriptionSettings;
}

const READY = Promise.resolve();

/** Receives the messages of a subscription: a handler, an iterator or a thread pool. */
export abstract class Consumer {
  readonly host: ConsumerHost;
  readonly kind: ConsumerKind;
  readonly pattern: string;
  readonly settings: SubscriptionSettings;
  /** Whether `accept` only serializes the value. It is then called inside every `publish`, a nested one too. */
  readonly copiesValues: boolean = false;
  /** Present once it can make producers wait. */
  gate: CapacityGate | undefined = undefined;
  /** Its id in the subscription table. */
  id = 0;
  ready: Promise<void> = READY;
  endReason: EndReason | undefined = undefined;
  delivered = 0;
  dropped = 0;
  failed = 0;
  /** The totals of its name, once it has ended. An iterator or a thread may still count messages then. */
  private nameTotals: SubscriptionStats | undefined = undefined;
  private endListeners: (() => void)[] | undefined = undefined;

  constructor({ host, kind, pattern, settings }: ConsumerSpec) {
    this.host = host;
    this.kind = kind;
    this.pattern = pattern;
    this.settings = settings;
  }

  get name(): string | undefined {
    return this.settings.name;
  }

  /** The public object that `subscribe` returns. */
  abstract readonly subscription: Subscription;

  /** The number of queued live messages. */
  abstract get queued(): number;

  /** Receives a live message. Never throws. A delivery in progress may still call it after `end`. */
  abstract accept(message: Message): void;

  /** Called at most once, before any `accept`. `messages` precede live ones, but not the return of `subscribe`. */
  abstract replay(messages: Iterator<Message>): void;

  /** Drops or drains the queued messages. Called once, after the consumer is removed from the table. */
  protected abstract finish(endReason: EndReason): void;

  /** Acquires resources, after the pattern is validated and before the first message. */
  open(): void {}

  /** Counts nested messages that the dispatcher has queued for it; negative when they leave that queue. */
  reserve(_count: number, _bytes: number): void {}

  /** Called once, when `router.close()` begins to drain subscriptions. */
  prepareToClose(): void {}

  end(endReason: EndReason): void {
    if (this.endReason !== undefined) return;
    this.endReason = endReason;
    this.host.removeConsumer(this);
    if (this.name !== undefined) this.nameTotals = this.host.namedSubscriptions.remove(this.name, this);
    this.finish(endReason);
    this.gate?.close();
    if (this.endListeners) for (const listener of this.endListeners) listener();
    this.endListeners = undefined;
  }

  /** Ends it, and also drops the messages that an iterator would still yield after `end`. */
  cancel(): void {
    this.end('unsubscribed');
  }

  onEnd(listener: () => void): void {
    this.endListeners ??= [];
    this.endListeners.push(listener);
  }

  /** Makes `ready` also wait for `promise`. The caller must report a rejection, because `ready` may have no awaiter. */
  addReadyCondition(promise: Promise<unknown>): void {
    this.ready = Promise.all([this.ready, promise]).then(() => {});
    this.ready.catch(() => {});
  }

  drop(reason: keyof Drops, count = 1): void {
    this.dropped += count;
    this.host.counters.dropped[reason] += count;
    if (this.nameTotals !== undefined) this.nameTotals.dropped += count;
  }

  protected countDelivery(messageCount = 1): void {
    this.delivered += messageCount;
    this.host.counters.delivered += messageCount;
    if (this.nameTotals !== undefined) this.nameTotals.delivered += messageCount;
  }

  /** For a batch, `message` is its first. */
  fail(error: unknown, message: Message | undefined, messageCount = 1): void {
    this.failed += messageCount;
    this.host.counters.failed += messageCount;
    if (this.nameTotals !== undefined) this.nameTotals.failed += messageCount;
    this.report(error, message);
  }

  /** Passes `error` to `onError`, with this subscription as its context. */
  protected report(error: unknown, message?: Message): void {
    this.host.report(error, { pattern: this.pattern, name: this.name, message });
  }
}
