import type { BudgetAccount, ByteBudget } from '../../common/byte-budget.js';
import { Deque } from '../../common/deque.js';
import { compactBytes } from './protocol/escapes.js';

/** The default pipe capacity on Linux. */
const BATCH_BYTES = 64 * 1024;
/** Shorter backlog entries are merged, since each costs about 40 bytes beyond its text. */
const MIN_ENTRY_BYTES = 512;

/** Shared by the queues of all clients and links. */
export interface SendQueueLimits {
  readonly maxBytes: number;
  readonly budget: ByteBudget;
  openQueueCount: number;
}

export interface SendQueueOwner {
  /** Calls `take()` while it can write without blocking, and then `reportUsage()`. */
  write(): void;
  /** The budget is exceeded and this queue is the largest. The owner must call `takeAll()`. */
  evict(): void;
}

/** The outbound messages of one FIFO or link. Messages that are added synchronously are batched into one write. */
export class SendQueue {
  /** The bytes that were added and not yet taken. */
  byteCount = 0;
  /** Oldest first: `backlog`, `backlogTail`, `recent`. Only `recent` may reference the strings that were added. */
  private readonly backlog = new Deque<string>();
  private backlogTail = '';
  private recent = '';
  private isFlushScheduled = false;
  private isClosed = false;
  private account: BudgetAccount;

  constructor(
    private readonly limits: SendQueueLimits,
    private readonly owner: SendQueueOwner,
  ) {
    limits.openQueueCount++;
    this.account = this.openAccount();
  }

  /** True above half of `maxBytes`, or when growing further could exceed the budget. */
  get isCongested(): boolean {
    const { byteCount } = this;
    const { maxBytes, budget, openQueueCount } = this.limits;
    if (byteCount * 2 > maxBytes) return true;
    // If every queue and its in-flight batch are within this share, they use half of the budget.
    const shareBytes = budget.maxBytes / (4 * openQueueCount);
    if (shareBytes < 2 * BATCH_BYTES) return byteCount > shareBytes;
    return byteCount > 2 * BATCH_BYTES && budget.totalBytes * 2 > budget.maxBytes;
  }

  /** Returns false if `message` would exceed `maxBytes`, or the queue is closed. */
  add(message: string): boolean {
    if (this.byteCount + message.length > this.limits.maxBytes) return false;
    if (this.recent.length >= BATCH_BYTES) this.send();
    if (this.isClosed) return false;
    this.byteCount += message.length;
    this.recent += message;
    if (!this.isFlushScheduled) {
      this.isFlushScheduled = true;
      queueMicrotask(this.flush);
    }
    return true;
  }

  /** Removes and returns about `size` bytes of complete messages, or '' if the queue is empty. */
  take(size = BATCH_BYTES): string {
    let batch = '';
    while (batch.length < size && this.backlog.length > 0) batch += this.backlog.shift();
    if (batch.length < size) {
      batch += this.backlogTail + this.recent;
      this.backlogTail = '';
      this.recent = '';
    }
    this.byteCount -= batch.length;
    return batch;
  }

  takeAll(): string {
    return this.take(Infinity);
  }

  /** Charges the queued bytes and the owner's `inFlightBytes` to the budget. Any queue may be evicted in this call. */
  reportUsage(inFlightBytes: number): void {
    this.account.update(this.byteCount + inFlightBytes);
  }

  /** Leaves the budget and rejects further messages. Queued ones can still be taken. */
  close(): void {
    if (!this.isClosed) this.limits.openQueueCount--;
    this.isClosed = true;
    this.account.close();
  }

  private openAccount(): BudgetAccount {
    return this.limits.budget.openAccount(() => {
      this.account = this.openAccount();
      this.owner.evict();
    });
  }

  private readonly flush = (): void => {
    this.isFlushScheduled = false;
    if (this.byteCount > 0) this.send();
  };

  private send(): void {
    this.owner.write();
    if (this.recent === '') return;
    const entry = compactBytes(this.backlogTail + this.recent);
    this.recent = '';
    this.backlogTail = entry.length < MIN_ENTRY_BYTES ? entry : '';
    if (entry.length >= MIN_ENTRY_BYTES) this.backlog.push(entry);
  }
}

/** Splits `batch` into its messages, each with its trailing newline or padding. */
export function* splitMessages(batch: string): Generator<string> {
  for (let start = 0; start < batch.length;) {
    const terminator = batch.indexOf('|||', start);
    let end = terminator < 0 ? batch.length : terminator + 3;
    while (batch[end] === '\n' || batch[end] === ' ') end++;
    yield batch.slice(start, end);
    start = end;
  }
}
