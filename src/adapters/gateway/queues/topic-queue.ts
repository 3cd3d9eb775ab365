import { ChainedQueue } from '../../../common/chained-queue.js';
import type { SharedPayload } from '../../../common/shared-payload.js';
import { getAdapterHost, type RetainedCursor } from '../../../core/adapter-host.js';
import type { Message } from '../../../core/message.js';
import type { TopicSource } from '../config.js';
import type { ClientListener } from './client-listener.js';
import { EventLog } from './event-log.js';
import { LogReader } from './log-reader.js';
import type { TopicFeed, TopicHost } from './topic-feed.js';

/** A replay stays a full batch, and at least this many bytes, ahead of the socket. */
const REPLAY_READ_AHEAD_BYTES = 32 << 10;
/** A replay step ends after this time, once it has read `MIN_STEP_MESSAGES` or has found no match. */
const REPLAY_STEP_MS = 0.5;
const MIN_STEP_MESSAGES = 64;

/**
 * Router messages for one client: the retained ones in `head`, then the live ones of `feed`. Retained messages are read
 * only as fast as the client takes them, so a large replay is not a backlog.
 */
export class TopicQueue extends ChainedQueue<LogReader> {
  /** Defined until the replay ends. */
  private cursor?: RetainedCursor;
  private readonly replayEnd = Promise.withResolvers<void>();
  /** Becomes `tail` when the replay ends. */
  private readonly live: LogReader;

  constructor(
    private readonly host: TopicHost,
    private readonly feed: TopicFeed,
    { subscribe, replay }: TopicSource,
    private readonly listener: ClientListener,
  ) {
    super(new LogReader(new EventLog(host.memory.slabs)));
    this.live = new LogReader(feed.log);
    try {
      feed.addListener(listener);
      if (replay) this.cursor = getAdapterHost(host.router).openRetainedCursor(subscribe);
      else this.endReplay();
      // The cursor skips a topic that is published before it is read, so a small replay is read at once.
      this.readRetainedMessages();
    } catch (error) {
      this.close();
      throw error;
    }
    this.scheduleReplay();
  }

  get blockedCount(): number {
    return this.cursor ? this.live.count : 0;
  }

  get blockedBytes(): number {
    return this.cursor ? this.live.byteLength : 0;
  }

  get sharedBytes(): number {
    return this.head.sharedBytes + this.live.sharedBytes;
  }

  override take(count: number, target: Buffer, offset: number): void {
    super.take(count, target, offset);
    this.scheduleReplay();
  }

  override takePayload(): SharedPayload {
    const payload = super.takePayload();
    this.scheduleReplay();
    return payload;
  }

  async waitForPending(): Promise<void> {
    if (this.cursor) await this.replayEnd.promise;
  }

  close(): void {
    this.endReplay();
    this.feed.removeListener(this.listener);
    this.head.close();
    this.live.close();
  }

  private readonly runReplayStep = (): void => {
    try {
      this.readRetainedMessages();
    } catch (error) {
      this.listener.onFailure(error as Error, 0);
    }
    this.listener.onEvents();
    this.scheduleReplay();
  };

  private readRetainedMessages(): void {
    const deadline = performance.now() + REPLAY_STEP_MS;
    for (let count = 1; this.cursor && this.needsReplayItems(); count++) {
      const message = this.cursor.read();
      if (message) this.appendRetainedMessage(message);
      else if (this.cursor.isDone) this.endReplay();
      if ((!message || count >= MIN_STEP_MESSAGES) && performance.now() >= deadline) return;
    }
  }

  private appendRetainedMessage(message: Message): void {
    const { allowlist, serializer, stats } = this.host;
    if (!allowlist.isExposed(message.topic)) return;
    const item = serializer.getItem(message, this.listener.marksBigints);
    // A `toJSON` method that publishes may have caused this client to be closed.
    if (!this.cursor) return;
    if (item.isError) stats.unsendable++;
    item.appendTo(this.head.log);
  }

  /** True while the queue has less than the batcher would send. */
  private needsReplayItems(): boolean {
    const { byteLength } = this;
    if (byteLength >= this.host.memory.targetBatchBytes || this.payloadIndex !== undefined) return false;
    return this.count < this.listener.batchSize || byteLength < REPLAY_READ_AHEAD_BYTES;
  }

  private scheduleReplay(): void {
    if (this.cursor && this.needsReplayItems()) this.host.scheduler.schedule(this.runReplayStep);
  }

  private endReplay(): void {
    this.cursor = undefined;
    this.tail = this.live;
    this.host.scheduler.cancel(this.runReplayStep);
    this.replayEnd.resolve();
  }
}
