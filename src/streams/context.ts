import type { AddressLimits } from '../address/syntax.js';
import type { Report } from '../core/reporter.js';
import type { Engine } from '../engine/engine.js';
import type { Cursor, StreamLog } from '../transports/stream-log.js';

/** What every part of an open stream shares. */
export interface StreamContext {
  readonly name: string;
  readonly log: StreamLog;
  readonly engine: Engine;
  readonly addressLimits: AddressLimits;
  readonly report: Report;
  readonly counters: StreamCounters;
  /** Whether `router.stop()` has paused deliveries. */
  isPaused(): boolean;
  /** Whether the stream is on a broker to which the router has no connection. */
  isDisconnected(): boolean;
}

/** Messages counted by this router since it opened the stream. */
export class StreamCounters {
  /** Confirmed as durable. */
  appended = 0;
  /** Not accepted: `publish` threw, or a source that cannot wait dropped them. */
  rejected = 0;
  /** Partitioned by their topic, because their key was `undefined` or `null`. */
  missingKeys = 0;
  /** Accepted by `publish`, and given up because the stream was deleted or `close()` timed out. */
  abandoned = 0;
  /** Skipped by a consumer because their record is damaged. */
  damaged = 0;
}

/** Returns one cursor for each partition of `log`. */
export function createCursors(log: StreamLog, getPosition: (partition: number) => number): Cursor[] {
  return Array.from({ length: log.config.partitionCount }, (_, partition) => ({
    partition,
    position: getPosition(partition),
  }));
}

export const sumBy = <Item>(items: readonly Item[], getNumber: (item: Item) => number): number =>
  items.reduce((sum, item) => sum + getNumber(item), 0);
