import { CapacityGate, Consumer, type ConsumerSpec, Subscription } from '../../../core/adapter-host.js';
import type { Message } from '../../../core/message.js';

/**
 * The subscription to one pattern of a feed. `onMessage` runs inside `publish`, before any handler can change the
 * value, and returns whether it queued the message.
 */
export class TopicConsumer extends Consumer {
  readonly subscription: Subscription = new Subscription(this);
  /** The feed's log holds the messages, and the gateway's stats count them. */
  readonly queued = 0;
  override readonly copiesValues = true;
  override readonly gate: CapacityGate;
  private onMessage?: (message: Message) => boolean;

  constructor(spec: ConsumerSpec, feed: { readonly isBlocking: boolean }, onMessage: (message: Message) => boolean) {
    super(spec);
    this.gate = new CapacityGate(this, () => feed.isBlocking);
    this.onMessage = onMessage;
  }

  accept(message: Message): void {
    if (this.endReason !== undefined) {
      this.drop(this.endReason);
      return;
    }
    this.countDelivery();
    try {
      if (this.onMessage?.(message) && this.endReason === undefined) this.gate.signalIfCongested();
    } catch (error) {
      this.fail(error, message);
    }
  }

  /** Never called, because the consumer subscribes with `skipsLocalReplay`. */
  replay(): void {}

  protected finish(): void {
    this.onMessage = undefined;
  }
}
