import type { EventQueue } from '../../../common/event-queue.js';
import type { SharedPayload } from '../../../common/shared-payload.js';
import type { EventLog, LogCursor } from './event-log.js';

/** The events that are appended to `log` from now on, as one client's queue. Do not use it after `close`. */
export class LogReader implements EventQueue {
  private readonly cursor: LogCursor;

  constructor(readonly log: EventLog) {
    this.cursor = log.openCursor();
  }

  get count(): number {
    return this.log.endSequence - this.cursor.sequence;
  }

  get byteLength(): number {
    return this.log.measureBytes(this.cursor, this.count) + this.log.measurePayloads(this.cursor);
  }

  get sharedBytes(): number {
    return this.log.measurePayloads(this.cursor);
  }

  get payloadIndex(): number | undefined {
    const entry = this.log.findPayload(this.cursor);
    return entry && entry.sequence - this.cursor.sequence;
  }

  measureBytes(count: number): number {
    return this.log.measureBytes(this.cursor, count) - 1;
  }

  take(count: number, target: Buffer, offset: number): void {
    this.log.copyEvents(this.cursor, count, target, offset);
    this.log.advanceCursor(this.cursor, count);
  }

  takePayload(): SharedPayload {
    const payload = this.log.findPayload(this.cursor)?.payload as SharedPayload;
    payload.retain();
    this.log.advanceCursor(this.cursor, 1);
    return payload;
  }

  skipAllEvents(): void {
    this.log.advanceCursor(this.cursor, this.count);
  }

  async waitForPending(): Promise<void> {}

  close(): void {
    this.log.closeCursor(this.cursor);
  }
}
