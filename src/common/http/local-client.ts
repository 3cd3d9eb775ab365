import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { isLoopback } from '../endpoint.js';

const PROXY_HEADERS = ['forwarded', 'x-forwarded-for', 'x-real-ip'];

const resultsBySocket = new WeakMap<Socket, boolean>();

const hasLocalAddress = ({ remoteAddress }: Socket): boolean =>
  remoteAddress === undefined || isLoopback(remoteAddress);

/**
 * Whether a request comes from this host, and not through a reverse proxy on it. A Unix socket has no address, but
 * neither has a destroyed one.
 */
export const isLocalClient = ({ socket, headers }: IncomingMessage): boolean =>
  !socket.destroyed &&
  resultsBySocket.getOrInsertComputed(socket, hasLocalAddress) &&
  PROXY_HEADERS.every((name) => headers[name] === undefined);
