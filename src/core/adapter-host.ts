// The one internal interface between a router and its adapters, for what the public API does not provide.

import type { Syntax } from '../address/syntax.js';
import { JsonFieldReader } from '../codec/json-fields.js';
import type { JsonValue } from '../codec/json-value.js';
import { ArgumentError } from '../common/errors.js';
import type { Engine } from '../engine/engine.js';
import { registerConsumer } from './api/subscribe.js';
import type { AppendSink, AppendTarget } from './append-sink.js';
import { ProducerState } from './backpressure/producer-state.js';
import { getCore, type RouterCore } from './core.js';
import { type DeadlineOptions, flushProducer } from './lifecycle/flush.js';
import type { Adapter } from './lifecycle/lifecycle.js';
import { checkJson, publishJson } from './pipeline/json-publish.js';
import { TopicPublisher } from './pipeline/topic-publisher.js';
import type { Report } from './reporter.js';
import type { RetainedCursor } from './retention/retained-cursor.js';
import type { GroupFailure } from './stream-threads.js';
import type { Consumer, ConsumerSpec } from './subscriptions/consumer.js';
import { parseSubscribeOptions } from './subscriptions/options.js';
import type { RouterTracer } from './tracer.js';

export { CapacityGate } from './backpressure/capacity-gate.js';
export { completesWithin } from './lifecycle/lifecycle.js';
export { toFailure } from './requests/errors.js';
export { copyValue } from './retention/value-copy.js';
export { Consumer, type ConsumerSpec } from './subscriptions/consumer.js';
export { HandlerConsumer } from './subscriptions/handler-consumer.js';
export { Subscription } from './subscriptions/subscription.js';
export type { Adapter, AppendTarget, RetainedCursor, TopicPublisher };

/** `canWait` is false for a source that cannot be paused. Both default to true. */
export type AdapterProducerOptions = Partial<Pick<ProducerState, 'canWait' | 'keepsLastValues'>>;

export interface AdapterSubscribeOptions {
  /** As in `router.subscribe`. */
  replay?: boolean;
  /** Replays only what other nodes retain, for a consumer that reads this node's values from a `RetainedCursor`. */
  skipsLocalReplay?: boolean;
}

/** A producer with the features that only built-in adapters need. */
export class AdapterProducer {
  constructor(
    private readonly core: RouterCore,
    private readonly state: ProducerState,
    /** The state that `stats().producers` lists. It differs from `state` in a fork. */
    private readonly listedState = state,
  ) {}

  publish(topic: string, value: unknown): boolean {
    const { core, state, listedState } = this;
    const { bus } = core;
    const hasCapacity =
      state.sink === undefined
        ? bus.publishValue(state, topic, value, undefined, bus.sender)
        : bus.appendValue(state, topic, value, undefined);
    if (listedState !== state) {
      listedState.published++;
      if (!hasCapacity) listedState.backpressured++;
    }
    return hasCapacity;
  }

  /** Publishes `source.value`, with its text for streams, threads and WebSocket clients. A fork does not support it. */
  publishJson(topic: string, source: JsonValue, timestampMicros: number): boolean {
    return publishJson(this.core.bus, this.state, topic, source, timestampMicros);
  }

  /** `forward` also sends the messages to other nodes. Throws if `topic` is malformed or exceeds a limit. */
  createTopicPublisher(topic: string, { forward = false } = {}): TopicPublisher {
    return new TopicPublisher(this.core.bus, this.state, this.core.bus.routes.resolve(topic), forward);
  }

  /** As `createTopicPublisher`, but for a single message: it reads the route cache, and must not be kept. */
  getTransientPublisher(topic: string, forward: boolean): TopicPublisher {
    return new TopicPublisher(this.core.bus, this.state, this.core.bus.routes.get(topic), forward);
  }

  /** The number of messages that the router has accepted. */
  get publishedCount(): number {
    return this.state.published;
  }

  /** Creates a producer with its own backpressure, whose `publish` calls count as this one's. It needs no `close`. */
  fork(options?: AdapterProducerOptions): AdapterProducer {
    const { name, sink, keepsLastValues } = this.state;
    const state = Object.assign(new ProducerState(name), { sink, keepsLastValues }, options);
    return new AdapterProducer(this.core, state, this.listedState);
  }

  flush(options?: DeadlineOptions): Promise<void> {
    return flushProducer(this.core.bus, this.core.lifecycle, this.state, options);
  }

  close(): void {
    this.core.bus.removeProducer(this.state);
  }
}

export interface AdapterHost {
  readonly engine: Engine;
  readonly addressLimits: Syntax;
  readonly hasTransport: boolean;
  /** Passes an error to `onError`. Never throws. */
  readonly report: Report;
  /** Called for each error that the router reports. They must not throw. */
  readonly errorObservers: Set<Report>;
  /** The attached adapters. */
  readonly adapters: ReadonlySet<Adapter>;
  /** Lists `adapter` in `stats().doors` and makes `router.close()` close it. Returns the function that detaches it. */
  attach<Stats extends object>(adapter: Adapter<Stats>): () => void;
  createProducer(name: string, options?: AdapterProducerOptions & { stream?: AppendTarget }): AdapterProducer;
  /** Throws if `topic` is malformed or exceeds a limit. */
  checkTopic(topic: string): void;
  /** Throws unless `stream` is `undefined` or a stream of this router. */
  checkStream(stream: AppendTarget | undefined): void;
  /** Returns the latest failure of a group of an open stream, as of that stream's entry in `stats()`. */
  getGroupFailure(stream: string, group: string): GroupFailure | undefined;
  /** Returns a function that throws if a producer for `stream` would reject `source` on `topic`, whatever its capacity. */
  createJsonChecker(stream: AppendTarget | undefined): (topic: string, source: JsonValue) => void;
  /** Returns a reader that decodes `topicField`, and as much of each value as a producer for `stream` always needs. */
  createJsonReader(stream: AppendTarget | undefined, topicField: string | undefined): JsonFieldReader;
  /** Waits until the messages appended to `stream` so far are durable, and not for subscribers. It has no timeout. */
  waitUntilDurable(stream: AppendTarget): Promise<unknown> | undefined;
  /** Subscribes the consumer that `createConsumer` returns. Throws if `pattern` is invalid or the router is closing. */
  subscribe<Result extends Consumer>(
    pattern: string,
    options: AdapterSubscribeOptions,
    createConsumer: (spec: ConsumerSpec) => Result,
  ): Result;
  /** Opens a cursor over the last values of the topics that match any of `patterns`. */
  openRetainedCursor(patterns: readonly string[]): RetainedCursor;
  getTracer(): RouterTracer | undefined;
  /** Throws if the router has a tracer, or has subscriptions or handlers, which `tracer` could no longer wrap. */
  setTracer(tracer: RouterTracer): void;
}

const hosts = new WeakMap<RouterCore, AdapterHost>();

/** Returns the same host for every call with one `router`. Throws if `router` is not a router. */
export function getAdapterHost(router: object): AdapterHost {
  return hosts.getOrInsertComputed(getCore(router), createAdapterHost);
}

function createAdapterHost(core: RouterCore): AdapterHost {
  const { engine, settings, report, bus, lifecycle } = core;
  return {
    engine,
    addressLimits: settings.limits,
    hasTransport: bus.forwarder !== undefined,
    report,
    errorObservers: settings.errorObservers,
    adapters: lifecycle.adapters,
    attach: (adapter) => lifecycle.attach(adapter),
    createProducer: (name, { stream, ...options } = {}) =>
      new AdapterProducer(core, Object.assign(bus.addProducer(name, stream), options)),
    checkTopic: (topic) => void bus.routes.resolve(topic),
    checkStream: (stream) => void bus.getSink(stream),
    getGroupFailure: (stream, group) =>
      core.factories.findOpenStreams(core)?.findStream(stream)?.getGroupFailure(group),
    createJsonChecker(stream) {
      const sink = bus.getSink(stream);
      return (topic, source) => checkJson(bus, sink, topic, source);
    },
    createJsonReader: (stream, topicField) =>
      new JsonFieldReader(engine.json, bus.getSink(stream)?.keyFields?.concat(topicField ?? [])),
    waitUntilDurable: (stream) => (bus.getSink(stream) as AppendSink).flush(),
    subscribe(pattern, { replay, skipsLocalReplay }, createConsumer) {
      const settings = parseSubscribeOptions('subscribe', { replay }, ['replay']);
      const consumer = createConsumer({ host: bus, kind: 'values', pattern, settings });
      registerConsumer(core, consumer, skipsLocalReplay);
      return consumer;
    },
    openRetainedCursor: (patterns) => bus.retention.openCursor(patterns),
    getTracer: () => bus.tracer,
    setTracer(tracer) {
      if (bus.tracer) throw new ArgumentError('instrumentRouter was already called on this router');
      const memberCount = core.factories.findOpenStreams(core)?.consumers.length ?? 0;
      const count = bus.subscriptions.size + core.requests.stats().handlers + memberCount;
      if (count > 0) {
        throw new ArgumentError(
          `Call instrumentRouter before subscribe and handle: router has ${count} subscriptions or handlers that would not be traced`,
        );
      }
      bus.tracer = tracer;
    },
  };
}
