import { isTerminal } from '../../address/syntax.js';
import { encodeValue } from '../../codec/value-codec.js';
import { captureContext } from '../../common/async-context.js';
import { HotrailError, LimitError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { createNoResponderError } from '../../transports/errors.js';
import { type Headers, NO_HEADERS } from '../message.js';
import { DEFAULT_MAX_QUEUED_BYTES } from '../queue-limits.js';
import { SizeEstimator } from '../size-estimator.js';
import type { Call } from './call.js';
import { createCancellationError, type Failure, RemoteError } from './errors.js';
import { IncomingRequest } from './incoming.js';
import { DEFAULT_MAX_QUEUED } from './options.js';
import { rejectRequest } from './rejection.js';
import type { Responder, ResponderHost } from './responder.js';
import { acceptsType, type ResponderTable } from './responder-table.js';

/** A request from this node. Its value and its reply are passed by reference. */
class LocalRequest extends IncomingRequest {
  override context: IncomingRequest['context'] = undefined;
  /** Removes it from the requests that have no handler yet. */
  dequeue: (() => void) | undefined = undefined;
  readonly call: Call;
  private readonly isOnlyResponder: boolean;

  constructor(source: string, call: Call, value: unknown, isOnlyResponder: boolean) {
    const { kind, target, sender, headers, options } = call;
    const deadline = kind === 'send' ? Infinity : call.deadline;
    super({ kind, target, type: options.type, source, sender, headers, deadline, attempt: 1 }, value);
    this.call = call;
    this.isOnlyResponder = isOnlyResponder;
  }

  override prepareToQueue(needsSnapshot: boolean, estimator: SizeEstimator): void {
    this.context ??= captureContext();
    try {
      if (needsSnapshot) this.snapshot ??= encodeValue(this.value);
    } catch {
      // A handler in this thread accepts any value, and a thread's executor raises the same error when it starts.
    }
    super.prepareToQueue(needsSnapshot, estimator);
  }

  sendReply(value: unknown, headers: Headers): void {
    this.call.receiveReply(this.request.source, value, headers);
  }

  sendError(failure: Failure, thrown?: unknown): void {
    if (this.call.hasEnded) return;
    const { source } = this.request;
    const error = new RemoteError(source, failure, thrown);
    this.call.receiveError({ source, value: undefined, headers: NO_HEADERS, error });
  }

  override finish(): void {
    super.finish();
    if (this.isOnlyResponder && !this.call.hasEnded) this.call.expire();
  }

  cancelRequest(isBeforeDeadline: boolean): void {
    this.dequeue?.();
    if (isBeforeDeadline) this.cancel(createCancellationError());
  }
}

/** Dispatches calls to this node's own handlers. */
export class LocalCalls {
  /** Requests for plain targets that have no handler yet. */
  private readonly unclaimed = new Set<LocalRequest>();
  private unclaimedBytes = 0;
  private readonly estimator = new SizeEstimator();

  constructor(
    private readonly host: ResponderHost,
    private readonly table: ResponderTable,
    private readonly nodeId: string,
  ) {}

  /** Dispatches a call of a router that has no transport. */
  dispatch(call: Call, value: unknown): void {
    const { kind, target, options } = call;
    const responder = this.table.find(target, options.type);
    if (responder) this.dispatchToResponder(call, value, responder, true);
    else if (isTerminal(target)) call.fail(createNoResponderError(target));
    else if (kind === 'broadcast' || kind === 'gather') call.expire();
    else if (this.table.getByTarget(target).length === 0) this.queueUnclaimed(call, value);
    else this.rejectCall(call, value, 'unhandled');
  }

  dispatchToResponder(call: Call, value: unknown, responder: Responder, isOnlyResponder: boolean): void {
    if (responder.isOverloaded) {
      this.rejectCall(call, value, 'busy');
      return;
    }
    const incoming = new LocalRequest(this.nodeId, call, value, isOnlyResponder);
    call.addCanceller(incoming);
    if (call.kind === 'send') incoming.sendReply(undefined, NO_HEADERS);
    responder.accept(incoming);
  }

  /** Passes the matching unclaimed requests to a new `responder`. */
  dispatchUnclaimed(responder: Responder): void {
    for (const incoming of this.unclaimed) {
      const { target, type } = incoming.request;
      if (target !== responder.target || !acceptsType(responder.settings.type, type)) continue;
      this.removeUnclaimed(incoming);
      // A job is already confirmed to its sender, so the handler's limits must not reject it.
      responder.accept(incoming, true);
    }
  }

  close(): void {
    const jobs = [...this.unclaimed].filter(({ request }) => request.kind === 'send');
    this.unclaimed.clear();
    this.unclaimedBytes = 0;
    if (jobs.length === 0) return;
    this.host.counters.dropped.closed += jobs.length;
    const firstTarget = describeValue(jobs[0].request.target);
    const message = `The router closed with ${jobs.length} queued jobs that have no handler, the first for ${firstTarget}`;
    this.host.report(new HotrailError('ERR_CLOSED', message));
  }

  private queueUnclaimed(call: Call, value: unknown): void {
    const reject = (limit: string, usage: string): LimitError =>
      new LimitError(
        limit,
        `Call to ${describeValue(call.target)} rejected: ${usage} are queued for targets with no handler`,
      );
    if (call.kind === 'send' && this.unclaimed.size >= DEFAULT_MAX_QUEUED) {
      throw reject('maxQueued', `${this.unclaimed.size} requests (limit ${DEFAULT_MAX_QUEUED})`);
    }
    if (this.unclaimedBytes >= DEFAULT_MAX_QUEUED_BYTES) {
      throw reject('maxQueuedBytes', `${this.unclaimedBytes} bytes (limit ${DEFAULT_MAX_QUEUED_BYTES})`);
    }
    const incoming = new LocalRequest(this.nodeId, call, value, true);
    incoming.prepareToQueue(true, this.estimator);
    incoming.dequeue = () => this.removeUnclaimed(incoming);
    this.unclaimed.add(incoming);
    this.unclaimedBytes += incoming.sizeBytes;
    call.addCanceller(incoming);
    if (call.kind === 'send') incoming.sendReply(undefined, NO_HEADERS);
  }

  private removeUnclaimed(incoming: LocalRequest): void {
    if (this.unclaimed.delete(incoming)) this.unclaimedBytes -= incoming.sizeBytes;
    if (this.unclaimed.size === 0) this.estimator.reset();
  }

  /** A job's sender gets the error, so it is not also reported to `onError`. */
  private rejectCall(call: Call, value: unknown, reason: 'busy' | 'unhandled'): void {
    rejectRequest({ ...this.host, report() {} }, new LocalRequest(this.nodeId, call, value, true), reason);
  }
}
