import { type EnvelopeKind, SAME_METADATA } from '../codec/envelope.js';
import { splitFrame } from '../codec/split-frame.js';
import { copyString } from '../codec/strings.js';
import { ROOT_CONTEXT } from '../common/async-context.js';
import { Deque } from '../common/deque.js';
import { ClosedError } from '../common/errors.js';
import { FlushBarrier, type FlushGroup } from '../common/flush-barrier.js';
import type { CapacityWait } from '../core/backpressure/capacity-wait.js';
import { EnvelopeLayout } from '../engine/kernels/frames.js';
import type { MessageKind } from '../transports/transport.js';
import { Channel } from './channel.js';
import type { NetworkContext } from './connection.js';
import { callAsync, countSendFailure, findLimitError } from './send-errors.js';
import { createSlabAllocator } from './slab-allocator.js';

const TARGET_FRAME_BYTES = 64 * 1024;
/** Above this, `publish` returns false. */
const HIGH_WATER_BYTES = 1 << 20;
const MAX_CHANNELS = 4096;
/** The total of `Channel.peakBytes` above which idle frame writers release their memory. */
const MAX_WRITER_BYTES = 4 << 20;
/** A writer's initial capacity. */
const SMALL_FRAME_BYTES = 512;
/** The heap that a queued item takes besides its bytes. */
const ITEM_OVERHEAD_BYTES = 192;
/** The promises of a pending flush, which outlive its timeout. */
const FLUSH_OVERHEAD_BYTES = 1536;

interface Item {
  readonly kind: MessageKind;
  readonly destination: string;
  readonly bytes: Uint8Array;
  readonly count: number;
  /** Undefined for a control message or a sequence heartbeat, whose `count` is 0. */
  readonly group: FlushGroup | undefined;
}

const isDeferrable = ({ kind, count }: Item): boolean => kind === 'EVENT' || (kind !== 'RESPONSE' && count > 0);

function moveItems(source: Deque<Item>, target: Deque<Item>): void {
  for (let item = source.shift(); item; item = source.shift()) target.push(item);
}

/** Buffers all outbound messages except requests, batches them per event-loop iteration, and sends them in order. */
export class Outbox {
  /** Bytes that the broker has not confirmed. */
  bufferedBytes = 0;
  /** The number of messages in `bufferedBytes`, without control messages. */
  unconfirmedCount = 0;
  /** How many events have been added as Vyra envelopes, which have no sequence numbers. */
  unsequencedCount = 0;
  /** The last send failure, until a flush rejects with it. */
  unreportedError: Error | undefined = undefined;
  /** By destination. */
  readonly eventChannels = new Map<string, Channel>();
  private readonly otherChannels = new Map<string, Channel>();
  private writerBytes = 0;
  private readonly allocate = createSlabAllocator();
  private openChannels: Channel[] = [];
  private sendQueue = new Deque<Item>();
  /** Defined between `pause` and `resume`. */
  private deferredItems: Deque<Item> | undefined = undefined;
  private lastStream = 0;
  private readonly flushes = new FlushBarrier();
  private immediate: NodeJS.Immediate | undefined = undefined;
  private tickCallbacks: (() => void)[] = [];
  private readonly highWaterBytes: number;

  constructor(private readonly context: NetworkContext) {
    this.highWaterBytes = Math.min(HIGH_WATER_BYTES, context.maxBufferedBytes / 2);
  }

  get hasCapacity(): boolean {
    return this.getUsedBytes('EVENT') < this.highWaterBytes;
  }

  get isPaused(): boolean {
    return this.deferredItems !== undefined;
  }

  getChannel(kind: MessageKind, destination: string, isControl = false): Channel {
    const isEvent = kind === 'EVENT';
    const channels = isEvent ? this.eventChannels : this.otherChannels;
    const toKey = (text: string) => (isEvent ? text : `${kind} ${isControl} ${text}`);
    let channel = channels.get(toKey(destination));
    if (channel) return channel;
    if (channels.size === MAX_CHANNELS) this.evictChannels(channels);
    channel = new Channel(this.context, kind, copyString(destination), isEvent ? ++this.lastStream : 0, isControl);
    channels.set(toKey(channel.destination), channel);
    return channel;
  }

  /** Adds an envelope to the frame of `channel`. Throws, and adds nothing, for an unsupported value or at a limit. */
  add(
    channel: Channel,
    kind: EnvelopeKind,
    address: string,
    time: number,
    id: number,
    value: unknown,
    metadata?: object,
  ): void {
    const { writer } = channel;
    const reusesMetadata = metadata !== undefined && metadata === channel.metadata && channel.kind === 'EVENT';
    const size = reusesMetadata
      ? writer.add(kind, address, time, SAME_METADATA, value)
      : writer.add(kind, address, time, id, value, metadata);
    const { headerLength } = writer;
    const overhead = headerLength + EnvelopeLayout.size + address.length;
    const usedBytes = channel.isControl ? 0 : this.getUsedBytes(channel.kind);
    const failure = findLimitError(this.context, address, headerLength + size, overhead, usedBytes);
    // A getter inside `value` may have published, and so replaced the writer or the metadata that the envelope refers to.
    const isOutdated = writer !== channel.writer || (reusesMetadata && metadata !== channel.metadata);
    if (failure || isOutdated || writer.byteLength > (this.context.transport.maxMessageBytes ?? Infinity)) {
      const { byteLength } = writer;
      writer.undo();
      this.trackWriterBytes(channel, byteLength);
      if (failure) throw failure;
      this.finishFrames();
      this.add(channel, kind, address, time, id, value, metadata);
      return;
    }
    if (metadata !== undefined) channel.metadata = metadata;
    this.bufferedBytes += size;
    if (!channel.isControl) this.unconfirmedCount++;
    if (writer.count === 1) {
      this.bufferedBytes += headerLength;
      this.openChannels.push(channel);
      this.scheduleSend();
    }
    if (writer.byteLength >= TARGET_FRAME_BYTES) this.sendNow();
  }

  /** Adds a message that is not a frame. Throws at a limit. */
  push(kind: MessageKind, destination: string, bytes: Uint8Array): void {
    const failure = findLimitError(this.context, destination, bytes.length, 0, this.getUsedBytes(kind));
    if (failure) throw failure;
    this.finishFrames();
    this.bufferedBytes += bytes.length;
    this.unconfirmedCount++;
    if (kind === 'EVENT') this.unsequencedCount++;
    const copy = this.allocate(bytes.length);
    copy.set(bytes);
    this.enqueue(kind, copyString(destination), copy, 1);
    this.scheduleSend();
  }

  /** Prevents the next envelope on `channel` from overtaking envelopes that were added to other channels. */
  preserveOrder(channel: Channel): void {
    if (this.openChannels.length > 1 || this.openChannels[0] !== channel) this.finishFrames();
  }

  /** Moves `channel` ahead of the other open channels if it was opened last. */
  prioritizeChannel(channel: Channel): void {
    if (this.openChannels.at(-1) === channel) this.openChannels.unshift(this.openChannels.pop() as Channel);
  }

  /**
   * Sends an empty frame on each event channel that has had events since its last one, or with `includeIdle` on all.
   * Its sequence number reveals a loss that no later event would.
   */
  sendSequenceHeartbeats(includeIdle: boolean): void {
    if (!this.context.isOnline || this.isPaused) return;
    this.enqueueSequenceHeartbeats(includeIdle);
    this.sendNow();
  }

  /** Until `resume`, defers what is queued now, and later events and meta. Later replies and control messages pass. */
  pause(): void {
    this.finishFrames();
    this.deferredItems ??= new Deque();
    moveItems(this.sendQueue, this.deferredItems);
  }

  /** Sends what was deferred, and then the position of every stream. */
  resume(): void {
    if (this.deferredItems === undefined) return;
    moveItems(this.sendQueue, this.deferredItems);
    this.sendQueue = this.deferredItems;
    this.deferredItems = undefined;
    this.sendSequenceHeartbeats(true);
  }

  /** Calls `callback` at the end of this event-loop iteration, after the buffered messages have been sent. */
  runAfterTick(callback: () => void): void {
    this.tickCallbacks.push(callback);
    this.scheduleSend();
  }

  waitForTick(): Promise<void> {
    return new Promise((resolve) => this.runAfterTick(resolve));
  }

  sendNow(): void {
    this.finishFrames();
    const { context } = this;
    let confirmation: Promise<unknown> | undefined;
    let items: Item[] = [];
    const send = (item: Item) => {
      const sent = callAsync(() => context.transport.send(item.kind, item.destination, item.bytes));
      // A transport may confirm many messages with one promise.
      if (sent === confirmation) items.push(item);
      else {
        confirmation = sent;
        items = [item];
        this.trackConfirmation(confirmation, items);
      }
    };
    while (context.isOnline && this.sendQueue.length > 0) {
      const item = this.sendQueue.shift() as Item;
      const maxBytes = context.transport.maxMessageBytes ?? Infinity;
      if (this.deferredItems && isDeferrable(item)) this.deferredItems.push(item);
      else if (item.count > 1 && item.bytes.length > maxBytes) this.splitItem(item, maxBytes).forEach(send);
      else send(item);
    }
  }

  /** Resolves when every message added so far has been confirmed or has failed. */
  waitForConfirmation(): Promise<void> | undefined {
    this.sendNow();
    return this.flushes.flush();
  }

  /** As `waitForConfirmation`, but rejects if a message has been lost since a flush last reported a loss. */
  flush(wait: CapacityWait | undefined): Promise<void> | undefined {
    const confirmed = this.waitForConfirmation();
    if (confirmed === undefined && this.unreportedError === undefined) return undefined;
    return Promise.resolve(confirmed).then(() => {
      // Cleared in a microtask, so that every flush that waited with this one rejects too.
      if (wait?.isCancelled === false) queueMicrotask(() => (this.unreportedError = undefined));
      if (this.unreportedError) throw this.unreportedError;
    });
  }

  /** Drops the queued messages, and counts them as `unsent`. */
  close(): void {
    this.finishFrames();
    this.resume();
    for (let item = this.sendQueue.shift(); item; item = this.sendQueue.shift()) {
      this.unreportedError = countSendFailure(this.context, new ClosedError('The router'), item.count);
      this.releaseItem(item);
    }
  }

  /** Replies have a second `maxBufferedBytes`, so that a publisher that fills the buffer cannot block them. */
  private getUsedBytes(kind: MessageKind): number {
    const { pendingItemCount, pendingFlushCount } = this.flushes;
    const usedBytes =
      this.bufferedBytes + pendingItemCount * ITEM_OVERHEAD_BYTES + pendingFlushCount * FLUSH_OVERHEAD_BYTES;
    return kind === 'RESPONSE' ? Math.max(0, usedBytes - this.context.maxBufferedBytes) : usedBytes;
  }

  private scheduleSend(): void {
    this.immediate ??= ROOT_CONTEXT.runInAsyncScope(() =>
      setImmediate(() => {
        const { tickCallbacks } = this;
        this.immediate = undefined;
        this.tickCallbacks = [];
        this.sendNow();
        for (const callback of tickCallbacks) callback();
      }),
    );
  }

  private finishFrames(): void {
    if (this.openChannels.length === 0) return;
    for (const channel of this.openChannels) {
      const { kind, destination, isControl } = channel;
      const { count } = channel.writer;
      const bytes = channel.finishFrame(this.allocate);
      this.trackWriterBytes(channel, bytes.length);
      if (!isControl) this.enqueue(kind, destination, bytes, count);
      else if (this.context.isOnline) this.sendQueue.push({ kind, destination, bytes, count: 0, group: undefined });
      else this.bufferedBytes -= bytes.length;
    }
    this.openChannels = [];
  }

  private enqueueSequenceHeartbeats(includeIdle: boolean): void {
    this.finishFrames();
    for (const channel of this.eventChannels.values()) {
      if (!channel.needsHeartbeat && !(includeIdle && channel.position > 0)) continue;
      const bytes = channel.finishFrame(this.allocate);
      this.bufferedBytes += bytes.length;
      this.sendQueue.push({ kind: 'EVENT', destination: channel.destination, bytes, count: 0, group: undefined });
    }
  }

  private evictChannels(channels: Map<string, Channel>): void {
    this.finishFrames();
    if (channels === this.eventChannels) this.enqueueSequenceHeartbeats(false);
    for (const channel of channels.values()) {
      channel.isEvicted = true;
      this.releaseWriter(channel);
    }
    channels.clear();
  }

  /** Records that the writer of `channel` has held `byteLength` bytes, and keeps the total within its limit. */
  private trackWriterBytes(channel: Channel, byteLength: number): void {
    if (byteLength <= Math.max(channel.peakBytes, SMALL_FRAME_BYTES)) return;
    this.writerBytes += byteLength - channel.peakBytes;
    channel.peakBytes = byteLength;
    if (this.writerBytes <= MAX_WRITER_BYTES) return;
    for (const channels of [this.eventChannels, this.otherChannels]) {
      for (const other of channels.values()) this.releaseWriter(other);
    }
  }

  private releaseWriter(channel: Channel): void {
    if (channel.peakBytes === 0 || channel.writer.count > 0) return;
    this.writerBytes -= channel.peakBytes;
    channel.resetWriter();
  }

  /** For a frame that was packed before the broker's limit, `maxBytes`, was known. */
  private splitItem(item: Item, maxBytes: number): Item[] {
    const parts = splitFrame(item.bytes, maxBytes);
    this.bufferedBytes += parts.reduce((total, { bytes }) => total + bytes.length, -item.bytes.length);
    for (let index = 1; index < parts.length; index++) this.flushes.add(item.group);
    return parts.map((part) => ({ ...item, ...part }));
  }

  private enqueue(kind: MessageKind, destination: string, bytes: Uint8Array, count: number): void {
    this.sendQueue.push({ kind, destination, bytes, count, group: this.flushes.add() });
  }

  private trackConfirmation(confirmation: Promise<unknown>, items: Item[]): void {
    const { context } = this;
    confirmation.then(
      () => {
        for (const item of items) {
          context.counters.sent += item.count;
          this.releaseItem(item);
        }
      },
      (error) => {
        for (const item of items) {
          const failure = countSendFailure(context, error, item.count);
          if (item.count > 0) this.unreportedError = failure;
          if (item.count > 0 || context.isOnline) context.report(failure);
          this.releaseItem(item);
        }
      },
    );
  }

  private releaseItem({ bytes, count, group }: Item): void {
    this.bufferedBytes -= bytes.length;
    this.unconfirmedCount -= count;
    if (group) this.flushes.complete(group);
  }
}
