import type { Report } from '../../core/reporter.js';
import { GapError } from '../../transports/errors.js';
import type { NetworkContext } from '../connection.js';

/** Counts and reports the time ranges in which an unknown number of events may have been lost. */
export class GapReporter {
  /** `performance.now()` before which this node has received all that the broker had for it. */
  private receivedUntil = 0;
  private lastEchoSentAt = 0;
  private outageStartedAt: number | undefined = undefined;

  constructor(
    private readonly context: NetworkContext,
    private readonly onError: Report,
    private readonly hasSubscriptions: () => boolean,
  ) {}

  /**
   * Reports the range from `startedAt`, a value of `performance.now()`, to now. A range that overlaps an outage of this
   * node is skipped, because it has been reported with that outage.
   */
  reportGap(startedAt: number, reason: string): void {
    if (this.hasSubscriptions() && this.context.disconnectedAt < startedAt) this.raiseError(startedAt, reason);
  }

  /**
   * Called when this node receives its own heartbeat. The time of a disconnection is no bound, since a slow consumer
   * learns of it late. The bound lags by one heartbeat to cover events that were in transit to the broker.
   */
  markEcho(sentAt: number): void {
    this.receivedUntil = this.lastEchoSentAt;
    this.lastEchoSentAt = sentAt;
  }

  markConnected(): void {
    this.receivedUntil = this.lastEchoSentAt = performance.now();
    this.endOutage();
  }

  beginOutage(): void {
    if (this.hasSubscriptions()) this.outageStartedAt = this.receivedUntil;
  }

  /** Every outage is a gap, because a publisher may have started and exited within it. */
  endOutage(): void {
    const { outageStartedAt } = this;
    this.outageStartedAt = undefined;
    if (outageStartedAt !== undefined) this.raiseError(outageStartedAt, 'this node was disconnected from the broker');
  }

  private raiseError(startedAt: number, reason: string): void {
    const now = Date.now();
    this.context.counters.gaps++;
    this.onError(new GapError(new Date(now - Math.ceil(performance.now() - startedAt)), new Date(now), reason));
  }
}
