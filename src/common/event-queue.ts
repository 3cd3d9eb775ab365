import type { SharedPayload } from './shared-payload.js';

/** The events that are queued for one consumer, oldest first, as records or as comma-separated JSON. */
export interface EventQueue {
  /** The number and size of the events that can be taken now. */
  readonly count: number;
  readonly byteLength: number;
  /** The number and size of further events, which are blocked behind an unfinished replay. */
  readonly blockedCount?: number;
  readonly blockedBytes?: number;
  /** The number of events that a filter on a worker thread has not checked yet. */
  readonly unfilteredCount?: number;
  /** The part of `byteLength` and `blockedBytes` that is in shared payloads. */
  readonly sharedBytes?: number;
  /** Other memory that the queue retains, such as filter tables and unfiltered events. */
  readonly overheadBytes?: number;
  /** The index of the oldest event that is a shared payload, if any. */
  readonly payloadIndex?: number;
  /** Returns the number of bytes that `take(count)` would write. */
  measureBytes(count: number): number;
  /** Moves the oldest `count` events to `target`. `count` must not exceed `payloadIndex`. */
  take(count: number, target: Buffer, offset: number): void;
  /** Removes the oldest event, when `payloadIndex` is 0. The caller must release it. */
  takePayload?(): SharedPayload;
  /** Resolves when every event that has been received so far is queued or filtered out. */
  waitForPending(): Promise<void>;
  /** For a queue that can have unfiltered events. Use the function `addMarker`. */
  addMarker?(callback: () => void): void;
  close(): void;
}

export type MarkerTarget = Pick<EventQueue, 'addMarker'>;

/**
 * Calls `callback` when every event that `queue` has received so far is queued, filtered out or dropped, and before a
 * later one is queued. It may never be called if `queue` closes.
 */
export function addMarker(queue: MarkerTarget | undefined, callback: () => void): void {
  if (queue?.addMarker) queue.addMarker(callback);
  else callback();
}

/** The callbacks of a queue's consumer. */
export interface QueueListener {
  /** Called after events have been added. */
  onEvents(): void;
  /** Called when `overheadBytes` has changed. */
  onOverheadChange?(): void;
  /** Called when the source fails. `lostCount` events were dropped, and the queue stays open. */
  onFailure(error: Error, lostCount: number): void;
  /** Called for events that were dropped before the filters had compiled. The default is `onFailure`. */
  onEarlyLoss?(error: Error, lostCount: number): void;
}
