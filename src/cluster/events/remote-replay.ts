import { setImmediate } from 'node:timers/promises';
import { EnvelopeKind } from '../../codec/envelope.js';
import { WireError } from '../../codec/errors.js';
import { copyString, getStringSize } from '../../codec/strings.js';
import { isPlainObject } from '../../codec/value-walk.js';
import { noop } from '../../common/deferred.js';
import { Deque } from '../../common/deque.js';
import { describeValue } from '../../common/validation.js';
import type { Message } from '../../core/message.js';
import type { Bus } from '../../core/pipeline/bus.js';
import { getTopicKey } from '../../core/retention/topic-key.js';
import type { Consumer } from '../../core/subscriptions/consumer.js';
import type { NetworkContext } from '../connection.js';
import type { ControlSender } from '../control-sender.js';
import { getInboxDestination } from '../destinations.js';
import { createMetadata, type DecodedEnvelope, toMessage } from '../envelopes/decoded-envelope.js';
import type { Outbox } from '../outbox.js';

/** How long a query stays open after it was sent, or after its last reply. */
const QUERY_TIMEOUT_MS = 5000;
/** The limit of each table: live topics, replied topics, and other nodes' pending queries. */
const MAX_TABLE_BYTES = 32 << 20;
const ENTRY_OVERHEAD_BYTES = 96;
/** Replying yields to the event loop after this long. */
const SLICE_MS = 4;

const getEntrySize = (key: string): number => ENTRY_OVERHEAD_BYTES + getStringSize(key);

export function checkMeta(value: unknown): unknown {
  if (typeof value === 'object' && value !== null && isPlainObject(value)) return value;
  throw new WireError(`Invalid meta: expected a plain object, not ${describeValue(value)}`);
}

/** Another node's request for retained values or meta. */
interface RemoteQuery {
  readonly origin: number;
  readonly id: number;
  readonly pattern: string;
  /** How many values of each topic, or undefined for meta. */
  readonly valueCount: number | undefined;
}

interface ReplayQuery {
  readonly id: number;
  readonly consumer: Consumer;
  /** Unix microseconds. */
  readonly createdAt: number;
  /** The origin and timestamp of the last reply for each topic key. */
  replies: Map<string, { origin: number | undefined; time: number }> | undefined;
  replyBytes: number;
  timer: NodeJS.Timeout | undefined;
}

/** The open queries for values, or for meta, and the topics that have had a live message since each was opened. */
class QueryTable {
  readonly openQueries = new Map<number, ReplayQuery>();
  private readonly liveTopics = new Map<string, number>();
  private liveBytes = 0;
  private replyBytes = 0;
  /** The id of the newest query. Until it changes, a repeated `markLive` for a topic has no effect. */
  lastId = 0;

  add(query: ReplayQuery): void {
    this.openQueries.set(query.id, query);
    this.lastId = query.id;
  }

  markLive(address: string): void {
    if (this.openQueries.size === 0) return;
    const topicKey = getTopicKey(address);
    if (this.liveTopics.has(topicKey)) {
      this.liveTopics.set(topicKey, this.lastId);
      return;
    }
    this.liveTopics.set(copyString(topicKey), this.lastId);
    this.liveBytes += getEntrySize(topicKey);
    if (this.liveBytes > MAX_TABLE_BYTES) this.evictLiveTopics();
  }

  /** At the limit it discards the records, so a topic that several nodes declared may be replayed by each. */
  recordReply(query: ReplayQuery, topicKey: string, origin: number | undefined, time: number): void {
    if (this.replyBytes > MAX_TABLE_BYTES) for (const other of this.openQueries.values()) this.clearReplies(other);
    query.replies ??= new Map();
    const addedBytes = query.replies.has(topicKey) ? 0 : getEntrySize(topicKey);
    query.replies.set(copyString(topicKey), { origin, time });
    query.replyBytes += addedBytes;
    this.replyBytes += addedBytes;
  }

  hasLiveMessage(topicKey: string, { id }: ReplayQuery): boolean {
    return (this.liveTopics.get(topicKey) ?? 0) >= id;
  }

  close(id: number): void {
    const query = this.openQueries.get(id);
    if (!query) return;
    clearTimeout(query.timer);
    this.clearReplies(query);
    this.openQueries.delete(id);
    if (this.openQueries.size > 0) return;
    this.liveTopics.clear();
    this.liveBytes = 0;
  }

  private clearReplies(query: ReplayQuery): void {
    this.replyBytes -= query.replyBytes;
    query.replies = undefined;
    query.replyBytes = 0;
  }

  private evictLiveTopics(): void {
    const [oldestId] = this.openQueries.keys();
    for (const [topicKey, id] of this.liveTopics) {
      if (id >= oldestId) continue;
      this.liveTopics.delete(topicKey);
      this.liveBytes -= getEntrySize(topicKey);
    }
    if (this.liveBytes > MAX_TABLE_BYTES / 2) for (const id of this.openQueries.keys()) this.close(id);
  }
}

/** Replays the retained values and meta of declared topics between nodes, for late subscribers. */
export class RemoteReplay {
  readonly values = new QueryTable();
  readonly meta = new QueryTable();
  private readonly queryIds = new Map<Consumer, number>();
  private lastId = 0;
  private readonly remoteQueries = new Deque<RemoteQuery>();
  private remoteQueryBytes = 0;
  /** Queries whose subscriptions are ready, held until this node is connected. */
  private readonly unsentQueries = new Map<Consumer, ReplayQuery>();
  private isReplying = false;

  constructor(
    private readonly context: NetworkContext,
    private readonly bus: Bus,
    private readonly outbox: Outbox,
    private readonly control: Pick<ControlSender, 'send'>,
  ) {}

  /** Sends the query after `subscribed` resolves, so that no message is lost between the replay and live delivery. */
  openQuery(consumer: Consumer, subscribed: Promise<void>): void {
    const { replay } = consumer.settings;
    if (replay === false || replay === 0) return;
    const id = ++this.lastId;
    const query: ReplayQuery = {
      id,
      consumer,
      createdAt: Date.now() * 1000,
      replies: undefined,
      replyBytes: 0,
      timer: undefined,
    };
    this.getTable(consumer).add(query);
    this.queryIds.set(consumer, id);
    subscribed.then(() => {
      if (this.queryIds.has(consumer)) this.unsentQueries.set(consumer, query);
      if (this.context.isOnline) this.sendQueries();
    }, noop);
  }

  /** Called at each connection. */
  sendQueries(): void {
    for (const query of this.unsentQueries.values()) this.sendQuery(query);
    this.unsentQueries.clear();
  }

  closeQuery(consumer: Consumer): void {
    this.getTable(consumer).close(this.queryIds.get(consumer) ?? 0);
    this.queryIds.delete(consumer);
    this.unsentQueries.delete(consumer);
  }

  receiveQuery({ kind, origin, id, address, value }: DecodedEnvelope): void {
    if (this.bus.retention.stats().declaredTopics === 0) return;
    const size = getEntrySize(address);
    if (this.remoteQueryBytes + size > MAX_TABLE_BYTES) {
      const message = `Replay query rejected: ${this.remoteQueryBytes} bytes of queries are pending (limit ${MAX_TABLE_BYTES})`;
      throw new WireError(message);
    }
    const valueCount = kind === EnvelopeKind.ValueQuery ? Math.max(1, Math.trunc(Number(value)) || 1) : undefined;
    this.remoteQueries.push({ origin: origin as number, id: id as number, pattern: address, valueCount });
    this.remoteQueryBytes += size;
    if (!this.isReplying) void this.replyToQueries();
  }

  receiveReply({ id, address, value, time, origin, metadata }: DecodedEnvelope): void {
    const { bus } = this;
    const query = this.values.openQueries.get(id as number) ?? this.meta.openQueries.get(id as number);
    if (!query) {
      this.context.counters.lateReplays++;
      return;
    }
    const { consumer } = query;
    const isMeta = consumer.kind === 'meta';
    query.timer?.refresh();
    const topicKey = getTopicKey(address);
    const matching = (isMeta ? bus.metaSubscriptions : bus.subscriptions).match(address);
    if (!matching.includes(consumer) || this.getTable(consumer).hasLiveMessage(topicKey, query)) return;
    const previous = query.replies?.get(topicKey);
    // Several nodes may have declared a topic, this one among them. After the first, only a newer message counts.
    if (previous?.origin !== origin && time <= (previous?.time ?? this.getLocalTimestamp(query, address))) return;
    this.getTable(consumer).recordReply(query, topicKey, origin, time);
    bus.deliverToConsumer(consumer, toMessage(address, isMeta ? checkMeta(value) : value, time, metadata, true));
  }

  /** The timestamp of what `consumer` has received from this node: its local replay, or a later `local` message. */
  private getLocalTimestamp({ consumer, createdAt }: ReplayQuery, address: string): number {
    const { retention } = this.bus;
    const isDeclared = retention.findPolicy(address) !== undefined;
    if (consumer.kind === 'meta') return retention.replayMeta(address).isEmpty ? -Infinity : Infinity;
    const time = retention.readHistory(address, 1)[0]?.timestamp ?? -Infinity;
    return isDeclared || consumer.settings.replay !== undefined || time >= createdAt ? time : -Infinity;
  }

  private getTable({ kind }: Consumer): QueryTable {
    return kind === 'meta' ? this.meta : this.values;
  }

  private sendQuery(query: ReplayQuery): void {
    const { consumer, id } = query;
    if (!this.getTable(consumer).openQueries.has(id)) return;
    const kind = consumer.kind === 'meta' ? EnvelopeKind.MetaQuery : EnvelopeKind.ValueQuery;
    this.control.send(undefined, kind, consumer.pattern, id, Number(consumer.settings.replay ?? 1));
    query.timer = setTimeout(() => this.closeQuery(consumer), QUERY_TIMEOUT_MS).unref();
  }

  /** One query at a time, in slices of `SLICE_MS`, and no faster than the broker takes the replies. */
  private async replyToQueries(): Promise<void> {
    const { outbox, bus } = this;
    let sliceEnd = performance.now() + SLICE_MS;
    const startSlice = async () => {
      await setImmediate();
      sliceEnd = performance.now() + SLICE_MS;
    };
    this.isReplying = true;
    // Queries that arrive together share the slices.
    await undefined;
    for (let query = this.remoteQueries.shift(); query; query = this.remoteQueries.shift()) {
      this.remoteQueryBytes -= getEntrySize(query.pattern);
      for (const message of this.iterateRetained(query)) {
        if (performance.now() > sliceEnd) await startSlice();
        // A reply must not overtake deferred events.
        if (!outbox.hasCapacity || outbox.isPaused) await outbox.waitForConfirmation();
        if (bus.state === 'closed') return;
        this.sendReply(query, message);
      }
      if (performance.now() > sliceEnd) await startSlice();
      if (bus.state === 'closed') return;
    }
    this.isReplying = false;
  }

  private *iterateRetained({ pattern, valueCount }: RemoteQuery): Generator<Message> {
    const { retention } = this.bus;
    try {
      yield* valueCount === undefined
        ? retention.replayMeta(pattern, true)
        : retention.replayShared(pattern, valueCount);
    } catch (error) {
      this.context.countDecodeError(error);
    }
  }

  private sendReply({ origin, id }: RemoteQuery, { topic, timestamp, value, type, headers, sender }: Message): void {
    const { outbox } = this;
    try {
      const channel = outbox.getChannel('RESPONSE', getInboxDestination(origin));
      outbox.add(channel, EnvelopeKind.Retained, topic, timestamp, id, value, createMetadata(type, headers, sender));
    } catch (error) {
      this.context.report(error);
    }
  }
}
