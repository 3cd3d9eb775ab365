export { SerializationError, WireError } from '../codec/errors.js';
export type { Envelope, Serializer } from '../codec/vyra/envelope.js';
export type { SerializerName } from '../codec/vyra/serializers.js';
export { GapError } from '../transports/errors.js';
export { createMemoryBus, type MemoryBus } from '../transports/memory.js';
export {
  KIND_PREFIXES,
  type MessageHandler,
  type MessageKind,
  type QueueReader,
  type StatusHandler,
  type Taken,
  type Transport,
  type WorkQueues,
} from '../transports/transport.js';
export type { NetworkStats } from './counters.js';
export type { NetworkStatus } from './options.js';
