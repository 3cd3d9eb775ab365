import { Deque } from '../../common/deque.js';
import { createLoopResult, getCallerId } from '../awaiter.js';
import type { Message } from '../message.js';
import { createOverflowError } from './backlog.js';
import { BufferedConsumer } from './buffered-consumer.js';
import type { ConsumerSpec } from './consumer.js';
import type { Loop } from './running-calls.js';
import { Subscription } from './subscription.js';

type Item = Message | Message[];
type Step = IteratorResult<Item, undefined>;
const DONE: Step = Object.freeze({ done: true, value: undefined });
/** A caller of `next()` does not signal that it has stopped, so `close()` waits this long for each further call. */
const MANUAL_READ_TIMEOUT_MS = 1000;

/** Queues messages for `for await`. Those queued before its end can still be read after it. */
export class IteratorConsumer extends BufferedConsumer implements Loop {
  readonly subscription: Subscription = new IterableSubscription(this);
  functionId: string | undefined = undefined;
  /** The number of messages in the item that the reader has, until it asks for the next. */
  private processingCount = 0;
  private readonly readers = new Deque<(step: Step) => void>();
  /** Thrown after the messages that were queued before the first dropped one. */
  private overflow: Error | undefined = undefined;
  /** Whether `close()` waits for its reader. */
  private drainsOnClose = false;
  private readTimer: NodeJS.Timeout | undefined = undefined;
  /** Its contributions to `host.handlerWork` and `host.unreadCount`. */
  private reportedWork = 0;
  private reportedUnread = 0;

  constructor(spec: ConsumerSpec) {
    super(spec);
    if (spec.settings.batch !== undefined) this.enableBatches(() => this.resolveReaders());
  }

  protected override get restoresContext(): boolean {
    return false;
  }

  accept(message: Message): void {
    if (this.endReason !== undefined) this.drop(this.endReason);
    else if (this.overflow !== undefined) this.drop('overflow');
    else if (this.readers.length > 0 && this.settings.batch === undefined) {
      this.readers.shift()?.(this.createStep(message));
    } else if (!this.enqueue(message)) {
      this.overflow = createOverflowError(this);
      this.gate?.close();
    }
    this.updateCounts();
  }

  /** A `for await` loop has begun in the function `functionId`. It will read to the end, or call `return()`. */
  beginLoop(functionId: string | undefined): void {
    this.functionId = functionId;
    this.drainsOnClose = true;
  }

  next(): Promise<Step> {
    this.readTimer?.refresh();
    const pause = this.checkReplayTime();
    const step = this.read();
    this.updateCounts();
    return pause === undefined ? step : pause.then(() => step);
  }

  override prepareToClose(): void {
    super.prepareToClose();
    if (this.functionId !== undefined) return;
    if (this.readers.length === 0 && (this.delivered === 0 || this.queued === 0)) {
      this.gate?.close();
      return;
    }
    this.drainsOnClose = true;
    this.readTimer = setTimeout(() => {
      if (this.readers.length > 0) this.readTimer?.refresh();
      else this.stopDraining();
    }, MANUAL_READ_TIMEOUT_MS);
    this.updateCounts();
  }

  stopDraining(): void {
    this.drainsOnClose = false;
    clearTimeout(this.readTimer);
    this.readTimer = undefined;
    this.gate?.close();
    this.updateCounts();
  }

  /** Called when the reader exits, so the queue is dropped. */
  override cancel(): void {
    this.overflow = undefined;
    this.processingCount = 0;
    this.discard('unsubscribed');
    this.end('unsubscribed');
    this.updateCounts();
  }

  protected finish(): void {
    if (this.settings.batch !== undefined) this.resolveReaders();
    if (this.readTimer === undefined) this.updateCounts();
    else this.stopDraining();
    while (this.readers.length > 0) this.readers.shift()?.(DONE);
  }

  /** Passes the batches that are due to pending `next()` calls. */
  private resolveReaders(): void {
    while (this.readers.length > 0) {
      const item = this.dequeueItem();
      if (item === undefined) break;
      this.readTimer?.refresh();
      this.readers.shift()?.(this.createStep(item));
    }
    this.updateCounts();
  }

  private dequeueItem(): Item | undefined {
    if (this.settings.batch === undefined) return this.dequeue()?.message;
    return this.dequeueBatch(this.endReason !== undefined || this.overflow !== undefined);
  }

  private read(): Promise<Step> {
    const item = this.dequeueItem();
    if (item !== undefined) return Promise.resolve(this.createStep(item));
    this.processingCount = 0;
    const { overflow } = this;
    if (overflow !== undefined) {
      this.cancel();
      return Promise.reject(overflow);
    }
    if (this.endReason !== undefined) return Promise.resolve(DONE);
    return new Promise((resolve) => this.readers.push(resolve));
  }

  private createStep(item: Item): Step {
    this.processingCount = Array.isArray(item) ? item.length : 1;
    this.countDelivery(this.processingCount);
    return createLoopResult(item, this.functionId);
  }

  private updateCounts(): void {
    const { host, queued } = this;
    const isReading = this.processingCount > 0 || this.readers.length > 0;
    const work = this.drainsOnClose && isReading ? queued + this.processingCount : 0;
    const unread = work > 0 || this.endReason !== undefined ? 0 : queued;
    host.unreadCount += unread - this.reportedUnread;
    this.reportedUnread = unread;
    if (work > 0 !== this.reportedWork > 0) host.runningCalls.setLoopRunning(this, work > 0);
    host.handlerWork.add(work - this.reportedWork);
    this.reportedWork = work;
  }
}

class IterableSubscription extends Subscription implements AsyncIterableIterator<Item> {
  readonly #consumer: IteratorConsumer;

  constructor(consumer: IteratorConsumer) {
    super(consumer);
    this.#consumer = consumer;
  }

  next(): Promise<Step> {
    return this.#consumer.next();
  }

  async return(): Promise<Step> {
    this.#consumer.cancel();
    return DONE;
  }

  [Symbol.asyncIterator](): this {
    this.#consumer.beginLoop(getCallerId(IterableSubscription.prototype[Symbol.asyncIterator]));
    return this;
  }
}
