import { EnvelopeKind } from '../../codec/envelope.js';
import { FrameReader } from '../../codec/frame-reader.js';
import { ROOT_CONTEXT } from '../../common/async-context.js';
import { Deque } from '../../common/deque.js';
import type { Engine } from '../../engine/engine.js';

/** Receives the events that threads publish. Its methods must not throw. */
export interface OutputSink {
  /** Returns false if the event congested a destination. `canWait` says whether its input's source can wait. */
  publish(envelope: FrameReader, canWait: boolean): boolean;
  /** Returns undefined unless the event is for a full stream, and must be held until that has space. */
  waitForStream(envelope: FrameReader): Promise<unknown> | undefined;
  /** Waits for everything that was congested. Returns undefined if nothing is. */
  waitForCapacity(): Promise<unknown> | undefined;
  /** Like `waitForCapacity`, but only for the thread pools that received the last event. */
  waitForPools(): Promise<unknown> | undefined;
  /** Makes the current publisher wait for the subscriptions that events congested. Returns whether any still is. */
  signalCongestion(): boolean;
  cancelWait(): void;
  close(): void;
}

interface HeldFrame {
  readonly frame: Uint8Array;
  /** Its events that were published before the pause. */
  readonly publishedCount: number;
  readonly canWait: boolean;
}

/** The objects that describe a held frame and its buffer. */
const FRAME_OVERHEAD_BYTES = 400;

/**
 * Publishes the events of a pool's threads in order, and pauses at the exact event that congests a destination. Frames
 * are then held encoded, and the pool bounds them by withholding credit from its threads.
 *
 * The input that accumulates during a pause leaves as a burst, which could overflow the next pool of a chain and so cost
 * every subscriber behind it. Until the pool has caught up, the queue therefore waits for other pools even when it does
 * not wait for ordinary subscriptions.
 */
export class OutputQueue {
  /** The number of held events. */
  length = 0;
  heldBytes = 0;
  private readonly frames = new Deque<HeldFrame>();
  /** Positioned in the first held frame if `isReaderOpen`. */
  private readonly reader: FrameReader;
  private isReaderOpen = false;
  /** Whether the event at `reader` has yet to be published. */
  private hasPendingEvent = false;
  private pause: Promise<unknown> | undefined = undefined;
  private isPausedForPools = false;
  private isPauseAllowed = true;
  private isCatchingUp = false;
  /** Whether a waiting producer's output has congested a subscription while the queue could not pause. */
  private hasOverrun = false;
  /** The number of upstream pools that are catching up and waiting for this one. */
  private upstreamWaitCount = 0;
  private emptied: PromiseWithResolvers<void> | undefined = undefined;

  constructor(
    engine: Engine,
    private readonly sink: OutputSink,
    private readonly onResume: () => void,
  ) {
    this.reader = new FrameReader(engine, true);
  }

  get isPaused(): boolean {
    return this.pause !== undefined;
  }

  /** Publishes the event at `envelope` unless the queue is paused, or pauses for its stream. Returns whether it did. */
  tryPublish(envelope: FrameReader, canWait: boolean): boolean {
    if (this.isPaused) return false;
    const waitsForAll = canWait && this.canPause;
    const streamWait = waitsForAll ? this.sink.waitForStream(envelope) : undefined;
    if (streamWait !== undefined) {
      this.isPausedForPools = false;
      this.startPause(streamWait);
      return false;
    }
    if (this.sink.publish(envelope, canWait)) return true;
    // `publish` may have disallowed pausing.
    this.isPausedForPools = !waitsForAll || !this.canPause;
    this.hasOverrun ||= canWait && this.isPausedForPools;
    if (this.isPausedForPools && !this.isCatchingUp) return true;
    this.startPause(this.isPausedForPools ? this.sink.waitForPools() : this.sink.waitForCapacity());
    return true;
  }

  /** Holds the `heldCount` events of `frame` that follow the first `publishedCount`. */
  hold(frame: Uint8Array, publishedCount: number, heldCount: number, canWait: boolean): void {
    this.frames.push({ frame, publishedCount, canWait });
    this.length += heldCount;
    this.heldBytes += frame.length + FRAME_OVERHEAD_BYTES;
  }

  /** Call for each input from a producer that can wait. After an overrun, it waits in place of the queue. */
  signalOverrun(): void {
    this.hasOverrun &&= this.sink.signalCongestion();
  }

  /** While pausing is not allowed, a congested subscription overflows instead. */
  setPauseAllowed(isAllowed: boolean): void {
    this.isPauseAllowed = isAllowed;
    if (!isAllowed && !this.isPausedForPools) this.cancelPause();
  }

  /** Disallows pausing until `upstreamWait` resolves, so that a slow subscriber does not block the upstream pool. */
  async suspendPauses(upstreamWait: Promise<unknown>): Promise<void> {
    this.upstreamWaitCount++;
    if (!this.isPausedForPools) this.cancelPause();
    await upstreamWait;
    this.upstreamWaitCount--;
  }

  /** Stops waiting for other pools on behalf of the input that accumulated during a pause. */
  endCatchUp(): void {
    this.isCatchingUp = false;
    if (this.isPausedForPools) this.cancelPause();
  }

  /** Returns undefined if no event is held. */
  waitUntilEmpty(): Promise<void> | undefined {
    if (this.length === 0) return undefined;
    this.emptied ??= Promise.withResolvers();
    return this.emptied.promise;
  }

  private get canPause(): boolean {
    return this.isPauseAllowed && this.upstreamWaitCount === 0;
  }

  private startPause(pause: Promise<unknown> | undefined): void {
    this.isCatchingUp ||= pause !== undefined;
    this.pause = pause;
    void pause?.then(() => this.pause === pause && this.resume());
  }

  private cancelPause(): void {
    const { pause } = this;
    if (pause === undefined) return;
    this.sink.cancelWait();
    // Deferred, because the caller may be in the middle of a delivery.
    queueMicrotask(() => this.pause === pause && this.resume());
  }

  private resume(): void {
    this.pause = undefined;
    ROOT_CONTEXT.runInAsyncScope(this.publishHeld, this);
    if (this.length === 0) {
      this.emptied?.resolve();
      this.emptied = undefined;
    }
    this.onResume();
  }

  private publishHeld(): void {
    const { reader, frames } = this;
    while (frames.length > 0 && !this.isPaused) {
      const { frame, publishedCount, canWait } = frames.peek() as HeldFrame;
      if (!this.isReaderOpen) {
        reader.open(frame);
        for (let index = 0; index < publishedCount; index++) this.readNextEvent();
      }
      this.isReaderOpen = this.hasPendingEvent || this.readNextEvent();
      if (this.isReaderOpen) {
        this.length--;
        this.hasPendingEvent = !this.tryPublish(reader, canWait);
        if (this.hasPendingEvent) this.length++;
      } else {
        frames.shift();
        this.heldBytes -= frame.length + FRAME_OVERHEAD_BYTES;
      }
    }
  }

  private readNextEvent(): boolean {
    while (this.reader.next()) if (this.reader.kind === EnvelopeKind.Event) return true;
    return false;
  }
}
