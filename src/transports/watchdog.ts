import { checkInteger } from '../common/validation.js';
import { TransportError } from './errors.js';

export interface WatchedConnection {
  /** Returns a counter that changes whenever bytes arrive. */
  getReceivedCount(): number;
  /** Sends a command to which the broker responds. */
  ping(): void;
  onTimeout(error: TransportError): void;
}

const TICKS_PER_TIMEOUT = 5;

export const checkLinkTimeout = (timeoutMs: unknown = 10_000): number =>
  checkInteger('linkTimeout', timeoutMs, 50, 3_600_000);

/**
 * Detects a half-open `connection`, and returns the function that stops the watchdog. It counts timer ticks instead of
 * elapsed time, so that a blocked event loop does not cause a timeout.
 */
export function startWatchdog(timeoutMs: number, connection: WatchedConnection): () => void {
  let previousCount = -1;
  let idleTickCount = 0;
  const timer = setInterval(() => {
    const receivedCount = connection.getReceivedCount();
    idleTickCount = receivedCount === previousCount ? idleTickCount + 1 : 0;
    previousCount = receivedCount;
    if (idleTickCount === TICKS_PER_TIMEOUT) {
      idleTickCount = 0;
      connection.onTimeout(new TransportError(`No data from the broker within linkTimeout (${timeoutMs} ms)`));
    } else if (idleTickCount === 1) connection.ping();
  }, timeoutMs / TICKS_PER_TIMEOUT).unref();
  return () => clearInterval(timer);
}
