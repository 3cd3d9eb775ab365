import { randomUUID } from 'node:crypto';
import { isUint8Array } from 'node:util/types';
import { EnvelopeKind } from '../../codec/envelope.js';
import { SerializationError } from '../../codec/errors.js';
import type { FrameSender } from '../../codec/frame-writer.js';
import { joinFlat } from '../../codec/strings.js';
import type { Envelope, Serializer } from '../../codec/vyra/envelope.js';
import { createUuidGenerator } from '../../codec/vyra/uuid.js';
import { ArgumentError, getErrorMessage, HotrailError } from '../../common/errors.js';
import { describeValue } from '../../common/validation.js';
import { timestamp } from '../../core/message.js';
import type { Failure } from '../../core/requests/errors.js';
import { type DecodedEnvelope, type Metadata, NO_METADATA, parseMetadata } from './decoded-envelope.js';
import { EXTENSION_HEADER, type ExtensionHeader, ExtensionHeaderCodec } from './extension-header.js';

const UNTYPED = 'hotrail.untyped';
const ERROR_TYPE = 'vyra.error';
const VYRA_CODES = ['HANDLER_ERROR', 'UNKNOWN_MESSAGE_TYPE', 'SERVER_BUSY', 'SERIALIZATION_ERROR'];
const CALL_ID_DIGITS = 12;

const VYRA_KINDS: Partial<Record<EnvelopeKind, Envelope['kind']>> = {
  [EnvelopeKind.Event]: 'EVENT',
  [EnvelopeKind.Request]: 'REQUEST',
  [EnvelopeKind.Job]: 'REQUEST',
  [EnvelopeKind.Broadcast]: 'BROADCAST_REQUEST',
  [EnvelopeKind.Gather]: 'BROADCAST_REQUEST',
};

function getEnvelopeKind({ kind, messageType }: Envelope, extension: ExtensionHeader): EnvelopeKind {
  if (kind === 'EVENT') return EnvelopeKind.Event;
  if (kind === 'RESPONSE') return messageType === ERROR_TYPE ? EnvelopeKind.Failure : EnvelopeKind.Reply;
  if (kind === 'REQUEST') return extension.kind === EnvelopeKind.Job ? extension.kind : EnvelopeKind.Request;
  return extension.kind === EnvelopeKind.Gather ? extension.kind : EnvelopeKind.Broadcast;
}

function getUserHeaders(allHeaders: Envelope['headers']): Envelope['headers'] | undefined {
  for (const name in allHeaders) {
    if (name === EXTENSION_HEADER) continue;
    const { [EXTENSION_HEADER]: _, ...headers } = allHeaders;
    return headers;
  }
  return undefined;
}

function encodeEnvelope(serializer: Serializer, envelope: Envelope): Uint8Array {
  let bytes: unknown;
  try {
    bytes = serializer.encode(envelope);
  } catch (cause) {
    if (cause instanceof HotrailError) throw cause;
    throw new SerializationError(`The serializer failed: ${getErrorMessage(cause)}`, { cause });
  }
  if (isUint8Array(bytes)) return bytes;
  throw new SerializationError(`serializer.encode must return a Uint8Array, not ${describeValue(bytes)}`);
}

function toVyraCode(code: string): string {
  if (code === 'ERR_SERIALIZATION') return 'SERIALIZATION_ERROR';
  return VYRA_CODES.includes(code) ? code : 'HANDLER_ERROR';
}

/** Converts between the router's messages and Vyra envelopes. */
export class VyraCodec {
  /** A call's UUID is this prefix plus its id, so that a reply is matched without a second table. */
  private readonly callPrefix = randomUUID().slice(0, -CALL_ID_DIGITS);
  private readonly generateUuid = createUuidGenerator();
  private readonly extensions = new ExtensionHeaderCodec();

  constructor(private readonly sender: FrameSender) {}

  getCallUuid(callId: number): string {
    return joinFlat(this.callPrefix, callId.toString(16).padStart(CALL_ID_DIGITS, '0'));
  }

  /** Encodes an event, whose `id` is 0, or a request. */
  write(
    serializer: Serializer,
    kind: EnvelopeKind,
    address: string,
    time: number,
    id: number,
    value: unknown,
    metadata = NO_METADATA,
  ): Uint8Array {
    const { type = UNTYPED, headers, sender, cancellable } = metadata;
    const extension: ExtensionHeader = {
      origin: this.sender.origin,
      sender,
      cancellable,
      time: time === Infinity ? undefined : time,
      kind: kind === EnvelopeKind.Job || kind === EnvelopeKind.Gather ? kind : undefined,
      undefined: value === undefined || undefined,
    };
    return encodeEnvelope(serializer, {
      messageId: id === 0 ? this.generateUuid() : this.getCallUuid(id),
      correlationId: null,
      source: this.sender.source,
      kind: VYRA_KINDS[kind] as Envelope['kind'],
      destination: address,
      messageType: type,
      timestamp: Date.now(),
      payload: value ?? null,
      headers: this.createHeaders(headers, extension),
    });
  }

  writeReply(request: DecodedEnvelope, value: unknown, { type = UNTYPED, headers }: Metadata): Uint8Array {
    if (value == null && request.origin === undefined) {
      throw new HotrailError(
        'HANDLER_ERROR',
        `The handler returned ${value}, which is not a valid reply to a Java caller`,
      );
    }
    return this.writeResponse(request, type, value, headers, value === undefined ? { undefined: true } : undefined);
  }

  writeFailure(request: DecodedEnvelope, { code, message, name }: Failure, thrown?: Buffer): Uint8Array {
    const payload = { code: toVyraCode(code), message: message.toWellFormed() };
    return this.writeResponse(request, ERROR_TYPE, payload, undefined, {
      failure: { code, name, thrown: thrown?.toString('base64') },
    });
  }

  /** Throws if `EXTENSION_HEADER` is malformed. */
  read(envelope: Envelope, serializer: Serializer): DecodedEnvelope {
    const extension = this.extensions.read(envelope.headers[EXTENSION_HEADER]);
    const { messageId, correlationId, source, destination: address, messageType, payload } = envelope;
    const kind = getEnvelopeKind(envelope, extension);
    const defaultTime = kind === EnvelopeKind.Event ? envelope.timestamp * 1000 || timestamp() : Infinity;
    const value = extension.undefined ? undefined : payload;
    const metadata = parseMetadata({
      sender: extension.sender,
      cancellable: extension.cancellable,
      type: messageType === UNTYPED ? undefined : messageType,
      headers: getUserHeaders(envelope.headers),
    });
    return {
      kind,
      address,
      time: typeof extension.time === 'number' ? extension.time : defaultTime,
      id: envelope.kind === 'RESPONSE' ? this.parseCallId(correlationId) : messageId,
      source,
      origin: typeof extension.origin === 'number' ? extension.origin : undefined,
      value: extension.failure ? { ...Object(payload), ...extension.failure } : value,
      metadata,
      serializer,
    };
  }

  /** Returns 0, which is no call's id, for a `uuid` that this router did not generate. */
  private parseCallId(uuid: string | null): number {
    return uuid?.startsWith(this.callPrefix) ? Number.parseInt(uuid.slice(-CALL_ID_DIGITS), 16) : 0;
  }

  private writeResponse(
    request: DecodedEnvelope,
    messageType: string,
    value: unknown,
    headers: Metadata['headers'],
    extension: ExtensionHeader | undefined,
  ): Uint8Array {
    return encodeEnvelope(request.serializer as Serializer, {
      messageId: this.generateUuid(),
      correlationId: request.id as string,
      source: this.sender.source,
      kind: 'RESPONSE',
      destination: request.source,
      messageType,
      timestamp: Date.now(),
      payload: value ?? null,
      headers: this.createHeaders(headers, request.origin === undefined ? undefined : extension),
    });
  }

  private createHeaders(userHeaders: Metadata['headers'], extension: ExtensionHeader | undefined): Envelope['headers'] {
    for (const name in userHeaders) {
      if (!name.startsWith(EXTENSION_HEADER)) continue;
      throw new ArgumentError(`The header ${describeValue(name)} is reserved: it starts with ${EXTENSION_HEADER}`);
    }
    const headers = userHeaders === undefined ? {} : { ...userHeaders };
    if (extension) headers[EXTENSION_HEADER] = this.extensions.write(extension);
    return headers;
  }
}
