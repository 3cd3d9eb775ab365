import type { GatewayClientError, GatewayClientErrorCode } from './errors.js';
import type { Settings } from './options.js';
import type { GatewaySocket } from './types.js';

export interface ConnectionListener {
  onOpen(): void;
  onSubscribed(): void;
  /** `json` is the text of a non-empty array. */
  onBatch(json: string): void;
  /** The last call. `unsentCount` is the number of events that the gateway reported as discarded. */
  onFailure(error: GatewayClientError, unsentCount?: number): void;
}

const BATCH_PREFIX = '{"type":"data","msg":"","data":';
const ABNORMAL_CLOSURE = 1006;
/** Silence is counted in timer ticks, so that a blocked event loop or a suspended process causes only one. */
const IDLE_TICK_COUNT = 4;

function parseControlMessage(text: string): { type?: unknown; msg?: unknown; unsent?: unknown } {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    // The Java server sends some errors as plain text.
    return {};
  }
}

/** One socket: sends the config, classifies the gateway's messages, and detects silence. */
export class Connection {
  /** The time of the last batch or acknowledgement. Undefined until the gateway has accepted the config. */
  lastMessageAt?: number;
  readonly #settings: Settings;
  readonly #socket: GatewaySocket;
  readonly #listener: ConnectionListener;
  readonly #idleTimer: ReturnType<typeof setInterval>;
  #silentTickCount = 0;
  #isOpen = false;
  #isPaused = false;
  #isClosed = false;

  constructor(settings: Settings, listener: ConnectionListener) {
    const socket = settings.openSocket();
    this.#settings = settings;
    this.#socket = socket;
    this.#listener = listener;
    socket.addEventListener('open', () => this.#onOpen());
    socket.addEventListener('message', ({ data }) => this.#onMessage(String(data)));
    socket.addEventListener('error', (event) => this.#onError(event));
    socket.addEventListener('close', ({ code, reason }) => {
      const predicate = `closed the connection (${`${code} ${reason}`.trim()})`;
      this.#fail(code === ABNORMAL_CLOSURE ? 'ERR_DISCONNECTED' : 'ERR_CLOSED', predicate);
    });
    this.#idleTimer = setInterval(() => this.#checkIdle(), settings.idleTimeout / IDLE_TICK_COUNT);
  }

  /** Returns false if the socket does not support pausing. */
  pause(): boolean {
    if (!this.#socket.pause || !this.#socket.resume) return false;
    this.#isPaused = true;
    this.#socket.pause();
    return true;
  }

  resume(): void {
    if (!this.#isPaused) return;
    this.#isPaused = false;
    this.#socket.resume?.();
  }

  /** The listener is not called after this. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearInterval(this.#idleTimer);
    // A paused socket would not read the gateway's close frame.
    this.resume();
    this.#socket.close();
  }

  #onOpen(): void {
    if (this.#isClosed) return;
    this.#isOpen = true;
    this.#silentTickCount = 0;
    this.#socket.send(this.#settings.configText);
    this.#listener.onOpen();
  }

  #onError({ message, error }: { message?: string; error?: { code?: string } }): void {
    const reason = message || error?.code;
    if (this.#isOpen) this.#fail('ERR_DISCONNECTED', `was disconnected: ${reason ?? 'network error'}`);
    else
      this.#fail(
        'ERR_UNREACHABLE',
        `is unreachable: ${reason ?? 'no connection, or the token or origin was rejected'}`,
      );
  }

  #onMessage(text: string): void {
    if (this.#isClosed) return;
    this.#silentTickCount = 0;
    if (text.startsWith(BATCH_PREFIX) && text.endsWith(']}')) {
      // A server that ignores `acknowledge` confirms the config with its first batch.
      this.#confirmSubscription();
      const json = text.slice(BATCH_PREFIX.length, -1);
      if (json !== '[]' && !this.#isClosed) this.#listener.onBatch(json);
      return;
    }
    const { type, msg, unsent } = parseControlMessage(text);
    if (type === 'ack') {
      this.#confirmSubscription();
    } else if (type === 'error') {
      const code = this.lastMessageAt === undefined ? 'ERR_CONFIG_REJECTED' : 'ERR_CLOSED';
      // The gateway appends the config to the reason for a rejection.
      const reason = String(msg).replace(` in ${this.#settings.configText}`, '');
      this.#fail(code, `reported an error: ${reason}`, typeof unsent === 'number' ? unsent : undefined);
    } else {
      this.#fail('ERR_PROTOCOL', `sent an unexpected message: ${text}`);
    }
  }

  #confirmSubscription(): void {
    const isFirst = this.lastMessageAt === undefined;
    this.lastMessageAt = Date.now();
    if (isFirst) this.#listener.onSubscribed();
  }

  #checkIdle(): void {
    if (this.#isPaused || ++this.#silentTickCount <= IDLE_TICK_COUNT) return;
    this.#fail('ERR_IDLE_TIMEOUT', `sent no message for ${this.#settings.idleTimeout} ms`);
    this.#socket.terminate?.();
  }

  #fail(code: GatewayClientErrorCode, predicate: string, unsentCount?: number): void {
    if (this.#isClosed) return;
    this.close();
    this.#listener.onFailure(this.#settings.createError(code, predicate), unsentCount);
  }
}
