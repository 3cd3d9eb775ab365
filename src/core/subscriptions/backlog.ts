import { type AsyncContext, captureContext } from '../../common/async-context.js';
import { Deque } from '../../common/deque.js';
import { describeSubscription, OverflowError } from '../errors.js';
import type { Message } from '../message.js';
import { ReservingQueueLimits } from '../queue-limits.js';
import { SizeEstimator } from '../size-estimator.js';
import type { Consumer, EndReason } from './consumer.js';

export function createOverflowError({ pattern, name, settings }: Consumer): OverflowError {
  const limits = `maxQueued is ${settings.maxQueued}, maxQueuedBytes ${settings.maxQueuedBytes}`;
  const hint =
    "Await flush() when publish returns false, raise the limit, or set overflow to 'drop-oldest' or 'latest'";
  return new OverflowError(
    `The subscription ${describeSubscription({ pattern, name })} dropped messages because its queue is full (${limits}). ${hint}`,
  );
}

export interface QueuedMessage {
  message: Message;
  /** Stored, because a value may have been changed or transferred by the time it is dequeued. */
  size: number;
  /** The publisher's context; for a replay, the subscriber's. An iterator's loop has its own. */
  context: AsyncContext | undefined;
}

/** The live messages that are queued for one consumer, under its limits and its overflow policy. */
export class Backlog {
  private readonly queue = new Deque<QueuedMessage>();
  /** Under `'latest'`: the entry of each queued topic. */
  private readonly byTopic: Map<string, QueuedMessage> | undefined;
  private readonly limits: ReservingQueueLimits;
  private readonly estimator = new SizeEstimator();
  private bytes = 0;
  /** Nested messages that the dispatcher will deliver to this consumer. */
  private reservedCount = 0;
  private reservedBytes = 0;

  constructor(
    private readonly consumer: Consumer,
    private readonly capturesContext: boolean,
  ) {
    const { maxQueued, maxQueuedBytes, overflow } = consumer.settings;
    this.limits = new ReservingQueueLimits(maxQueued, maxQueuedBytes);
    this.byTopic = overflow === 'latest' ? new Map() : undefined;
  }

  get length(): number {
    return this.queue.length;
  }

  /** Whether it is above `share` times its high-water mark. */
  isAbove(share: number): boolean {
    return this.limits.isAbove(this.length + this.reservedCount, this.bytes + this.reservedBytes, share);
  }

  reserve(count: number, bytes: number): void {
    this.reservedCount += count;
    this.reservedBytes += bytes;
  }

  /** Returns false when it is full and the policy is `'error'`. Every drop is counted. */
  push(message: Message): boolean {
    const { consumer, limits } = this;
    const size = this.estimator.estimateMessageSize(message);
    if (consumer.settings.overflow === 'error') {
      const fits = limits.admit(this.length, this.bytes, size, consumer.host.dispatcher.canWait);
      if (fits) this.store(message, size);
      else consumer.drop('overflow');
      return fits;
    }
    this.store(message, size);
    while (this.length > 1 && (this.length > limits.maxCount || this.bytes > limits.maxBytes)) {
      this.shift();
      consumer.drop('overflow');
    }
    return true;
  }

  shift(): QueuedMessage | undefined {
    const entry = this.queue.shift();
    if (entry === undefined) return undefined;
    this.byTopic?.delete(entry.message.topic);
    this.bytes -= entry.size;
    if (this.length === 0) this.estimator.reset();
    return entry;
  }

  /** Drops and counts every queued message. */
  discard(reason: EndReason): void {
    while (this.shift()) this.consumer.drop(reason);
  }

  private store(message: Message, size: number): void {
    const entry = { message, size, context: this.capturesContext ? captureContext() : undefined };
    const previous = this.byTopic?.get(message.topic);
    this.bytes += size - (previous?.size ?? 0);
    if (previous === undefined) {
      this.queue.push(entry);
      this.byTopic?.set(message.topic, entry);
    } else {
      Object.assign(previous, entry);
      this.consumer.drop('superseded');
    }
  }
}
