import { type AsyncContext, ROOT_CONTEXT } from '../../common/async-context.js';
import { describeValue, MAX_TIMER_MS } from '../../common/validation.js';
import { TimeoutError } from '../errors.js';
import type { Headers, Sender } from '../message.js';
import type { SizeEstimator } from '../size-estimator.js';
import type { Failure } from './errors.js';
import type { CallKind } from './options.js';

/** The metadata of a request. */
export interface RequestInfo {
  readonly kind: CallKind;
  /** Exactly as the caller passed it. */
  readonly target: string;
  readonly type: string | undefined;
  /** The caller's node id. */
  readonly source: string;
  /** Present if it was sent through a terminal, or by a router that has a name. */
  readonly sender: Sender | undefined;
  readonly headers: Headers;
  /** Unix milliseconds, or `Infinity` for a job and for a Java caller. */
  readonly deadline: number;
  /** 1 plus the number of its leases that expired. */
  readonly attempt: number;
  /** Whether a worker has received it before. Default: `attempt > 1`. */
  readonly redelivered?: boolean;
}

/** A handler's second argument. */
export class Request implements RequestInfo {
  readonly kind: CallKind;
  readonly target: string;
  readonly type: string | undefined;
  readonly source: string;
  readonly sender: Sender | undefined;
  readonly headers: Headers;
  readonly deadline: number;
  readonly attempt: number;
  readonly redelivered: boolean;
  /** Set it to send headers with the reply. */
  answerHeaders: Headers | undefined = undefined;
  readonly #incoming: CancellableRequest;

  constructor(info: RequestInfo, incoming: CancellableRequest) {
    this.kind = info.kind;
    this.target = info.target;
    this.type = info.type;
    this.source = info.source;
    this.sender = info.sender;
    this.headers = info.headers;
    this.deadline = info.deadline;
    this.attempt = info.attempt;
    this.redelivered = info.redelivered ?? info.attempt > 1;
    this.#incoming = incoming;
  }

  /** Aborts at the deadline, when the caller aborts, and when `close()` times out. */
  get signal(): AbortSignal {
    return this.#incoming.getSignal();
  }
}

/** A request and the controller of its `signal`. */
export class CancellableRequest {
  readonly request: Request;
  value: unknown;
  cancelReason: Error | undefined = undefined;
  /** Set by an executor that runs the request in another thread. */
  onCancel: ((reason: Error) => void) | undefined = undefined;
  /** Created lazily, because an AbortSignal costs more than the rest of a request. */
  private controller: AbortController | undefined = undefined;
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(info: RequestInfo, value: unknown) {
    this.request = new Request(info, this);
    this.value = value;
  }

  finish(): void {
    if (this.timer !== undefined) clearTimeout(this.timer);
  }

  cancel(reason: Error): void {
    this.cancelReason ??= reason;
    this.controller?.abort(reason);
    this.onCancel?.(reason);
  }

  getSignal(): AbortSignal {
    if (this.controller) return this.controller.signal;
    this.controller = new AbortController();
    const { deadline, target } = this.request;
    const remainingMs = deadline - Date.now();
    const expire = () => this.cancel(new TimeoutError(`The request for ${describeValue(target)} is past its deadline`));
    if (this.cancelReason) this.controller.abort(this.cancelReason);
    else if (remainingMs <= 0) expire();
    else if (remainingMs <= MAX_TIMER_MS) this.timer = setTimeout(expire, remainingMs).unref();
    return this.controller.signal;
  }
}

/** The handler's side of a request. `finish` is called exactly once, unless the request is requeued. */
export abstract class IncomingRequest extends CancellableRequest {
  /** The context that the handler runs in, or `undefined` while the caller's context is the current one. */
  context: AsyncContext | undefined = ROOT_CONTEXT;
  /** The encoded value as it was at the call, for a request that was queued and may go to a thread. */
  snapshot: Buffer | undefined = undefined;
  /** The memory that it keeps alive while queued. `prepareToQueue` sets it. */
  sizeBytes = 0;

  /** Called before the request is queued. `needsSnapshot` is true if its value may later be copied to a thread. */
  prepareToQueue(_needsSnapshot: boolean, estimator: SizeEstimator): void {
    // The estimator replaces a sliced string with a copy only where the string is a property.
    const content = { value: this.value, headers: this.request.headers, snapshot: this.snapshot };
    this.sizeBytes = estimator.estimateSize(content);
    this.value = content.value;
  }

  /** Throws if the reply cannot be serialized or exceeds a limit. */
  abstract sendReply(value: unknown, headers: Headers, answerType: string): void;
  abstract sendError(failure: Failure, thrown?: unknown): void;

  /** Returns the request to a queue from which another worker can take it. Returns false if there is none. */
  requeue(_started: boolean): boolean {
    return false;
  }
}
