// The layout of messages and requests in the envelopes that a pool sends to its threads.

import type { Syntax } from '../../address/syntax.js';
import type { FrameReader } from '../../codec/frame-reader.js';
import { createMessage, type Message, NO_HEADERS, type PublishOptions, type Sender } from '../../core/message.js';
import type { RequestInfo } from '../../core/requests/incoming.js';
import type { HandlerInfo } from '../../core/tracer.js';
import { NO_KEY } from './limits.js';

/** The router settings that a thread needs to decode its input. */
export interface ThreadRole extends HandlerInfo {
  readonly kind: 'subscribe' | 'handle' | 'stream';
  /** The subscription's pattern, or the handler's target. */
  readonly pattern: string;
  /** Whether `instrumentRouter` was called on the router. */
  readonly isTraced: boolean;
  readonly limits: Syntax;
  readonly nodeId: string;
  /** The default sender, which envelopes omit. */
  readonly sender: Sender | undefined;
  /** For `handle`: shared memory with 1 at index `id % length` for each call that must not start. */
  readonly cancelFlags?: Uint8Array;
  /** For `stream`: shared memory with the `DeliveryField`s of each delivery. */
  readonly deliveryFields?: Int32Array;
  /** Whether the handler takes arrays of messages. */
  readonly isBatched?: boolean;
}

export interface WorkerPublishOptions extends PublishOptions {
  /** Appends the message to the stream of this name, which must be open in the router. */
  stream?: string;
}

/** The metadata of a thread's event is its options, or `[stream]` if that is the only one, which is faster to decode. */
export function readPublishOptions(envelope: FrameReader): WorkerPublishOptions | undefined {
  const metadata = envelope.readMetadata() as WorkerPublishOptions | [string] | undefined;
  return Array.isArray(metadata) ? { stream: metadata[0] } : metadata;
}

type MessageMetadata = Pick<Message, 'retained' | 'type' | 'sender'> & Partial<Pick<Message, 'headers'>>;

export function createMessageMetadata(
  { headers, retained, type, sender }: Message,
  role: ThreadRole,
): object | undefined {
  if (headers !== NO_HEADERS) return { headers, retained, type, sender };
  return retained || type !== undefined || sender !== role.sender ? { retained, type, sender } : undefined;
}

/** The envelope's `id` is the hash of the message's key. */
export function readMessage(envelope: FrameReader, role: ThreadRole): Message {
  const { address, time } = envelope;
  const metadata = envelope.readMetadata() as MessageMetadata | undefined;
  const value = envelope.readValue();
  if (metadata === undefined)
    return createMessage(address.text, value, time, NO_HEADERS, false, undefined, role.sender);
  const { headers = NO_HEADERS, retained, type, sender } = metadata;
  return createMessage(address.text, value, time, headers, retained, type, sender);
}

/** A batch is one envelope. Its `id` is its shard, its `time` is its message count, and its value is their frame. */
export const getMessageCount = (envelope: FrameReader, role: ThreadRole): number =>
  role.kind === 'subscribe' && role.isBatched ? envelope.time : 1;

/** Decodes the first `maxCount` messages of the batch at `envelope`, with `reader`. */
export function readBatch(
  envelope: FrameReader,
  reader: FrameReader,
  role: ThreadRole,
  maxCount = Infinity,
): Message[] {
  const messages: Message[] = [];
  reader.open(envelope.readValue() as Buffer);
  while (messages.length < maxCount && reader.next()) messages.push(readMessage(reader, role));
  return messages;
}

export type RequestMetadata = Partial<RequestInfo> & { readonly key?: number };

export function createRequestMetadata(request: RequestInfo, key: number, role: ThreadRole): object | undefined {
  const { kind, type, source, sender, headers, attempt } = request;
  const metadata: Record<string, unknown> = {};
  if (kind !== 'request') metadata.kind = kind;
  if (type !== undefined) metadata.type = type;
  if (source !== role.nodeId) metadata.source = source;
  if (sender !== role.sender) metadata.sender = sender;
  if (headers !== NO_HEADERS) metadata.headers = headers;
  if (attempt !== 1) metadata.attempt = attempt;
  if (request.redelivered) metadata.redelivered = true;
  if (key !== NO_KEY) metadata.key = key;
  for (const _ in metadata) return metadata;
  return undefined;
}

/** The envelope's `id` identifies the call, and its `time` is the deadline. */
export function readRequest(envelope: FrameReader, role: ThreadRole): RequestInfo & RequestMetadata {
  return {
    kind: 'request',
    target: envelope.address.text,
    type: undefined,
    source: role.nodeId,
    sender: role.sender,
    headers: NO_HEADERS,
    deadline: envelope.time,
    attempt: 1,
    key: undefined,
    ...(envelope.readMetadata() as RequestMetadata | undefined),
  };
}
