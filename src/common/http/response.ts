import { type OutgoingHttpHeaders, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';

export interface HttpResponse {
  /** Default 200. */
  status?: number;
  /** Default: plain text. */
  contentType?: string;
  headers?: OutgoingHttpHeaders;
  body: string | Buffer;
}

function createHeaders({ status, contentType, headers, body }: HttpResponse): OutgoingHttpHeaders {
  return {
    'Content-Length': Buffer.byteLength(body),
    'Content-Type': contentType ?? 'text/plain; charset=utf-8',
    'X-Content-Type-Options': 'nosniff',
    'Content-Security-Policy': "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    'Referrer-Policy': 'no-referrer',
    'Cache-Control': 'no-store',
    ...(status === 401 && { 'WWW-Authenticate': 'Bearer' }),
    ...headers,
  };
}

export function sendResponse(target: ServerResponse, response: HttpResponse): void {
  target.writeHead(response.status ?? 200, createHeaders(response)).end(response.body);
}

/** Responds to an upgrade request, for which Node creates no `ServerResponse`, and closes `socket`. */
export function sendResponseOnSocket(socket: Socket, response: HttpResponse, includesBody = true): void {
  const { status = 200, body } = response;
  const headers = Object.entries({ ...createHeaders(response), Connection: 'close' });
  const lines = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, ...headers.map(([name, value]) => `${name}: ${value}`)];
  socket.on('error', () => socket.destroy());
  socket.write(`${lines.join('\r\n')}\r\n\r\n`);
  socket.end(includesBody ? body : '', () => socket.destroy());
}
