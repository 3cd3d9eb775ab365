import { checkKeys, checkOptional } from '../common/validation.js';
import type { CallArguments, CallOf, CallReply, CallRequest, PresentReply, TargetOf } from './api/call-types.js';
import { type HandlerOf, registerHandler } from './api/handle.js';
import { type OnceOptions, receiveOnce } from './api/once.js';
import { Producer, type ProducerOptions } from './api/producer.js';
import { collectStats, type RouterStats } from './api/stats.js';
import { subscribe } from './api/subscribe.js';
import { openTerminal, type Terminals } from './api/terminals.js';
import type { MessageOf, Untyped, ValueOf } from './api/topic-types.js';
import { CORE, type RouterCore } from './core.js';
import { type DeadlineOptions, flushProducer, parseTimeout } from './lifecycle/flush.js';
import { type Message, type PublishOptions, timestamp } from './message.js';
import type { Bus } from './pipeline/bus.js';
import type { Reply } from './requests/call.js';
import type { CallOptions, HandleOptions, RequestOptions } from './requests/options.js';
import type { Handle } from './requests/requests.js';
import type { Meta, TopicInfo } from './retention/meta.js';
import type { WithBatch } from './subscriptions/batch-options.js';
import type { HandlerOptions, SubscribeOptions } from './subscriptions/options.js';
import type { Handler, MessageStream, Subscription } from './subscriptions/subscription.js';
import type { Standpoint, TerminalInfo, TerminalOptions } from './terminal-registry.js';
import type { WorkerHandleOptions, WorkerOptions } from './worker-options.js';

const CLOSE_TIMEOUT_MS = 10_000;

/** A message router. `Topics` maps topics or patterns to the types of their values, and `Calls` maps targets to `{ request, reply }`. */
export class Router<Topics = Untyped, Calls = Untyped> {
  readonly name: string;
  readonly description: string;
  readonly nodeId: string;
  readonly #core: RouterCore;
  readonly #bus: Bus;

  constructor(core: RouterCore) {
    Object.defineProperty(this, CORE, { value: core });
    this.#core = core;
    this.#bus = core.bus;
    ({ name: this.name, description: this.description, nodeId: this.nodeId } = core.settings.instance);
  }

  /** Calls the matching local handlers synchronously. Returns false when the caller should `await flush()`. */
  publish<Topic extends string>(topic: Topic, value: ValueOf<Topics, Topic>, options?: PublishOptions): boolean {
    return this.#bus.publishValue(this.#bus.producer, topic, value, options, this.#bus.sender);
  }

  /** Creates a source of messages with its own backpressure and counters. */
  createProducer(options: ProducerOptions = {}): Producer<Topics> {
    return new Producer(this.#bus, this.#core.lifecycle, options);
  }

  /** Calls `handler` with arrays of up to `batch.size` matching messages. */
  subscribe<Pattern extends string>(
    pattern: Pattern,
    handler: Handler<MessageOf<Topics, Pattern>[]>,
    options: WithBatch<HandlerOptions>,
  ): Subscription;
  /**
   * Calls `handler` with each matching message. If it returns a promise, later messages are queued until that settles.
   */
  subscribe<Pattern extends string>(
    pattern: Pattern,
    handler: Handler<MessageOf<Topics, Pattern>>,
    options?: HandlerOptions,
  ): Subscription;
  /** Calls the default export of the module `worker` in worker threads, with each matching message. */
  subscribe<Pattern extends string>(pattern: Pattern, options: WorkerOptions<MessageOf<Topics, Pattern>>): Subscription;
  /** Returns an async iterator of arrays of up to `batch.size` matching messages. */
  subscribe<Pattern extends string>(
    pattern: Pattern,
    options: WithBatch<SubscribeOptions>,
  ): MessageStream<MessageOf<Topics, Pattern>[]>;
  /** Returns an async iterator of the matching messages. */
  subscribe<Pattern extends string>(
    pattern: Pattern,
    options?: SubscribeOptions,
  ): MessageStream<MessageOf<Topics, Pattern>>;
  subscribe(pattern: string, handler?: unknown, options?: unknown): Subscription {
    return subscribe(this.#core, 'values', pattern, handler, options);
  }

  /** Ends every subscription with exactly this pattern. Returns whether there were any. */
  unsubscribe(pattern: string): boolean {
    return this.#bus.subscriptions.endAll(pattern);
  }

  /** Resolves to the first message that a subscription with these options would receive. */
  once<Pattern extends string>(pattern: Pattern, options: OnceOptions = {}): Promise<MessageOf<Topics, Pattern>> {
    return receiveOnce(this.#core, pattern, options) as Promise<MessageOf<Topics, Pattern>>;
  }

  /**
   * Declares `topic`. `meta` replaces the previous meta, except that an omitted `retain` or `persistent` is unchanged.
   */
  publishMeta(topic: string, meta: Meta, options: Pick<PublishOptions, 'local'> = {}): boolean {
    checkKeys('publishMeta', options, ['local']);
    checkOptional('local', options.local, 'boolean');
    return this.#bus.publishMeta(topic, meta, !!options.local);
  }

  /** Replays the meta of each matching topic, then delivers each new declaration. */
  subscribeMeta(pattern: string, handler: Handler<Message<Meta>[]>, options: WithBatch<HandlerOptions>): Subscription;
  subscribeMeta(pattern: string, handler: Handler<Message<Meta>>, options?: HandlerOptions): Subscription;
  subscribeMeta(pattern: string, options: WithBatch<SubscribeOptions>): MessageStream<Message<Meta>[]>;
  subscribeMeta(pattern: string, options?: SubscribeOptions): MessageStream<Message<Meta>>;
  subscribeMeta(pattern: string, handler?: unknown, options?: unknown): Subscription {
    return subscribe(this.#core, 'meta', pattern, handler, options);
  }

  unsubscribeMeta(pattern: string): boolean {
    return this.#bus.metaSubscriptions.endAll(pattern);
  }

  /** The last message that this node retained on a topic. */
  read<Topic extends string>(topic: Topic): MessageOf<Topics, Topic> | undefined {
    return this.history(topic, 1)[0];
  }

  /** Up to `count` retained messages of a topic, newest first. By default, all of them. */
  history<Topic extends string>(topic: Topic, count = Infinity): MessageOf<Topics, Topic>[] {
    return this.#bus.retention.readHistory(topic, count) as MessageOf<Topics, Topic>[];
  }

  /** The meta that applies to a topic, declared for it or by a pattern. */
  readMeta(topic: string): Meta | undefined {
    return this.#bus.retention.readMeta(topic);
  }

  /** The declared topics that match, with their meta. */
  topics(pattern = '*'): TopicInfo[] {
    return Array.from(this.#bus.retention.replayMeta(pattern), ({ topic, value }) => ({ topic, meta: value as Meta }));
  }

  /** The last message of each topic that matches, declared or not. */
  retained<Pattern extends string = '*'>(pattern = '*' as Pattern): MessageOf<Topics, Pattern>[] {
    return Array.from(this.#bus.retention.replay(pattern, true)) as MessageOf<Topics, Pattern>[];
  }

  /**
   * Deletes a topic's values from memory and disk, and with `meta: true` its declaration. Returns whether any existed.
   */
  clear(topic: string, options: { meta?: boolean } = {}): boolean {
    checkKeys('clear', options, ['meta']);
    checkOptional('meta', options.meta, 'boolean');
    if (this.#bus.state === 'closed') this.#bus.checkStarted();
    const hadValues = this.#bus.retention.clear(topic, !!options.meta);
    this.#bus.routes.invalidate(topic);
    return hadValues;
  }

  /** Handles the requests, broadcasts and jobs for `target`: an exact name, or a terminal address. */
  handle<Value = unknown, Target extends TargetOf<Calls> = TargetOf<Calls>>(
    target: Target,
    handler: HandlerOf<Calls, Target, Value>,
    options?: HandleOptions,
  ): Handle;
  /** Handles them in worker threads, with the default export of the module `worker`. */
  handle<Value = unknown, Target extends TargetOf<Calls> = TargetOf<Calls>>(
    target: Target,
    options: WorkerHandleOptions<CallRequest<CallOf<Calls, Target>, Value>>,
  ): Handle;
  handle(target: string, handler: unknown, options?: unknown): Handle {
    return registerHandler(this.#core, target, handler, options);
  }

  /** Calls one handler. A plain target waits for one until the timeout; an unmatched terminal fails immediately. */
  request<Result = unknown, Target extends TargetOf<Calls> = TargetOf<Calls>>(
    target: Target,
    value: CallRequest<CallOf<Calls, Target>>,
    options: RequestOptions & { details: true },
  ): Promise<Reply<CallReply<CallOf<Calls, Target>, Result>>>;
  request<Result = unknown, Target extends TargetOf<Calls> = TargetOf<Calls>>(
    target: Target,
    ...args: CallArguments<CallOf<Calls, Target>, RequestOptions>
  ): Promise<CallReply<CallOf<Calls, Target>, Result>>;
  request(target: string, value?: unknown, options?: RequestOptions): Promise<unknown> {
    return this.#core.requests.call('request', target, value, options);
  }

  /** Calls every node that handles `target`, and resolves to the first reply that is not null or undefined. */
  broadcast<Result = unknown, Target extends TargetOf<Calls> = TargetOf<Calls>>(
    target: Target,
    value: CallRequest<CallOf<Calls, Target>>,
    options: CallOptions & { details: true },
  ): Promise<Reply<PresentReply<CallOf<Calls, Target>, Result>>>;
  broadcast<Result = unknown, Target extends TargetOf<Calls> = TargetOf<Calls>>(
    target: Target,
    ...args: CallArguments<CallOf<Calls, Target>, CallOptions>
  ): Promise<PresentReply<CallOf<Calls, Target>, Result>>;
  broadcast(target: string, value?: unknown, options?: CallOptions): Promise<unknown> {
    return this.#core.requests.call('broadcast', target, value, options);
  }

  /** Calls every node that handles `target`, and yields each reply or error until the timeout. */
  gather<Result = unknown, Target extends TargetOf<Calls> = TargetOf<Calls>>(
    target: Target,
    ...args: CallArguments<CallOf<Calls, Target>, CallOptions>
  ): AsyncIterable<Reply<PresentReply<CallOf<Calls, Target>, Result>>>;
  gather(target: string, value?: unknown, options?: CallOptions): AsyncIterable<Reply> {
    return this.#core.requests.gather(target, value, options);
  }

  /** Queues a job for one handler, and resolves once it is queued. */
  send<Target extends TargetOf<Calls>>(
    target: Target,
    ...args: CallArguments<CallOf<Calls, Target>, CallOptions>
  ): Promise<void>;
  send(target: string, value?: unknown, options?: CallOptions): Promise<void> {
    return this.#core.requests.call('send', target, value, options) as Promise<void>;
  }

  /** Returns the current time in Unix microseconds, the unit of `message.timestamp`. */
  timestamp(): number {
    return timestamp();
  }

  /** Registers a named endpoint. It replaces one of the same name and standpoint. */
  terminal<Kind extends Standpoint, Address extends string>(
    options: TerminalOptions<Kind, Address>,
  ): Terminals<Topics, Address, Calls>[Kind] {
    return openTerminal(this.#core, options) as Terminals<Topics, Address, Calls>[Kind];
  }

  /** Returns the registered terminals, sorted by name. */
  terminals(): TerminalInfo[] {
    return this.#core.terminals.list();
  }

  get started(): boolean {
    return this.#bus.state === 'started';
  }

  /** Resumes deliveries. A new router is started already. */
  start(): void {
    this.#core.lifecycle.checkOpen();
    this.#bus.state = 'started';
    for (const component of this.#core.lifecycle.components) component.resume?.();
  }

  /** Until `start()`, sending throws, and what arrives is dropped and counted. Subscriptions and terminals stay. */
  stop(): void {
    if (this.started) this.#bus.state = 'stopped';
  }

  stats(): RouterStats {
    return collectStats(this.#core);
  }

  /**
   * Waits until earlier messages are confirmed by the broker, handled by threads and written to disk, and until the
   * queues that made `publish` return false have capacity. The default timeout is 30 s.
   */
  flush(options?: DeadlineOptions): Promise<void> {
    return flushProducer(this.#bus, this.#core.lifecycle, this.#bus.producer, options);
  }

  /** Stops adapters and producers, drains subscriptions, then flushes broker and disk. The default timeout is 10 s. */
  close(options: DeadlineOptions = {}): Promise<void> {
    // Not an async method, which would wrap the promise that detects a handler's `await`.
    try {
      return this.#core.lifecycle.close(parseTimeout('close', options, CLOSE_TIMEOUT_MS));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
