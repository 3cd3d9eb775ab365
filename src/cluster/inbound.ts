import { EnvelopeKind } from '../codec/envelope.js';
import { SerializationError } from '../codec/errors.js';
import { FrameReader, isFrame } from '../codec/frame-reader.js';
import { readEnvelope } from '../codec/vyra/serializers.js';
import { ROOT_CONTEXT } from '../common/async-context.js';
import { asBuffer } from '../common/bytes.js';
import { ClosedError, getErrorMessage } from '../common/errors.js';
import { NO_HEADERS } from '../core/message.js';
import { toFailure } from '../core/requests/errors.js';
import type { Responder } from '../core/requests/responder.js';
import type { Engine } from '../engine/engine.js';
import { FrameLayout } from '../engine/kernels/frames.js';
import type { Taken } from '../transports/transport.js';
import type { NetworkContext } from './connection.js';
import { type DecodedEnvelope, type Metadata, NO_METADATA, parseMetadata } from './envelopes/decoded-envelope.js';
import type { VyraCodec } from './envelopes/vyra-codec.js';
import type { Events, MatchResult } from './events/events.js';
import type { RemoteReplay } from './events/remote-replay.js';
import type { SequenceTracker } from './events/sequence-tracker.js';
import type { RequestClient } from './requests/client.js';
import { CALL_KINDS } from './requests/remote-request.js';
import type { Delivery, RequestServer } from './requests/server.js';

/** The components to which envelopes are dispatched. */
interface Receivers {
  readonly events: Pick<Events, 'receive' | 'receiveFramed' | 'receiveMeta'>;
  readonly replay: Pick<RemoteReplay, 'receiveQuery' | 'receiveReply'>;
  readonly sequences: Pick<SequenceTracker, 'trackFrame'>;
  readonly client: Pick<RequestClient, 'receive' | 'findCall'>;
  readonly server: Pick<RequestServer, 'receive' | 'reject' | 'cancel'>;
  readonly receivePresence: (envelope: DecodedEnvelope) => void;
}

const NEXT_MICROTASK = Promise.resolve();

/** A transport may deliver on a publisher's stack, whose AsyncLocalStorage context must not reach handlers. */
const runInMicrotask = (task: () => unknown): Promise<void> =>
  NEXT_MICROTASK.then(() => void ROOT_CONTEXT.runInAsyncScope(task));

/** Decodes each message from the transport, in any format, and dispatches its envelopes to `receivers`. */
export class InboundDispatcher {
  private readonly reader: FrameReader<MatchResult>;
  /** Whether the current message was passed to the request server, which then acknowledges it. */
  private isHandedOff = false;
  /** Defined if the current request waits for a worker to be forwarded to. */
  private forwarding: Promise<void> | undefined = undefined;
  private pendingMessages: Uint8Array[] = [];
  private pendingRead = NEXT_MICROTASK;
  private readonly readPendingMessages = () => {
    const { pendingMessages } = this;
    this.pendingMessages = [];
    for (const bytes of pendingMessages) this.read({ bytes }, undefined);
  };

  constructor(
    private readonly context: NetworkContext,
    engine: Engine,
    private readonly vyra: Pick<VyraCodec, 'read'>,
    private readonly receivers: Receivers,
  ) {
    this.reader = new FrameReader(engine);
  }

  /** The transport's message handler. */
  push(bytes: Uint8Array): Promise<void> {
    return this.context.transport.ignoresAcknowledgements ? this.pushBatched(bytes) : this.pushAcknowledged(bytes);
  }

  /** Decodes a pulled request. Never throws. Returns a promise while the request waits to be forwarded. */
  receive(taken: Taken, puller: Responder | undefined): Promise<void> | undefined {
    return ROOT_CONTEXT.runInAsyncScope(this.read, this, taken, puller);
  }

  private read(taken: Taken, puller: Responder | undefined): Promise<void> | undefined {
    const delivery = { taken, puller };
    this.isHandedOff = false;
    this.forwarding = undefined;
    try {
      if (isFrame(taken.bytes)) this.receiveFrame(asBuffer(taken.bytes), delivery);
      else this.receiveVyraEnvelope(asBuffer(taken.bytes), delivery);
    } catch (error) {
      this.context.countDecodeError(error);
    }
    if (!this.isHandedOff) taken.done?.();
    return this.forwarding;
  }

  /** For a transport with `ignoresAcknowledgements`: the messages of one microtask share a promise. */
  private pushBatched(bytes: Uint8Array): Promise<void> {
    if (this.pendingMessages.push(bytes) === 1) this.pendingRead = runInMicrotask(this.readPendingMessages);
    return this.pendingRead;
  }

  /** The promise resolves when the message has been processed. */
  private pushAcknowledged(bytes: Uint8Array): Promise<void> {
    return new Promise((done, reject) => {
      // Only a transport without `queues` redelivers a rejected message. With `queues`, the caller gets an error.
      const giveBack = this.context.transport.queues ? undefined : () => reject(new ClosedError('The handler'));
      void runInMicrotask(() => this.read({ bytes, done, giveBack }, undefined));
    });
  }

  private receiveVyraEnvelope(bytes: Buffer, delivery: Delivery): void {
    const { context } = this;
    const { envelope: vyraEnvelope, serializer } = readEnvelope(bytes, context.serializer);
    const envelope = this.vyra.read(vyraEnvelope, serializer);
    if (envelope.kind !== EnvelopeKind.Event) this.dispatch(envelope, delivery);
    else if (envelope.origin !== context.origin) this.receivers.events.receive(envelope);
  }

  private receiveFrame(frame: Buffer, delivery: Delivery): void {
    const { reader, context, receivers } = this;
    // This node's own events have already been delivered locally.
    const isSequenced = frame.length >= FrameLayout.size && frame.readUInt32LE(FrameLayout.stream) !== 0;
    if (isSequenced && frame.readDoubleLE(FrameLayout.origin) === context.origin) return;
    reader.open(frame);
    const hasEnvelope = reader.next();
    if ((isSequenced && !receivers.sequences.trackFrame(reader)) || !hasEnvelope) return;
    do {
      try {
        if (reader.kind === EnvelopeKind.Event) receivers.events.receiveFramed(reader);
        else this.receiveFramedEnvelope(delivery);
      } catch (error) {
        context.countDecodeError(error);
      }
    } while (reader.next());
  }

  /** A reply, the most common kind, goes directly to its call without allocating a `DecodedEnvelope`. */
  private receiveFramedEnvelope(delivery: Delivery): void {
    const { reader, receivers } = this;
    const { kind } = reader;
    let value: unknown;
    let metadata: Metadata;
    try {
      metadata = reader.hasMetadata ? parseMetadata(reader.readMetadata()) : NO_METADATA;
      value = reader.readValue();
    } catch (cause) {
      const error = new SerializationError(`The envelope could not be decoded: ${getErrorMessage(cause)}`, { cause });
      this.rejectUndecodable(error, delivery);
      throw cause;
    }
    if (kind !== EnvelopeKind.Reply) this.dispatch(this.createEnvelope(value, metadata), delivery);
    else receivers.client.findCall(reader.id)?.receiveReply(reader.source, value, metadata.headers ?? NO_HEADERS);
  }

  /** Fails the call at once, so that its caller does not wait for the deadline. */
  private rejectUndecodable(error: SerializationError, delivery: Delivery): void {
    const { reader, receivers } = this;
    if (reader.kind === EnvelopeKind.Reply) receivers.client.findCall(reader.id)?.fail(error);
    if (CALL_KINDS[reader.kind] === undefined) return;
    this.isHandedOff = true;
    receivers.server.reject(this.createEnvelope(undefined, NO_METADATA), delivery, toFailure(error));
  }

  private createEnvelope(value: unknown, metadata: Metadata): DecodedEnvelope {
    const { kind, address, time, id, source, origin } = this.reader;
    return { kind, address: address.text, time, id, source, origin, value, metadata, serializer: undefined };
  }

  private dispatch(envelope: DecodedEnvelope, delivery: Delivery): void {
    const { server, client, events, replay, receivePresence } = this.receivers;
    const { kind } = envelope;
    if (CALL_KINDS[kind] !== undefined) {
      this.forwarding = server.receive(envelope, delivery);
      this.isHandedOff = true;
    } else if (kind === EnvelopeKind.Reply || kind === EnvelopeKind.Failure) client.receive(envelope);
    else if (kind === EnvelopeKind.Cancel) server.cancel(envelope);
    else if (kind === EnvelopeKind.Presence) receivePresence(envelope);
    else if (envelope.origin === this.context.origin) return;
    else if (kind === EnvelopeKind.Meta) events.receiveMeta(envelope);
    else if (kind === EnvelopeKind.Retained) replay.receiveReply(envelope);
    else if (kind === EnvelopeKind.ValueQuery || kind === EnvelopeKind.MetaQuery) replay.receiveQuery(envelope);
  }
}
