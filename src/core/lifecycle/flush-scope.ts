import type { CapacityWait } from '../backpressure/capacity-wait.js';

interface Flushable {
  flush?(wait?: CapacityWait): Promise<unknown> | undefined;
}

/** For each target whose flush has outlived a timeout: the later flushes that wait for that one. */
const stalledTargets = new WeakMap<Flushable, Set<PromiseWithResolvers<void>>>();

/**
 * The flushes of components and streams that one `flush()` call makes. A promise keeps its reactions until it settles,
 * so during an outage only the calls up to the first timeout reach the target. Later calls wait in a removable entry.
 */
export class FlushScope {
  private readonly started = new Map<Flushable, Promise<unknown>>();
  private readonly cleanup = new DisposableStack();

  constructor(private readonly wait: CapacityWait) {}

  flush(target: Flushable): Promise<unknown> | undefined {
    const waiters = stalledTargets.get(target);
    if (waiters === undefined) {
      const flushed = target.flush?.(this.wait);
      if (flushed) this.started.set(target, flushed);
      return flushed;
    }
    const waiter = Promise.withResolvers<void>();
    waiters.add(waiter);
    this.cleanup.defer(() => waiters.delete(waiter));
    return waiter.promise.then(() => this.flush(target));
  }

  /** Call when the `flush()` call has reached its timeout. */
  abandon(): void {
    this.cleanup.dispose();
    for (const [target, flushed] of this.started) {
      if (stalledTargets.has(target)) continue;
      const waiters = new Set<PromiseWithResolvers<void>>();
      stalledTargets.set(target, waiters);
      void Promise.allSettled([flushed]).then(() => {
        stalledTargets.delete(target);
        // Each waiter flushes the target again, which reports any failure that still applies.
        for (const { resolve } of waiters) resolve();
      });
    }
  }
}
