import type { RouterCore } from '../core.js';
import { type DeadlineOptions, flushProducer } from '../lifecycle/flush.js';
import type { Message, PublishOptions } from '../message.js';
import type { WithBatch } from '../subscriptions/batch-options.js';
import type { HandlerOptions, SubscribeOptions } from '../subscriptions/options.js';
import type { Handler, MessageStream, Subscription } from '../subscriptions/subscription.js';
import type { Registration, Standpoint, Terminal, TerminalOptions } from '../terminal-registry.js';
import type { WorkerOptions } from '../worker-options.js';
import type { CallOf } from './call-types.js';
import {
  createRequesterMethods,
  createResponderMethods,
  type RequesterTerminal,
  type ResponderTerminal,
} from './request-terminals.js';
import { subscribe } from './subscribe.js';
import type { MessageOf, ValueOf } from './topic-types.js';

export interface PublisherTerminal<Value = unknown> extends Terminal {
  publish(value: Value, options?: PublishOptions): boolean;
  /** As `producer.flush()`: waits only for what this terminal filled. */
  flush(options?: DeadlineOptions): Promise<void>;
}

export interface SubscriberTerminal<Received = Message> extends Terminal {
  subscribe(handler: Handler<Received[]>, options: WithBatch<HandlerOptions>): Subscription;
  subscribe(handler: Handler<Received>, options?: HandlerOptions): Subscription;
  subscribe(options: WorkerOptions<Received>): Subscription;
  subscribe(options: WithBatch<SubscribeOptions>): MessageStream<Received[]>;
  subscribe(options?: SubscribeOptions): MessageStream<Received>;
}

/** The return type of `router.terminal()` for each standpoint. */
export interface Terminals<Topics, Address extends string, Calls> {
  publisher: PublisherTerminal<ValueOf<Topics, Address>>;
  subscriber: SubscriberTerminal<MessageOf<Topics, Address>>;
  requester: RequesterTerminal<CallOf<Calls, Address>>;
  responder: ResponderTerminal<CallOf<Calls, Address>>;
}

const METHODS: Record<Standpoint, (core: RouterCore, registration: Registration) => object> = {
  publisher: ({ bus, lifecycle }, registration) => {
    const producer = bus.addProducer(`terminal:${registration.info.name}`);
    producer.parent = bus.producer;
    registration.closeCallbacks.add(() => bus.removeProducer(producer));
    return {
      publish(value: unknown, options?: PublishOptions): boolean {
        registration.checkOpen();
        return bus.publishValue(producer, registration.info.address, value, options, registration.sender);
      },
      flush: (options?: DeadlineOptions): Promise<void> => flushProducer(bus, lifecycle, producer, options),
    };
  },
  subscriber: (core, registration) => ({
    subscribe(handler?: unknown, options?: unknown): Subscription {
      registration.checkOpen();
      return subscribe(core, 'values', registration.info.address, handler, options, registration.closeCallbacks);
    },
  }),
  requester: createRequesterMethods,
  responder: createResponderMethods,
};

export function openTerminal(core: RouterCore, options: TerminalOptions): Terminal {
  core.lifecycle.checkOpen();
  const registration = core.terminals.register(options);
  const close = () => registration.close();
  const { info } = registration;
  return { ...info, ...METHODS[info.standpoint](core, registration), close, [Symbol.dispose]: close };
}
