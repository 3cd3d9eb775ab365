import { isTerminal, parseAddress } from '../../address/syntax.js';
import { CompactingMap } from '../../common/compacting-map.js';
import { noop } from '../../common/deferred.js';
import { ArgumentError, ClosedError, LimitError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { WaitGroup } from '../../common/wait-group.js';
import type { Engine } from '../../engine/engine.js';
import { UnsupportedError } from '../../transports/errors.js';
import { ClosePromise } from '../lifecycle/close-promise.js';
import type { Component } from '../lifecycle/lifecycle.js';
import type { Sender } from '../message.js';
import type { Settings } from '../options.js';
import type { Bus } from '../pipeline/bus.js';
import type { Report } from '../reporter.js';
import { type Call, type CallSpec, GatherCall, type Reply, SingleCall } from './call.js';
import { RequestCounters, type RequestStats } from './counters.js';
import { LocalCalls } from './local-calls.js';
import { type CallKind, checkCallOptions, type RequestOptions } from './options.js';
import { type Executor, Responder, type ResponderSpec } from './responder.js';
import { ResponderTable } from './responder-table.js';

/** The interface through which requests travel to and from other nodes. */
export interface RemoteRequests {
  isOnline(): boolean;
  /** Sends `call`, or throws. */
  dispatch(call: Call, value: unknown): void;
  /** Throws if the transport does not support `spec`. */
  checkResponder(spec: ResponderSpec): void;
  /** Starts receiving requests for `responder`. */
  addResponder(responder: Responder): Promise<unknown>;
  /** Resolves when no more requests will arrive for `responder`. */
  removeResponder(responder: Responder): Promise<unknown>;
}

/** A registered request handler. */
export interface Handle extends AsyncDisposable {
  /** Resolves when other nodes can reach it. Local calls can reach it immediately. */
  readonly ready: Promise<void>;
  /** Stops accepting requests, and resolves when the accepted ones have finished. */
  close(): Promise<void>;
}

const NO_OPTIONS: RequestOptions = Object.freeze({});
const GATHER_TIMEOUT_MS = 1000;

/** A router's calls and handlers. */
export class Requests implements Component {
  readonly name = 'requests';
  readonly counters = new RequestCounters();
  readonly pendingCalls = new CompactingMap<number, Call>();
  readonly work = new WaitGroup();
  readonly report: Report;
  readonly table: ResponderTable;
  readonly local: LocalCalls;
  forwarder: RemoteRequests | undefined = undefined;
  /** Each responder that may still have work. Once it is closing, the value resolves when it has drained. */
  private readonly responders = new Map<Responder, Promise<void> | undefined>();
  private lastId = 0;
  private lastTarget: string | undefined = undefined;
  private readonly bus: Bus;
  private readonly settings: Settings;

  constructor(engine: Engine, bus: Bus, settings: Settings) {
    this.bus = bus;
    this.settings = settings;
    this.report = settings.report;
    this.table = new ResponderTable(engine, settings.limits);
    this.local = new LocalCalls(this, this.table, settings.instance.nodeId);
  }

  handle(spec: ResponderSpec, createExecutor: (responder: Responder) => Executor): Handle {
    this.table.check(spec);
    if (this.forwarder) this.forwarder.checkResponder(spec);
    else if (spec.settings.maxAttempts > 0) throw new UnsupportedError('redeliver', 'a router without a transport');
    const responder = new Responder(this, spec, createExecutor);
    this.table.add(responder);
    this.responders.set(responder, undefined);
    const ready = Promise.all([responder.executor.ready, this.forwarder?.addResponder(responder)]).then(noop);
    ready.catch(noop);
    // A handler never runs before `handle` has returned.
    queueMicrotask(
      () => this.table.getByTarget(spec.target).includes(responder) && this.local.dispatchUnclaimed(responder),
    );
    const close = () => this.closeHandle(responder);
    return { ready, close, [Symbol.asyncDispose]: close };
  }

  call(kind: CallKind, target: string, value: unknown, options = NO_OPTIONS, sender?: Sender): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.dispatch(new SingleCall(this, this.createCallSpec(kind, target, options, sender), resolve, reject), value);
    });
  }

  gather(target: string, value: unknown, options = NO_OPTIONS, sender?: Sender): AsyncGenerator<Reply, void> {
    const call = new GatherCall(this, this.createCallSpec('gather', target, options, sender));
    this.dispatch(call, value);
    return call.readReplies();
  }

  stats(): RequestStats {
    const { counters, responders, pendingCalls, work } = this;
    const dropped = { ...counters.dropped };
    return { ...counters, dropped, handlers: responders.size, pending: pendingCalls.size, working: work.count };
  }

  drain(): Promise<void> | undefined {
    return this.work.waitForIdle();
  }

  releaseAwaiter(): void {
    for (const responder of this.responders.keys()) {
      const awaiter = responder.findAwaitingRequest();
      if (awaiter) responder.releaseRequest(awaiter);
    }
  }

  close(): Promise<unknown> | undefined {
    const responders = [...this.responders.keys()];
    const closed = responders.map((responder) => this.closeResponder(responder));
    for (const responder of responders) responder.abortRequests();
    for (const [, call] of this.pendingCalls.entries()) call.abort(new ClosedError('The router'));
    this.local.close();
    return closed.length > 0 ? Promise.all(closed) : undefined;
  }

  countUnfinished(): number {
    return this.work.count;
  }

  private createCallSpec(
    kind: CallKind,
    target: string,
    options: RequestOptions,
    sender: Sender | undefined,
  ): CallSpec {
    const { settings } = this;
    this.bus.checkStarted();
    if (target !== this.lastTarget || target === undefined) parseAddress(target, settings.limits);
    this.lastTarget = target;
    if (options !== NO_OPTIONS) {
      checkCallOptions(kind, options);
      options.signal?.throwIfAborted();
      if (options.responders !== undefined && !isTerminal(target)) {
        throw new ArgumentError(
          `The responders option requires a terminal, but ${describeValue(target)} is a plain target`,
        );
      }
    }
    if (this.pendingCalls.size >= settings.maxPendingCalls) {
      throw new LimitError(
        'maxPendingCalls',
        `Call to ${describeValue(target)} rejected: ${this.pendingCalls.size} calls are pending`,
      );
    }
    const timeout = options.timeout ?? (kind === 'gather' ? GATHER_TIMEOUT_MS : settings.requestTimeout);
    const optionsCopy = options === NO_OPTIONS ? options : { ...options };
    return { id: ++this.lastId, kind, target, timeout, sender: sender ?? settings.sender, options: optionsCopy };
  }

  private dispatch(call: Call, value: unknown): void {
    try {
      call.endSpan = this.bus.tracer?.startCall(call);
      (this.forwarder ?? this.local).dispatch(call, value);
      call.startTimer();
    } catch (error) {
      call.fail(error);
    }
  }

  private closeHandle(responder: Responder): Promise<void> {
    // Its own handler would wait for itself, and for the requests that are queued behind it.
    return new ClosePromise(this.closeResponder(responder), () => responder.findAwaitingRequest() !== undefined);
  }

  private closeResponder(responder: Responder): Promise<void> {
    if (!this.responders.has(responder)) return Promise.resolve();
    const closed = this.responders.get(responder) ?? this.drainResponder(responder);
    this.responders.set(responder, closed);
    return closed;
  }

  private async drainResponder(responder: Responder): Promise<void> {
    this.table.remove(responder);
    await this.forwarder?.removeResponder(responder);
    await responder.work.waitForIdle();
    await responder.executor.close?.();
    this.responders.delete(responder);
  }
}
