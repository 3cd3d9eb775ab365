/** Counts work in progress, and notifies waiters when the count reaches zero. */
export class WaitGroup {
  count = 0;
  private idle: PromiseWithResolvers<void> | undefined = undefined;

  add(delta: number): void {
    this.count += delta;
    if (this.count > 0 || this.idle === undefined) return;
    this.idle.resolve();
    this.idle = undefined;
  }

  /** Returns undefined if `count` is already zero. */
  waitForIdle(): Promise<void> | undefined {
    if (this.count === 0) return undefined;
    this.idle ??= Promise.withResolvers();
    return this.idle.promise;
  }
}
