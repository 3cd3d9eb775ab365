import { MAX_SOURCE_BYTES } from '../codec/frame-writer.js';
import type { Serializer } from '../codec/vyra/envelope.js';
import { checkSerializerName, SERIALIZERS, type SerializerName } from '../codec/vyra/serializers.js';
import { ArgumentError } from '../common/errors.js';
import { checkInteger, checkOptional, describeValue } from '../common/validation.js';
import type { Transport } from '../transports/transport.js';

export type NetworkStatus = 'connecting' | 'connected' | 'disconnected' | 'closed';

export interface NetworkOptions {
  /** Connects this router to others. The router takes ownership of the transport, and closes it. */
  transport?: Transport;
  /** The outbound format. Default `'binary'`; Java nodes need `'json'` or `'cbor'`. All three are always accepted. */
  serializer?: SerializerName | Serializer;
  /** The limit on bytes buffered for the broker, for each of events, requests and replies. Default 64 MiB. */
  maxBufferedBytes?: number;
  /** The heartbeat interval in milliseconds. Other nodes drop this one after three missed heartbeats. Default 2,000. */
  heartbeat?: number;
  /** Called on each change of `stats().network.status`. */
  onStatus?: (status: NetworkStatus) => unknown;
}

const MAX_HEARTBEAT_MS = 3_600_000;
export const MAX_MISSED_HEARTBEATS = 3;
export const NETWORK_KEYS = ['transport', 'serializer', 'maxBufferedBytes', 'heartbeat', 'onStatus'];

export interface NetworkSettings {
  readonly transport: Transport;
  /** Undefined for frames. */
  readonly serializer: Serializer | undefined;
  readonly maxBufferedBytes: number;
  readonly heartbeat: number;
  readonly onStatus: NetworkOptions['onStatus'];
}

/** Validates the heartbeat interval that another node announced. */
export const isValidHeartbeat = (ms: unknown): boolean => typeof ms === 'number' && ms > 0 && ms <= MAX_HEARTBEAT_MS;

const claimedTransports = new WeakSet<Transport>();

/** Two routers on one transport would replace each other's handler. */
export const claimTransport = (transport: Transport): void => void claimedTransports.add(transport);

function checkMethods(name: string, value: unknown, methods: string[]): void {
  const missing = methods.filter((method) => typeof Object(value)[method] !== 'function');
  if (missing.length === 0) return;
  const actual = typeof value === 'object' ? 'an object without them' : `a ${typeof value}`;
  throw new ArgumentError(`${name} must have the methods ${missing.join(', ')}, and cannot be ${actual}`);
}

export function parseNetworkOptions(options: NetworkOptions, nodeId: string): NetworkSettings | undefined {
  const { transport, serializer = 'binary', maxBufferedBytes = 64 << 20, heartbeat = 2000, onStatus } = options;
  if (typeof serializer === 'string') checkSerializerName(serializer);
  else checkMethods('serializer', serializer, ['encode', 'decode']);
  checkOptional('onStatus', onStatus, 'function');
  checkInteger('maxBufferedBytes', maxBufferedBytes, 1024);
  checkInteger('heartbeat', heartbeat, 10, MAX_HEARTBEAT_MS);
  if (transport === undefined) return undefined;
  if (typeof transport === 'string') {
    throw new ArgumentError(
      "transport must be an object, not a string; pass redisTransport(url) from 'hotrail/redis', or natsTransport(url) from 'hotrail/nats'",
    );
  }
  checkMethods('transport', transport, ['send', 'subscribe', 'setMessageHandler', 'close']);
  if (claimedTransports.has(transport))
    throw new ArgumentError('transport is already used by another router; create one for each router');
  if (Buffer.byteLength(nodeId) > MAX_SOURCE_BYTES || !nodeId.isWellFormed()) {
    throw new ArgumentError(`nodeId must be at most ${MAX_SOURCE_BYTES} bytes of UTF-8, not ${describeValue(nodeId)}`);
  }
  const resolved = typeof serializer === 'string' ? SERIALIZERS[serializer] : serializer;
  return { transport, serializer: resolved, maxBufferedBytes, heartbeat, onStatus };
}
