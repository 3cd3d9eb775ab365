import { isTerminal } from '../../address/syntax.js';
import { NO_HEADERS } from '../../core/message.js';
import type { Bus } from '../../core/pipeline/bus.js';
import { createCancellationError, type Failure } from '../../core/requests/errors.js';
import { rejectRequest } from '../../core/requests/rejection.js';
import type { Requests } from '../../core/requests/requests.js';
import type { Responder, ResponderSpec } from '../../core/requests/responder.js';
import { acceptsType } from '../../core/requests/responder-table.js';
import { UnsupportedError } from '../../transports/errors.js';
import type { Taken } from '../../transports/transport.js';
import type { BrokerSubscriptions, SubscriptionRef } from '../broker-subscriptions.js';
import type { NetworkContext } from '../connection.js';
import { getTargetDestination, getTypedQueue, TERMINALS } from '../destinations.js';
import type { DecodedEnvelope } from '../envelopes/decoded-envelope.js';
import type { ServiceRegistry } from '../presence/service-registry.js';
import type { RequestForwarder } from './forwarder.js';
import { QueueConsumer } from './queue-consumer.js';
import { getCancelKey, RemoteRequest, type ReplySender } from './remote-request.js';

/** How a request arrived. `puller` is the responder that pulled it, if it was not pushed. */
export interface Delivery {
  readonly taken: Taken;
  readonly puller: Responder | undefined;
}

interface Service {
  readonly subscriptionRefs: SubscriptionRef[];
  readonly consumer: QueueConsumer | undefined;
}

/** Receives requests from the broker, and dispatches them to this node's handlers. */
export class RequestServer {
  private readonly services = new Map<Responder, Service>();
  private readonly stoppingConsumers = new WeakMap<Responder, Promise<unknown>>();

  constructor(
    private readonly context: NetworkContext,
    private readonly bus: Pick<Bus, 'state' | 'admitArrival'>,
    private readonly requests: Requests,
    private readonly subscriptions: Pick<BrokerSubscriptions, 'acquire'>,
    private readonly registry: Pick<ServiceRegistry, 'setRecord'>,
    private readonly replies: ReplySender,
    private readonly forwarder: Pick<RequestForwarder, 'forward'>,
    private readonly decodePulled: (taken: Taken, puller: Responder) => Promise<void> | undefined,
  ) {}

  checkResponder({ target, settings }: ResponderSpec): void {
    if (settings.maxAttempts === 0) return;
    if (isTerminal(target)) throw new UnsupportedError('redeliver', 'a terminal, whose requests have no broker queue');
    if (!this.context.transport.queues?.redelivers)
      throw new UnsupportedError('redeliver', 'this transport; the Redis transport supports it');
  }

  addResponder(responder: Responder): Promise<unknown> {
    const { context, subscriptions } = this;
    const { outbox } = this.replies;
    const { target, settings } = responder;
    const broadcasts = isTerminal(target) ? [TERMINALS] : [target, getTargetDestination(target)];
    const queues = isTerminal(target) ? [] : [getTypedQueue(target, settings.type), ...broadcasts];
    const subscriptionRefs = broadcasts.map((destination) => subscriptions.acquire('BROADCAST_REQUEST', destination));
    const reader =
      queues.length > 0 ? context.transport.queues?.open(queues, { redeliver: settings.maxAttempts > 0 }) : undefined;
    if (!reader) subscriptionRefs.push(...queues.map((destination) => subscriptions.acquire('REQUEST', destination)));
    const consumer =
      reader &&
      new QueueConsumer(this.bus, outbox, context.report, responder, reader, (taken) =>
        this.decodePulled(taken, responder),
      );
    // Finished requests are acknowledged at the end of their tick, so `reader` is closed after that.
    consumer?.ended.then(() => responder.work.waitForIdle()).then(() => outbox.runAfterTick(() => reader?.close()));
    this.services.set(responder, { subscriptionRefs, consumer });
    const registered = this.registry.setRecord(responder, { target, type: settings.type });
    return Promise.all([reader?.ready, ...subscriptionRefs.map(({ ready }) => ready), registered]);
  }

  removeResponder(responder: Responder): Promise<unknown> {
    const service = this.services.get(responder);
    if (service) {
      this.services.delete(responder);
      void this.registry.setRecord(responder);
      for (const ref of service.subscriptionRefs) ref.release();
      service.consumer?.stop();
      if (service.consumer) this.stoppingConsumers.set(responder, service.consumer.ended);
    }
    return this.stoppingConsumers.get(responder) ?? Promise.resolve();
  }

  stop(): Promise<unknown> | undefined {
    if (this.services.size === 0) return undefined;
    return Promise.all(Array.from(this.services.keys(), (responder) => this.removeResponder(responder)));
  }

  /** Returns a promise only while it searches for a worker to forward the request to. */
  receive(envelope: DecodedEnvelope, { taken, puller }: Delivery): Promise<void> | undefined {
    const { requests, bus } = this;
    const { address: target, metadata } = envelope;
    // A responder that is closing has left the table, but still runs what it has pulled.
    const isPullerMatch = puller?.target === target && acceptsType(puller.settings.type, metadata.type);
    const responder = requests.table.find(target, metadata.type) ?? (isPullerMatch ? puller : undefined);
    const incoming = new RemoteRequest(this.replies, envelope, taken);
    const { kind, attempt } = incoming.request;
    const isUnicast = kind === 'request' || kind === 'send';
    if (!responder && !isUnicast) incoming.finish();
    else if (bus.state !== 'started') {
      if (!puller) bus.admitArrival();
      if (!incoming.requeue(false)) rejectRequest(requests, incoming, 'closed');
    } else if (puller && attempt > 1 && attempt > puller.settings.maxAttempts)
      rejectRequest(requests, incoming, 'exhausted');
    else if (responder && (!puller || responder === puller)) this.accept(responder, incoming, puller !== undefined);
    else if (isTerminal(target)) rejectRequest(requests, incoming, 'unhandled');
    else if (!puller && requests.table.getByTarget(target).length === 0 && incoming.requeue(false))
      requests.counters.dropped.closed++;
    else return this.forwarder.forward(incoming, responder && { target, type: responder.settings.type });
    return undefined;
  }

  /** Replies with `failure` to a request that could not be decoded. */
  reject(envelope: DecodedEnvelope, { taken }: Delivery, failure: Failure): void {
    const incoming = new RemoteRequest(this.replies, envelope, taken);
    incoming.sendError(failure);
    incoming.finish();
  }

  cancel({ origin, value }: DecodedEnvelope): void {
    this.replies.cancellableRequests.get(getCancelKey(origin, value))?.cancel(createCancellationError());
  }

  private accept(responder: Responder, incoming: RemoteRequest, isPulled: boolean): void {
    // The sender of a job for a terminal waits for this acknowledgement.
    if (incoming.request.kind === 'send' && !responder.isOverloaded)
      incoming.sendReply(undefined, NO_HEADERS, 'accepted');
    responder.accept(incoming, isPulled);
  }
}
