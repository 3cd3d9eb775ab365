import { noop } from '../common/deferred.js';
import { checkKeys, checkOptional, checkSignal } from '../common/validation.js';
import type { MessageOf, Untyped, ValueOf } from '../core/api/topic-types.js';
import type { ProducerState } from '../core/backpressure/producer-state.js';
import { type DeadlineOptions, flushProducer } from '../core/lifecycle/flush.js';
import type { PublishOptions } from '../core/message.js';
import type { BatchOptions } from '../core/subscriptions/batch-options.js';
import { resetGroup } from './group/document.js';
import type { StreamSize } from './info.js';
import type { OpenStream } from './open-stream.js';
import { checkIdentifier } from './options.js';
import { readMessages } from './reader.js';
import { RecordDecoder, type StreamMessageFields } from './record-decoder.js';
import { checkStartPosition, resolveStart, type StartPosition } from './start-position.js';
import { subscribeToStream } from './subscribe.js';
import type { StreamHandlerOptions, StreamSubscribeOptions, StreamWorkerOptions } from './subscribe-options.js';
import type { StreamIterator, StreamSubscription } from './subscription.js';

/** What a consumer of `Pattern` receives. */
export type StreamMessageOf<Topics, Pattern extends string> = MessageOf<Topics, Pattern> & StreamMessageFields;

export type StreamHandler<Received> = (received: Received, subscription: StreamSubscription) => unknown;

export type StreamPublishOptions = Pick<PublishOptions, 'timestamp' | 'headers' | 'type'>;

export interface StreamReadOptions {
  /** Default `'start'`. */
  from?: StartPosition;
  /** Waits for new messages instead of ending at the current end. */
  follow?: boolean;
  /** Ends the iteration. */
  signal?: AbortSignal;
}

export interface StreamInfo extends StreamSize {
  /** A property name; `true` for a function; `null` for the topic. */
  key: string | true | null;
  partitions: number;
  maxBytes: number;
  maxAge: number;
  overflow: 'error' | 'drop-oldest';
}

/** A durable, partitioned log of messages, with consumer groups. `Topics` types it as it does a router. */
export class Stream<Topics = Untyped> {
  readonly name: string;
  readonly #stream: OpenStream;
  readonly #producer: ProducerState;

  constructor(stream: OpenStream) {
    const { bus } = stream.core;
    this.name = stream.context.name;
    this.#stream = stream;
    bus.sinks.set(this, stream);
    this.#producer = bus.addProducer(`stream:${this.name}`, this);
    stream.signal.addEventListener('abort', () => bus.removeProducer(this.#producer));
  }

  /**
   * Appends a message, and delivers it to this node's ordinary subscribers. Returns false when the caller should
   * `await flush()`. If it throws, as it does while the stream is full, nobody got the message.
   */
  publish<Topic extends string>(topic: Topic, value: ValueOf<Topics, Topic>, options?: StreamPublishOptions): boolean {
    return this.#stream.core.bus.appendValue(this.#producer, topic, value, options);
  }

  /** Resolves when the messages appended so far are durable. The default timeout is 30 s. */
  flush(options?: DeadlineOptions): Promise<void> {
    const { bus, lifecycle } = this.#stream.core;
    return flushProducer(bus, lifecycle, this.#producer, options);
  }

  /** Joins a group, and calls `handler` with arrays of messages. A call that resolves acknowledges them. */
  subscribe<Pattern extends string>(
    pattern: Pattern,
    handler: StreamHandler<StreamMessageOf<Topics, Pattern>[]>,
    options: StreamHandlerOptions & { batch: BatchOptions },
  ): StreamSubscription;
  /** Joins a group, and calls `handler` with each message. A call that resolves acknowledges it. */
  subscribe<Pattern extends string>(
    pattern: Pattern,
    handler: StreamHandler<StreamMessageOf<Topics, Pattern>>,
    options: StreamHandlerOptions & { batch?: undefined },
  ): StreamSubscription;
  /** Joins a group, and calls the default export of the module `worker` in worker threads. */
  subscribe(pattern: string, options: StreamWorkerOptions): StreamSubscription;
  /** Joins a group, and yields arrays of messages to `for await`. */
  subscribe<Pattern extends string>(
    pattern: Pattern,
    options: StreamSubscribeOptions & { batch: BatchOptions },
  ): StreamIterator<StreamMessageOf<Topics, Pattern>[]>;
  /** Joins a group, and yields each message to `for await`. */
  subscribe<Pattern extends string>(
    pattern: Pattern,
    options: StreamSubscribeOptions & { batch?: undefined },
  ): StreamIterator<StreamMessageOf<Topics, Pattern>>;
  subscribe(pattern: string, handler: unknown, options?: unknown): StreamSubscription {
    return subscribeToStream(this.#stream, pattern, handler, options);
  }

  /** Yields the stored messages that match, outside any group. It acknowledges nothing. */
  read<Pattern extends string = '*'>(
    pattern = '*' as Pattern,
    options: StreamReadOptions = {},
  ): AsyncGenerator<StreamMessageOf<Topics, Pattern>, undefined> {
    const context = this.#getContext();
    checkKeys('stream.read', options, ['from', 'follow', 'signal']);
    const { from, follow = false, signal } = options;
    checkOptional('follow', follow, 'boolean');
    checkSignal(signal);
    const decoder = new RecordDecoder(context, pattern);
    const start = resolveStart(context, checkStartPosition(context, from));
    // The first `next()` carries any rejection.
    start.catch(noop);
    const plan = { decoder, start, follow, signal, streamSignal: this.#stream.signal };
    return readMessages(context, plan) as AsyncGenerator<StreamMessageOf<Topics, Pattern>, undefined>;
  }

  /** Reads the stream's settings, its size and the progress of each group. */
  async getInfo(): Promise<StreamInfo> {
    const { partitionCount: partitions, maxBytes } = this.#getContext().log.config;
    return { ...this.#stream.metadata, partitions, maxBytes, ...(await this.#stream.measure()) };
  }

  /** Moves a group to `from` (by default `'start'`), also while its members run. */
  async resetGroup(group: string, options: { from?: StartPosition } = {}): Promise<void> {
    const context = this.#getContext();
    checkIdentifier('group', group);
    checkKeys('resetGroup', options, ['from']);
    const start = await resolveStart(context, checkStartPosition(context, options.from));
    await resetGroup(context.log, this.name, group, start);
    this.#notifyMembers(group);
  }

  /** Deletes a group, which ends its members with an error. Returns whether it existed. */
  async deleteGroup(group: string): Promise<boolean> {
    const existed = await this.#getContext().log.deleteDocument(checkIdentifier('group', group));
    this.#notifyMembers(group);
    return existed;
  }

  #getContext(): OpenStream['context'] {
    this.#stream.checkOpen();
    return this.#stream.context;
  }

  /** Members in other routers see the change at their next heartbeat. */
  #notifyMembers(group: string): void {
    for (const { settings, member } of this.#stream.consumers) if (settings.group === group) member?.onProgress();
  }
}
