/** The intervals of streams, in milliseconds. Every member of a group must use the same ones; only tests change them. */
export const STREAM_TIMING = {
  /** How often an idle member renews its lease. */
  heartbeatMs: 1000,
  /** A member whose heartbeat has not changed for this long is evicted by the others. */
  leaseMs: 6000,
  /** How often an open stream applies `maxAge` and refreshes its stats. */
  maintenanceMs: 5000,
};

/** Work that runs without returning to the event loop stops after this long. */
export const TIME_SLICE_MS = 4;

/** How long one read of the log waits for an append. */
export const READ_WAIT_MS = 5000;
