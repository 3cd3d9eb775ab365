import type { GatewayClientError } from './errors.js';

export interface TopicMessage<Value = unknown> {
  topic: string;
  /** Absent if the message has `error`. */
  value: Value;
  /** Why the gateway could not serialize the value. */
  error?: string;
  timestamp: number;
  retained: boolean;
  headers?: Record<string, string>;
  type?: string;
}

export type AttributeScalar = string | number | bigint | boolean;

/** An LWES event. */
export interface ChannelEvent {
  name: string;
  attrs: Record<string, AttributeScalar | (AttributeScalar | null)[]>;
}

/** An interval in which messages may have been missed. */
export interface Gap {
  /** `closed` means that the gateway closed the connection, and `overflow` that `maxBufferBytes` was exceeded. */
  reason: 'disconnected' | 'closed' | 'overflow';
  /** Milliseconds since the epoch, on the client's clock. */
  start: number;
  end: number;
  /** Exact for `overflow`. For `closed`, a lower bound: the messages that the gateway had queued and discarded. */
  count?: number;
  /** Why the connection ended. */
  error?: GatewayClientError;
}

export type Status =
  | { state: 'connecting' }
  /** The socket is open and the config has been sent. */
  | { state: 'connected' }
  | { state: 'subscribed' }
  /** The next attempt starts after `delay` milliseconds. */
  | { state: 'reconnecting'; error: GatewayClientError; delay: number }
  /** Final. There is no `error` after `close()` or an abort. */
  | { state: 'closed'; error?: Error };

/** What the client needs from a socket. The standard `WebSocket` and that of the `ws` package both have it. */
export interface GatewaySocket {
  send(text: string): void;
  close(): void;
  addEventListener(type: 'open', listener: () => void): void;
  addEventListener(type: 'message', listener: (event: { data: unknown }) => void): void;
  addEventListener(type: 'error', listener: (event: object) => void): void;
  addEventListener(type: 'close', listener: (event: { code: number; reason: string }) => void): void;
  /** If both exist, a full buffer pauses the socket and no message is dropped. */
  pause?(): void;
  resume?(): void;
  /** If it exists, it ends a connection whose peer is silent. */
  terminate?(): void;
}

/** Times are in milliseconds. */
export interface ClientOptions<Item> {
  token?: string;
  /** The maximum number of messages in a batch. Default: 100. */
  batchSize?: number;
  /** How long the gateway may hold a message while its batch fills. Default: 100. */
  maxWait?: number;
  /** Messages per second. The gateway skips the rest, which is not a gap. */
  maxRate?: number;
  /** The number of messages that may exceed `maxRate` at once. */
  burst?: number;
  /** Identifies this client on the gateway's live page. */
  label?: string;
  /** `false` requests the gateway's default format: numbers, and strings beyond 2^53. Default: `true`. */
  bigints?: boolean;
  /** The limit for batches that have not been iterated. Default: 32 MiB. */
  maxBufferBytes?: number;
  /** A connection that is silent for this long has failed. Default: 15 heartbeats, which is usually 15,000. */
  idleTimeout?: number;
  /**
   * `true` retries every failure, and `false` none. By default, every failure after the first subscription is retried.
   * Before it, the iteration throws for a rejected config, or after six failed attempts.
   */
  reconnect?: boolean;
  /** The upper bound of the backoff. Default: 5,000. */
  maxReconnectDelay?: number;
  /** Ends the iteration without an error. */
  signal?: AbortSignal;
  onGap?(gap: Gap): void;
  onStatus?(status: Status): void;
  /** Replaces `new WebSocket(url)`. `url` contains the token. */
  createSocket?(url: string): GatewaySocket;
  /** Replaces the JSON parser. `json` is the text of a non-empty array. */
  parseBatch?(json: string): Item[];
}

export interface TopicOptions<Item = TopicMessage> extends ClientOptions<Item> {
  /** Topic or terminal patterns. */
  subscribe: readonly string[];
  /** `false` omits the retained messages, which are otherwise sent on every connection. */
  replay?: boolean;
  channel?: undefined;
}

export interface ChannelOptions<Item = ChannelEvent> extends ClientOptions<Item> {
  /** A UDP channel, such as `'224.0.0.69:9191'` or `'[ff15::1]:9191'`. */
  channel: string | { ip: string; port: number };
  /** The attributes to send for each event name. Default: all attributes of all events. */
  requests?: Readonly<Record<string, readonly string[]>>;
  filters?: readonly { name: string; attribute: string; value: string }[];
  subscribe?: undefined;
}

/** Each message is yielded once. Leaving a loop closes the client. */
export interface GatewayClient<Item> extends AsyncIterable<Item> {
  readonly status: Status;
  /** The size that counts against `maxBufferBytes`. */
  readonly bufferedBytes: number;
  /** Iterates non-empty batches instead of single messages. */
  batches(): AsyncIterable<Item[]>;
  /** Disconnects, discards the buffer and ends the iteration. */
  close(): void;
}
