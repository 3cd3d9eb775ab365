import { ErrorThrottle } from '../../common/error-throttle.js';
import { MalformedDatagramError } from './errors.js';
import type { DatagramSender } from './sender-address.js';

const REPORT_INTERVAL_MS = 10_000;
const MAX_SENDERS_PER_INTERVAL = 10;

/** Reports one listener's malformed datagrams: in each interval, the first from each of a few sender addresses. */
export class MalformedReporter {
  private readonly throttle = new ErrorThrottle({
    maxPerInterval: MAX_SENDERS_PER_INTERVAL,
    intervalMs: REPORT_INTERVAL_MS,
  });

  constructor(private readonly onError: (error: Error) => void) {}

  /** `port` is the listener's. `getCause` is called only for a datagram that is reported. */
  report(port: number, sender: DatagramSender, getCause: () => unknown): void {
    if (this.throttle.allow(sender.ip)) this.onError(new MalformedDatagramError(port, sender, getCause()));
  }
}
