import { Deque } from '../../common/deque.js';
import { getErrorMessage } from '../../common/errors.js';
import { TimeoutError } from '../../core/errors.js';
import type { BridgeProducer } from './bridge-producer.js';
import { AutoRouterError } from './errors.js';
import type { Methods } from './methods.js';
import type { AutoRouterMetrics } from './metrics.js';
import { formatAddress } from './protocol/address.js';
import { detachMessage, type Message } from './protocol/message.js';

/** A sender that is deferred for this long is reported once, and stays deferred. */
const REPORT_AFTER_MS = 10_000;
/** The objects of one call and its slot in the queue. */
const CALL_OVERHEAD_BYTES = 200;
/** The queue, producer state and pending flush of one sender. */
const SENDER_OVERHEAD_BYTES = 8192;
const MIN_SENDER_LIMIT = 16;
/** An overflow frees this share of the limit, so that the search for the largest queue is rare. */
const OVERFLOW_SHARE = 1 / 64;

interface Call {
  readonly message: Message;
  readonly isRemote: boolean;
}

class CallQueue extends Deque<Call> {
  byteCount = 0;
}

const getCallSize = ({ text }: Message): number => text.length + CALL_OVERHEAD_BYTES;

/** After `publish` returns false, queues that sender's further calls in order. Other senders are not affected. */
export class DeferredCalls {
  byteCount = 0;
  private readonly queuesBySender = new Map<string, CallQueue>();
  private readonly maxSenderCount: number;

  constructor(
    private readonly producer: BridgeProducer,
    private readonly maxBytes: number,
    private readonly metrics: AutoRouterMetrics,
    private readonly methods: Methods,
  ) {
    this.maxSenderCount = Math.max(MIN_SENDER_LIMIT, maxBytes / SENDER_OVERHEAD_BYTES);
  }

  /** Runs or queues a call. Returns true if it was queued and more than half of `maxBytes` is in use. */
  submit(message: Message, isRemote: boolean): boolean {
    const calls = this.queuesBySender.size === 0 ? undefined : this.queuesBySender.get(formatAddress(message.sender));
    if (calls === undefined) {
      if (this.queuesBySender.size >= this.maxSenderCount) this.runWithoutBackpressure(message, isRemote);
      else if (!this.methods.call(message, isRemote)) void this.deferSender(formatAddress(message.sender));
      return false;
    }
    calls.push({ message: detachMessage(message), isRemote });
    calls.byteCount += getCallSize(message);
    this.byteCount += getCallSize(message);
    while (this.byteCount > this.maxBytes) this.releaseFromLargestQueue();
    return this.byteCount * 2 > this.maxBytes;
  }

  releaseAll(): void {
    for (const calls of this.queuesBySender.values()) this.release(calls, 0);
  }

  private runWithoutBackpressure(message: Message, isRemote: boolean): void {
    this.producer.runWithoutBackpressure(() => this.methods.call(message, isRemote));
  }

  /** Bypasses backpressure for the sender with the largest queue, so that a stalled subscription affects no other. */
  private releaseFromLargestQueue(): void {
    const largest = this.queuesBySender.values().reduce((a, b) => (b.byteCount > a.byteCount ? b : a));
    this.release(largest, Math.max(0, largest.byteCount - this.maxBytes * OVERFLOW_SHARE));
  }

  /** Runs calls without backpressure until `calls` has at most `remainingBytes`. */
  private release(calls: CallQueue, remainingBytes: number): void {
    this.producer.runWithoutBackpressure(() => {
      while (calls.byteCount > remainingBytes) this.runNext(calls);
    });
  }

  private async deferSender(sender: string): Promise<void> {
    const calls = new CallQueue();
    this.queuesBySender.set(sender, calls);
    for (let hasCapacity = false; !hasCapacity;) {
      await this.waitForCapacity(sender);
      for (hasCapacity = true; hasCapacity && calls.length > 0;) hasCapacity = this.runNext(calls);
    }
    this.queuesBySender.delete(sender);
  }

  private async waitForCapacity(sender: string): Promise<void> {
    const fork = this.producer.takeCongestedFork();
    for (let timeout = REPORT_AFTER_MS; ; timeout = Infinity) {
      try {
        return await fork.flush({ timeout });
      } catch (cause) {
        const isWaiting = cause instanceof TimeoutError && timeout !== Infinity;
        const subject = isWaiting
          ? `Calls from ${sender} are still deferred by backpressure`
          : `A flush for ${sender} failed`;
        this.metrics.report(() => new AutoRouterError(`${subject}: ${getErrorMessage(cause)}`, { cause }));
        if (!isWaiting) return;
      }
    }
  }

  private runNext(calls: CallQueue): boolean {
    const { message, isRemote } = calls.shift() as Call;
    calls.byteCount -= getCallSize(message);
    this.byteCount -= getCallSize(message);
    return this.methods.call(message, isRemote);
  }
}
