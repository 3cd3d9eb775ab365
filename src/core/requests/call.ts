import { addAbortCallback } from '../../common/abort.js';
import type { CompactingMap } from '../../common/compacting-map.js';
import { Deque } from '../../common/deque.js';
import { describeValue, MAX_TIMER_MS } from '../../common/validation.js';
import { TimeoutError } from '../errors.js';
import { copyHeaders, type Headers, type Sender } from '../message.js';
import type { EndSpan } from '../tracer.js';
import type { RequestCounters } from './counters.js';
import type { RemoteError } from './errors.js';
import type { CallKind, RequestOptions } from './options.js';

/** One node's reply. If its handler failed, it has `error` and no `value`. */
export interface Reply<Value = unknown> {
  readonly source: string;
  readonly value: Value | undefined;
  readonly headers: Headers;
  readonly error?: RemoteError;
}

export interface CallHost {
  readonly counters: RequestCounters;
  readonly pendingCalls: CompactingMap<number, Call>;
  readonly forwarder: { isOnline(): boolean } | undefined;
}

export interface CallSpec {
  readonly id: number;
  readonly kind: CallKind;
  readonly target: string;
  readonly timeout: number;
  readonly sender: Sender | undefined;
  readonly options: RequestOptions;
}

/** Withdraws a dispatched request when its call is aborted or times out. */
export interface RequestCanceller {
  cancelRequest(isBeforeDeadline: boolean): void;
}

const MAX_RECORDED_ERRORS = 16;
const expire = (call: Call) => call.expire();

/** The caller's side of a request, from its start until its reply, timeout or abort. */
export abstract class Call {
  readonly id: number;
  readonly kind: CallKind;
  readonly target: string;
  readonly sender: Sender | undefined;
  readonly options: RequestOptions;
  readonly headers: Headers;
  /** Unix milliseconds. */
  readonly deadline: number;
  hasEnded = false;
  onEnd: (() => void) | undefined = undefined;
  endSpan: EndSpan | undefined = undefined;
  protected canceller: RequestCanceller | undefined = undefined;
  protected readonly timeout: number;
  protected readonly host: CallHost;
  private timer: NodeJS.Timeout | undefined = undefined;
  private readonly removeAbortCallback: (() => void) | undefined;

  constructor(host: CallHost, { id, kind, target, timeout, sender, options }: CallSpec) {
    this.host = host;
    this.id = id;
    this.kind = kind;
    this.target = target;
    this.sender = sender;
    this.options = options;
    this.headers = copyHeaders(options.headers);
    this.timeout = timeout;
    this.deadline = Date.now() + timeout;
    const { signal } = options;
    this.removeAbortCallback = signal && addAbortCallback(signal, () => this.abort(signal.reason));
    host.counters.calls++;
  }

  abstract receiveReply(source: string, value: unknown, headers: Headers): void;
  abstract receiveError(reply: Reply): void;
  /** Called when no further reply can arrive or be accepted. */
  abstract expire(): void;
  protected abstract reject(error: unknown): void;

  /** Call after the dispatch, by which time a local handler may already have replied. */
  startTimer(): void {
    if (this.hasEnded) return;
    this.host.pendingCalls.set(this.id, this);
    // A timer may fire up to 1 ms before `deadline`, when a responder would still start the request.
    this.timer = setTimeout(expire, Math.min(this.timeout + 1, MAX_TIMER_MS), this);
  }

  addCanceller(canceller: RequestCanceller): void {
    const previous = this.canceller;
    if (previous === undefined) this.canceller = canceller;
    else {
      this.canceller = {
        cancelRequest(isBeforeDeadline) {
          previous.cancelRequest(isBeforeDeadline);
          canceller.cancelRequest(isBeforeDeadline);
        },
      };
    }
  }

  /** Rejects the call without withdrawing its request. */
  fail(error: unknown): void {
    if (this.end({ error })) this.reject(error);
  }

  abort(reason: unknown): void {
    if (this.hasEnded) return;
    this.fail(reason);
    this.canceller?.cancelRequest(true);
  }

  protected timeOut(error: TimeoutError): void {
    if (this.hasEnded) return;
    this.host.counters.timedOut++;
    this.fail(error);
    this.canceller?.cancelRequest(false);
  }

  /** Returns false if the call had already ended. */
  protected end(failure?: { error: unknown }): boolean {
    if (this.hasEnded) return false;
    this.hasEnded = true;
    if (this.timer !== undefined) {
      clearTimeout(this.timer);
      this.host.pendingCalls.delete(this.id);
    }
    this.removeAbortCallback?.();
    this.onEnd?.();
    this.endSpan?.(failure);
    return true;
  }
}

/** A call that one reply settles: `request`, `broadcast`, or `send`, whose reply confirms that the job is queued. */
export class SingleCall extends Call {
  private readonly resolve: (value: unknown) => void;
  protected readonly reject: (error: unknown) => void;
  private errors: RemoteError[] | undefined = undefined;

  constructor(host: CallHost, spec: CallSpec, resolve: (value: unknown) => void, reject: (error: unknown) => void) {
    super(host, spec);
    this.resolve = resolve;
    this.reject = reject;
  }

  receiveReply(source: string, value: unknown, headers: Headers): void {
    if (value == null && this.kind === 'broadcast') return;
    if (this.end()) this.resolve(this.options.details ? { source, value, headers } : value);
  }

  /** Another node may still reply to a broadcast, so its errors are recorded as the cause of a later timeout. */
  receiveError({ error }: Reply): void {
    if (this.kind !== 'broadcast') this.fail(error);
    else {
      this.errors ??= [];
      if (this.errors.length < MAX_RECORDED_ERRORS) this.errors.push(error as RemoteError);
    }
  }

  expire(): void {
    const { kind, target, timeout, errors } = this;
    const reason = kind === 'send' ? 'No queue confirmed the job for' : 'No handler answered';
    const failures = errors ? `; ${errors[0].source} failed with: ${errors[0].message}` : '';
    const outage = this.host.forwarder?.isOnline() === false ? '; the transport is not connected' : '';
    const error = new TimeoutError(`${reason} ${describeValue(target)} within ${timeout} ms${failures}${outage}`);
    if (errors) error.cause = new AggregateError(errors, 'Handlers failed');
    this.timeOut(error);
  }
}

/** A call that collects the replies of all nodes. Each replies at most once, which bounds the queue. */
export class GatherCall extends Call {
  private readonly replies = new Deque<Reply>();
  private rejection: { error: unknown } | undefined = undefined;
  private wake: (() => void) | undefined = undefined;

  receiveReply(source: string, value: unknown, headers: Headers): void {
    if (value != null) this.addReply({ source, value, headers });
  }

  receiveError(reply: Reply): void {
    this.addReply(reply);
  }

  expire(): void {
    if (this.end()) this.canceller?.cancelRequest(false);
    this.wake?.();
  }

  protected reject(error: unknown): void {
    this.rejection = { error };
    this.wake?.();
  }

  async *readReplies(): AsyncGenerator<Reply, void> {
    try {
      while (this.replies.length > 0 || !this.hasEnded) {
        const reply = this.replies.shift();
        if (reply) yield reply;
        else await new Promise<void>((resolve) => (this.wake = resolve));
      }
      if (this.rejection) throw this.rejection.error;
    } finally {
      this.end();
    }
  }

  private addReply(reply: Reply): void {
    if (this.hasEnded) return;
    this.replies.push(reply);
    this.wake?.();
  }
}
