/** Limits how often a repeating error is reported. The caller counts every occurrence, and reports the allowed ones. */
export class ErrorThrottle {
  private readonly maxPerInterval: number;
  private readonly intervalMs: number;
  /** The keys that were allowed in the current interval. */
  private readonly allowedKeys = new Set<unknown>();
  private intervalEnd = 0;
  private suppressedCount = 0;

  /** By default, each key is allowed once until `reset`. */
  constructor({ maxPerInterval = 64, intervalMs = Infinity } = {}) {
    this.maxPerInterval = maxPerInterval;
    this.intervalMs = intervalMs;
  }

  /** Returns true for the first error with `key` in an interval, up to `maxPerInterval` distinct keys. */
  allow(key?: unknown): boolean {
    const { allowedKeys } = this;
    if (this.intervalMs !== Infinity && performance.now() >= this.intervalEnd) {
      allowedKeys.clear();
      this.intervalEnd = performance.now() + this.intervalMs;
    }
    if (allowedKeys.size < this.maxPerInterval && !allowedKeys.has(key)) {
      allowedKeys.add(key);
      return true;
    }
    this.suppressedCount++;
    return false;
  }

  /** Call when the failure has ended, so that the next one is reported. Returns how many errors were suppressed. */
  reset(): number {
    const { suppressedCount } = this;
    if (this.allowedKeys.size > 0) this.allowedKeys.clear();
    this.suppressedCount = 0;
    return suppressedCount;
  }
}
