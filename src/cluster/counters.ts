import type { NetworkStatus } from './options.js';

export class NetworkCounters {
  /** How many times the connection to the broker was lost. */
  disconnects = 0;
  /** Events, requests and replies that the broker confirmed. */
  sent = 0;
  /** Messages whose send was interrupted, so that the broker may or may not have them. */
  unconfirmed = 0;
  /** Messages that the broker rejected, or that were still buffered when the router closed. */
  unsent = 0;
  /** Events from other nodes that never arrived, counted from skipped sequence numbers. */
  missed = 0;
  /** Time ranges in which an unknown number of events may have been lost. Each goes to `onError` as a `GapError`. */
  gaps = 0;
  /** Subscriptions that the broker rejected or revoked. */
  rejectedSubscriptions = 0;
  /** Received events that matched no subscription. */
  unwanted = 0;
  /** Duplicate events that overlapping broker subscriptions delivered. */
  duplicates = 0;
  /** Retained values from other nodes that arrived after their replay query had closed. */
  lateReplays = 0;
  /** Messages that could not be decoded. */
  junk = 0;
  /** The error message of the last decode error. */
  lastJunk: string | undefined = undefined;
}

declare module '../core/api/stats.js' {
  interface RouterStats {
    /** Present if the router has a transport. */
    network?: NetworkStats;
  }
}

export interface NetworkStats extends NetworkCounters {
  status: NetworkStatus;
  /** Bytes that are buffered for the broker or await its confirmation. */
  bufferedBytes: number;
  /** Other live nodes that have handlers or terminals. */
  peers: number;
}
