import { LimitError } from '../../common/errors.js';
import type { AdapterHost } from '../../core/adapter-host.js';
import type { Message } from '../../core/message.js';
import { ClientConsumer } from './client-consumer.js';
import type { ReaderBackpressure } from './fifo/reader-backpressure.js';

/** The subscriptions of one client, at most one per pattern. */
export class Subscriptions {
  private readonly consumersByPattern = new Map<string, ClientConsumer>();

  constructor(
    private readonly host: AdapterHost,
    private readonly maxCount: number,
    private readonly deliver: (message: Message) => void,
    private readonly backpressure: ReaderBackpressure,
  ) {
    backpressure.onRelease = () => {
      for (const { gate } of this.consumersByPattern.values()) gate.update();
    };
  }

  get size(): number {
    return this.consumersByPattern.size;
  }

  /** Resolves when the broker has confirmed the subscription and any replay has finished. */
  add(pattern: string, replay: true | undefined): Promise<void> {
    let consumer = this.consumersByPattern.get(pattern);
    if (!consumer?.subscription.active) {
      if (consumer === undefined && this.size >= this.maxCount) {
        throw new LimitError('maxSubscriptions', `The client has ${this.maxCount} subscriptions`);
      }
      consumer = this.host.subscribe(
        pattern,
        { replay },
        (spec) => new ClientConsumer(spec, this.deliver, this.backpressure),
      );
      this.consumersByPattern.set(pattern, consumer);
    }
    return consumer.subscription.ready;
  }

  remove(pattern: string): boolean {
    this.consumersByPattern.get(pattern)?.subscription.unsubscribe();
    return this.consumersByPattern.delete(pattern);
  }

  close(): void {
    for (const pattern of this.consumersByPattern.keys()) this.remove(pattern);
    this.backpressure.release();
  }
}
