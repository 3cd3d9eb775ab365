import type { EventQueue } from './event-queue.js';
import type { SharedPayload } from './shared-payload.js';

/** The events of `head`, followed by those of `tail` while that is defined. */
export abstract class ChainedQueue<Head extends EventQueue = EventQueue> implements EventQueue {
  tail: EventQueue | undefined = undefined;

  /** `separator` is the text that both queues write between events. */
  constructor(
    protected readonly head: Head,
    private readonly separator = ',',
  ) {}

  get count(): number {
    return this.head.count + (this.tail?.count ?? 0);
  }

  get byteLength(): number {
    return this.head.byteLength + (this.tail?.byteLength ?? 0);
  }

  get payloadIndex(): number | undefined {
    const tailIndex = this.tail?.payloadIndex;
    return this.head.payloadIndex ?? (tailIndex === undefined ? undefined : this.head.count + tailIndex);
  }

  measureBytes(count: number): number {
    const { head, tail } = this;
    if (tail === undefined || count <= head.count) return head.measureBytes(count);
    return this.tailOffset + tail.measureBytes(count - head.count);
  }

  take(count: number, target: Buffer, offset: number): void {
    const { head, tail, separator, tailOffset } = this;
    const headCount = Math.min(count, head.count);
    if (headCount > 0) head.take(headCount, target, offset);
    if (headCount === count) return;
    if (headCount > 0) target.write(separator, offset + tailOffset - separator.length);
    tail?.take(count - headCount, target, offset + tailOffset);
  }

  takePayload(): SharedPayload {
    return (this.head.count > 0 ? this.head : this.tail)?.takePayload?.() as SharedPayload;
  }

  abstract waitForPending(): Promise<void>;
  abstract close(): void;

  /** The size of the events in `head`, and of the separator that follows them. */
  private get tailOffset(): number {
    const { head } = this;
    return head.count === 0 ? 0 : head.measureBytes(head.count) + this.separator.length;
  }
}
