import { EnvelopeKind } from '../codec/envelope.js';
import { FrameReader } from '../codec/frame-reader.js';
import { decodeValue, encodeValue } from '../codec/value-codec.js';
import type { AsyncContext } from '../common/async-context.js';
import type { RouterCore } from '../core/core.js';
import { getFrameBody } from '../core/json-source.js';
import type { Message } from '../core/message.js';
import { createOverflowError } from '../core/subscriptions/backlog.js';
import { BufferedConsumer } from '../core/subscriptions/buffered-consumer.js';
import type { Consumer, ConsumerKind, ConsumerSpec, EndReason } from '../core/subscriptions/consumer.js';
import { HANDLER_KEYS, parseSubscribeOptions } from '../core/subscriptions/options.js';
import { Subscription } from '../core/subscriptions/subscription.js';
import type { WorkerOptions } from '../core/worker-options.js';
import { KeyHasher } from './keys.js';
import { MAX_QUEUED_FOR_THREADS, parseThreadOptions, THREAD_KEYS, type ThreadSettings } from './options.js';
import type { ThreadPool } from './pool/pool.js';
import {
  createMessageMetadata,
  getMessageCount,
  readBatch,
  readMessage,
  type ThreadRole,
} from './protocol/envelopes.js';
import { NO_KEY } from './protocol/limits.js';
import { TARGET_BATCH_MS } from './protocol/shared-worker-state.js';
import { type PoolClient, Workers } from './workers.js';

const KEYED_CONCURRENCY = 16;
/** The high-water mark in processing time, so that a publisher's `flush()` resolves well within its timeout. */
const HIGH_WATER_MS = 2000;
const MIN_HIGH_WATER_COUNT = 64;
const MAX_HIGH_WATER_COUNT = 32_768;
/**
 * Producers that wait stop at half of the limits. Past this share some producer is not waiting, so the threads stop
 * waiting for slow subscribers: an overflow here would cost every subscriber downstream.
 */
const OVERRUN_SHARE = 3 / 4;
/** Past this share they stop waiting for other pools too, because such a pool is itself the slow subscriber. */
const CATCH_UP_SHARE = 7 / 8;

/**
 * Delivers a subscription's messages to a thread pool. Live messages go directly to the pool, unless a replay precedes
 * them or the overflow policy may still drop them; those are queued in the backlog, encoded.
 */
class WorkerConsumer extends BufferedConsumer implements PoolClient {
  readonly subscription: Subscription = new Subscription(this);
  readonly role: ThreadRole;
  override readonly copiesValues = true;
  private pool!: ThreadPool;
  private readonly workers: Workers;
  private readonly threads: ThreadSettings;
  private readonly key: WorkerOptions['key'];
  private readonly keyHasher: KeyHasher;
  /** Each flush resolves after `remainingCount` more messages have left the backlog. */
  private readonly pendingFlushes = new Set<{ remainingCount: number; resolve(): void }>();
  /** Messages in the pool whose handlers have not started. */
  private unstartedCount = 0;
  /** The number of messages that gives each concurrent call of each thread its input. */
  private readonly roundCount: number;
  private highWaterCount: number;
  private failedBatchReader: FrameReader | undefined = undefined;
  private isOverflowing = false;

  constructor(core: RouterCore, spec: ConsumerSpec, options: WorkerOptions) {
    super(spec);
    const { batch } = spec.settings;
    this.threads = {
      ...parseThreadOptions(options, options.key === undefined || batch ? 1 : KEYED_CONCURRENCY),
      batch,
    };
    this.roundCount = this.threads.threads * this.threads.concurrency * (batch?.size ?? 1);
    this.highWaterCount = this.getHighWaterCount(0);
    this.key = options.key;
    this.keyHasher = new KeyHasher(options.key, (error) => this.onError(error));
    this.getGate();
    this.workers = Workers.of(core);
    this.role = {
      ...this.workers.createRole('subscribe', spec.pattern, spec.settings.name),
      isBatched: batch !== undefined,
    };
  }

  override get queued(): number {
    return super.queued + this.unstartedCount;
  }

  get unfinished(): number {
    return super.queued + this.pool.inFlight.count;
  }

  override open(): void {
    this.pool = this.workers.openPool(this, this.threads, this.settings.maxQueued);
    this.addReadyCondition(this.pool.ready);
    this.pool.ready.catch((error) => {
      this.onError(error);
      this.end('unsubscribed');
    });
  }

  override replay(messages: Iterator<Message>): void {
    super.replay(messages);
    queueMicrotask(() => this.onProgress());
  }

  accept(message: Message): void {
    const { pool } = this;
    if (pool.stopped !== undefined) {
      this.drop(this.endReason ?? 'closed');
      return;
    }
    const isLossless = this.settings.overflow === 'error';
    pool.canSourceWait = isLossless && this.host.dispatcher.canWait;
    if (pool.canSourceWait) pool.outputs.signalOverrun();
    if (this.isAboveLimits(OVERRUN_SHARE)) {
      pool.outputs.setPauseAllowed(false);
      if (this.isAboveLimits(CATCH_UP_SHARE)) pool.outputs.endCatchUp();
    }
    if (this.hasBacklog || (!isLossless && !this.needsInput)) this.addToBacklog(message);
    else {
      this.submit(message);
      this.gate?.signalIfCongested();
    }
  }

  flush(): Promise<unknown> | undefined {
    if (!this.hasBacklog) return this.pool.flush();
    const submitted = new Promise<void>((resolve) =>
      this.pendingFlushes.add({ remainingCount: super.queued, resolve }),
    );
    return submitted.then(() => this.pool.flush());
  }

  onStarted(count: number): void {
    this.unstartedCount -= count;
    this.countDelivery(count);
  }

  onFailed(envelope: FrameReader, error: unknown): void {
    const messageCount = getMessageCount(envelope, this.role);
    let message: Message | undefined;
    try {
      message = this.readFirstMessage(envelope);
    } catch {
      // Decoding failed in the thread too, and `error` has the reason.
    }
    this.fail(error, message, messageCount);
  }

  onDiscarded(_: FrameReader, count: number): void {
    this.unstartedCount -= count;
    this.drop(this.endReason ?? 'closed', count);
  }

  onProgress(): void {
    const { pool } = this;
    this.highWaterCount = this.getHighWaterCount(pool.messagesPerMs);
    if (this.hasBacklog) this.submitBacklog();
    if (pool.inFlight.count === 0) this.isOverflowing = false;
    if (this.endReason !== 'closed' && !this.isPoolAboveLimits(1 / 2) && !this.isAboveLimits(OVERRUN_SHARE)) {
      pool.outputs.setPauseAllowed(true);
    }
    if (!pool.outputs.isPaused && pool.inFlight.count === 0) pool.outputs.endCatchUp();
    this.gate?.update();
  }

  onError(error: unknown): void {
    this.report(error);
  }

  protected finish(reason: EndReason): void {
    this.discard(reason);
    this.advanceFlushes(0);
    this.keyHasher.reportIfMissing();
    if (this.pool !== undefined) void this.workers.closePool(this.pool);
  }

  private getHighWaterCount(messagesPerMs: number): number {
    const count = Math.min(Math.max(messagesPerMs * HIGH_WATER_MS, MIN_HIGH_WATER_COUNT), MAX_HIGH_WATER_COUNT);
    // Running and partial batches stay within half of the mark, past which batches are cut short.
    return this.settings.batch ? Math.max(count, 4 * this.roundCount) : count;
  }

  private readFirstMessage(envelope: FrameReader): Message {
    if (!this.role.isBatched) return readMessage(envelope, this.role);
    this.failedBatchReader ??= new FrameReader(this.pool.spec.engine);
    return readBatch(envelope, this.failedBatchReader, this.role, 1)[0];
  }

  /** Whether the pool or the backlog is above `share` times `maxQueued` or `maxQueuedBytes`. */
  private isAboveLimits(share: number): boolean {
    return this.isPoolAboveLimits(share) || super.isAbove(2 * share);
  }

  private get hasBacklog(): boolean {
    return this.replayIterator !== undefined || super.queued > 0;
  }

  /** Whether the threads may soon be idle. */
  private get needsInput(): boolean {
    const targetCount = Math.max(this.pool.messagesPerMs * TARGET_BATCH_MS * 4, this.roundCount);
    return this.unstartedCount < targetCount && !this.isPoolAbove(1 / 2);
  }

  protected override isAbove(share: number): boolean {
    return this.isPoolAbove(share) || super.isAbove(share);
  }

  /** Whether the pool is above `share` times its high-water mark. */
  private isPoolAbove(share: number): boolean {
    return this.pool.inFlight.count > this.highWaterCount * share || this.isPoolAboveLimits(share / 2);
  }

  private isPoolAboveLimits(share: number): boolean {
    const { count, chargedBytes } = this.pool.inFlight;
    const { maxQueued, maxQueuedBytes } = this.settings;
    return count > maxQueued * share || chargedBytes > maxQueuedBytes * share;
  }

  private getKeyHash(message: Message): number {
    const { key } = this;
    if (key === undefined) return NO_KEY;
    return typeof key === 'string'
      ? this.keyHasher.hashProperty(message.value, key)
      : this.keyHasher.hash(key(message));
  }

  private submit(message: Message): void {
    try {
      const { topic, timestamp } = message;
      const key = this.getKeyHash(message);
      const metadata = createMessageMetadata(message, this.role);
      if (this.pool.add(key, EnvelopeKind.Event, topic, timestamp, key, getFrameBody(message), metadata)) {
        this.unstartedCount++;
        if (this.role.isBatched && this.isPoolAbove(1 / 2)) this.pool.assembler?.expireAll();
        return;
      }
      this.drop('overflow');
      this.reportOverflow(message);
    } catch (error) {
      this.reject(error, message);
    }
  }

  private addToBacklog(message: Message): void {
    try {
      if (!this.enqueue({ ...message, value: encodeValue(message.value) })) this.reportOverflow(message);
    } catch (error) {
      this.reject(error, message);
    }
  }

  private submitBacklog(): void {
    let liveCount = 0;
    while (this.needsInput) {
      const pause = this.checkReplayTime();
      if (pause !== undefined) {
        void pause.then(() => this.onProgress());
        break;
      }
      const entry = this.dequeue();
      if (entry === undefined) break;
      let { message } = entry;
      if (this.replayIterator === undefined) {
        liveCount++;
        message = { ...message, value: decodeValue(message.value as Buffer) };
      }
      (entry.context as AsyncContext).runInAsyncScope(this.submit, this, message);
    }
    this.advanceFlushes(liveCount);
  }

  private advanceFlushes(count: number): void {
    if (this.replayIterator !== undefined) return;
    for (const flush of this.pendingFlushes) {
      flush.remainingCount -= count;
      if (flush.remainingCount > 0 && this.hasBacklog) continue;
      this.pendingFlushes.delete(flush);
      flush.resolve();
    }
  }

  private reportOverflow(message: Message): void {
    if (this.isOverflowing || this.settings.overflow !== 'error') return;
    this.isOverflowing = true;
    this.report(createOverflowError(this), message);
  }

  /** A message that cannot be sent to a thread fails as if its handler had thrown. */
  private reject(error: unknown, message: Message): void {
    this.countDelivery();
    this.fail(error, message);
  }
}

/** Creates the consumer of `router.subscribe(pattern, { worker })`. */
export function subscribeInThreads(
  core: RouterCore,
  kind: ConsumerKind,
  pattern: string,
  options: WorkerOptions,
): Consumer {
  const { maxQueued = MAX_QUEUED_FOR_THREADS } = options;
  const keys = [...HANDLER_KEYS, ...THREAD_KEYS];
  const settings = parseSubscribeOptions('subscribe with a worker', { ...options, maxQueued }, keys);
  return new WorkerConsumer(core, { host: core.bus, kind, pattern, settings }, options);
}
