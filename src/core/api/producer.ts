import { ClosedError } from '../../common/errors.js';
import { checkKeys, checkOptional, describeValue } from '../../common/validation.js';
import type { AppendTarget } from '../append-sink.js';
import type { ProducerState, ProducerStats } from '../backpressure/producer-state.js';
import { type DeadlineOptions, flushProducer } from '../lifecycle/flush.js';
import type { Lifecycle } from '../lifecycle/lifecycle.js';
import type { PublishOptions } from '../message.js';
import { checkOptionalName } from '../named-counters.js';
import type { Bus } from '../pipeline/bus.js';
import type { Untyped, ValueOf } from './topic-types.js';

export interface ProducerOptions {
  /** Identifies it in `router.stats()`, metrics and errors. Without one it is listed as `producer`, and has no metrics. */
  name?: string;
  /** Appends each message to this stream, and does not send it to other nodes. `flush` waits until they are durable. */
  stream?: AppendTarget;
  /** False for a source that cannot be paused, such as UDP: only a slow subscription then overflows. Default true. */
  canWait?: boolean;
  /** Stops the source. `router.close()` awaits it before draining subscribers, and it may still publish. */
  onClose?: () => unknown;
}

/** A source of messages with its own backpressure and counters. */
export class Producer<Topics = Untyped> implements Disposable {
  readonly name: string;
  readonly #bus: Bus;
  readonly #lifecycle: Lifecycle;
  readonly #state: ProducerState;
  #isClosed = false;

  constructor(bus: Bus, lifecycle: Lifecycle, options: ProducerOptions) {
    checkKeys('createProducer', options, ['name', 'stream', 'canWait', 'onClose']);
    const userName = checkOptionalName(options.name);
    this.name = userName ?? 'producer';
    checkOptional('canWait', options.canWait, 'boolean');
    checkOptional('onClose', options.onClose, 'function');
    lifecycle.checkOpen();
    this.#bus = bus;
    this.#lifecycle = lifecycle;
    this.#state = bus.addProducer(this.name, options.stream);
    this.#state.canWait = options.canWait ?? true;
    this.#state.onClose = options.onClose;
    this.#state.userName = userName;
    if (userName !== undefined) bus.namedProducers.add(userName, this.#state);
  }

  /** As `router.publish`. Returns false when the caller should `await producer.flush()`. */
  publish<Topic extends string>(topic: Topic, value: ValueOf<Topics, Topic>, options?: PublishOptions): boolean {
    if (this.#isClosed) throw new ClosedError(`The producer ${describeValue(this.name)}`);
    if (this.#state.sink !== undefined) return this.#bus.appendValue(this.#state, topic, value, options);
    return this.#bus.publishValue(this.#state, topic, value, options, this.#bus.sender);
  }

  /**
   * Waits until the subscriptions that this producer filled have capacity, and until the broker and the disk have
   * confirmed what it sent to them. The default timeout is 30 s.
   */
  flush(options?: DeadlineOptions): Promise<void> {
    return flushProducer(this.#bus, this.#lifecycle, this.#state, options);
  }

  stats(): ProducerStats {
    return this.#state.getStats();
  }

  /** Removes it from the router without calling `onClose`. Its published messages are still delivered. */
  close(): void {
    this.#isClosed = true;
    this.#bus.removeProducer(this.#state);
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
