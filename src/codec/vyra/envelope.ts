import { describeValue } from '../../common/validation.js';
import { WireError } from '../errors.js';
import { readUuid } from './uuid.js';

const KINDS = ['REQUEST', 'BROADCAST_REQUEST', 'RESPONSE', 'EVENT'] as const;

/** Vyra's envelope. Java drops one that has any other field. */
export interface Envelope {
  /** A UUID. */
  messageId: string;
  /** In a response, the request's `messageId`. */
  correlationId: string | null;
  source: string;
  kind: (typeof KINDS)[number];
  destination: string;
  messageType: string;
  /** Unix milliseconds. */
  timestamp: number;
  payload: unknown;
  headers: Record<string, string>;
}

/** Encodes and decodes envelopes. `decode` throws for bytes in another format. */
export interface Serializer {
  encode(envelope: Envelope): Uint8Array;
  decode(bytes: Buffer): unknown;
}

const createFieldError = (field: string, value: unknown) =>
  new WireError(`Invalid envelope: the field ${field} is ${describeValue(value)}`);

function parseUuidField(field: string, value: unknown): string {
  const uuid = readUuid(value);
  if (uuid === undefined) throw createFieldError(field, value);
  return uuid;
}

function parseStringField(field: string, value: unknown): string {
  if (typeof value !== 'string') throw createFieldError(field, value);
  return value;
}

function parseHeaders(decoded: unknown): Record<string, string> {
  if (typeof decoded !== 'object' || Array.isArray(decoded)) throw createFieldError('headers', decoded);
  const headers: Record<string, unknown> = { ...decoded };
  for (const name in headers) {
    const value = headers[name];
    if (typeof value === 'object') throw createFieldError(`header ${describeValue(name)}`, value);
    if (typeof value !== 'string') headers[name] = String(value);
  }
  return headers as Record<string, string>;
}

/** Accepts every envelope that a Java decoder accepts, and ignores unknown fields. Throws a WireError. */
export function checkEnvelope(decoded: unknown): Envelope {
  const fields: Record<string, unknown> = Object(decoded);
  const kind = typeof fields.kind === 'number' ? KINDS[fields.kind] : KINDS.find((name) => name === fields.kind);
  if (kind === undefined) throw createFieldError('kind', fields.kind);
  return {
    messageId: parseUuidField('messageId', fields.messageId),
    correlationId: fields.correlationId == null ? null : parseUuidField('correlationId', fields.correlationId),
    source: parseStringField('source', fields.source),
    kind,
    destination: parseStringField('destination', fields.destination),
    messageType: parseStringField('messageType', fields.messageType),
    timestamp: Math.trunc(Number(fields.timestamp)) || 0,
    payload: fields.payload ?? null,
    headers: parseHeaders(fields.headers ?? null),
  };
}
