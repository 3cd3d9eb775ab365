import type { SerializerName } from '../../codec/vyra/serializers.js';
import { ClosedError } from '../../common/errors.js';
import { createArgumentError } from '../../common/validation.js';
import { WaitGroup } from '../../common/wait-group.js';
import type { Engine } from '../../engine/engine.js';
import type { AppendSink, AppendTarget } from '../append-sink.js';
import { ProducerState, type ProducerStats } from '../backpressure/producer-state.js';
import { Counters } from '../counters.js';
import { StoppedError } from '../errors.js';
import {
  createMessage,
  createMessageWithOptions,
  type Message,
  NO_HEADERS,
  type PublishOptions,
  type Sender,
  timestamp,
} from '../message.js';
import { NamedCounters, type SubscriptionStats } from '../named-counters.js';
import type { Settings } from '../options.js';
import { QueueLimits } from '../queue-limits.js';
import type { ErrorContext, Report } from '../reporter.js';
import type { Policy } from '../retention/declared-topic.js';
import type { Meta } from '../retention/meta.js';
import { type OpenStore, Retention } from '../retention/retention.js';
import type { Consumer, ConsumerHost } from '../subscriptions/consumer.js';
import { RunningCalls } from '../subscriptions/running-calls.js';
import { SubscriptionTable } from '../subscriptions/subscription-table.js';
import type { RouterTracer } from '../tracer.js';
import { Dispatcher } from './dispatcher.js';
import type { DeliveryScope, RemoteForwarder } from './remote-forwarder.js';
import { NO_LAST_VALUE, type Route, RouteCache, type RouteSource } from './route-cache.js';
import { sendTraced } from './traced-send.js';

/** The publish pipeline: matches, forwards, retains and delivers each message. */
export class Bus implements ConsumerHost, RouteSource {
  state: 'started' | 'stopped' | 'closed' = 'started';
  forwarder: RemoteForwarder | undefined = undefined;
  /** Set by `instrumentRouter`. */
  tracer: RouterTracer | undefined = undefined;
  readonly counters = new Counters();
  readonly namedSubscriptions = new NamedCounters<SubscriptionStats>(['delivered', 'failed', 'dropped'], ['queued']);
  readonly namedProducers = new NamedCounters<ProducerStats>(['published', 'backpressured']);
  /** Every open producer. */
  readonly producers = new Set<ProducerState>();
  /** The sink of each open stream. */
  readonly sinks = new WeakMap<AppendTarget, AppendSink>();
  /** The producer of `router.publish`. */
  readonly producer = this.addProducer('router');
  /** The producer of messages from other nodes. */
  private readonly networkProducer = new ProducerState('network');
  /** Set when closing begins, so that the final stats include every producer. */
  keepsProducers = false;
  unreadCount = 0;
  readonly handlerWork = new WaitGroup();
  readonly runningCalls = new RunningCalls();
  readonly report: Report;
  readonly routes: RouteCache;
  readonly dispatcher: Dispatcher;
  readonly retention: Retention;
  readonly subscriptions: SubscriptionTable;
  readonly metaSubscriptions: SubscriptionTable;
  /** The `sender` of messages that are not published through a terminal. */
  readonly sender: Sender | undefined;
  private localConsumerCount = 0;
  private copyingConsumerCount = 0;

  constructor(engine: Engine, settings: Settings, openStore: OpenStore) {
    this.report = settings.report;
    this.sender = settings.sender;
    this.routes = new RouteCache(this, settings.limits);
    this.dispatcher = new Dispatcher(new QueueLimits(settings.maxNested, settings.maxNestedBytes), settings.report);
    this.networkProducer.canWait = false;
    this.subscriptions = new SubscriptionTable(engine, settings.limits);
    this.metaSubscriptions = new SubscriptionTable(engine, settings.limits);
    const onInheritedMeta = (address: string, metaMessage: () => Message): void => {
      if (this.metaSubscriptions.size > 0)
        this.dispatcher.enqueue(this.metaSubscriptions.match(address), metaMessage());
    };
    this.retention = new Retention(engine, settings, onInheritedMeta, openStore);
  }

  /** Connects the bus to other nodes. Call before anything subscribes. */
  setForwarder(forwarder: RemoteForwarder): void {
    this.forwarder = forwarder;
    this.producers.add(this.networkProducer);
  }

  /** Throws unless `stream` is `undefined` or a stream of this router. */
  getSink(stream: AppendTarget | undefined): AppendSink | undefined {
    if (stream === undefined || this.sinks.has(stream)) return stream && this.sinks.get(stream);
    throw createArgumentError('stream', "a stream from this router's openStream()", stream);
  }

  addProducer(name: string, stream?: AppendTarget): ProducerState {
    const producer = new ProducerState(name);
    producer.sink = this.getSink(stream);
    producer.keepsLastValues = stream === undefined;
    this.producers.add(producer);
    return producer;
  }

  removeProducer(producer: ProducerState): void {
    if (!this.keepsProducers) this.producers.delete(producer);
    if (producer.userName !== undefined) this.namedProducers.remove(producer.userName, producer);
    producer.onClose = undefined;
  }

  /** Oldest first, except that consumers that copy values precede the others. */
  match(topic: string): readonly Consumer[] {
    const targets = this.subscriptions.match(topic);
    if (this.copyingConsumerCount === 0 || targets.length < 2) return targets;
    return targets.toSorted((a, b) => Number(b.copiesValues) - Number(a.copiesValues));
  }

  findPolicy(topic: string): Policy | undefined {
    return this.retention.findPolicy(topic);
  }

  /** Throws if the consumer's pattern is malformed or exceeds a limit. */
  addConsumer(consumer: Consumer): void {
    this.getTable(consumer).add(consumer);
    if (consumer.name !== undefined) this.namedSubscriptions.add(consumer.name, consumer);
    if (consumer.kind === 'values') this.routes.invalidate(consumer.pattern);
    if (consumer.copiesValues) this.copyingConsumerCount++;
    if (consumer.settings.local) this.localConsumerCount++;
    else {
      const ready = this.forwarder?.addSubscription(consumer);
      if (ready) consumer.addReadyCondition(ready);
    }
  }

  removeConsumer(consumer: Consumer): void {
    this.getTable(consumer).remove(consumer);
    if (consumer.kind === 'values') this.routes.invalidate(consumer.pattern);
    if (consumer.copiesValues) this.copyingConsumerCount--;
    if (consumer.settings.local) this.localConsumerCount--;
    else this.forwarder?.removeSubscription(consumer);
  }

  /** Throws if the router is stopped or closed. */
  checkStarted(): void {
    if (this.state === 'started') return;
    throw this.state === 'closed' ? new ClosedError('The router') : new StoppedError();
  }

  /** Returns whether a message from an external source may be delivered. If not, counts it as dropped. */
  admitArrival(): boolean {
    if (this.state === 'started') return true;
    this.counters.dropped[this.state]++;
    return false;
  }

  /** Counts a message that has no caller to throw to. Only the first of consecutive rejections is reported. */
  countRejection(producer: ProducerState, error: unknown, context: ErrorContext): false {
    this.counters.dropped.refused++;
    if (producer.lastRejectionIndex !== producer.published) this.report(error, context);
    producer.lastRejectionIndex = producer.published;
    producer.isComponentCongested = true;
    return false;
  }

  publishValue(
    producer: ProducerState,
    topic: string,
    value: unknown,
    options: PublishOptions | undefined,
    sender: Sender | undefined,
  ): boolean {
    if (options !== undefined)
      return this.publishWithOptions(producer, createMessageWithOptions(topic, value, options, sender), options);
    if (this.state !== 'started') this.checkStarted();
    const route = this.routes.get(topic);
    if (sender === this.sender && this.isUnmatched(route)) return this.publishUnmatched(producer, route, value);
    return this.send(
      producer,
      route,
      createMessage(topic, value, timestamp(), NO_HEADERS, false, undefined, sender),
      'shared',
    );
  }

  /** `publishValue` for a producer that has a sink. */
  appendValue(producer: ProducerState, topic: string, value: unknown, options: PublishOptions | undefined): boolean {
    const message =
      options === undefined
        ? createMessage(topic, value, timestamp(), NO_HEADERS, false, undefined, this.sender)
        : createMessageWithOptions(topic, value, options, this.sender);
    this.checkStarted();
    return this.send(producer, this.routes.get(topic), message, 'local');
  }

  /**
   * Forwards, retains, counts and delivers `message`, for every producer. Returns false when `producer` should wait. If
   * it throws, no subscription has received the message.
   */
  send(
    producer: ProducerState,
    route: Route,
    message: Message,
    scope: DeliveryScope,
    serializer?: SerializerName,
  ): boolean {
    if (this.tracer === undefined || scope === 'received')
      return this.routeMessage(producer, route, message, scope, serializer);
    return sendTraced(this, this.tracer, producer, route, message, scope, serializer);
  }

  /** `send` without tracing. */
  routeMessage(
    producer: ProducerState,
    route: Route,
    message: Message,
    scope: DeliveryScope,
    serializer: SerializerName | undefined,
  ): boolean {
    const { targets } = route;
    let hasCapacity = true;
    if (route.policy !== undefined) hasCapacity = this.forwardAndRetain(producer, route, message, scope, serializer);
    else {
      hasCapacity = this.forward(producer, message, scope, serializer);
      if (producer.keepsLastValues) this.keepLastValue(route, message, scope);
    }
    if (!hasCapacity) producer.isComponentCongested = true;
    producer.published++;
    if (scope === 'received') this.counters.received++;
    else this.counters.published++;
    const consumers = scope === 'received' ? this.excludeLocalConsumers(targets) : targets;
    if (consumers.length === 0) this.counters.unmatched++;
    if (this.dispatcher.dispatch(producer, consumers, message) && hasCapacity) return true;
    producer.backpressured++;
    return false;
  }

  /**
   * Retains and delivers a message from another node. Throws only for a malformed address. Returns false for
   * backpressure.
   */
  receive(message: Message): boolean {
    return !this.admitArrival() || this.send(this.networkProducer, this.routes.get(message.topic), message, 'received');
  }

  private publishWithOptions(
    producer: ProducerState,
    message: Message,
    { local, serializer }: PublishOptions,
  ): boolean {
    this.checkStarted();
    return this.send(producer, this.routes.get(message.topic), message, local ? 'local' : 'shared', serializer);
  }

  /** Fast path for a route with no subscribers: allocates no `Message`, and reads the clock only if `value` is retained. */
  private publishUnmatched(producer: ProducerState, route: Route, value: unknown): true {
    const { lastValues } = this.retention;
    if (lastValues !== undefined && route.slot !== NO_LAST_VALUE) {
      route.slot = lastValues.retainValue(route.slot, route.topic, value, timestamp(), undefined);
    }
    producer.published++;
    this.counters.published++;
    this.counters.unmatched++;
    return true;
  }

  /** While nested messages are queued, the dispatcher decides whether any producer should wait. */
  private isUnmatched({ targets, policy }: Route): boolean {
    return (
      targets.length === 0 &&
      policy === undefined &&
      this.forwarder === undefined &&
      !this.dispatcher.isBusy &&
      this.tracer === undefined
    );
  }

  /** Passes `message` to the producer's stream or to other nodes. Either can reject it. */
  private forward(
    producer: ProducerState,
    message: Message,
    scope: DeliveryScope,
    serializer: SerializerName | undefined,
  ): boolean {
    if (producer.sink !== undefined) return producer.sink.append(message);
    if (this.forwarder === undefined || scope !== 'shared') return true;
    producer.usesTransport = true;
    return this.forwarder.forward(message, serializer);
  }

  /** For a declared topic. Every step that can reject the message precedes every step that acts on it. */
  private forwardAndRetain(
    producer: ProducerState,
    route: Route,
    message: Message,
    scope: DeliveryScope,
    serializer: SerializerName | undefined,
  ): boolean {
    const { forwarder, retention } = this;
    const policy = route.policy as Policy;
    try {
      const snapshot = retention.createEntry(policy, message, scope === 'local' && forwarder !== undefined);
      if (snapshot && forwarder !== undefined && scope !== 'local') {
        const meta = retention.getUnsharedMeta(policy, message.topic);
        if (meta) forwarder.forwardInheritedMeta(meta);
      }
      const hasCapacity = this.forward(producer, message, scope, serializer);
      if (!snapshot) return hasCapacity;
      if (policy.persistent) producer.usesStore = true;
      const declared = retention.append(policy, message.topic, snapshot, scope === 'local');
      route.policy = declared;
      return hasCapacity && declared.hasCapacity;
    } catch (error) {
      if (scope !== 'received') throw error;
      // There is no way to notify the remote publisher, so the message is still delivered.
      retention.countMissed(error, message);
      return true;
    }
  }

  /** Delivers another node's declaration to meta subscriptions. It declares nothing here. */
  receiveMeta(message: Message): void {
    if (!this.admitArrival()) return;
    this.dispatcher.dispatch(
      this.networkProducer,
      this.excludeLocalConsumers(this.metaSubscriptions.match(message.topic)),
      message,
    );
  }

  /** Delivers to one subscription, and retains nothing: for a value or meta that another node replays. */
  deliverToConsumer(consumer: Consumer, message: Message): void {
    if (this.admitArrival()) this.dispatcher.dispatch(this.networkProducer, [consumer], message);
  }

  publishMeta(topic: string, meta: Meta, local: boolean): boolean {
    this.checkStarted();
    const targets = this.metaSubscriptions.match(topic);
    const declaration = this.retention.prepareDeclaration(topic, meta);
    const message = createMessage(topic, declaration.meta, timestamp(), NO_HEADERS, false, undefined, this.sender);
    const hasCapacity = local || this.forwarder === undefined || this.forwarder.forwardMeta(message);
    declaration.apply(message.timestamp, local);
    this.routes.invalidate(topic);
    return (
      this.dispatcher.dispatch(this.producer, targets, message) &&
      hasCapacity &&
      (this.retention.store?.hasCapacity ?? true)
    );
  }

  private getTable({ kind }: Consumer): SubscriptionTable {
    return kind === 'values' ? this.subscriptions : this.metaSubscriptions;
  }

  private excludeLocalConsumers(targets: readonly Consumer[]): readonly Consumer[] {
    return this.localConsumerCount === 0 ? targets : targets.filter((consumer) => !consumer.settings.local);
  }

  private keepLastValue(route: Route, message: Message, scope: DeliveryScope): void {
    const { forwarder } = this;
    const { lastValues } = this.retention;
    if (lastValues === undefined || route.slot === NO_LAST_VALUE) return;
    const local = forwarder !== undefined && scope === 'local';
    const encoded = local ? undefined : forwarder?.encodedValue;
    route.slot = lastValues.retainMessage(route.slot, route.topic, message, local, encoded);
  }
}
