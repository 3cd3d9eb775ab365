/** The approximate length of the averaging window. */
const WINDOW_MS = 250;

/** Measures the rate at which a thread finishes messages. Async handlers may start them much faster. */
export class ThroughputMeter {
  finishedCount = 0;
  private busyMs = 0;
  private lastUpdateTime = 0;
  private openBatchCount = 0;

  startBatch(now: number): void {
    if (this.openBatchCount++ === 0) this.lastUpdateTime = now;
  }

  /** Returns the average time per message, in microseconds. */
  endBatch(now: number): number {
    this.openBatchCount--;
    this.busyMs += now - this.lastUpdateTime;
    this.lastUpdateTime = now;
    const micros = (1000 * this.busyMs) / this.finishedCount;
    if (this.busyMs > WINDOW_MS) {
      this.finishedCount *= WINDOW_MS / this.busyMs;
      this.busyMs = WINDOW_MS;
    }
    return Math.min(Math.ceil(micros), 2 ** 30);
  }
}
