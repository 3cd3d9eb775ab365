import type { JsonValue } from '../../codec/json-value.js';
import type { ProducerState } from '../backpressure/producer-state.js';
import { runWithJsonSource, selectJsonValue } from '../json-source.js';
import { createMessage, type Message, NO_HEADERS } from '../message.js';
import type { Bus } from './bus.js';
import type { Route } from './route-cache.js';

/** Publishes on one topic without a route lookup, for a high-rate source. It needs no cleanup. */
export class TopicPublisher {
  private readonly forwards: boolean;

  /** If `forward` is true, messages also go to other nodes. */
  constructor(
    private readonly bus: Bus,
    private readonly producer: ProducerState,
    private readonly route: Route,
    forward: boolean,
  ) {
    this.forwards = forward && bus.forwarder !== undefined;
  }

  /** Whether a message would be delivered, forwarded, appended or retained now. */
  get hasSubscribers(): boolean {
    const { targets, policy } = this.getRoute();
    if (this.forwards || this.producer.sink !== undefined) return true;
    return targets.length > 0 || (policy !== undefined && policy.retain > 0);
  }

  /** Never throws: a rejected message is counted. Returns false for backpressure. */
  deliver(value: unknown, timestampMicros: number): boolean {
    return this.send(this.createMessage(value, timestampMicros));
  }

  /** As `deliver`. Streams, threads and WebSocket clients get the text of `source`, which is not encoded again. */
  deliverJson(source: JsonValue, timestampMicros: number): boolean {
    const value = selectJsonValue(source, this.producer.sink, this.getRoute());
    return runWithJsonSource(this.createMessage(value, timestampMicros), source, (message) =>
      this.send(message, source),
    );
  }

  private createMessage(value: unknown, timestampMicros: number): Message {
    return createMessage(this.route.topic, value, timestampMicros, NO_HEADERS, false, undefined, undefined);
  }

  private send(message: Message, source?: JsonValue): boolean {
    const { bus, producer } = this;
    if (!bus.admitArrival()) return true;
    const route = this.getRoute();
    try {
      return bus.send(producer, route, message, this.forwards ? 'shared' : 'local');
    } catch (error) {
      return bus.countRejection(producer, error, { message: source ? { ...message, value: source.value } : message });
    }
  }

  private getRoute(): Route {
    if (this.route.version !== this.bus.routes.version) this.bus.routes.refresh(this.route);
    return this.route;
  }
}
