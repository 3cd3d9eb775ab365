import { isTerminal } from '../../address/syntax.js';
import { EnvelopeKind } from '../../codec/envelope.js';
import { type Headers, NO_HEADERS } from '../../core/message.js';
import type { Failure } from '../../core/requests/errors.js';
import { IncomingRequest } from '../../core/requests/incoming.js';
import type { CallKind } from '../../core/requests/options.js';
import type { Taken } from '../../transports/transport.js';
import type { Channel } from '../channel.js';
import type { NetworkContext } from '../connection.js';
import { getInboxDestination } from '../destinations.js';
import { createMetadata, type DecodedEnvelope, type Metadata } from '../envelopes/decoded-envelope.js';
import { encodeThrownValue } from '../envelopes/thrown-value.js';
import type { VyraCodec } from '../envelopes/vyra-codec.js';
import type { Outbox } from '../outbox.js';

export const CALL_KINDS: Partial<Record<EnvelopeKind, CallKind>> = {
  [EnvelopeKind.Request]: 'request',
  [EnvelopeKind.Broadcast]: 'broadcast',
  [EnvelopeKind.Gather]: 'gather',
  [EnvelopeKind.Job]: 'send',
};

const MAX_ERROR_LENGTH = 8192;

export const getCancelKey = (origin: number | undefined, id: unknown): string => `${origin} ${id}`;

/** Sends replies to other nodes, each in the format of its request. */
export class ReplySender {
  /** Unfinished requests whose callers have a signal. */
  readonly cancellableRequests = new Map<string, IncomingRequest>();
  private lastOrigin = Number.NaN;
  private lastChannel!: Channel;

  constructor(
    private readonly context: NetworkContext,
    readonly outbox: Outbox,
    private readonly vyra: Pick<VyraCodec, 'writeReply' | 'writeFailure'>,
  ) {}

  sendReply(request: DecodedEnvelope, value: unknown, headers: Headers, type: string): void {
    const { outbox, vyra } = this;
    if (request.serializer) outbox.push('RESPONSE', request.source, vyra.writeReply(request, value, { type, headers }));
    else this.addToFrame(request, EnvelopeKind.Reply, value, createMetadata(undefined, headers));
  }

  /** A Java caller does not receive `thrown`. */
  sendFailure(request: DecodedEnvelope, failure: Failure, thrown?: unknown): void {
    const { outbox, vyra, context } = this;
    const bytes = request.origin === undefined ? undefined : encodeThrownValue(thrown);
    const truncated = { ...failure, message: failure.message.slice(0, MAX_ERROR_LENGTH) };
    try {
      if (request.serializer) outbox.push('RESPONSE', request.source, vyra.writeFailure(request, truncated, bytes));
      else this.addToFrame(request, EnvelopeKind.Failure, bytes ? { ...truncated, thrown: bytes } : truncated);
    } catch (error) {
      if (bytes) {
        // Without `thrown`, the failure may be within the size limits.
        this.sendFailure(request, failure);
        return;
      }
      context.counters.unsent++;
      context.report(error);
    }
  }

  private addToFrame({ origin, id }: DecodedEnvelope, kind: EnvelopeKind, value: unknown, metadata?: Metadata): void {
    this.outbox.add(this.getChannel(origin as number), kind, '', 0, id as number, value, metadata);
  }

  private getChannel(origin: number): Channel {
    if (origin !== this.lastOrigin || this.lastChannel.isEvicted) {
      this.lastChannel = this.outbox.getChannel('RESPONSE', getInboxDestination(origin));
      this.lastOrigin = origin;
    }
    return this.lastChannel;
  }
}

/** A request that came through the broker. */
export class RemoteRequest extends IncomingRequest {
  /** Whether the caller still expects a reply. */
  private needsReply: boolean;

  constructor(
    private readonly replies: ReplySender,
    private readonly envelope: DecodedEnvelope,
    readonly taken: Taken,
  ) {
    const { address: target, time: deadline, source, metadata } = envelope;
    const { type, sender, headers = NO_HEADERS } = metadata;
    const kind = CALL_KINDS[envelope.kind] as CallKind;
    const { attempt = 1, redelivered = attempt > 1 } = taken;
    super({ kind, target, type, source, sender, headers, deadline, attempt, redelivered }, envelope.value);
    this.needsReply = kind !== 'send' || isTerminal(target);
    if (metadata.cancellable) replies.cancellableRequests.set(getCancelKey(envelope.origin, envelope.id), this);
  }

  sendReply(value: unknown, headers: Headers, answerType: string): void {
    const { kind } = this.request;
    if (!this.needsReply || (value == null && (kind === 'broadcast' || kind === 'gather'))) return;
    this.replies.sendReply(this.envelope, value, headers, answerType);
    this.needsReply = false;
  }

  sendError(failure: Failure, thrown?: unknown): void {
    // A Java caller would end the broadcast at this failure, although another node could still reply.
    const isJavaBroadcast = this.envelope.origin === undefined && this.request.kind === 'broadcast';
    if (this.needsReply && !isJavaBroadcast) this.replies.sendFailure(this.envelope, failure, thrown);
  }

  /** A started request is requeued only if its handler has `redeliver`, in which case `taken.attempt` is defined. */
  override requeue(hasStarted: boolean): boolean {
    const { taken } = this;
    if (!taken.giveBack || (hasStarted && taken.attempt === undefined)) return false;
    this.release();
    taken.giveBack();
    return true;
  }

  override finish(): void {
    this.release();
    const { taken } = this;
    if (taken.done) this.replies.outbox.runAfterTick(() => taken.done?.());
  }

  private release(): void {
    super.finish();
    const { metadata, origin, id } = this.envelope;
    if (metadata.cancellable) this.replies.cancellableRequests.delete(getCancelKey(origin, id));
  }
}
