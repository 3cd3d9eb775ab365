import { isUint8Array } from 'node:util/types';
import { isTerminal } from '../../address/syntax.js';
import { EnvelopeKind } from '../../codec/envelope.js';
import { SerializationError } from '../../codec/errors.js';
import { FrameWriter } from '../../codec/frame-writer.js';
import { decodeValue, encodeValue } from '../../codec/value-codec.js';
import type { Serializer } from '../../codec/vyra/envelope.js';
import { SERIALIZERS } from '../../codec/vyra/serializers.js';
import { captureContext } from '../../common/async-context.js';
import { copyUnpooled } from '../../common/bytes.js';
import { WaitGroup } from '../../common/wait-group.js';
import { NO_HEADERS } from '../../core/message.js';
import type { Call } from '../../core/requests/call.js';
import { RemoteError, toFailure } from '../../core/requests/errors.js';
import type { CallKind } from '../../core/requests/options.js';
import type { Requests } from '../../core/requests/requests.js';
import { EnvelopeLayout } from '../../engine/kernels/frames.js';
import { createNoResponderError } from '../../transports/errors.js';
import type { MessageKind } from '../../transports/transport.js';
import type { NetworkContext } from '../connection.js';
import type { ControlSender } from '../control-sender.js';
import { getInboxDestination, getTargetDestination, TERMINALS } from '../destinations.js';
import { createMetadata, type DecodedEnvelope, hasStringFields } from '../envelopes/decoded-envelope.js';
import { decodeThrownValue } from '../envelopes/thrown-value.js';
import type { VyraCodec } from '../envelopes/vyra-codec.js';
import type { ServiceRegistry } from '../presence/service-registry.js';
import { findLimitError } from '../send-errors.js';
import { OutboundRequest } from './outbound-request.js';
import type { RequestSender } from './sender.js';

const ENVELOPE_KINDS: Readonly<Record<CallKind, EnvelopeKind>> = {
  request: EnvelopeKind.Request,
  broadcast: EnvelopeKind.Broadcast,
  gather: EnvelopeKind.Gather,
  send: EnvelopeKind.Job,
};

const isFanOut = ({ kind }: Call) => kind === 'broadcast' || kind === 'gather';

/** Returns undefined for a value that only a custom serializer can encode. */
function takeSnapshot(value: unknown): Buffer | undefined {
  try {
    return encodeValue(value);
  } catch {
    return undefined;
  }
}

class OutboundCall extends OutboundRequest {
  constructor(
    private readonly client: RequestClient,
    private readonly call: Call,
    bytes: Uint8Array,
  ) {
    super(bytes, call.kind !== 'send');
  }

  /** A job for a terminal enters no queue, so it waits for its responder's reply. */
  onAccepted(): void {
    if (this.call.kind === 'send' && this.sendQueue?.kind === 'REQUEST')
      this.call.receiveReply('', undefined, NO_HEADERS);
  }

  onFailed(error: Error): void {
    this.call.fail(error);
  }

  cancelRequest(isEarly: boolean): void {
    if (isEarly && this.state !== 'queued') this.client.cancel(this.call);
    this.withdraw();
  }
}

/** Sends this node's calls through the broker, and matches replies to them. */
export class RequestClient {
  /** Jobs whose `send` has not settled. */
  readonly jobs = new WaitGroup();
  /** Set when the router begins to close. */
  isStopping = false;
  private readonly writer: FrameWriter;
  private readonly endJob = () => this.jobs.add(-1);
  private lastTarget: string | undefined = undefined;
  private lastDestination = '';

  constructor(
    private readonly context: NetworkContext,
    private readonly requests: Requests,
    private readonly vyra: Pick<VyraCodec, 'write' | 'getCallUuid'>,
    private readonly control: Pick<ControlSender, 'send'>,
    private readonly sender: Pick<RequestSender, 'add' | 'bufferedBytes'>,
    private readonly registry: Pick<ServiceRegistry, 'peers' | 'startLookup' | 'cancelLookup'>,
  ) {
    this.writer = new FrameWriter(context);
  }

  dispatch(call: Call, value: unknown): void {
    const { requests, isStopping } = this;
    const { target, options } = call;
    // A closing router no longer pulls requests, but its handlers may still call each other.
    const localResponder = isStopping && !isFanOut(call) ? requests.table.find(target, options.type) : undefined;
    if (localResponder) {
      requests.local.dispatchToResponder(call, value, localResponder, false);
      return;
    }
    const serializer = this.getSerializer(call);
    const bytes = this.encode(call, value, serializer);
    if (call.kind === 'send') {
      this.jobs.add(1);
      call.onEnd = this.endJob;
    }
    const kind = isFanOut(call) ? 'BROADCAST_REQUEST' : 'REQUEST';
    if (isTerminal(target)) this.sendToTerminal(call, value, bytes);
    else this.enqueueCall(call, kind, serializer ? target : this.getDestination(target), bytes);
  }

  receive({ kind, id, source, value, metadata }: DecodedEnvelope): void {
    const call = this.findCall(id);
    const headers = metadata.headers ?? NO_HEADERS;
    if (kind === EnvelopeKind.Reply) call?.receiveReply(source, value, headers);
    else if (!hasStringFields(value, 'code'))
      call?.fail(new SerializationError(`The error reply from node ${source} has no code`));
    else {
      const failure = toFailure({ ...(value as object), message: Object(value).message ?? '' });
      const error = new RemoteError(source, failure, decodeThrownValue(Object(value).thrown));
      call?.receiveError({ source, value: undefined, headers, error });
    }
  }

  /** Returns undefined, and counts a late reply, if the call is no longer pending. */
  findCall(id: number | string): Call | undefined {
    const { pendingCalls, counters } = this.requests;
    const call = pendingCalls.get(id as number);
    if (!call) counters.lateAnswers++;
    return call;
  }

  cancel(call: Call): void {
    if (!call.options.signal || call.kind === 'send') return;
    const id = this.getSerializer(call) ? this.vyra.getCallUuid(call.id) : call.id;
    this.control.send(undefined, EnvelopeKind.Cancel, '', 0, id);
  }

  private getSerializer({ options }: Call): Serializer | undefined {
    return options.serializer === undefined ? this.context.serializer : SERIALIZERS[options.serializer];
  }

  private getDestination(target: string): string {
    if (target !== this.lastTarget) this.lastDestination = getTargetDestination(target);
    this.lastTarget = target;
    return this.lastDestination;
  }

  private encode(call: Call, value: unknown, serializer: Serializer | undefined): Uint8Array {
    const { context, writer } = this;
    const { id, target, options } = call;
    const isJob = call.kind === 'send';
    const kind = ENVELOPE_KINDS[call.kind];
    const deadline = isJob ? Infinity : call.deadline;
    const metadata = createMetadata(options.type, call.headers, call.sender, options.signal !== undefined && !isJob);
    if (!serializer) writer.add(kind, target, deadline, id, value, metadata);
    const bytes = serializer ? this.vyra.write(serializer, kind, target, deadline, id, value, metadata) : writer.take();
    const overhead = writer.headerLength + EnvelopeLayout.size + target.length;
    const failure = findLimitError(context, target, bytes.length, overhead, this.sender.bufferedBytes);
    if (failure) throw failure;
    return bytes;
  }

  private enqueueCall(call: Call, kind: MessageKind, destination: string, bytes: Uint8Array): void {
    const request = new OutboundCall(this, call, bytes);
    call.addCanceller(request);
    this.sender.add(kind, destination, request);
  }

  /** A responder may be announced at any moment, so the registry decides when the call fails. */
  private sendToTerminal(call: Call, value: unknown, bytes: Uint8Array): void {
    if (this.sendToResponders(call, () => value, bytes)) return;
    this.waitForResponder(call, bytes, takeSnapshot(value) ?? { value });
  }

  /** `saved` is what a handler on this node receives if one is added: a snapshot, or else the value itself. */
  private waitForResponder(call: Call, pooledBytes: Uint8Array, saved: Buffer | { value: unknown }): void {
    const { registry, sender } = this;
    const context = captureContext();
    const bytes = copyUnpooled(pooledBytes);
    const getValue = (): unknown => (isUint8Array(saved) ? decodeValue(saved) : saved.value);
    let bufferedBytes = bytes.length + (isUint8Array(saved) ? saved.length : 0);
    sender.bufferedBytes += bufferedBytes;
    const releaseBytes = (): void => {
      sender.bufferedBytes -= bufferedBytes;
      bufferedBytes = 0;
    };
    const lookup = {
      retry: (): boolean => {
        const isSent = context.runInAsyncScope(() => this.sendToResponders(call, getValue, bytes));
        if (isSent) releaseBytes();
        return isSent;
      },
      fail: (): void => {
        if (!lookup.retry()) call.fail(createNoResponderError(call.target));
        releaseBytes();
      },
      cancelRequest: (): void => {
        registry.cancelLookup(lookup);
        releaseBytes();
      },
    };
    call.addCanceller(lookup);
    registry.startLookup(lookup);
  }

  /** Returns false if no live node has a matching handler. */
  private sendToResponders(call: Call, getValue: () => unknown, bytes: Uint8Array): boolean {
    const { registry, requests } = this;
    const { origin } = this.context;
    const { target, options } = call;
    const localResponder = requests.table.find(target, options.type);
    const origins = registry.peers.findResponders(target, options.type);
    if (localResponder) origins.push(origin);
    if (origins.length === 0) return false;
    if (isFanOut(call)) this.enqueueCall(call, 'BROADCAST_REQUEST', TERMINALS, bytes);
    else {
      const { responders = 1 } = options;
      for (let count = 0; count < responders && origins.length > 0 && !call.hasEnded; count++) {
        const [responderOrigin] = origins.splice(Math.floor(Math.random() * origins.length), 1);
        if (localResponder && responderOrigin === origin)
          requests.local.dispatchToResponder(call, getValue(), localResponder, false);
        else this.enqueueCall(call, 'RESPONSE', getInboxDestination(responderOrigin), bytes);
      }
    }
    return true;
  }
}
