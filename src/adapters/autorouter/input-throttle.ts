import type { Message } from './protocol/message.js';

/** A congestion period ends after this long without a call to `pauseSources`. */
const CONGESTION_RESET_MS = 1000;

export interface Source {
  pause(): unknown;
  resume(): unknown;
}

/**
 * Pauses the input while a writer is faster than its reader. All writers share one FIFO, so it pauses only while all
 * traffic has one sender and one target: any other message disables pausing for the rest of the congestion period.
 */
export class InputThrottle {
  private lastRoute: Pick<Message, 'sender' | 'target'> | undefined = undefined;
  private isShared = false;
  private lastCongestionTime = -Infinity;
  private isPaused = false;

  constructor(private readonly getSources: () => (Source | undefined)[]) {}

  /** Call for each received message. */
  recordMessage({ sender, target }: Message): void {
    if (this.isShared || (sender === this.lastRoute?.sender && target === this.lastRoute.target)) return;
    this.isShared = this.lastRoute !== undefined;
    this.lastRoute = { sender, target };
  }

  /** Call when the current message goes to a congested queue. */
  pauseSources(milliseconds: number): void {
    if (this.isPaused) return;
    const now = performance.now();
    if (now - this.lastCongestionTime > CONGESTION_RESET_MS) {
      this.lastRoute = undefined;
      this.isShared = false;
    }
    this.lastCongestionTime = now;
    if (this.isShared) return;
    const sources = this.getSources();
    this.isPaused = true;
    for (const source of sources) source?.pause();
    setTimeout(() => {
      this.isPaused = false;
      for (const source of sources) source?.resume();
    }, milliseconds);
  }
}
