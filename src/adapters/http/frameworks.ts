// What Express and Fastify add to a request: a mount path, and a body that a parser has already consumed.

import type { IncomingMessage, ServerResponse } from 'node:http';
import { isInexact } from '../../codec/exact-json.js';
import { HttpRequestError } from './errors.js';

interface ParsedBody {
  readonly body?: unknown;
  /** The unparsed body, which some frameworks and plugins keep. */
  readonly rawBody?: unknown;
}

/** A request of `node:http` or Express. */
export type NodeRequest = IncomingMessage & ParsedBody & { readonly originalUrl?: string };

export interface FastifyRequest extends ParsedBody {
  readonly raw: IncomingMessage;
  readonly server: { readonly prefix: string };
}

export interface FastifyReply {
  readonly raw: ServerResponse;
  hijack(): unknown;
}

export const isFastifyRequest = (request: NodeRequest | FastifyRequest): request is FastifyRequest => 'raw' in request;

/** Returns the URL without the mount path if `isRelative`, and otherwise as the client sent it. */
export function getUrl(request: NodeRequest | FastifyRequest, isRelative: boolean): string {
  if (!isFastifyRequest(request)) return (isRelative ? request.url : request.originalUrl) ?? request.url ?? '';
  const { url = '' } = request.raw;
  if (!isRelative) return url;
  // Segments are counted, because a prefix may have parameters.
  const segmentCount = request.server.prefix.replace(/\/$/, '').split('/').length;
  return `/${url.split('/').slice(segmentCount).join('/')}`;
}

const createParserError = (reason: string): HttpRequestError =>
  new HttpRequestError('encoding', `${reason}. Mount the handler before the server's body parser`);

function replaceNumber(_key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return JSON.rawJSON(String(value));
  if (typeof value !== 'number' || !isInexact(value)) return value;
  throw createParserError(`A body parser may have rounded the number ${value}, which is beyond 2^53`);
}

/** Returns the JSON text of a body that a parser has consumed. */
export function getConsumedBody({ rawBody, body }: ParsedBody, { headers }: IncomingMessage): Buffer {
  const content = rawBody ?? body;
  if (content instanceof Uint8Array) return Buffer.from(content.buffer, content.byteOffset, content.length);
  const isJsonType = /^[^;]*[/+]json\s*(;|$)/i.test(headers['content-type'] ?? '');
  if (typeof content === 'string') {
    // Only the length tells a parsed JSON string from the result of a text parser.
    const quoted = Buffer.from(JSON.stringify(content));
    const isParsed = isJsonType && rawBody === undefined && quoted.length <= Number(headers['content-length']);
    return isParsed ? quoted : Buffer.from(content);
  }
  if (content !== undefined && isJsonType) return Buffer.from(JSON.stringify(content, replaceNumber));
  throw createParserError('A body parser has consumed the body, and has kept neither its text nor its JSON value');
}
