import type { MetricDescriptors } from '../../common/metrics.js';

/** Why an HTTP request or a WebSocket handshake was rejected. */
export type RefusalReason = 'token' | 'origin' | 'path' | 'handshake' | 'maxClients';

/** Why a client's subscription ended. */
export type CloseReason =
  'left' | 'slow' | 'totalBytes' | 'batchTooLarge' | 'notExposed' | 'feedFailed' | 'deadPeer' | 'protocol' | 'shutdown';

/** Every event selected for a client is in exactly one of `sent`, `skipped`, `waiting` and `dropped`. */
export interface GatewayStats {
  clients: number;
  /** Clients whose config has taken effect. */
  subscribed: number;
  accepted: number;
  refused: Record<RefusalReason, number>;
  closed: Record<CloseReason, number>;
  /** Configs that got an error reply. */
  badConfigs: number;
  /** Events written to a client's socket, and the messages and bytes that carried them. */
  sent: number;
  batches: number;
  bytes: number;
  /** Sent events that no later pong had confirmed when the client's connection closed abnormally. */
  unconfirmed: number;
  /** Items queued with `error` in place of a value that is too large or has no JSON. */
  unsendable: number;
  /** Events that were skipped because of a client's `maxRate`. */
  skipped: number;
  /** Events that are queued until their batch is full, or until the client reads. */
  waiting: number;
  waitingBytes: number;
  /** The memory that counts against `maxTotalBytes`. */
  bufferedBytes: number;
  /** Events that were still queued when their client was closed. */
  dropped: Record<CloseReason, number>;
}

export const GATEWAY_METRICS: MetricDescriptors<GatewayStats> = {
  clients: 'gauge',
  subscribed: 'gauge',
  accepted: 'counter',
  refused: ['reason', 'counter'],
  closed: ['reason', 'counter'],
  badConfigs: 'counter',
  sent: 'counter',
  batches: 'counter',
  bytes: 'counter',
  unconfirmed: 'counter',
  unsendable: 'loss',
  skipped: 'counter',
  waiting: 'gauge',
  waitingBytes: 'gauge',
  bufferedBytes: 'gauge',
  dropped: ['reason', 'loss'],
};

const createCloseCounters = (): Record<CloseReason, number> => ({
  left: 0,
  slow: 0,
  totalBytes: 0,
  batchTooLarge: 0,
  notExposed: 0,
  feedFailed: 0,
  deadPeer: 0,
  protocol: 0,
  shutdown: 0,
});

export const createGatewayStats = (): GatewayStats => ({
  clients: 0,
  subscribed: 0,
  accepted: 0,
  refused: { token: 0, origin: 0, path: 0, handshake: 0, maxClients: 0 },
  closed: createCloseCounters(),
  badConfigs: 0,
  sent: 0,
  batches: 0,
  bytes: 0,
  unconfirmed: 0,
  unsendable: 0,
  skipped: 0,
  waiting: 0,
  waitingBytes: 0,
  bufferedBytes: 0,
  dropped: createCloseCounters(),
});
