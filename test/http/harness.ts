import { once } from 'node:events';
import { connect } from 'node:net';
import { listenHttp } from 'hotrail/http';
import { onTestFinished } from 'vitest';
import { createTestRouter } from '../support/router.js';

/** The default content type is curl's. */
export async function post(url: string, body: any, headers = {}) {
  const response = await fetch(url, {
    method: 'POST',
    body,
    headers: { 'content-type': 'application/x-www-form-urlencoded', ...headers },
    duplex: 'half',
  } as RequestInit);
  return { status: response.status, headers: response.headers, ...((await response.json()) as any) };
}

export function collectMessages(router) {
  const messages: any[] = [];
  router.subscribe('*', (message) => void messages.push(message));
  return messages;
}

export async function startSource(options: any = {}, router = createTestRouter()) {
  const messages = collectMessages(router);
  const listener = await listenHttp(router, { port: 0, ...options });
  const send = (body, headers = {}, path = '/a') => post(listener.url + path, body, headers);
  return { router, listener, messages, send };
}

/** Sends the head of a request for a body of `length` bytes, and then `bodyStart`. */
export async function beginRequest(port: number, length: number, bodyStart: string) {
  const socket = connect(port, '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  const response = new Promise<string>((resolve) => socket.once('data', (data) => resolve(String(data))));
  socket.write(`POST /events/a HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: ${length}\r\n\r\n${bodyStart}`);
  return { socket, response };
}

export const toJsonLines = (values: unknown[]) => values.map((value) => `${JSON.stringify(value)}\n`).join('');
