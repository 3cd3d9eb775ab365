/** Calls `onIdle` after each `timeoutMs` without a `touch`. It does not keep the process alive. */
export class IdleTimer {
  private lastActivityTime = performance.now();
  private timer: NodeJS.Timeout;

  constructor(
    public timeoutMs: number,
    private readonly onIdle: () => void,
  ) {
    this.timer = this.scheduleCheck(timeoutMs);
  }

  touch(): void {
    this.lastActivityTime = performance.now();
  }

  stop(): void {
    clearTimeout(this.timer);
  }

  private scheduleCheck(delay: number): NodeJS.Timeout {
    return setTimeout(() => this.checkIdle(), delay).unref();
  }

  private checkIdle(): void {
    const remainingMs = this.lastActivityTime + this.timeoutMs - performance.now();
    this.timer = this.scheduleCheck(remainingMs > 0 ? remainingMs : this.timeoutMs);
    if (remainingMs <= 0) this.onIdle();
  }
}
