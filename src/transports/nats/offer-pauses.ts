// In a cluster, a server drops an offer that arrives on a route after the last local worker has left its queue group.
// A worker therefore asks callers to pause their offers while it leaves. These notices share the capacity subject, and
// start with a NUL so that a caller that does not know them ignores them as an unknown destination.

/** A pause ends after this long if its worker dies before ending it. */
const PAUSE_TIMEOUT_MS = 1000;
const NOTICE_PATTERN = /^\0(pause|resume) (\S+) (.*)$/s;

export const formatPauseNotice = (action: 'pause' | 'resume', workerId: string, destination: string): string =>
  `\0${action} ${workerId} ${destination}`;

/** The destinations for which a caller must not send offers. */
export class OfferPauses {
  /** By destination and worker id, the timer that ends the pause. */
  private readonly timers = new Map<string, Map<string, NodeJS.Timeout>>();

  constructor(private readonly onResume: (destination: string) => void) {}

  isPaused(destination: string): boolean {
    return this.timers.has(destination);
  }

  /** Returns false if `text` is not a pause notice. */
  applyNotice(text: string): boolean {
    const match = NOTICE_PATTERN.exec(text);
    if (!match) return false;
    const [, action, workerId, destination] = match;
    const timers = this.timers.getOrInsertComputed(destination, () => new Map());
    clearTimeout(timers.get(workerId));
    const endPause = (): void => {
      timers.delete(workerId);
      if (timers.size > 0) return;
      this.timers.delete(destination);
      this.onResume(destination);
    };
    if (action === 'pause') timers.set(workerId, setTimeout(endPause, PAUSE_TIMEOUT_MS).unref());
    else endPause();
    return true;
  }
}
