import { foldCase, isTerminal } from '../../address/syntax.js';
import type { EncodedValueSource } from '../../codec/encoded-value-source.js';
import { EnvelopeKind, SAME_METADATA } from '../../codec/envelope.js';
import type { CachedAddress, FrameReader } from '../../codec/frame-reader.js';
import { FrameWriter } from '../../codec/frame-writer.js';
import { copyString } from '../../codec/strings.js';
import { SERIALIZERS, type SerializerName } from '../../codec/vyra/serializers.js';
import { LazyPayload } from '../../common/lazy-payload.js';
import { describeValue } from '../../common/validation.js';
import type { Message } from '../../core/message.js';
import type { Settings } from '../../core/options.js';
import type { Bus } from '../../core/pipeline/bus.js';
import type { RemoteForwarder } from '../../core/pipeline/remote-forwarder.js';
import { getPatternShape, hasWildcards } from '../../core/retention/topic-key.js';
import type { Consumer } from '../../core/subscriptions/consumer.js';
import { EnvelopeLayout } from '../../engine/kernels/frames.js';
import { UnsupportedError } from '../../transports/errors.js';
import type { BrokerSubscriptions, SubscriptionRef } from '../broker-subscriptions.js';
import type { Channel } from '../channel.js';
import type { NetworkContext } from '../connection.js';
import { getEventDestination, getFirstSegment, META } from '../destinations.js';
import {
  createMetadata,
  type DecodedEnvelope,
  type Metadata,
  NO_METADATA,
  parseMetadata,
  toMessage,
} from '../envelopes/decoded-envelope.js';
import type { VyraCodec } from '../envelopes/vyra-codec.js';
import type { Outbox } from '../outbox.js';
import { findLimitError } from '../send-errors.js';
import { checkMeta, type RemoteReplay } from './remote-replay.js';

const MAX_CACHED_SEGMENTS = 4096;
const MAX_RECENT_IDS = 4096;
const DOT = 0x2e;

const acceptsRemoteEvents = (consumer: Consumer) => !consumer.settings.local;

/** The cached match result of an address. It is valid until the routes change or a replay query is opened. */
export interface MatchResult {
  readonly hasSubscribers: boolean;
  readonly routesVersion: number;
  readonly lastQueryId: number;
}

/** Forwards published events to the broker, and delivers other nodes' events to the bus. */
export class Events implements RemoteForwarder {
  encodedValue: EncodedValueSource | undefined = undefined;
  private readonly subscriptionRefs = new Map<Consumer, SubscriptionRef[]>();
  private readonly channels = new Map<string, Channel>();
  private lastSegment = '';
  private lastChannel: Channel | undefined = undefined;
  private lastMetadata: Metadata = NO_METADATA;
  private lastDecoded: unknown = undefined;
  private lastParsed: Metadata = NO_METADATA;
  /** The ids of recent Vyra events. Defined once overlapping subscriptions can deliver an event twice. */
  private seenIds: [recent: Set<unknown>, older: Set<unknown>] | undefined = undefined;
  private hasUsedPrefix = false;

  constructor(
    private readonly context: NetworkContext,
    private readonly bus: Bus,
    private readonly limits: Settings['limits'],
    private readonly outbox: Outbox,
    private readonly vyra: Pick<VyraCodec, 'write'>,
    private readonly subscriptions: Pick<BrokerSubscriptions, 'acquire' | 'acquirePrefix'>,
    private readonly replay: RemoteReplay,
  ) {}

  /** Whether any subscription receives from other nodes. */
  get hasSubscriptions(): boolean {
    return this.subscriptionRefs.size > 0;
  }

  forward(message: Message, format?: SerializerName): boolean {
    const { outbox, vyra } = this;
    const { topic, value, timestamp } = message;
    const serializer = format === undefined ? this.context.serializer : SERIALIZERS[format];
    const metadata = this.getMetadata(message);
    if (serializer === undefined || value instanceof LazyPayload) {
      const channel = this.getChannel(topic);
      const { position } = channel;
      outbox.add(channel, EnvelopeKind.Event, topic, timestamp, 0, value, metadata);
      // A custom transport may deliver inside `send`, to a handler that publishes.
      this.encodedValue = channel.position === position + 1 ? channel.writer : undefined;
    } else {
      const bytes = vyra.write(serializer, EnvelopeKind.Event, topic, timestamp, 0, value, metadata);
      // Java has no terminals, and a destination named after one would not reach every matching subscription.
      outbox.push('EVENT', isTerminal(topic) ? getEventDestination(getFirstSegment(topic)) : topic, bytes);
      this.encodedValue = undefined;
    }
    this.replay.values.markLive(topic);
    return outbox.hasCapacity;
  }

  checkMessage(message: Message, maxSizeBytes: number): void {
    const { context } = this;
    const { topic, value, timestamp } = message;
    const metadata = this.getMetadata(message);
    let failure: Error | undefined;
    if (context.serializer !== undefined) {
      const { length } = this.vyra.write(context.serializer, EnvelopeKind.Event, topic, timestamp, 0, value, metadata);
      failure = findLimitError(context, topic, length, 0, 0);
    } else if (maxSizeBytes > Math.min(context.maxMessageBytes, context.transport.maxMessageBytes ?? Infinity)) {
      const writer = new FrameWriter(context);
      writer.add(EnvelopeKind.Event, topic, timestamp, 0, value, metadata);
      const overhead = writer.headerLength + EnvelopeLayout.size + topic.length;
      failure = findLimitError(context, topic, writer.byteLength, overhead, 0);
    }
    if (failure) throw failure;
  }

  forwardMeta(message: Message): boolean {
    const { outbox } = this;
    const channel = outbox.getChannel('BROADCAST_REQUEST', META);
    outbox.preserveOrder(channel);
    this.addMeta(channel, message);
    return outbox.hasCapacity;
  }

  /** The meta may overtake other topics' events, so that a burst of new topics is still batched into shared frames. */
  forwardInheritedMeta(message: Message): void {
    const { outbox } = this;
    const channel = outbox.getChannel('BROADCAST_REQUEST', META);
    this.addMeta(channel, message);
    outbox.prioritizeChannel(channel);
  }

  addSubscription(consumer: Consumer): Promise<void> {
    const isMeta = consumer.kind === 'meta';
    const refs = isMeta ? [this.subscriptions.acquire('BROADCAST_REQUEST', META)] : this.acquireSubscriptions(consumer);
    this.subscriptionRefs.set(consumer, refs);
    if (this.hasUsedPrefix && this.subscriptionRefs.size > 1) this.seenIds ??= [new Set(), new Set()];
    const ready = Promise.all(refs.map(({ ready }) => ready)).then(() => {});
    this.replay.openQuery(consumer, ready);
    return ready;
  }

  removeSubscription(consumer: Consumer): void {
    for (const ref of this.subscriptionRefs.get(consumer) ?? []) ref.release();
    this.subscriptionRefs.delete(consumer);
    this.replay.closeQuery(consumer);
  }

  /** Delivers the current event of `reader`. Its value is decoded only if a subscription matches. */
  receiveFramed(reader: FrameReader<MatchResult>): void {
    if (!this.getMatchResult(reader.address).hasSubscribers) {
      this.context.counters.unwanted++;
      return;
    }
    const decoded = reader.id === SAME_METADATA || reader.hasMetadata ? reader.readLatestMetadata() : undefined;
    if (decoded !== this.lastDecoded) {
      this.lastParsed = parseMetadata(decoded);
      this.lastDecoded = decoded;
    }
    this.encodedValue = reader;
    this.bus.receive(toMessage(reader.address.text, reader.readValue(), reader.time, this.lastParsed));
  }

  receive({ id, address, value, time, metadata }: DecodedEnvelope): void {
    const { counters } = this.context;
    this.encodedValue = undefined;
    if (this.isDuplicate(id)) counters.duplicates++;
    else if (this.matchTopic(address)) this.bus.receive(toMessage(address, value, time, metadata));
    else counters.unwanted++;
  }

  receiveMeta({ address, value, time, metadata }: DecodedEnvelope): void {
    this.replay.meta.markLive(address);
    this.bus.receiveMeta(toMessage(address, checkMeta(value), time, metadata));
  }

  private addMeta(channel: Channel, message: Message): void {
    const { topic, timestamp, value } = message;
    this.outbox.add(channel, EnvelopeKind.Meta, topic, timestamp, 0, value, this.getMetadata(message));
    this.replay.meta.markLive(topic);
  }

  /** Returns whether a subscription matches `topic`. If so, marks it live, so that no retained value follows. */
  private matchTopic(topic: string): boolean {
    const hasSubscribers = this.bus.routes.get(topic).targets.some(acceptsRemoteEvents);
    if (hasSubscribers) this.replay.values.markLive(topic);
    return hasSubscribers;
  }

  private getMatchResult(address: CachedAddress<MatchResult>): MatchResult {
    const routesVersion = this.bus.routes.version;
    const lastQueryId = this.replay.values.lastId;
    const { memo } = address;
    if (memo?.routesVersion === routesVersion && memo.lastQueryId === lastQueryId) return memo;
    address.memo = { hasSubscribers: this.matchTopic(address.text), routesVersion, lastQueryId };
    return address.memo;
  }

  private isDuplicate(id: unknown): boolean {
    if (this.seenIds === undefined) return false;
    const [recent, older] = this.seenIds;
    if (recent.has(id) || older.has(id)) return true;
    if (recent.add(id).size === MAX_RECENT_IDS) this.seenIds = [new Set(), recent];
    return false;
  }

  /** Returns the previous object if it is equal, so that a frame serializes it only once. */
  private getMetadata({ type, headers, sender }: Message): Metadata | undefined {
    const last = this.lastMetadata;
    const metadata = createMetadata(type, headers, sender);
    if (metadata === undefined) return undefined;
    if (type !== last.type || sender !== last.sender || metadata.headers !== last.headers) this.lastMetadata = metadata;
    return this.lastMetadata;
  }

  private getChannel(topic: string): Channel {
    const { lastSegment } = this;
    const hasLastSegment = topic.charCodeAt(lastSegment.length) === DOT && topic.startsWith(lastSegment);
    if (hasLastSegment && this.lastChannel?.isEvicted === false) return this.lastChannel;
    const segment = getFirstSegment(topic);
    let channel = this.channels.get(segment);
    if (channel === undefined || channel.isEvicted) {
      if (this.channels.size === MAX_CACHED_SEGMENTS) this.channels.clear();
      channel = this.outbox.getChannel('EVENT', getEventDestination(segment));
      this.channels.set(copyString(segment), channel);
    }
    this.lastSegment = segment;
    this.lastChannel = channel;
    return channel;
  }

  /** Frames arrive on the destination of their first segment, and Vyra envelopes on that of their whole topic. */
  private acquireSubscriptions(consumer: Consumer): SubscriptionRef[] {
    const { subscriptions } = this;
    const { transport, serializer } = this.context;
    const { pattern } = consumer;
    const shape = getPatternShape(pattern, this.limits);
    const [first] = shape.fixed;
    const isExact = !isTerminal(pattern) && !hasWildcards(shape);
    if (!transport.subscribePrefix && (first === undefined || (!isExact && serializer !== undefined))) {
      consumer.end('unsubscribed');
      const feature = `The pattern ${describeValue(pattern)}, unless it is local,`;
      throw new UnsupportedError(feature, 'a transport that has no subscribePrefix');
    }
    const acquirePrefix = (segment?: string) => {
      this.hasUsedPrefix = true;
      return subscriptions.acquirePrefix(segment);
    };
    if (first === undefined) return [acquirePrefix()];
    const refs = [subscriptions.acquire('EVENT', getEventDestination(first))];
    // A terminal that is published with an empty (wildcard) first segment can match any terminal pattern.
    if (isTerminal(pattern)) refs.push(subscriptions.acquire('EVENT', getEventDestination('')));
    if (isExact) refs.push(subscriptions.acquire('EVENT', pattern));
    else if (transport.subscribePrefix && !first.includes('.')) refs.push(acquirePrefix(foldCase(first)));
    return refs;
  }
}
