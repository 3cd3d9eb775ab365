// Chooses the executor of a subscription to a stream. Each kind of consumer has one branch in `subscribeToStream`.

import { ArgumentError } from '../common/errors.js';
import { createArgumentError } from '../common/validation.js';
import type { AppendTarget } from '../core/append-sink.js';
import type { HandlerInfo } from '../core/tracer.js';
import { hasWorkerOption } from '../core/worker-options.js';
import { GroupConsumer } from './group/consumer.js';
import type { Executor } from './group/executor.js';
import { createBatchExecutor, createMessageExecutor } from './group/handler-executor.js';
import { IteratorExecutor } from './group/iterator-executor.js';
import type { MemberSettings } from './group/member.js';
import type { OpenStream } from './open-stream.js';
import {
  HANDLER_KEYS,
  ITERATOR_KEYS,
  parseSubscribeOptions,
  type StreamHandlerOptions,
  type StreamWorkerOptions,
  WORKER_KEYS,
} from './subscribe-options.js';
import { StreamIterator, StreamSubscription } from './subscription.js';

function resolveDeadLetter(
  stream: OpenStream,
  deadLetter: AppendTarget | undefined,
): MemberSettings['appendDeadLetter'] {
  if (deadLetter === undefined) return undefined;
  const target = stream.core.bus.sinks.get(deadLetter) as OpenStream | undefined;
  if (target === undefined) {
    throw createArgumentError('deadLetter', "a stream from this router's openStream()", deadLetter);
  }
  if (target === stream) throw new ArgumentError(`deadLetter must be another stream than '${stream.context.name}'`);
  // The source partition keeps each key in order, and unlike the target's key it cannot fail on a malformed message.
  return (message) => target.appendToPartition(message.partition % target.context.log.config.partitionCount, message);
}

function createConsumer(
  stream: OpenStream,
  pattern: string,
  options: StreamHandlerOptions,
  keys: string[],
): GroupConsumer {
  const settings = parseSubscribeOptions(stream.context, options, keys);
  const appendDeadLetter = resolveDeadLetter(stream, options.deadLetter);
  return new GroupConsumer(stream, { ...settings, pattern, appendDeadLetter });
}

/** Starts `consumer`, and until it ends adds its counters to those of its name. */
function startConsumer(
  stream: OpenStream,
  consumer: GroupConsumer,
  executor: Executor,
  signal: AbortSignal | undefined,
): void {
  consumer.start(executor, signal);
  const { name } = consumer.settings;
  if (name === undefined) return;
  const { namedSubscriptions } = stream.core.bus;
  const counters = Object.assign(new StreamSubscription(consumer), { dropped: 0 });
  namedSubscriptions.add(name, counters);
  void consumer.ended.promise.then(() => namedSubscriptions.remove(name, counters));
}

function getHandlerInfo(stream: OpenStream, { settings }: GroupConsumer): HandlerInfo {
  return { pattern: settings.pattern, name: settings.name, stream: stream.name, group: settings.group };
}

function subscribeHandler(
  stream: OpenStream,
  pattern: string,
  handler: (received: unknown, subscription: StreamSubscription) => unknown,
  options: StreamHandlerOptions,
): StreamSubscription {
  const consumer = createConsumer(stream, pattern, options, HANDLER_KEYS);
  const subscription = new StreamSubscription(consumer);
  const createExecutor = consumer.settings.batch ? createBatchExecutor : createMessageExecutor;
  const tracedHandler =
    stream.core.bus.tracer?.wrapMessageHandler(handler, getHandlerInfo(stream, consumer)) ?? handler;
  const executor = createExecutor(consumer.decoder, (received: unknown) => tracedHandler(received, subscription));
  startConsumer(stream, consumer, executor, options.signal);
  return subscription;
}

function subscribeIterator(stream: OpenStream, pattern: string, options: StreamHandlerOptions): StreamSubscription {
  const consumer = createConsumer(stream, pattern, options, ITERATOR_KEYS);
  const host = { decoder: consumer.decoder, writers: stream.routerWriters, wake: () => consumer.wake() };
  const executor = new IteratorExecutor(host, consumer.settings.batch !== undefined);
  startConsumer(stream, consumer, executor, options.signal);
  return new StreamIterator(consumer, executor);
}

function subscribeWorker(stream: OpenStream, pattern: string, options: StreamWorkerOptions): StreamSubscription {
  const { core } = stream;
  const consumer = createConsumer(stream, pattern, options, WORKER_KEYS);
  const threads = core.factories.createStreamExecutor(
    core,
    getHandlerInfo(stream, consumer),
    options,
    consumer.settings.batch !== undefined,
  );
  const executor: Executor = {
    hasCapacity: true,
    ready: threads.ready,
    concurrency: threads.concurrency,
    run: (delivery) => threads.run(delivery, (sink) => delivery.scope.add((sink as OpenStream).writer)),
    close: () => threads.close(),
  };
  startConsumer(stream, consumer, executor, options.signal);
  return new StreamSubscription(consumer);
}

export function subscribeToStream(
  stream: OpenStream,
  pattern: string,
  second: unknown,
  third: unknown,
): StreamSubscription {
  stream.core.lifecycle.checkOpen();
  stream.checkOpen();
  if (typeof second === 'function') {
    return subscribeHandler(stream, pattern, second as () => unknown, (third ?? {}) as StreamHandlerOptions);
  }
  if (third !== undefined) throw createArgumentError("A subscription's handler", 'a function', second);
  if (hasWorkerOption(second)) return subscribeWorker(stream, pattern, second as StreamWorkerOptions);
  return subscribeIterator(stream, pattern, (second ?? {}) as StreamHandlerOptions);
}
