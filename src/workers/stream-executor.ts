import type { FrameReader } from '../codec/frame-reader.js';
import { noop } from '../common/deferred.js';
import type { AppendSink } from '../core/append-sink.js';
import type { RouterCore } from '../core/core.js';
import type { DeliveryFailure, StoredEntry, ThreadDelivery, ThreadExecutor } from '../core/stream-threads.js';
import type { HandlerInfo } from '../core/tracer.js';
import type { StreamThreadOptions } from '../core/worker-options.js';
import { WorkerError } from './errors.js';
import { parseThreadOptions, type ThreadSettings } from './options.js';
import type { ThreadPool } from './pool/pool.js';
import {
  CANCELLED,
  DeliveryField,
  type DeliveryMetadata,
  FIELD_COUNT,
  getEntrySize,
  getOriginId,
  MAX_DELIVERY_COUNT,
  packEntries,
} from './protocol/deliveries.js';
import type { ThreadRole } from './protocol/envelopes.js';
import type { AppendObserver } from './worker-producer.js';
import { type PoolClient, Workers } from './workers.js';

/** A partition runs one delivery at a time, and a stream has at most this many. */
const MAX_CONCURRENT_DELIVERIES = 256;
/** A delivery that is not a batch ends with the message that reaches this size. */
const TARGET_DELIVERY_BYTES = 256 << 10;
const MAX_DELIVERY_ID = 2 ** 30;
/** How often running deliveries are checked for cancellation and progress. */
const POLL_INTERVAL_MS = 20;

/** One delivery, from `run` until its output has been published. */
class Call implements AppendObserver {
  /** Whether another call ran at the same time. */
  isShared = false;
  hasEnded = false;
  /** The first append that was rejected, with the index of its message. */
  rejection: { readonly index: number; readonly error: unknown } | undefined = undefined;
  readonly result = Promise.withResolvers<DeliveryFailure | undefined>();

  constructor(
    readonly id: number,
    readonly slot: number,
    readonly fields: Int32Array,
    readonly delivery: ThreadDelivery,
    readonly sentCount: number,
    readonly onAppend: (sink: AppendSink) => void,
  ) {}

  get isRejected(): boolean {
    return this.rejection !== undefined;
  }

  get postedCount(): number {
    return Atomics.load(this.fields, DeliveryField.PostedCount);
  }

  onReject(index: number, error: unknown): void {
    this.rejection = { index, error };
    this.cancel();
  }

  /** Stops the call after its current message. Returns true if that prevents it from starting at all. */
  cancel(): boolean {
    return Atomics.exchange(this.fields, DeliveryField.State, CANCELLED) === this.id;
  }
}

/** Runs the deliveries of one group member on a pool of threads. */
class StreamExecutor implements ThreadExecutor, PoolClient {
  readonly role: ThreadRole;
  readonly ready: Promise<unknown>;
  readonly concurrency: number;
  /** The stream already counts its running messages. */
  readonly unfinished = 0;
  private readonly workers: Workers;
  private readonly pool: ThreadPool;
  private readonly fields: Int32Array;
  private readonly calls = new Map<number, Call>();
  private lastId = 0;
  /** Follows the number of messages that a thread runs in one slice, so that few are sent more than once. */
  private maxSentCount = 16;
  private pollTimer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly core: RouterCore,
    info: HandlerInfo,
    private readonly settings: ThreadSettings,
    isBatched: boolean,
  ) {
    this.workers = Workers.of(core);
    this.concurrency = Math.min(settings.threads * settings.concurrency, MAX_CONCURRENT_DELIVERIES);
    // A call that has ended keeps its partition, so the limit on partitions also covers those that hold a slot.
    const fieldCount = MAX_CONCURRENT_DELIVERIES * FIELD_COUNT;
    this.fields = new Int32Array(new SharedArrayBuffer(fieldCount * Int32Array.BYTES_PER_ELEMENT));
    this.role = { ...this.workers.createRole('stream', info.pattern), ...info, isBatched, deliveryFields: this.fields };
    // The member's prefetch limit bounds the pool.
    this.pool = this.workers.openPool(this, { ...settings, maxQueuedBytes: Infinity }, Infinity);
    this.ready = this.pool.ready;
    // The member awaits it only once its group is open, and not at all if it has left by then.
    this.ready.catch(noop);
  }

  run(delivery: ThreadDelivery, onAppend: (sink: AppendSink) => void): Promise<DeliveryFailure | undefined> {
    const { calls, pool } = this;
    const entries = this.selectEntries(delivery.entries);
    const slot = this.findFreeSlot();
    const id = (this.lastId % MAX_DELIVERY_ID) + 1;
    this.lastId = id;
    const fields = this.fields.subarray(slot * FIELD_COUNT, (slot + 1) * FIELD_COUNT).fill(0);
    Atomics.store(fields, DeliveryField.State, id);
    const { frame, runs } = packEntries(entries);
    const metadata: DeliveryMetadata = [slot, delivery.attempt, runs];
    const call = new Call(id, slot, fields, delivery, entries.length, onAppend);
    calls.set(id, call);
    if (calls.size > 1) for (const running of calls.values()) running.isShared = true;
    pool.sendDelivery(id, frame, metadata);
    this.pollTimer ??= setInterval(() => this.poll(), POLL_INTERVAL_MS).unref();
    return call.result.promise;
  }

  close(): Promise<void> {
    return this.workers.closePool(this.pool);
  }

  findObserver(origin: number): AppendObserver | undefined {
    return this.calls.get(getOriginId(origin));
  }

  onStarted(): void {}

  onProgress(): void {}

  onOutput({ id }: FrameReader): void {
    void this.endCall(id, undefined);
  }

  onFailed({ id }: FrameReader, error: unknown): void {
    void this.endCall(id, { error });
  }

  onDiscarded(messages: FrameReader): void {
    while (messages.next()) void this.endCall(messages.id, undefined);
  }

  onError(error: unknown): void {
    this.core.report(error, { pattern: this.role.pattern, name: this.role.name });
  }

  private findFreeSlot(): number {
    const usedSlots = new Set(Array.from(this.calls.values(), ({ slot }) => slot));
    let slot = 0;
    while (usedSlots.has(slot)) slot++;
    return slot;
  }

  private selectEntries(entries: readonly StoredEntry[]): readonly StoredEntry[] {
    if (this.role.isBatched) return entries;
    const maxCount = Math.min(entries.length, this.maxSentCount);
    let count = 0;
    for (let bytes = 0; count < maxCount && bytes < TARGET_DELIVERY_BYTES; count++)
      bytes += getEntrySize(entries[count]);
    return count === entries.length ? entries : entries.slice(0, count);
  }

  /** Forwards cancellations, and keeps `completedCount` current for a `close()` that stops waiting for a slow handler. */
  private poll(): void {
    const { pool, calls } = this;
    if (calls.size === 0) {
      clearInterval(this.pollTimer);
      this.pollTimer = undefined;
      return;
    }
    const postedCounts = Array.from(calls.values(), (call): [Call, number] => [call, call.postedCount]);
    pool.receiveOutput();
    // The partial batch that `close()` delivers is cancelled from its start, and must still run if a thread can run it.
    const canCancel = !this.role.isBatched || pool.runningThreadCount === 0;
    for (const [call, postedCount] of postedCounts) {
      if (call.hasEnded) continue;
      if (pool.outputs.length === 0 && !call.isRejected) call.delivery.completedCount = postedCount;
      if (canCancel && call.delivery.isCancelled() && call.cancel()) void this.endCall(call.id, undefined);
    }
  }

  /** `thrown` holds the handler's error, or that of its thread's exit. */
  private async endCall(id: number, thrown: { error: unknown } | undefined): Promise<void> {
    const call = this.calls.get(id);
    if (call === undefined || call.hasEnded) {
      if (thrown) this.onError(thrown.error);
      return;
    }
    call.hasEnded = true;
    // Deferred first, because the pool adds the rest of the current frame to `outputs` after this call.
    await undefined;
    await this.pool.outputs.waitUntilEmpty();
    const { postedCount, sentCount, rejection } = call;
    call.delivery.completedCount = Math.min(postedCount, rejection?.index ?? Infinity);
    if (postedCount < sentCount) this.maxSentCount = Math.max(postedCount, 1);
    else this.maxSentCount = Math.max(this.maxSentCount, Math.min(sentCount * 2, MAX_DELIVERY_COUNT));
    this.calls.delete(id);
    call.result.resolve(this.getFailure(call, thrown));
  }

  private getFailure(call: Call, thrown: { error: unknown } | undefined): DeliveryFailure | undefined {
    const { rejection, postedCount } = call;
    if (rejection !== undefined && rejection.index <= postedCount) {
      // An append that arrives while the router is stopped is no fault of the handler.
      if (rejection.error === undefined) return undefined;
      return { failedCount: this.role.isBatched ? call.sentCount : 1, error: rejection.error };
    }
    if (thrown === undefined) return undefined;
    const { error } = thrown;
    const failedCount = Atomics.load(call.fields, DeliveryField.StartedCount) - postedCount;
    if (failedCount === 0) this.onError(error);
    const isShared = call.isShared && this.settings.concurrency > 1 && error instanceof WorkerError;
    return { failedCount, error, isShared };
  }
}

/** Creates the executor of `stream.subscribe(pattern, { worker })`. */
export function createStreamExecutor(
  core: RouterCore,
  info: HandlerInfo,
  options: StreamThreadOptions,
  isBatched: boolean,
): ThreadExecutor {
  return new StreamExecutor(core, info, parseThreadOptions(options, 1), isBatched);
}
