import type { QueueListener } from '../../../common/event-queue.js';
import type { ClientBackpressure } from '../client-backpressure.js';

/** The client that reads a queue. */
export interface ClientListener extends QueueListener {
  batchSize: number;
  marksBigints: boolean;
  backpressure: ClientBackpressure;
  /** Aborts when the client's subscription ends. */
  signal: AbortSignal;
}
