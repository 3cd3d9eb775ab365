import { addAbortCallback } from '../../common/abort.js';
import { createArgumentError } from '../../common/validation.js';
import type { RouterCore } from '../core.js';
import type { Consumer, ConsumerKind, ConsumerSpec } from '../subscriptions/consumer.js';
import { HandlerConsumer } from '../subscriptions/handler-consumer.js';
import { IteratorConsumer } from '../subscriptions/iterator-consumer.js';
import { HANDLER_KEYS, ITERATOR_KEYS, parseSubscribeOptions } from '../subscriptions/options.js';
import type { Handler, Subscription } from '../subscriptions/subscription.js';
import { hasWorkerOption } from '../worker-options.js';

/** Creates the consumer for one overload of `router.subscribe`. */
export function createConsumer(
  core: RouterCore,
  kind: ConsumerKind,
  pattern: string,
  handlerOrOptions: unknown,
  handlerOptions: unknown,
): Consumer {
  const createSpec = (owner: string, options: unknown, keys: string[]): ConsumerSpec => ({
    host: core.bus,
    kind,
    pattern,
    settings: parseSubscribeOptions(owner, options, keys),
  });
  if (typeof handlerOrOptions === 'function') {
    const spec = createSpec('subscribe', handlerOptions, HANDLER_KEYS);
    const handler = handlerOrOptions as Handler;
    const tracer = kind === 'values' ? core.bus.tracer : undefined;
    return new HandlerConsumer(
      spec,
      tracer?.wrapMessageHandler(handler, { pattern, name: spec.settings.name }) ?? handler,
    );
  }
  if (handlerOptions !== undefined || (handlerOrOptions !== undefined && typeof handlerOrOptions !== 'object')) {
    throw createArgumentError('handler', 'a function', handlerOrOptions);
  }
  if (hasWorkerOption(handlerOrOptions))
    return core.factories.subscribeInThreads(core, kind, pattern, handlerOrOptions);
  return new IteratorConsumer(createSpec('subscribe without a handler', handlerOrOptions, ITERATOR_KEYS));
}

/**
 * Adds `consumer` to the bus and captures its replay in one synchronous step, so that no message is missed or repeated.
 */
export function registerConsumer({ bus, lifecycle }: RouterCore, consumer: Consumer, skipsLocalReplay = false): void {
  lifecycle.checkOpen();
  bus.addConsumer(consumer);
  const { kind, pattern, settings } = consumer;
  const { signal, replay } = settings;
  if (signal?.aborted) {
    consumer.cancel();
    return;
  }
  consumer.open();
  if (signal) consumer.onEnd(addAbortCallback(signal, () => consumer.cancel()));
  if (skipsLocalReplay || replay === false || replay === 0) return;
  const messages = kind === 'meta' ? bus.retention.replayMeta(pattern) : bus.retention.replay(pattern, replay);
  if (!messages.isEmpty) consumer.replay(messages);
}

/** A terminal passes its `closeCallbacks`, so that closing it ends the subscription. */
export function subscribe(
  core: RouterCore,
  kind: ConsumerKind,
  pattern: string,
  handlerOrOptions: unknown,
  handlerOptions: unknown,
  closeCallbacks?: Set<() => void>,
): Subscription {
  const consumer = createConsumer(core, kind, pattern, handlerOrOptions, handlerOptions);
  registerConsumer(core, consumer);
  if (closeCallbacks && consumer.endReason === undefined) {
    const end = () => consumer.end('unsubscribed');
    closeCallbacks.add(end);
    consumer.onEnd(() => closeCallbacks.delete(end));
  }
  return consumer.subscription;
}
