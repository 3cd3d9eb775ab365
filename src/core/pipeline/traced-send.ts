import type { SerializerName } from '../../codec/vyra/serializers.js';
import type { ProducerState } from '../backpressure/producer-state.js';
import type { Message } from '../message.js';
import type { RouterTracer } from '../tracer.js';
import type { DeliveryScope } from './remote-forwarder.js';
import type { Route } from './route-cache.js';

type SendArguments = [
  producer: ProducerState,
  route: Route,
  message: Message,
  scope: DeliveryScope,
  serializer: SerializerName | undefined,
];

/** Routes a message inside a publish span. In `Bus.send`, the closure would allocate a context in every untraced call. */
export function sendTraced(
  bus: { routeMessage(...sendArguments: SendArguments): boolean },
  tracer: RouterTracer,
  ...sendArguments: SendArguments
): boolean {
  const [producer, , message] = sendArguments;
  return tracer.tracePublish(message, producer.sink?.name, () => bus.routeMessage(...sendArguments));
}
