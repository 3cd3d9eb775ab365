import type { Message } from '../message.js';

export type Handler<Received = Message> = (message: Received, subscription: Subscription) => unknown;

/** A subscription that is read with `for await`. Leaving the loop ends it. */
export interface MessageStream<Received = Message> extends Subscription, AsyncIterableIterator<Received, undefined> {}

/** The members of a consumer that its `Subscription` exposes. */
interface SubscriptionState
  extends Pick<Subscription, 'pattern' | 'name' | 'ready' | 'delivered' | 'dropped' | 'failed' | 'queued'> {
  readonly endReason: string | undefined;
  end(reason: 'unsubscribed'): void;
  cancel(): void;
}

export class Subscription implements Disposable {
  readonly pattern: string;
  readonly #consumer: SubscriptionState;

  constructor(consumer: SubscriptionState) {
    this.pattern = consumer.pattern;
    this.#consumer = consumer;
  }

  /** The option `name`. */
  get name(): string | undefined {
    return this.#consumer.name;
  }

  /** Resolves when the broker has confirmed it and its threads have started. Local delivery starts immediately. */
  get ready(): Promise<void> {
    return this.#consumer.ready;
  }

  get active(): boolean {
    return this.#consumer.endReason === undefined;
  }

  /** The number of delivered messages, including replayed ones. */
  get delivered(): number {
    return this.#consumer.delivered;
  }

  /** Messages that matched but were not delivered. `router.stats().dropped` has the reasons. */
  get dropped(): number {
    return this.#consumer.dropped;
  }

  /** Deliveries whose handler threw or rejected. */
  get failed(): number {
    return this.#consumer.failed;
  }

  /** The number of queued live messages. */
  get queued(): number {
    return this.#consumer.queued;
  }

  /** No handler call starts after this. An iterator ends after it has yielded its queued messages. */
  unsubscribe(): void {
    this.#consumer.end('unsubscribed');
  }

  [Symbol.dispose](): void {
    this.#consumer.cancel();
  }
}
