import { Deque } from '../../common/deque.js';
import type { Failure } from './errors.js';
import type { Message } from './protocol/message.js';

/** A bounce takes up to about 20 µs. */
const MESSAGES_PER_SLICE = 256;
/** The entry and its iterators. */
const ENTRY_OVERHEAD_BYTES = 512;

interface Entry {
  readonly messages: Iterator<Message>;
  readonly reason: Failure;
  readonly byteCount: number;
}

/** Bounces the backlog of a closed client or link in slices, so that a large one does not block the event loop. */
export class BounceQueue {
  byteCount = 0;
  private readonly entries = new Deque<Entry>();
  private current: Entry | undefined = undefined;
  private isRunning = false;
  private immediate: NodeJS.Immediate | undefined = undefined;

  /** Bytes beyond `maxBytes` are bounced synchronously. */
  constructor(
    private readonly maxBytes: number,
    private readonly bounce: (message: Message, reason: Failure) => void,
  ) {}

  /** `textBytes` is the length of the text that `messages` retains. */
  add(messages: Iterator<Message>, reason: Failure, textBytes: number): void {
    const byteCount = textBytes + ENTRY_OVERHEAD_BYTES;
    this.entries.push({ messages, reason, byteCount });
    this.byteCount += byteCount;
    this.runSlice(this.immediate === undefined ? MESSAGES_PER_SLICE : 0);
  }

  /** Bounces all that is queued, synchronously. */
  flush(): void {
    this.runSlice(Infinity);
  }

  private runSlice(messageCount: number): void {
    // A notice can evict another client, which calls `add`.
    if (this.isRunning) return;
    this.isRunning = true;
    try {
      for (let remaining = messageCount; remaining > 0 || this.byteCount > this.maxBytes; remaining--) {
        this.current ??= this.entries.shift();
        if (this.current === undefined) break;
        const { done, value } = this.current.messages.next();
        if (done) {
          this.byteCount -= this.current.byteCount;
          this.current = undefined;
        } else this.bounce(value, this.current.reason);
      }
    } finally {
      this.isRunning = false;
      if (this.byteCount > 0) this.immediate ??= setImmediate(this.runNextSlice);
    }
  }

  private readonly runNextSlice = (): void => {
    this.immediate = undefined;
    this.runSlice(MESSAGES_PER_SLICE);
  };
}
