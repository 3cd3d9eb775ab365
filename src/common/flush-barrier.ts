import { createDeferred, type Deferred } from './deferred.js';

/** The items that were added between two flushes. */
export class FlushGroup {
  pendingCount = 0;
  /** Created by the first flush that waits for the group. */
  done: Deferred | undefined = undefined;
  next: FlushGroup | undefined = undefined;
}

/** Resolves each flush when every item that was added before it has completed, in any order. */
export class FlushBarrier {
  pendingItemCount = 0;
  pendingFlushCount = 0;
  private newest = new FlushGroup();
  private oldest = this.newest;

  /** Adds an item to `group`, by default that of the next flush, and returns the group. */
  add(group: FlushGroup = this.getOpenGroup()): FlushGroup {
    this.pendingItemCount++;
    group.pendingCount++;
    return group;
  }

  complete(group: FlushGroup): void {
    this.pendingItemCount--;
    group.pendingCount--;
    while (this.oldest.pendingCount === 0 && this.oldest.done) {
      const { done } = this.oldest;
      this.oldest = this.oldest.next ?? this.getOpenGroup();
      this.pendingFlushCount--;
      done.resolve();
    }
  }

  /** Returns undefined if no item is pending. */
  flush(): Promise<void> | undefined {
    if (this.pendingItemCount === 0) return undefined;
    if (this.newest.done === undefined) {
      this.newest.done = createDeferred();
      this.pendingFlushCount++;
    }
    return this.newest.done.promise;
  }

  private getOpenGroup(): FlushGroup {
    if (this.newest.done) {
      this.newest.next = new FlushGroup();
      this.newest = this.newest.next;
    }
    return this.newest;
  }
}
