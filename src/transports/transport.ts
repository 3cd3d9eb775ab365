// The interface between a router and a broker. It carries opaque bytes, and knows no message format.
import type { StreamStorage } from './stream-log.js';

export type MessageKind = 'REQUEST' | 'BROADCAST_REQUEST' | 'RESPONSE' | 'EVENT';

/** The prefix of a destination on a broker, which gives each kind its own namespace. */
export const KIND_PREFIXES: Readonly<Record<MessageKind, string>> = Object.freeze({
  REQUEST: 'req:',
  BROADCAST_REQUEST: 'bcast:',
  RESPONSE: 'res:',
  EVENT: 'evt:',
});

/** The prefix of the destinations that only Hotrail nodes use. */
export const INTERNAL_PREFIX = '~hotrail.';

/**
 * Receives a message, and runs no user code synchronously. `bytes` must not change until the promise settles. It
 * resolves if the message is consumed (ACK), and rejects if it should be redelivered to another node (NACK).
 */
export type MessageHandler = (bytes: Uint8Array) => Promise<void>;

/** Called at each change of the connection status, and with each error that has no pending call to reject. */
export type StatusHandler = (connected: boolean, error?: Error) => void;

/** Carries opaque bytes between routers. The first four members are required; see docs/transports.md. */
export interface Transport {
  /**
   * Resolves when the broker confirms the message. A `REQUEST` goes to one subscriber, and the other kinds to all of them,
   * the sender included. Reject with a `TransportError` if it was certainly not sent.
   */
  send(kind: MessageKind, destination: string, bytes: Uint8Array): Promise<unknown>;
  /** Resolves when the broker confirms the subscription, which must be restored after each reconnection. */
  subscribe(kind: MessageKind, destination: string): Promise<unknown> | undefined;
  setMessageHandler(handler: MessageHandler): void;
  close(): Promise<unknown> | undefined;

  unsubscribe?(kind: MessageKind, destination: string): void;
  /**
   * Subscribes to the events of every destination whose text before the first dot equals `segment`, ignoring ASCII case,
   * or to all events if `segment` is undefined. It may deliver other events too, and may deliver an event once for
   * each matching subscription.
   */
  subscribePrefix?(segment: string | undefined): Promise<unknown>;
  unsubscribePrefix?(segment: string | undefined): void;
  /** If present, the router buffers messages until `handler(true)`, which must follow the restoration of subscriptions. */
  setStatusHandler?(handler: StatusHandler): void;
  /** The maximum length of `bytes` in `send`. */
  readonly maxMessageBytes?: number;
  /** Whether the broker is a cluster, whose other servers learn of a subscription only after `subscribe` resolves. */
  readonly isClustered?: boolean;
  /**
   * Declares that the transport ignores the outcome of the `MessageHandler` promise and never reuses delivered bytes.
   * The router then returns one promise for all the messages that arrive together, which is faster.
   */
  readonly ignoresAcknowledgements?: boolean;
  /** If present, workers pull batches of requests when they have capacity. */
  readonly queues?: WorkQueues;
  /** If present, the broker stores durable streams. A router calls it once, and closes the result before the transport. */
  openStreams?(): StreamStorage | Promise<StreamStorage>;
}

/** The `REQUEST` destinations, with flow control. */
export interface WorkQueues {
  /** Whether `open` supports `redeliver`. */
  readonly redelivers?: boolean;
  /**
   * Resolves with the number of leading `elements` that were accepted; the rest may be offered again. Rejects with a
   * `NoResponderError` if there is no worker and the broker cannot queue them.
   */
  offer(destination: string, elements: readonly Uint8Array[]): Promise<number>;
  /** Removes an element that was offered, if no worker has it yet. */
  withdraw?(destination: string, element: Uint8Array): void;
  /** `handler` is called when a destination that rejected an offer may have capacity again. */
  setRoomHandler?(handler: (destination: string) => void): void;
  /** Readers with the same first destination take over each other's unfinished elements under `redeliver`. */
  open(destinations: readonly string[], options: { redeliver: boolean }): QueueReader;
}

export interface QueueReader {
  /** Resolves when offers can reach it. */
  readonly ready: Promise<unknown>;
  /** Waits for up to `max` elements, also during an outage. May return none; never rejects. Calls must not overlap. */
  take(max: number): Promise<Taken[]>;
  /** Makes a pending `take` resolve soon, with any elements that it has already removed from the queue. */
  stop(): void;
  /** Releases the reader. Call it after `stop`, when every element has been acknowledged or returned. */
  close(): void;
}

export interface Taken {
  readonly bytes: Uint8Array;
  /** Under `redeliver`, 1 plus the number of its leases that expired. */
  readonly attempt?: number;
  /** Under `redeliver`, whether a worker has had it before. Default: `attempt > 1`. */
  readonly redelivered?: boolean;
  /** Under `redeliver`, acknowledges the element. */
  done?(): void;
  /** Returns the element to its queue. */
  giveBack?(): void;
}
