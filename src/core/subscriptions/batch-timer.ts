import { ROOT_CONTEXT } from '../../common/async-context.js';

/** Measures how long a partial batch has waited. It keeps the process alive, so that the batch is delivered. */
export class BatchTimer {
  isExpired = false;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private timeoutMs: number,
    private readonly onExpire: () => void,
  ) {}

  /** Does nothing if it is running or has expired. */
  start(): void {
    this.timer ??= ROOT_CONTEXT.runInAsyncScope(setTimeout, undefined, this.expire, this.timeoutMs) as NodeJS.Timeout;
  }

  reset(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.isExpired = false;
  }

  /** From now on, a partial batch only collects the messages that are published in one burst. */
  minimizeTimeout(): void {
    this.timeoutMs = 0;
    if (this.timer === undefined || this.isExpired) return;
    this.reset();
    this.start();
  }

  private readonly expire = (): void => {
    this.isExpired = true;
    this.onExpire();
  };
}
