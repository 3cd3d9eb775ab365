import { decodeValue } from '../../codec/value-codec.js';
import { CompactingMap } from '../../common/compacting-map.js';
import { Deque } from '../../common/deque.js';
import { ClosedError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { WaitGroup } from '../../common/wait-group.js';
import { findAwaiter, observeCall } from '../awaiter.js';
import { copyHeaders } from '../message.js';
import { SizeEstimator } from '../size-estimator.js';
import { toFailure } from './errors.js';
import type { IncomingRequest } from './incoming.js';
import type { HandleSettings } from './options.js';
import { type RejectionHost, rejectRequest } from './rejection.js';

/** An executor's result for a request that expired or was cancelled while queued in the executor. */
export const NOT_STARTED = Symbol('not started');

/** Runs a responder's requests, in this thread or in a thread pool. */
export interface Executor {
  /** Returns the reply or a promise of it. May throw. */
  run(incoming: IncomingRequest): unknown;
  /**
   * While true, no request is started or pulled from a broker. Call the responder's `startQueued` when it becomes
   * false.
   */
  readonly isFull?: boolean;
  /** True if `run` copies the value out of this thread, so that a queued request needs a snapshot of it. */
  readonly copiesValues?: boolean;
  readonly ready?: Promise<unknown>;
  /** Called once, when its last request has ended or been abandoned. */
  close?(): Promise<unknown> | undefined;
}

export interface ResponderHost extends RejectionHost {
  readonly work: WaitGroup;
}

export interface ResponderSpec {
  readonly target: string;
  /** Orders the terminals of one node that match a request. */
  readonly name: string;
  readonly settings: HandleSettings;
}

/** One handler: it starts requests up to its concurrency, and queues the rest. */
export class Responder {
  readonly target: string;
  readonly name: string;
  readonly settings: HandleSettings;
  readonly executor: Executor;
  /** Counts its in-flight and queued requests. */
  readonly work = new WaitGroup();
  /** Called whenever `capacity` may have increased. */
  onCapacity: (() => void) | undefined = undefined;
  /** The requests whose handler has returned a promise, each with the promise from `observeCall`. */
  private readonly inFlight = new CompactingMap<IncomingRequest, Promise<unknown>>();
  /** The requests that were ended because their handler awaits the router's `close()`. */
  private readonly releasedRequests = new WeakSet<IncomingRequest>();
  private readonly queue = new Deque<IncomingRequest>();
  private queuedBytes = 0;
  private readonly estimator = new SizeEstimator();
  private isStartingQueued = false;
  private readonly host: ResponderHost;

  constructor(host: ResponderHost, spec: ResponderSpec, createExecutor: (responder: Responder) => Executor) {
    this.host = host;
    this.target = spec.target;
    this.name = spec.name;
    this.settings = spec.settings;
    this.executor = createExecutor(this);
  }

  /** The number of additional requests that it would start immediately. */
  get capacity(): number {
    return this.executor.isFull ? 0 : this.settings.concurrency - this.work.count;
  }

  /** Whether it would reject another request. */
  get isOverloaded(): boolean {
    const { maxQueued, maxQueuedBytes } = this.settings;
    return this.capacity <= 0 && (this.queue.length >= maxQueued || this.queuedBytes >= maxQueuedBytes);
  }

  /** `isAdmitted` exempts from the queue limits a request that another bounded queue has already accepted. */
  accept(incoming: IncomingRequest, isAdmitted = false): void {
    if (!isAdmitted && this.isOverloaded) {
      rejectRequest(this.host, incoming, 'busy');
      return;
    }
    const startsNow = this.capacity > 0 && this.queue.length === 0;
    this.addWork(1);
    if (startsNow) this.start(incoming);
    else this.enqueue(incoming);
  }

  startQueued(): void {
    if (this.isStartingQueued) return;
    this.isStartingQueued = true;
    const { queue, work, settings, executor } = this;
    while (queue.length > 0 && work.count - queue.length < settings.concurrency && !executor.isFull) {
      this.start(this.dequeue() as IncomingRequest);
    }
    this.isStartingQueued = false;
    this.onCapacity?.();
  }

  /** The request, if any, whose handler is waiting for the async function from which this is called. */
  findAwaitingRequest(): IncomingRequest | undefined {
    return findAwaiter(this.inFlight.entries());
  }

  /**
   * Ends a request whose handler awaits `router.close()`, since a closed router cannot reply. It is not redelivered.
   */
  releaseRequest(incoming: IncomingRequest): void {
    this.inFlight.delete(incoming);
    this.releasedRequests.add(incoming);
    const message = `The handler of ${describeValue(this.target)} closed its router before it replied`;
    incoming.sendError({ code: 'ERR_CLOSED', message });
    this.finish(incoming);
  }

  /** Ends all requests immediately, and requeues those that can be. */
  abortRequests(): void {
    const reason = new ClosedError(`The handler of ${describeValue(this.target)}`);
    for (let incoming = this.dequeue(); incoming; incoming = this.dequeue()) {
      if (!incoming.requeue(false)) rejectRequest(this.host, incoming, 'closed');
    }
    for (const [incoming] of this.inFlight.entries()) {
      this.inFlight.delete(incoming);
      incoming.cancel(reason);
      if (incoming.requeue(true)) continue;
      this.host.counters.failed++;
      incoming.sendError(toFailure(reason), reason);
      incoming.finish();
    }
    this.addWork(-this.work.count);
  }

  private enqueue(incoming: IncomingRequest): void {
    incoming.prepareToQueue(this.executor.copiesValues === true, this.estimator);
    this.queuedBytes += incoming.sizeBytes;
    this.queue.push(incoming);
  }

  private dequeue(): IncomingRequest | undefined {
    const incoming = this.queue.shift();
    if (incoming) this.queuedBytes -= incoming.sizeBytes;
    if (this.queue.length === 0) this.estimator.reset();
    return incoming;
  }

  private start(incoming: IncomingRequest): void {
    if (incoming.context) incoming.context.runInAsyncScope(this.execute, this, incoming);
    else this.execute(incoming);
  }

  private execute(incoming: IncomingRequest): void {
    const { request } = incoming;
    if (request.deadline <= Date.now() || incoming.cancelReason) {
      this.skip(incoming);
      return;
    }
    this.host.counters.started++;
    if (request.redelivered) this.host.counters.redelivered++;
    let result: unknown;
    try {
      if (incoming.snapshot && this.executor.copiesValues) incoming.value = decodeValue(incoming.snapshot);
      result = this.executor.run(incoming);
      if (typeof (result as PromiseLike<unknown> | undefined)?.then === 'function') {
        const ended = observeCall(
          Promise.resolve(result),
          (value) => {
            if (!this.inFlight.delete(incoming)) return;
            if (value === NOT_STARTED) this.revertStart(incoming);
            else this.succeed(incoming, value);
          },
          (error) => {
            if (this.inFlight.delete(incoming)) this.fail(incoming, error);
            else if (this.releasedRequests.has(incoming)) this.host.report(error, { pattern: this.target });
          },
        );
        this.inFlight.set(incoming, ended);
        return;
      }
    } catch (error) {
      this.fail(incoming, error);
      return;
    }
    this.succeed(incoming, result);
  }

  private skip(incoming: IncomingRequest): void {
    const cancelled = incoming.cancelReason && incoming.request.deadline > Date.now();
    rejectRequest(this.host, incoming, cancelled ? 'cancelled' : 'expired');
    this.addWork(-1);
  }

  private revertStart(incoming: IncomingRequest): void {
    this.host.counters.started--;
    this.skip(incoming);
    this.startQueued();
  }

  private succeed(incoming: IncomingRequest, value: unknown): void {
    try {
      incoming.sendReply(value, copyHeaders(incoming.request.answerHeaders), this.settings.answerType);
    } catch (error) {
      this.fail(incoming, error);
      return;
    }
    this.finish(incoming);
  }

  private fail(incoming: IncomingRequest, error: unknown): void {
    this.host.counters.failed++;
    // No caller awaits a job, and another node's reply to a broadcast would hide this error.
    const { kind } = incoming.request;
    if (kind === 'send' || kind === 'broadcast') this.host.report(error, { pattern: this.target });
    incoming.sendError(toFailure(error), error);
    this.finish(incoming);
  }

  private finish(incoming: IncomingRequest): void {
    incoming.finish();
    this.addWork(-1);
    this.startQueued();
  }

  private addWork(delta: number): void {
    this.work.add(delta);
    this.host.work.add(delta);
  }
}
