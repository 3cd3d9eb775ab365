import { type AsyncContext, ROOT_CONTEXT } from '../../common/async-context.js';
import { noop } from '../../common/deferred.js';
import { trackHandler } from '../awaiter.js';
import type { Message } from '../message.js';
import { createOverflowError } from './backlog.js';
import { BufferedConsumer } from './buffered-consumer.js';
import type { ConsumerSpec, EndReason } from './consumer.js';
import type { CallOwner } from './running-calls.js';
import { type Handler, Subscription } from './subscription.js';

/** Calls a handler synchronously, or from a queue while `concurrency` of its calls are in flight. */
export class HandlerConsumer extends BufferedConsumer implements CallOwner {
  readonly subscription: Subscription = new Subscription(this);
  /** Takes an array if `settings.batch` is set. */
  private handler: Handler<Message | Message[]>;
  /** Whether a new message must bypass the fast path that calls the handler directly. */
  private mustQueue = false;
  private isDraining = false;
  private isReplayPaused = false;
  private inFlightCount = 0;
  private inFlightMessageCount = 0;
  /** Its contribution to `host.handlerWork`. */
  private reportedWork = 0;
  private isOverflowing = false;

  constructor(spec: ConsumerSpec, handler: Handler) {
    super(spec);
    this.handler = trackHandler(handler as Handler<Message | Message[]>);
    if (spec.settings.batch === undefined) return;
    this.mustQueue = true;
    this.enableBatches(() => this.drainQueue());
  }

  accept(message: Message): void {
    if (this.mustQueue) this.acceptInOrder(message);
    else this.callHandler(message);
  }

  override replay(messages: Iterator<Message>): void {
    super.replay(messages);
    this.updateState();
    queueMicrotask(() => this.drainQueue());
  }

  callEnded(messageCount: number): void {
    this.inFlightMessageCount -= messageCount;
    this.inFlightCount--;
    this.drainQueue();
  }

  protected finish(reason: EndReason): void {
    // A stale route may retain this consumer, but should not retain the handler's closure.
    this.handler = noop;
    this.discard(reason);
    this.updateState();
  }

  private callHandler(message: Message): void {
    this.countDelivery();
    const { handler } = this;
    try {
      const result = handler(message, this.subscription);
      if (typeof result === 'object' && result !== null) this.trackResult(result, message, 1);
    } catch (error) {
      this.fail(error, message);
    }
  }

  private callBatchHandler(messages: Message[]): void {
    const { handler } = this;
    // The handler may modify the array.
    const { 0: first, length } = messages;
    this.countDelivery(length);
    try {
      const result = handler(messages, this.subscription);
      if (typeof result === 'object' && result !== null) this.trackResult(result, first, length);
    } catch (error) {
      this.fail(error, first, length);
    }
  }

  private trackResult(result: object, message: Message, messageCount: number): void {
    if (typeof (result as PromiseLike<unknown>).then !== 'function') return;
    this.host.runningCalls.track(this, Promise.resolve(result), message, messageCount);
    this.inFlightMessageCount += messageCount;
    this.inFlightCount++;
    if (!this.isDraining) this.updateState();
  }

  private acceptInOrder(message: Message): void {
    if (this.replayIterator !== undefined) this.drainQueue();
    if (this.endReason !== undefined) this.drop(this.endReason);
    else if (!this.mustQueue) this.callHandler(message);
    else if (this.enqueue(message)) this.updateState();
    else if (!this.isOverflowing) {
      this.isOverflowing = true;
      this.report(createOverflowError(this), message);
    }
  }

  private drainQueue(): void {
    if (this.isDraining) return;
    this.isDraining = true;
    this.mustQueue = true;
    while (this.inFlightCount < this.settings.concurrency && !this.pauseReplay()) {
      if (this.startNextCall()) continue;
      this.isOverflowing = false;
      break;
    }
    this.isDraining = false;
    this.updateState();
  }

  /** Returns false if there is nothing to deliver yet. */
  private startNextCall(): boolean {
    if (this.settings.batch !== undefined) {
      const messages = this.dequeueBatch();
      if (messages !== undefined) ROOT_CONTEXT.runInAsyncScope(this.callBatchHandler, this, messages);
      return messages !== undefined;
    }
    const entry = this.dequeue();
    if (entry !== undefined) (entry.context as AsyncContext).runInAsyncScope(this.callHandler, this, entry.message);
    return entry !== undefined;
  }

  /** Returns whether the replay must pause until the next event loop iteration, and schedules its resumption. */
  private pauseReplay(): boolean {
    if (this.isReplayPaused) return true;
    const pause = this.checkReplayTime();
    if (pause === undefined) return false;
    this.isReplayPaused = true;
    void pause.then(() => {
      this.isReplayPaused = false;
      this.drainQueue();
    });
    return true;
  }

  private updateState(): void {
    const isReplaying = this.replayIterator !== undefined;
    const isFull = this.inFlightCount >= this.settings.concurrency;
    const isBatched = this.settings.batch !== undefined;
    this.mustQueue = isBatched || this.isDraining || isFull || isReplaying || this.endReason !== undefined;
    const work = this.inFlightMessageCount + this.queued + Number(isReplaying && !isFull);
    this.host.handlerWork.add(work - this.reportedWork);
    this.reportedWork = work;
  }
}
