const CHECK_INTERVAL_MS = 500;
/** More than one, since after a blocked event loop a timer runs before the pending writes. */
const MAX_IDLE_CHECKS = 3;

/**
 * Applies backpressure while a client's queue is congested and the client is reading. An exited script is
 * indistinguishable from a paused one, so backpressure ends after MAX_IDLE_CHECKS without a write, until the next
 * write.
 */
export class ReaderBackpressure {
  isCongested = false;
  /** Called when `isCongested` becomes false. */
  onRelease: (() => void) | undefined = undefined;
  private idleCheckCount = 0;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(private readonly isQueueHigh: () => boolean) {}

  /** Call after queuing a publication. */
  recordEnqueue(): void {
    if (this.isCongested || this.idleCheckCount >= MAX_IDLE_CHECKS || !this.isQueueHigh()) return;
    this.isCongested = true;
    this.timer = setInterval(() => this.checkProgress(), CHECK_INTERVAL_MS);
  }

  /** Call when the FIFO has accepted bytes. */
  recordWrite(): void {
    this.idleCheckCount = 0;
    if (this.isCongested && !this.isQueueHigh()) this.release();
  }

  release(): void {
    this.isCongested = false;
    clearInterval(this.timer);
    this.onRelease?.();
  }

  private checkProgress(): void {
    if (++this.idleCheckCount >= MAX_IDLE_CHECKS) this.release();
  }
}
