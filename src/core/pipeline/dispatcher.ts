import { type AsyncContext, captureContext } from '../../common/async-context.js';
import { Deque } from '../../common/deque.js';
import { describeValue } from '../../common/validation.js';
import { WaitGroup } from '../../common/wait-group.js';
import type { CapacityGate, DeliveryState } from '../backpressure/capacity-gate.js';
import type { ProducerState } from '../backpressure/producer-state.js';
import { OverflowError } from '../errors.js';
import type { Message } from '../message.js';
import type { QueueLimits } from '../queue-limits.js';
import type { Report } from '../reporter.js';
import { SizeEstimator } from '../size-estimator.js';
import type { Consumer } from '../subscriptions/consumer.js';

/** After this many nested messages, the dispatcher yields to the event loop. */
const MAX_NESTED_PER_ITERATION = 250_000;

interface NestedMessage {
  readonly targets: readonly Consumer[];
  readonly message: Message;
  readonly size: number;
  readonly context: AsyncContext;
}

const sharesValues = (consumer: Consumer): boolean => !consumer.copiesValues;

/**
 * Delivers one message at a time. What a handler publishes is queued until the current message has reached every
 * consumer, so that all subscriptions see one order and the stack never grows. Consumers that copy values come first in
 * every route and take a nested message at once, which gives them the same order and the value as it was at `publish`.
 */
export class Dispatcher implements DeliveryState {
  canWait = true;
  readonly queuedWork = new WaitGroup();
  private isDelivering = false;
  private isCongested = false;
  /** The queues found congested during the current delivery, nested messages included. */
  private readonly congestedGates = new Set<CapacityGate>();
  private readonly queue = new Deque<NestedMessage>();
  private readonly estimator = new SizeEstimator();
  private queuedBytes = 0;
  private nextDrain: NodeJS.Immediate | undefined = undefined;
  private isOverflowing = false;

  constructor(
    private readonly limits: QueueLimits,
    private readonly report: Report,
  ) {}

  get isBusy(): boolean {
    return this.isDelivering || this.queuedWork.count > 0;
  }

  /** Returns false when `producer` should wait. */
  dispatch(producer: ProducerState, targets: readonly Consumer[], message: Message): boolean {
    if (this.isDelivering || this.queuedWork.count > 0) return this.dispatchQueued(producer, targets, message);
    this.canWait = producer.canWait;
    this.deliver(targets, message);
    if (this.queuedWork.count > 0) this.drain(MAX_NESTED_PER_ITERATION);
    return !this.isCongested || this.applyBackpressure(producer);
  }

  signalCongestion(gate: CapacityGate): void {
    this.isCongested = true;
    this.congestedGates.add(gate);
  }

  /** Queues a message ahead of the next one to be dispatched. */
  enqueue(allTargets: readonly Consumer[], message: Message): void {
    let targets = allTargets;
    if (!allTargets.every(sharesValues)) {
      for (const consumer of allTargets) if (consumer.copiesValues) consumer.accept(message);
      targets = allTargets.filter(sharesValues);
    }
    if (targets.length === 0) return;
    const size = this.estimator.estimateMessageSize(message);
    if (!this.limits.canAdd(this.queuedWork.count, this.queuedBytes, size)) {
      this.dropOverflow(targets, message);
      return;
    }
    for (const consumer of targets) consumer.reserve(1, size);
    this.queue.push({ targets, message, size, context: captureContext() });
    this.queuedBytes += size;
    this.queuedWork.add(1);
  }

  /** Drops and counts the queued messages. */
  dropQueued(): void {
    for (let nested = this.queue.shift(); nested; nested = this.queue.shift()) {
      for (const consumer of nested.targets) consumer.drop('closed');
      this.release(nested);
    }
  }

  private deliver(targets: readonly Consumer[], message: Message): void {
    this.isDelivering = true;
    try {
      for (let index = 0; index < targets.length; index++) targets[index].accept(message);
    } finally {
      // Consumers catch what handlers throw, but a stack overflow can happen anywhere.
      this.isDelivering = false;
    }
  }

  private dispatchQueued(producer: ProducerState, targets: readonly Consumer[], message: Message): boolean {
    if (!this.isDelivering) {
      this.canWait = producer.canWait;
      this.enqueue(targets, message);
      // While handlers keep publishing in a cycle, an external producer drains only up to its own message.
      this.drain(this.nextDrain ? this.queuedWork.count : MAX_NESTED_PER_ITERATION);
      return !this.isCongested || this.applyBackpressure(producer);
    }
    this.enqueue(targets, message);
    let hasCapacity = !this.limits.isAbove(this.queuedWork.count + 1, this.queuedBytes);
    for (const { gate } of targets) {
      if (!gate?.isCongested) continue;
      producer.addCongestedGate(gate);
      hasCapacity = false;
    }
    return hasCapacity;
  }

  private drain(maxCount: number): void {
    for (let count = 0; count < maxCount && this.queue.length > 0; count++) {
      const nested = this.queue.shift() as NestedMessage;
      try {
        nested.context.runInAsyncScope(this.deliverNested, this, nested);
      } finally {
        this.release(nested);
      }
    }
    if (this.queuedWork.count > 0) this.nextDrain ??= setImmediate(() => this.resume());
    else {
      this.isOverflowing = false;
      this.estimator.reset();
    }
  }

  private deliverNested({ targets, message, size }: NestedMessage): void {
    for (const consumer of targets) consumer.reserve(-1, -size);
    this.deliver(targets, message);
    for (const { gate } of targets) gate?.update();
  }

  private release({ size }: NestedMessage): void {
    this.queuedBytes -= size;
    this.queuedWork.add(-1);
  }

  private resume(): void {
    this.nextDrain = undefined;
    this.drain(MAX_NESTED_PER_ITERATION);
    this.applyBackpressure(undefined);
  }

  private applyBackpressure(producer: ProducerState | undefined): false {
    for (const gate of this.congestedGates) if (gate.isCongested) producer?.addCongestedGate(gate);
    this.congestedGates.clear();
    this.isCongested = false;
    return false;
  }

  private dropOverflow(targets: readonly Consumer[], message: Message): void {
    for (const consumer of targets) consumer.drop('nested');
    if (this.isOverflowing) return;
    this.isOverflowing = true;
    const { maxCount, maxBytes } = this.limits;
    const reason =
      `A handler's message on ${describeValue(message.topic)} was dropped: ${this.queuedWork.count} nested messages of ` +
      `${this.queuedBytes} bytes are queued (maxNested is ${maxCount}, maxNestedBytes ${maxBytes})`;
    this.report(new OverflowError(`${reason}. Await flush() when publish returns false, or raise the limit`), {
      message,
    });
  }
}
