import { compareOffsets, maxOffset, type Offset } from '../offset.js';
import { type Entry, getOffset, getOffsetAfter } from '../record-decoder.js';
import { addAttempt, type FailedRange, type PartitionState } from './state.js';

/** A member's view of one partition: the fetched messages, and its progress through them. */
export class Partition {
  readonly index: number;
  isOwned = false;
  /** It starts no more calls, and is released to the group once the running one ends. */
  isReleasing = false;
  /** A call is running. This outlasts a revocation, so that two calls for one key never overlap. */
  isBusy = false;
  /** Changes whenever fetched messages are discarded, so that late results for them are ignored. */
  generation = 0;
  /** The `performance.now()` before which a failed call is not retried. */
  retryTime = 0;
  /** The error of the last failed call, unless another member made that call. */
  lastError: unknown = undefined;
  /** The messages before this offset have been fetched. */
  fetchOffset: Offset = [0, 0];
  /** The size of the records that have unacknowledged messages. */
  bufferedBytes = 0;
  /** How many messages are to run with no other call in the member, or 0. */
  isolatedCount = 0;
  private entries: Entry[] = [];
  private head = 0;
  private failures: readonly FailedRange[] = [];
  /** The claim that the group's document is known to hold. */
  private confirmed: Pick<PartitionState, 'claimed' | 'isolatedCount'> = { claimed: [0, 0], isolatedCount: 0 };
  private readonly maxAttempts: number;

  constructor(index: number, maxAttempts: number) {
    this.index = index;
    this.maxAttempts = maxAttempts;
  }

  get bufferedCount(): number {
    return this.entries.length - this.head;
  }

  /** The first unacknowledged message. */
  get next(): Offset {
    return this.bufferedCount > 0 ? getOffset(this.entries[this.head]) : this.fetchOffset;
  }

  /** The failures of the first unacknowledged message, if it has any. */
  get failure(): FailedRange | undefined {
    return this.failures[0];
  }

  /** Whether the first unacknowledged message has used all its attempts. */
  get isExhausted(): boolean {
    return this.bufferedCount > 0 && (this.failure?.attempts ?? 0) >= this.maxAttempts;
  }

  /** How many messages the next call may take. All of them have had the same number of attempts. */
  get deliverableCount(): number {
    const { failure, confirmed, isolatedCount } = this;
    if (this.isExhausted) {
      const isConfirmed = confirmed.isolatedCount === isolatedCount && this.countBefore(confirmed.claimed) > 0;
      return isConfirmed ? Math.min(isolatedCount, this.countBefore(confirmed.claimed)) : 0;
    }
    return Math.min(this.countBefore(confirmed.claimed), failure ? this.countBefore(failure.end) : Infinity);
  }

  /** Starts from the stored `state`, on assignment and when a reset or retention has moved the group. */
  assign(state: PartitionState): void {
    this.revoke();
    this.isOwned = true;
    this.fetchOffset = state.next;
    this.failures = state.failures;
    this.confirmed = { claimed: state.next, isolatedCount: 0 };
  }

  revoke(): void {
    this.generation++;
    this.isOwned = this.isReleasing = false;
    this.entries = [];
    this.head = this.bufferedBytes = this.isolatedCount = this.retryTime = 0;
    this.failures = [];
    this.lastError = undefined;
  }

  /** Adds the matching messages of the record at `position`. */
  addRecord(position: number, entries: Entry[]): void {
    for (const entry of entries) this.entries.push(entry);
    this.bufferedBytes += entries[0]?.record.frame.length ?? 0;
    this.fetchOffset = maxOffset(this.fetchOffset, [position + 1, 0]);
    this.pruneFailures();
  }

  peekEntries(count: number): Entry[] {
    return this.entries.slice(this.head, this.head + count);
  }

  /** Requests a claim on the next part of a range that has used all its attempts. */
  isolate(maxCount: number): void {
    const { end, splitSize } = this.failure as FailedRange;
    this.isolatedCount = Math.min(maxCount, splitSize, this.countBefore(end));
  }

  acknowledge(count: number): void {
    if (count === 0) return;
    const { entries } = this;
    for (const end = this.head + count; this.head < end; this.head++) {
      const { record } = entries[this.head];
      if (entries[this.head + 1]?.record !== record) this.bufferedBytes -= record.frame.length;
    }
    if (this.head * 2 >= entries.length) {
      this.entries = entries.slice(this.head);
      this.head = 0;
    }
    this.isolatedCount = Math.max(0, this.isolatedCount - count);
    this.lastError = undefined;
    this.pruneFailures();
  }

  /** Charges the first `count` messages one attempt. */
  fail(count: number, splitSize: number, error: unknown): void {
    this.failures = addAttempt(this.failures, getOffsetAfter(this.entries[this.head + count - 1]), splitSize);
    this.isolatedCount = 0;
    this.lastError = error;
  }

  /** Returns the state to store. A partition that is released has no owner and no claim. */
  getState(owner: string | null): PartitionState {
    const { next, failures } = this;
    const isolatedCount = owner === null ? 0 : this.isolatedCount;
    let claimed = this.fetchOffset;
    if (isolatedCount > 0) claimed = getOffsetAfter(this.entries[this.head + isolatedCount - 1]);
    else if (owner === null || this.isExhausted) claimed = next;
    return { owner, next, claimed, isolatedCount, failures };
  }

  confirm(stored: PartitionState): void {
    this.confirmed = stored;
  }

  private pruneFailures(): void {
    if (this.failures.length === 0) return;
    const { next } = this;
    this.failures = this.failures.filter(({ end }) => compareOffsets(end, next) > 0);
  }

  /** Returns how many buffered messages are before `offset`. */
  private countBefore([position, index]: Offset): number {
    let [low, high] = [this.head, this.entries.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      const entry = this.entries[middle];
      if ((entry.record.position - position || entry.index - index) < 0) low = middle + 1;
      else high = middle;
    }
    return low - this.head;
  }
}
