import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { getErrorCode } from '../../common/errors.js';
import { sendResponse } from '../../common/http/response.js';
import type { HttpRequestError } from './errors.js';

const JSON_TYPE = 'application/json';

const HEADERS_BY_STATUS: Record<number, OutgoingHttpHeaders> = {
  405: { Allow: 'POST, OPTIONS' },
  408: { Connection: 'close' },
  503: { 'Retry-After': 1 },
};

/** It contains no client input, so it omits the security headers, which cost time on every request. */
export function sendAccepted(response: ServerResponse, acceptedCount: number): void {
  const body = `{"accepted":${acceptedCount}}\n`;
  response.writeHead(202, ['Content-Type', JSON_TYPE, 'Content-Length', String(body.length)]).end(body);
}

export function sendError(response: ServerResponse, error: HttpRequestError, acceptedCount: number): void {
  const { status, reason, line, cause } = error;
  const warning = `. The first ${acceptedCount} values were accepted, so sending them again can duplicate them`;
  const message = acceptedCount > 0 ? error.message + warning : error.message;
  const fields = { accepted: acceptedCount, error: message, reason, code: getErrorCode(cause), line };
  const body = `${JSON.stringify(fields)}\n`;
  sendResponse(response, { status, contentType: JSON_TYPE, headers: HEADERS_BY_STATUS[status], body });
}

export function sendPreflight(response: ServerResponse): void {
  const headers = {
    Allow: 'POST, OPTIONS',
    'Access-Control-Allow-Methods': 'POST',
    'Access-Control-Allow-Headers': 'Authorization, Content-Type, Content-Encoding, traceparent, tracestate, baggage',
    'Access-Control-Max-Age': 600,
  };
  response.writeHead(204, headers).end();
}
