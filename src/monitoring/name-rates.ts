import type { BatchListener, EventDispatcher } from '../channels/lwes/event-dispatcher.js';
import { NameTable } from '../channels/lwes/name-table.js';
import { ReportField } from '../engine/kernels/lwes.js';

const MAX_NAMES = 4096;
/** Rates cover the latest intervals that together last at least this long. */
const WINDOW_MS = 2500;
/** Bounds the number of intervals, however many pages poll. */
const MIN_INTERVAL_MS = 500;
const IDLE_TIMEOUT_MS = 10_000;

interface Interval {
  readonly startedAt: number;
  readonly counters: Map<string, { count: number }>;
}

/** Measures events per second by name, over a sliding window. It stops counting `IDLE_TIMEOUT_MS` after the last `getHighestRates` call. */
export class NameRates {
  private readonly listeners = new Map<EventDispatcher, BatchListener>();
  /** The oldest first. Events are counted in the last one. */
  private intervals: Interval[] = [];
  private idleTimer?: NodeJS.Timeout;

  constructor(private readonly getDispatchers: () => EventDispatcher[]) {}

  getHighestRates(count: number): [string, number][] {
    const now = performance.now();
    const { intervals } = this;
    while (intervals.length > 1 && now - intervals[1].startedAt >= WINDOW_MS) intervals.shift();
    const rates = new Map<string, number>();
    for (const { counters } of intervals) {
      const seconds = (now - intervals[0].startedAt) / 1000;
      for (const [name, counter] of counters) rates.set(name, (rates.get(name) ?? 0) + counter.count / seconds);
    }
    let interval = intervals.at(-1);
    if (!interval || now - interval.startedAt >= MIN_INTERVAL_MS) {
      interval = { startedAt: now, counters: new Map() };
      intervals.push(interval);
    }
    this.replaceListeners(interval);
    return [...rates].sort((a, b) => b[1] - a[1]).slice(0, count);
  }

  /** Stops counting on the dispatchers that `getDispatchers` no longer returns. */
  removeStaleListeners(): void {
    const dispatchers = new Set(this.listeners.size > 0 ? this.getDispatchers() : []);
    for (const [dispatcher, listener] of this.listeners)
      if (!dispatchers.has(dispatcher)) dispatcher.batchListeners.delete(listener);
  }

  stop(): void {
    this.removeListeners();
    this.intervals = [];
  }

  /** Listeners are recreated, because they cache the counters of one interval. */
  private replaceListeners(interval: Interval): void {
    this.removeListeners();
    for (const dispatcher of this.getDispatchers()) this.addListener(dispatcher, interval);
    this.idleTimer = setTimeout(() => this.stop(), IDLE_TIMEOUT_MS).unref();
  }

  private addListener(dispatcher: EventDispatcher, { counters }: Interval): void {
    const names = new NameTable((name) => {
      const counter = counters.get(name) ?? { count: 0 };
      if (counters.size < MAX_NAMES) counters.set(name, counter);
      return counter;
    });
    const listener: BatchListener = (batch, _length, report) => {
      const end = names.beginReport(report);
      for (let index = ReportField.EVENTS; index < end; index += 2) names.getValue(batch, report, index).count++;
      return true;
    };
    dispatcher.batchListeners.add(listener);
    this.listeners.set(dispatcher, listener);
  }

  private removeListeners(): void {
    clearTimeout(this.idleTimer);
    for (const [dispatcher, listener] of this.listeners) dispatcher.batchListeners.delete(listener);
    this.listeners.clear();
  }
}
