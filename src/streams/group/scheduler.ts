import { ROOT_CONTEXT } from '../../common/async-context.js';
import { observeCall, trackHandler } from '../../core/awaiter.js';
import type { BatchSettings } from '../../core/subscriptions/batch-options.js';
import type { AppendScope } from '../append-scope.js';
import { type BackoffRange, getBackoffDelay } from '../backoff.js';
import { sumBy } from '../context.js';
import type { Entry } from '../record-decoder.js';
import { TIME_SLICE_MS } from '../timing.js';
import type { Delivery, DeliveryFailure, Executor } from './executor.js';
import type { Partition } from './partition.js';
import { getSplitSize } from './state.js';

/** The most messages of one delivery, where they are not a batch. */
const MAX_DELIVERY_COUNT = 1024;

export interface SchedulerSettings {
  readonly concurrency: number;
  readonly batch: BatchSettings | undefined;
  readonly retry: BackoffRange;
}

export interface SchedulerHost {
  readonly hasLease: boolean;
  readonly isPaused: boolean;
  createScope(): AppendScope;
  /** Appends `entry` to the dead-letter stream. `error` is `undefined` if another member saw it fail. May throw. */
  writeDeadLetter(entry: Entry, attempts: number, error: unknown): void;
  onAcknowledge(messageCount: number, isDeadLetter: boolean): void;
  onFailure(error: unknown, firstEntry: Entry, messageCount: number, attempt: number): void;
  /** A partition needs a new claim before it can continue. */
  onProgress(): void;
  /** A delivery has ended, and its result should be committed. */
  onResult(): void;
}

/** A delivery that the executor is running. */
export interface RunningCall {
  readonly messageCount: number;
  /** The promise by which `findAwaiter` identifies the call. */
  ended: Promise<unknown>;
  /** Stops waiting for the call. Its unfinished messages stay unacknowledged, and are charged no attempt. */
  readonly interrupt: () => void;
}

/** The part of one delivery that comes from one partition. */
interface Slice {
  readonly partition: Partition;
  readonly generation: number;
  readonly count: number;
}

const createSlice = (partition: Partition, count: number): Slice => ({
  partition,
  generation: partition.generation,
  count,
});
const isCurrent = ({ partition, generation }: Slice): boolean => partition.generation === generation;

/**
 * Decides which fetched messages run next. A partition has at most one delivery running, which keeps each key in order
 * and makes acknowledgements contiguous. A retry covers one partition, so that a failure holds back no other.
 */
export class Scheduler {
  readonly calls = new Set<RunningCall>();
  private isAbandoned = false;
  private isStopped = false;
  private isFlushing = false;
  /** The partition whose exhausted messages run with no other delivery, so that a crash can be attributed to them. */
  private isolated: Partition | undefined = undefined;
  /** Where the next search for work starts, so that partitions take turns. */
  private startIndex = 0;
  /** The `performance.now()` at which a partial batch is delivered. */
  private batchDeadline: number | undefined = undefined;
  private immediate: NodeJS.Immediate | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;
  private readonly host: SchedulerHost;
  private readonly settings: SchedulerSettings;
  private readonly partitions: readonly Partition[];
  private readonly executor: Executor;

  constructor(host: SchedulerHost, settings: SchedulerSettings, partitions: readonly Partition[], executor: Executor) {
    this.host = host;
    this.settings = settings;
    this.partitions = partitions;
    this.executor = executor;
  }

  wake(): void {
    this.immediate ??= ROOT_CONTEXT.runInAsyncScope(setImmediate, undefined, () => {
      this.immediate = undefined;
      this.startDeliveries();
    }) as NodeJS.Immediate;
  }

  /** Starts no more deliveries. With `flushesBatch`, it first starts the partial batch that is waiting to fill. */
  stop(flushesBatch: boolean): void {
    this.isFlushing = flushesBatch && this.batchDeadline !== undefined;
    if (this.isFlushing) ROOT_CONTEXT.runInAsyncScope(this.startDeliveries, this);
    this.isStopped = true;
    clearTimeout(this.timer);
  }

  interruptCalls(): void {
    for (const call of this.calls) call.interrupt();
  }

  /** Interrupts the running calls, and charges no attempt to those whose appends are given up. */
  abandon(): void {
    this.isAbandoned = true;
    this.interruptCalls();
  }

  private get maxDeliveryCount(): number {
    return this.settings.batch?.size ?? MAX_DELIVERY_COUNT;
  }

  private startDeliveries(): void {
    clearTimeout(this.timer);
    const sliceEnd = performance.now() + TIME_SLICE_MS;
    const { host } = this;
    while (!this.isStopped && host.hasLease && !host.isPaused && this.calls.size < this.settings.concurrency) {
      const now = performance.now();
      if (now > sliceEnd) {
        this.wake();
        return;
      }
      const idle = this.getIdlePartitions();
      const ready = idle.filter(({ retryTime }) => retryTime <= now);
      if (!this.startNextDelivery(ready, now)) {
        const times = [this.batchDeadline ?? 0, ...idle.map(({ retryTime }) => retryTime)];
        const wakeTime = Math.min(...times.filter((time) => time > now));
        if (wakeTime < Infinity) this.timer = setTimeout(() => this.wake(), Math.ceil(wakeTime - now));
        return;
      }
    }
  }

  private getIdlePartitions(): Partition[] {
    const { partitions, startIndex } = this;
    return [...partitions.slice(startIndex), ...partitions.slice(0, startIndex)].filter(
      ({ isBusy, isReleasing, bufferedCount }) => !isBusy && !isReleasing && bufferedCount > 0,
    );
  }

  /** Returns whether it started one. */
  private startNextDelivery(ready: Partition[], now: number): boolean {
    const poisoned = ready.find((partition) => partition.isExhausted && partition.failure?.splitSize === 0);
    if (poisoned) {
      void this.runDeadLetter(poisoned);
      return true;
    }
    const slices = this.executor.hasCapacity ? this.selectSlices(ready, now) : [];
    if (slices.length === 0) return false;
    this.startIndex = (slices[slices.length - 1].partition.index + 1) % this.partitions.length;
    void this.runDelivery(slices);
    return true;
  }

  private selectSlices(ready: Partition[], now: number): Slice[] {
    if (this.isolated?.isolatedCount === 0 || this.isolated?.isReleasing) this.isolated = undefined;
    const exhausted = this.isolated ?? ready.find(({ isExhausted }) => isExhausted);
    if (exhausted) return this.selectIsolated(exhausted);
    const candidates = ready.filter(({ deliverableCount }) => deliverableCount > 0);
    const single = this.settings.batch ? candidates.find(({ failure }) => failure) : candidates[0];
    if (single) return [createSlice(single, Math.min(single.deliverableCount, this.maxDeliveryCount))];
    return this.selectBatch(candidates, now);
  }

  private selectIsolated(partition: Partition): Slice[] {
    if (this.calls.size > 0 || partition.isBusy) return [];
    if (this.isolated === undefined) {
      this.isolated = partition;
      partition.isolate(this.maxDeliveryCount);
      this.host.onProgress();
    }
    const count = partition.deliverableCount;
    return count > 0 ? [createSlice(partition, count)] : [];
  }

  private selectBatch(candidates: Partition[], now: number): Slice[] {
    const { batch } = this.settings;
    if (batch === undefined || candidates.length === 0) {
      this.batchDeadline = undefined;
      return [];
    }
    this.batchDeadline ??= now + batch.maxWait;
    const isFull = sumBy(candidates, ({ deliverableCount }) => deliverableCount) >= batch.size;
    if (!isFull && now < this.batchDeadline && !this.isFlushing) return [];
    this.batchDeadline = undefined;
    let remainingCount = batch.size;
    return candidates.flatMap((partition) => {
      const count = Math.min(partition.deliverableCount, remainingCount);
      remainingCount -= count;
      return count > 0 ? createSlice(partition, count) : [];
    });
  }

  private async runDelivery(slices: Slice[]): Promise<void> {
    const entries = ([] as Entry[]).concat(...slices.map(({ partition, count }) => partition.peekEntries(count)));
    const [first] = slices;
    const attempt = (first.partition.failure?.attempts ?? 0) + 1;
    const scope = this.host.createScope();
    const isCancelled = (): boolean =>
      this.isStopped || first.partition.isReleasing || !isCurrent(first) || this.host.isPaused;
    const delivery = { entries, attempt, scope, completedCount: 0, isCancelled };
    for (const { partition } of slices) partition.isBusy = true;
    let failure = await this.runCall(delivery);
    let { completedCount } = delivery;
    this.wake();
    try {
      await scope.waitUntilDurable();
    } catch (error) {
      failure = this.isAbandoned ? undefined : { failedCount: completedCount + (failure?.failedCount ?? 0), error };
      completedCount = 0;
    }
    this.host.onAcknowledge(completedCount, false);
    this.applyResult(slices, completedCount, failure, attempt);
    if (failure?.failedCount) this.host.onFailure(failure.error, entries[completedCount], failure.failedCount, attempt);
    this.finishSlices(slices);
  }

  /** Resolves when the executor has run `delivery`, or when the call is interrupted. */
  private runCall(delivery: Delivery): Promise<DeliveryFailure | undefined> {
    const { promise, resolve } = Promise.withResolvers<DeliveryFailure | undefined>();
    const finish = (failure?: DeliveryFailure): void => {
      this.calls.delete(call);
      resolve(failure);
    };
    const messageCount = this.settings.batch ? delivery.entries.length : 1;
    const call: RunningCall = { messageCount, interrupt: () => finish(), ended: promise };
    this.calls.add(call);
    const running = delivery.scope.run(trackHandler(() => this.executor.run(delivery))) as Promise<unknown>;
    call.ended = observeCall(
      running,
      (failure) => finish(failure as DeliveryFailure | undefined),
      (error) => finish({ failedCount: messageCount, error }),
    );
    return promise;
  }

  private applyResult(slices: Slice[], completed: number, failure: DeliveryFailure | undefined, attempt: number): void {
    let [completedCount, failedCount] = [completed, failure?.failedCount ?? 0];
    const retryTime = performance.now() + getBackoffDelay(this.settings.retry, attempt);
    for (const slice of slices) {
      const { partition } = slice;
      const acknowledged = Math.min(slice.count, completedCount);
      const failed = Math.min(slice.count - acknowledged, failedCount);
      completedCount -= acknowledged;
      failedCount -= failed;
      if (!isCurrent(slice)) continue;
      partition.acknowledge(acknowledged);
      if (failed === 0) continue;
      partition.fail(failed, slices.length === 1 && !failure?.isShared ? getSplitSize(failed) : failed, failure?.error);
      if (!partition.isExhausted) partition.retryTime = retryTime;
    }
  }

  private async runDeadLetter(partition: Partition): Promise<void> {
    const slice = createSlice(partition, 1);
    const [entry] = partition.peekEntries(1);
    const attempts = partition.failure?.attempts ?? 0;
    const scope = this.host.createScope();
    partition.isBusy = true;
    try {
      scope.run(() => this.host.writeDeadLetter(entry, attempts, partition.lastError));
      await scope.waitUntilDurable();
      this.host.onAcknowledge(1, true);
      if (isCurrent(slice)) partition.acknowledge(1);
    } catch (error) {
      if (!this.isAbandoned) this.host.onFailure(error, entry, 1, attempts);
      partition.retryTime = performance.now() + getBackoffDelay(this.settings.retry, attempts);
    }
    this.finishSlices([slice]);
  }

  private finishSlices(slices: Slice[]): void {
    for (const { partition } of slices) partition.isBusy = false;
    this.host.onResult();
    this.wake();
  }
}
