/** One client's share of a `ByteBudget`. */
export interface BudgetAccount {
  /**
   * Records that the client now retains `byteCount` bytes. If an increase takes the total past `maxBytes`, evicts
   * accounts until it fits, possibly this one. Has no effect on a closed account. `backlogBytes`, by default
   * `byteCount`, orders the evictions; it also includes the shared bytes that the client references.
   */
  update(byteCount: number, backlogBytes?: number): void;
  /** Removes the account and its bytes from the budget. Idempotent. */
  close(): void;
}

interface Entry {
  byteCount: number;
  backlogBytes: number;
  isOpen: boolean;
  readonly onEvict: (byteCount: number) => void;
}

/** A limit on the bytes that a set of clients retain together. It evicts the largest backlog, the slowest reader, first. */
export class ByteBudget {
  readonly maxBytes: number;
  private readonly entries = new Set<Entry>();
  private total = 0;

  constructor(maxBytes: number) {
    this.maxBytes = maxBytes;
  }

  get totalBytes(): number {
    return this.total;
  }

  /** `onEvict` is called at most once, after the account has been closed. It must release the `byteCount` bytes. */
  openAccount(onEvict: (byteCount: number) => void): BudgetAccount {
    const entry: Entry = { byteCount: 0, backlogBytes: 0, isOpen: true, onEvict };
    this.entries.add(entry);
    return {
      update: (byteCount, backlogBytes = byteCount) => this.updateEntry(entry, byteCount, backlogBytes),
      close: () => this.closeEntry(entry),
    };
  }

  /** Counts memory that several clients reference, or with a negative `change` its release. The next `update` enforces it. */
  addSharedBytes(change: number): void {
    this.total += change;
  }

  private updateEntry(entry: Entry, byteCount: number, backlogBytes: number): void {
    if (!entry.isOpen) return;
    this.total += byteCount - entry.byteCount;
    entry.byteCount = byteCount;
    entry.backlogBytes = backlogBytes;
    while (this.total > this.maxBytes && this.entries.size > 0) this.evictLargestEntry();
  }

  private closeEntry(entry: Entry): void {
    if (!this.entries.delete(entry)) return;
    entry.isOpen = false;
    this.total -= entry.byteCount;
  }

  private evictLargestEntry(): void {
    const largest = this.entries.values().reduce((a, b) => (b.backlogBytes > a.backlogBytes ? b : a));
    this.closeEntry(largest);
    largest.onEvict(largest.byteCount);
  }
}
