import { getHeapStatistics } from 'node:v8';
import { ROOT_CONTEXT } from '../../common/async-context.js';
import { SizeEstimator } from '../size-estimator.js';
import { growArray } from './columns.js';

const DELAY_MS = 100;
const SLICE_MS = 4;
const MAX_WRITES_PER_CHECK = 512;
const CHECKS_PER_PERIOD = 8;
const MEMORY_CHECK_INTERVAL_US = 1000;

// The states of a slot.
const NOT_QUEUED = 0;
const WRITTEN_IN_PREVIOUS_PERIOD = 1;
const WRITTEN_IN_CURRENT_PERIOD = 2;

/**
 * The slots whose strings and Buffers may keep larger ones alive. Copying a string costs more than routing a message, and
 * most values are soon overwritten, so a slot is compacted after DELAY_MS, or once it has outlived a whole period in
 * which the thread allocated `periodBytes`. The queued slots therefore pin at most two periods of new memory.
 */
export class CompactionQueue {
  private slots: number[] = [];
  private states = new Uint8Array(0);
  private writeCount = 0;
  private writesPerCheck = 1;
  private checkedAt = 0;
  /** In the current period. */
  private allocatedBytes = 0;
  private heapStatistics = getHeapStatistics();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly periodBytes: number,
    private readonly compactSlot: (slot: number, estimator: SizeEstimator) => void,
  ) {}

  /**
   * May compact other slots before it returns. Memory is checked for each millisecond of message `timestamp`, and about
   * CHECKS_PER_PERIOD times a period at the recent rate of allocation.
   */
  add(slot: number, timestamp: number): void {
    if (slot >= this.states.length || this.states[slot] === NOT_QUEUED) this.enqueue(slot);
    this.states[slot] = WRITTEN_IN_CURRENT_PERIOD;
    if (++this.writeCount < this.writesPerCheck && Math.abs(timestamp - this.checkedAt) < MEMORY_CHECK_INTERVAL_US)
      return;
    this.checkedAt = timestamp;
    this.checkMemory();
  }

  private enqueue(slot: number): void {
    if (slot >= this.states.length) this.states = growArray(this.states, slot * 2);
    this.slots.push(slot);
    if (this.timer === undefined) this.schedule(DELAY_MS);
  }

  private checkMemory(): void {
    const previous = this.heapStatistics;
    const current = getHeapStatistics();
    this.heapStatistics = current;
    const externalBytes = Math.max(0, current.external_memory - previous.external_memory);
    const newBytes = current.total_allocated_bytes - previous.total_allocated_bytes + externalBytes;
    const writesPerPeriod = (this.writeCount * this.periodBytes) / Math.max(1, newBytes);
    this.writesPerCheck = Math.min(
      writesPerPeriod / CHECKS_PER_PERIOD,
      this.writesPerCheck * 2 + 1,
      MAX_WRITES_PER_CHECK,
    );
    this.writeCount = 0;
    this.allocatedBytes += newBytes;
    if (this.allocatedBytes >= this.periodBytes) this.endPeriod();
  }

  private endPeriod(): void {
    this.allocatedBytes = 0;
    const { slots } = this;
    const estimator = new SizeEstimator();
    this.slots = [];
    for (const slot of slots) {
      if (--this.states[slot] === WRITTEN_IN_PREVIOUS_PERIOD) this.slots.push(slot);
      else this.compactSlot(slot, estimator);
    }
    this.heapStatistics = getHeapStatistics();
  }

  private schedule(delayMs: number): void {
    this.timer = ROOT_CONTEXT.runInAsyncScope(() => setTimeout(() => this.compactSlice(), delayMs).unref());
  }

  private compactSlice(): void {
    const deadline = performance.now() + SLICE_MS;
    const estimator = new SizeEstimator();
    for (let slot = this.slots.pop(); slot !== undefined; slot = this.slots.pop()) {
      this.states[slot] = NOT_QUEUED;
      this.compactSlot(slot, estimator);
      if (this.slots.length % 16 === 0 && performance.now() > deadline) break;
    }
    this.timer = undefined;
    if (this.slots.length > 0) this.schedule(0);
  }
}
