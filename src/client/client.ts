import { BatchBuffer } from './batch-buffer.js';
import { Connection } from './connection.js';
import type { GatewayClientError } from './errors.js';
import type { Settings } from './options.js';
import type { Gap, GatewayClient, Status } from './types.js';

const INITIAL_RECONNECT_DELAY_MS = 250;
/** By default, the iteration throws after this many failures with no subscription before them. */
const MAX_INITIAL_ATTEMPTS = 6;

/** Keeps one `Connection` open, buffers its batches for the iterators, and reports gaps. */
export class ReconnectingClient implements GatewayClient<unknown> {
  status: Status = { state: 'connecting' };
  readonly #settings: Settings;
  readonly #buffer = new BatchBuffer();
  #connection?: Connection;
  #reconnectTimer?: ReturnType<typeof setTimeout>;
  /** The number of failures since the last connection that was stable. */
  #failureCount = 0;
  /** The start of the latest subscription. */
  #subscribedAt?: number;
  /** Reported when the next subscription starts. */
  #connectionGap?: Omit<Gap, 'end'>;
  /** Reported before the next batch is yielded. */
  #overflowGap?: Gap & { count: number };
  /** Exists while an iterator waits for a batch. */
  #wakeUp?: PromiseWithResolvers<void>;
  /** Set by `close()`. After a failure, the buffered messages are still yielded. */
  #isDiscarding = false;
  /** Thrown by the iterators after the last buffered message. */
  #failure?: { error: unknown };

  constructor(settings: Settings) {
    this.#settings = settings;
    settings.signal?.addEventListener('abort', this.close);
    // Deferred, so that callbacks can use the variable to which the client is assigned.
    queueMicrotask(() => (settings.signal?.aborted ? this.close() : this.#connect()));
  }

  get bufferedBytes(): number {
    return this.#buffer.byteCount;
  }

  readonly close = (): void => {
    this.#settings.signal?.removeEventListener('abort', this.close);
    this.#isDiscarding = true;
    this.#buffer.clear();
    this.#reportOverflow();
    this.#stop();
  };

  async *[Symbol.asyncIterator](): AsyncGenerator<unknown, void> {
    for await (const items of this.batches()) {
      for (const item of items) {
        if (this.#isDiscarding) break;
        yield item;
      }
    }
  }

  async *batches(): AsyncGenerator<unknown[], void> {
    try {
      while (true) {
        this.#reportOverflow();
        const batch = this.#buffer.shift();
        if (this.#buffer.byteCount <= this.#settings.maxBufferBytes / 2) this.#connection?.resume();
        if (batch) yield this.#parseBatch(batch.json);
        else if (this.#failure) throw this.#failure.error;
        else if (this.status.state === 'closed') return;
        else {
          this.#wakeUp ??= Promise.withResolvers();
          await this.#wakeUp.promise;
        }
      }
    } catch (error) {
      this.#stop({ error });
      throw error;
    } finally {
      this.close();
    }
  }

  #connect(): void {
    this.#setStatus({ state: 'connecting' });
    if (this.status.state === 'closed') return;
    try {
      this.#connection = new Connection(this.#settings, {
        onOpen: () => this.#setStatus({ state: 'connected' }),
        onSubscribed: () => this.#onSubscribed(),
        onBatch: (json) => this.#onBatch(json),
        onFailure: (error, unsentCount) => this.#onFailure(error, unsentCount),
      });
    } catch (error) {
      this.#onFailure(this.#settings.createError('ERR_UNREACHABLE', `is unreachable: ${error}`));
    }
  }

  #onSubscribed(): void {
    const gap = this.#connectionGap;
    this.#connectionGap = undefined;
    this.#subscribedAt = Date.now();
    if (gap) this.#invokeCallback(this.#settings.onGap, { ...gap, end: this.#subscribedAt });
    this.#setStatus({ state: 'subscribed' });
  }

  #onBatch(json: string): void {
    const buffer = this.#buffer;
    const { maxBufferBytes } = this.#settings;
    buffer.push({ json, receivedAt: Date.now() });
    this.#wakeIterators();
    if (buffer.byteCount <= maxBufferBytes || this.#connection?.pause()) return;
    try {
      while (buffer.byteCount > maxBufferBytes && buffer.hasMultipleBatches) this.#dropOldestBatch();
    } catch (error) {
      this.#stop({ error });
    }
  }

  #dropOldestBatch(): void {
    const batch = this.#buffer.shift();
    if (!batch) return;
    const { length } = this.#parseBatch(batch.json, JSON.parse);
    this.#overflowGap ??= { reason: 'overflow', start: batch.receivedAt, end: 0, count: 0 };
    this.#overflowGap.end = batch.receivedAt;
    this.#overflowGap.count += length;
  }

  #reportOverflow(): void {
    const gap = this.#overflowGap;
    this.#overflowGap = undefined;
    if (gap) this.#invokeCallback(this.#settings.onGap, gap);
  }

  #parseBatch(json: string, parse = this.#settings.parseBatch): unknown[] {
    try {
      return parse(json);
    } catch {
      throw this.#settings.createError('ERR_PROTOCOL', `sent an unexpected message: ${json}`);
    }
  }

  #onFailure(error: GatewayClientError, unsentCount?: number): void {
    const { maxReconnectDelay } = this.#settings;
    const lastMessageAt = this.#connection?.lastMessageAt;
    this.#connection = undefined;
    if (lastMessageAt !== undefined) {
      const reason = error.code === 'ERR_CLOSED' ? 'closed' : 'disconnected';
      this.#connectionGap = { reason, start: lastMessageAt, count: unsentCount, error };
      // The backoff keeps growing if the gateway closes each connection soon after accepting it.
      if (Date.now() - (this.#subscribedAt ?? 0) >= maxReconnectDelay) this.#failureCount = 0;
    }
    const maxDelay = Math.min(maxReconnectDelay, INITIAL_RECONNECT_DELAY_MS * 2 ** this.#failureCount++);
    if (!this.#shouldReconnect(error)) {
      this.#stop({ error });
      return;
    }
    const delay = Math.round((maxDelay * (1 + Math.random())) / 2);
    this.#reconnectTimer = setTimeout(() => this.#connect(), delay);
    this.#setStatus({ state: 'reconnecting', error, delay });
  }

  #shouldReconnect({ code }: GatewayClientError): boolean {
    const canRetryStart = code !== 'ERR_CONFIG_REJECTED' && this.#failureCount < MAX_INITIAL_ATTEMPTS;
    return this.#settings.reconnect ?? (this.#subscribedAt !== undefined || canRetryStart);
  }

  #stop(failure?: { error: unknown }): void {
    this.#failure ??= failure;
    clearTimeout(this.#reconnectTimer);
    this.#connection?.close();
    this.#connection = undefined;
    this.#wakeIterators();
    this.#setStatus(failure ? { state: 'closed', error: failure.error as Error } : { state: 'closed' });
  }

  #setStatus(status: Status): void {
    if (this.status.state === 'closed') return;
    this.status = status;
    this.#invokeCallback(this.#settings.onStatus, status);
  }

  /** An exception from `callback` stops the client, and the iteration throws it. */
  #invokeCallback<Argument>(callback: ((argument: Argument) => void) | undefined, argument: Argument): void {
    try {
      callback?.(argument);
    } catch (error) {
      this.#stop({ error });
    }
  }

  #wakeIterators(): void {
    this.#wakeUp?.resolve();
    this.#wakeUp = undefined;
  }
}
