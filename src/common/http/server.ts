import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { createServer as createSecureServer, type ServerOptions } from 'node:https';
import type { Socket } from 'node:net';
import { ROOT_CONTEXT } from '../async-context.js';
import { formatEndpoint, isLoopback } from '../endpoint.js';
import { ArgumentError, getErrorMessage } from '../errors.js';
import type { ServerSettings } from './server-options.js';

export interface HttpServer {
  server: Server;
  /** Stops accepting connections. Resolves when all of them have closed. */
  close(): Promise<void>;
  /** Destroys every connection, including those in a TLS or WebSocket handshake. */
  destroyConnections(): void;
}

export interface HttpServerSpec {
  maxConnections: number;
  /** `reason` begins with "cannot listen on". */
  createError(reason: string, cause: unknown): Error;
  timeouts?: Pick<
    ServerOptions,
    'handshakeTimeout' | 'headersTimeout' | 'requestTimeout' | 'connectionsCheckingInterval'
  >;
}

async function bindServer(settings: ServerSettings, { timeouts = {} }: HttpServerSpec): Promise<Server> {
  const { host, port, tls, reusePort, allowsRemoteHost } = settings;
  const { address } = await lookup(host);
  if (!allowsRemoteHost && !isLoopback(address)) {
    throw new ArgumentError(
      `host ${host} is not a loopback address, so it requires a token (--token) or auth: false (--no-auth)`,
    );
  }
  const server = tls ? createSecureServer({ ...timeouts, ...tls }) : createServer(timeouts);
  // Otherwise every request would inherit the caller's async context, such as its active span.
  ROOT_CONTEXT.runInAsyncScope(() => server.listen({ port, host: address, reusePort }));
  await once(server, 'listening');
  return server;
}

export async function openHttpServer(settings: ServerSettings, spec: HttpServerSpec): Promise<HttpServer> {
  const server = await bindServer(settings, spec).catch((cause) => {
    if (cause instanceof ArgumentError) throw cause;
    const endpoint = `${formatEndpoint(settings.host, settings.port)}${settings.tls ? ' with TLS' : ''}`;
    throw spec.createError(`cannot listen on ${endpoint}: ${getErrorMessage(cause)}`, cause);
  });
  const sockets = new Set<Socket>();
  server.maxConnections = spec.maxConnections;
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  return {
    server,
    close: () => new Promise((resolve) => server.close(() => resolve())),
    destroyConnections() {
      for (const socket of sockets) socket.destroy();
    },
  };
}
