import { type AsyncContext, captureContext } from '../../common/async-context.js';
import { CapacityGate } from '../backpressure/capacity-gate.js';
import type { Message } from '../message.js';
import { Backlog, type QueuedMessage } from './backlog.js';
import { BatchTimer } from './batch-timer.js';
import { Consumer, type EndReason } from './consumer.js';
import { TimeSlice } from './time-slice.js';

/** A consumer that processes its replay first, and then the live messages that were queued meanwhile. */
export abstract class BufferedConsumer extends Consumer {
  protected replayIterator: Iterator<Message> | undefined = undefined;
  private replayContext: AsyncContext | undefined = undefined;
  private replaySlice: TimeSlice | undefined = undefined;
  /** Created when first needed, like the gate. */
  private backlog: Backlog | undefined = undefined;
  /** Present if it reads with `dequeueBatch`. */
  private batchTimer: BatchTimer | undefined = undefined;
  private onBatchDue: (() => void) | undefined = undefined;

  get queued(): number {
    return this.backlog?.length ?? 0;
  }

  /** Whether queued messages are processed in the AsyncLocalStorage context of their publisher. */
  protected get restoresContext(): boolean {
    return this.batchTimer === undefined;
  }

  getGate(): CapacityGate {
    this.gate ??= new CapacityGate(this, (share) => {
      // A partial batch needs more messages, so producers must not wait for it to shrink to the low-water mark.
      const isPartial = this.batchTimer !== undefined && this.queued < this.batchSize;
      return this.settings.overflow === 'error' && this.isAbove(isPartial ? 1 : share);
    });
    return this.gate;
  }

  replay(messages: Iterator<Message>): void {
    this.replayIterator = messages;
    if (this.restoresContext) this.replayContext = captureContext();
  }

  override reserve(count: number, bytes: number): void {
    this.getBacklog().reserve(count, bytes);
  }

  override prepareToClose(): void {
    this.batchTimer?.minimizeTimeout();
  }

  /** Applies `settings.batch`, if it is set. `onBatchDue` is called when `dequeueBatch` has a batch to return. */
  protected enableBatches(onBatchDue: () => void): void {
    const { batch } = this.settings;
    if (batch === undefined) return;
    this.onBatchDue = onBatchDue;
    this.batchTimer = new BatchTimer(batch.maxWait, onBatchDue);
  }

  /** Whether its queue is above `share` times the high-water mark. */
  protected isAbove(share: number): boolean {
    return this.backlog?.isAbove(share) ?? false;
  }

  protected enqueue(message: Message): boolean {
    const isQueued = this.getBacklog().push(message);
    this.batchTimer?.start();
    if (this.onBatchDue !== undefined && this.isBatchDue) this.onBatchDue();
    this.gate?.signalIfCongested();
    return isQueued;
  }

  /** Call before `dequeue`. During a long replay it returns a promise to await first, so that the event loop runs. */
  protected checkReplayTime(): Promise<void> | undefined {
    if (this.replayIterator === undefined) return undefined;
    this.replaySlice ??= new TimeSlice();
    return this.replaySlice.checkTime(this.batchSize);
  }

  protected dequeue(): QueuedMessage | undefined {
    if (this.replayIterator !== undefined) {
      const { done, value } = this.replayIterator.next();
      if (!done) return { message: value, size: 0, context: this.replayContext };
      this.replayIterator = this.replayContext = undefined;
    }
    const entry = this.backlog?.shift();
    if (entry !== undefined) this.gate?.update();
    return entry;
  }

  /** Returns the next batch if it is due, or with `includesPartial` if it has any message. A replay never waits. */
  protected dequeueBatch(includesPartial = false): Message[] | undefined {
    const { batchSize, backlog } = this;
    const messages: Message[] = [];
    while (this.replayIterator !== undefined && messages.length < batchSize) {
      const { done, value } = this.replayIterator.next();
      if (done) this.replayIterator = undefined;
      else messages.push(value);
    }
    if (messages.length > 0) return messages;
    if (!backlog?.length || !(includesPartial || this.isBatchDue)) return undefined;
    while (backlog.length > 0 && messages.length < batchSize) messages.push((backlog.shift() as QueuedMessage).message);
    this.batchTimer?.reset();
    if (backlog.length > 0) this.batchTimer?.start();
    this.gate?.update();
    return messages;
  }

  protected discard(reason: EndReason): void {
    this.batchTimer?.reset();
    this.replayIterator = this.replayContext = undefined;
    this.backlog?.discard(reason);
  }

  private get batchSize(): number {
    return (this.batchTimer && this.settings.batch?.size) ?? 1;
  }

  /** A batch ends at the high-water mark, above which waiting would stall producers or drop messages. */
  private get isBatchDue(): boolean {
    return this.queued >= this.batchSize || this.batchTimer?.isExpired || this.isAbove(1);
  }

  private getBacklog(): Backlog {
    if (this.backlog === undefined) {
      this.backlog = new Backlog(this, this.restoresContext);
      this.getGate();
    }
    return this.backlog;
  }
}
