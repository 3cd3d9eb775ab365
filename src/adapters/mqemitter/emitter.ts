import { type AsyncContext, captureContext } from '../../common/async-context.js';
import { Deque } from '../../common/deque.js';
import { ClosedError, LimitError } from '../../common/errors.js';
import { checkName, createArgumentError } from '../../common/validation.js';
import type { QueueLimits } from '../../core/queue-limits.js';
import { SizeEstimator } from '../../core/size-estimator.js';
import { defaultEngine } from '../../engine/load.js';
import { ListenerTable } from './listener-table.js';
import { type MQEmitterOptions, parseOptions } from './options.js';

// biome-ignore lint/suspicious/noExplicitAny: mqemitter's own type, which its callers compile against.
export type Message = Record<string, any> & { topic: string };
export type Listener = (this: MQEmitter, message: Message, done: () => void) => void;
export type EmitCallback = (this: MQEmitter, error?: Error) => void;

interface QueuedMessage {
  message: Message;
  topic: string;
  callback: EmitCallback | undefined;
  size: number;
  context: AsyncContext;
}

/** A queue entry and its async context. */
const ENTRY_BYTES = 128;

const adapters = new WeakMap<Listener, Listener>();

/** mqemitter gives a listener with one parameter `done` in place of the message. */
function adaptListener(listener: Listener): Listener {
  if (typeof listener !== 'function') throw createArgumentError('A listener', 'a function', listener);
  if (listener.length !== 1) return listener;
  const adapter: Listener =
    adapters.get(listener) ??
    function (_message, done) {
      Reflect.apply(listener, this, [done]);
    };
  adapters.set(listener, adapter);
  return adapter;
}

function rethrow(errors: unknown[]): never {
  throw errors.length === 1 ? errors[0] : new AggregateError(errors, 'Several listeners or callbacks threw');
}

export class MQEmitter {
  concurrency: number;
  /** The number of messages in flight. */
  current = 0;
  closed = false;
  /** The number of messages that were rejected because the emitter was closed or its queue was full. */
  refused = 0;
  readonly #listeners: ListenerTable<Listener>;
  readonly #queue = new Deque<QueuedMessage>();
  readonly #queueLimits: QueueLimits;
  readonly #estimator = new SizeEstimator();
  #queuedBytes = 0;
  #isDraining = false;

  constructor(options?: MQEmitterOptions) {
    const { concurrency, queueLimits, syntax } = parseOptions(options ?? {});
    this.concurrency = concurrency;
    this.#queueLimits = queueLimits;
    this.#listeners = new ListenerTable(defaultEngine, syntax);
  }

  /** The name that mqemitter's type declarations give to `concurrency`. */
  get concurrent(): number {
    return this.concurrency;
  }

  set concurrent(concurrency: number) {
    this.concurrency = concurrency;
  }

  /** The number of messages that are queued because of `concurrency`. */
  get length(): number {
    return this.#queue.length;
  }

  on(topic: string, listener: Listener, done?: () => void): this {
    checkName('topic', topic);
    this.#listeners.add(topic, adaptListener(listener));
    if (done) setImmediate(done);
    return this;
  }

  /** Takes effect in a later iteration of the event loop, just before `done`. */
  removeListener(topic: string, listener: Listener, done?: () => void): this {
    checkName('topic', topic);
    const adapted = adaptListener(listener);
    setImmediate(() => {
      this.#listeners.remove(topic, adapted);
      if (done) done();
    });
    return this;
  }

  removeAllListeners(topic: string, done?: () => void): this {
    checkName('topic', topic);
    this.#listeners.removeAll(topic);
    if (done) setImmediate(done);
    return this;
  }

  /** `callback` runs when every listener has called `done`, or with an error if `message` is rejected. */
  emit(message: Message, callback?: EmitCallback): this {
    if (!message) throw createArgumentError('A message', 'an object with a topic', message);
    if (this.closed) {
      this.refused++;
      if (callback) callback.call(this, new ClosedError('mqemitter'));
      return this;
    }
    const { topic } = message;
    // Match before queuing too, so that an invalid topic throws here and not in another message's `done`.
    const listeners = this.#listeners.match(topic);
    if (this.#queue.length === 0 && this.#hasCapacity()) this.#deliver(listeners, message, callback);
    else this.#enqueue(message, topic, callback);
    return this;
  }

  /** Rejects new messages. Accepted messages are still delivered. */
  close(done?: () => void): this {
    this.closed = true;
    if (done) setImmediate(done);
    return this;
  }

  #hasCapacity(): boolean {
    return !(this.concurrency > 0 && this.current >= this.concurrency);
  }

  #enqueue(message: Message, topic: string, callback: EmitCallback | undefined): void {
    const { length } = this.#queue;
    const size = ENTRY_BYTES + this.#estimator.estimateSize(message);
    if (this.#queueLimits.canAdd(length, this.#queuedBytes, size)) {
      this.#queue.push({ message, topic, callback, size, context: captureContext() });
      this.#queuedBytes += size;
      if (this.#hasCapacity()) this.#drain();
      return;
    }
    this.refused++;
    const { maxCount, maxBytes } = this.#queueLimits;
    const usage = `${length} of ${maxCount} messages and ${this.#queuedBytes} of ${maxBytes} bytes`;
    const reason = `Cannot queue a message of ${size} bytes: the queue has ${usage}`;
    const error = new LimitError(length >= maxCount ? 'maxQueued' : 'maxQueuedBytes', reason);
    if (!callback) throw error;
    callback.call(this, error);
  }

  #deliver(listeners: readonly Listener[], message: Message, callback: EmitCallback | undefined): void {
    this.current++;
    const count = listeners.length;
    let pendingCount = count || 1;
    const done = () => {
      if (--pendingCount === 0) this.#finish(callback);
    };
    if (count === 0) done();
    let errors: unknown[] | undefined;
    for (let index = 0; index < count; index++) {
      const previousPendingCount = pendingCount;
      try {
        listeners[index].call(this, message, done);
      } catch (error) {
        errors ??= [];
        errors.push(error);
        // A listener that threw would otherwise occupy a concurrency slot permanently.
        if (pendingCount === previousPendingCount) queueMicrotask(done);
      }
    }
    if (errors) rethrow(errors);
  }

  #finish(callback: EmitCallback | undefined): void {
    try {
      if (callback) callback.call(this);
    } finally {
      this.current--;
      if (this.#queue.length > 0) this.#drain();
    }
  }

  /** Iterative, so that a long queue with synchronous listeners cannot overflow the stack. */
  #drain(): void {
    if (this.#isDraining) return;
    this.#isDraining = true;
    let errors: unknown[] | undefined;
    while (this.#queue.length > 0 && this.#hasCapacity()) {
      const { message, topic, callback, size, context } = this.#queue.shift() as QueuedMessage;
      this.#queuedBytes -= size;
      if (this.#queue.length === 0) this.#estimator.reset();
      try {
        context.runInAsyncScope(this.#deliver, this, this.#listeners.match(topic), message, callback);
      } catch (error) {
        errors ??= [];
        errors.push(error);
      }
    }
    this.#isDraining = false;
    if (errors) rethrow(errors);
  }
}
