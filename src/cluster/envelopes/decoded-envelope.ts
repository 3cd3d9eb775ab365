import type { EnvelopeKind } from '../../codec/envelope.js';
import { WireError } from '../../codec/errors.js';
import type { Serializer } from '../../codec/vyra/envelope.js';
import { describeValue } from '../../common/validation.js';
import { copyHeaders, createMessage, type Headers, type Message, NO_HEADERS, type Sender } from '../../core/message.js';

/** The optional fields of an envelope. */
export interface Metadata {
  readonly type?: string;
  readonly headers?: Headers;
  readonly sender?: Sender;
  /** The caller passed a signal, so a Cancel envelope may follow. */
  readonly cancellable?: true;
}

/** An envelope from a frame or in Vyra's format, after decoding. */
export interface DecodedEnvelope {
  readonly kind: EnvelopeKind;
  readonly address: string;
  /** A message's timestamp in microseconds, or a request's deadline in milliseconds. */
  readonly time: number;
  /** The id of the call. For a received Vyra request, it is the request's UUID. */
  readonly id: number | string;
  readonly source: string;
  /** Undefined when a Java node sent it. */
  readonly origin: number | undefined;
  readonly value: unknown;
  readonly metadata: Metadata;
  /** Undefined if the envelope arrived in a frame. */
  readonly serializer: Serializer | undefined;
}

export const NO_METADATA: Metadata = Object.freeze({});

export function createMetadata(
  type: string | undefined,
  headers: Headers,
  sender?: Sender,
  cancellable = false,
): Metadata | undefined {
  if (type === undefined && headers === NO_HEADERS && sender === undefined && !cancellable) return undefined;
  const metadata: { -readonly [Key in keyof Metadata]: Metadata[Key] } = {};
  if (type !== undefined) metadata.type = type;
  if (headers !== NO_HEADERS) metadata.headers = headers;
  if (sender !== undefined) metadata.sender = sender;
  if (cancellable) metadata.cancellable = true;
  return metadata;
}

export const hasStringFields = (value: unknown, ...keys: string[]): boolean =>
  keys.every((key) => typeof Object(value)[key] === 'string');

export const isSender = (value: unknown): value is Sender => hasStringFields(value, 'name', 'description', 'nodeId');
export const isTerminalLabel = (value: unknown): boolean => hasStringFields(value, 'name', 'description', 'address');

/** Validates received metadata, because handlers rely on its types. Throws if it is invalid. */
export function parseMetadata(decoded: unknown): Metadata {
  if (decoded === undefined) return NO_METADATA;
  const { type, headers, sender, cancellable } = Object(decoded);
  const isSenderValid =
    sender === undefined || (isSender(sender) && (!sender.terminal || isTerminalLabel(sender.terminal)));
  if (!isSenderValid || (type !== undefined && typeof type !== 'string')) {
    throw new WireError(`Invalid envelope metadata: type ${describeValue(type)}, sender ${describeValue(sender)}`);
  }
  return createMetadata(type, copyHeaders(headers), sender, cancellable === true) ?? NO_METADATA;
}

export function toMessage(
  address: string,
  value: unknown,
  time: number,
  metadata: Metadata,
  retained = false,
): Message {
  return createMessage(address, value, time, metadata.headers ?? NO_HEADERS, retained, metadata.type, metadata.sender);
}
