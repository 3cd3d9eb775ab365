// The `hotrail/monitoring` entry point: metrics and health without a gateway.
import type { AddressInfo } from 'node:net';
import { formatEndpoint } from '../common/endpoint.js';
import { HotrailError } from '../common/errors.js';
import { openHttpServer } from '../common/http/server.js';
import {
  ACCESS_KEYS,
  type AccessOptions,
  parseAccessOptions,
  parseServerOptions,
  SERVER_KEYS,
  type ServerOptions,
} from '../common/http/server-options.js';
import { checkKeys } from '../common/validation.js';
import { getAdapterHost } from '../core/adapter-host.js';
import type { Router } from '../core/public.js';
import { createHandler, type MetricsHandler } from './metrics-handler.js';

export type { AccessOptions as MetricsHandlerOptions, MetricsHandler };

export interface MonitoringOptions extends ServerOptions {
  /** Default 9464. With 0, the system assigns a port. */
  port?: number;
}

export interface MonitoringServer extends AsyncDisposable {
  readonly port: number;
  /** Such as `http://127.0.0.1:9464`. */
  readonly url: string;
  /** Closes the port and its connections. `router.close()` also calls it. */
  close(): Promise<void>;
}

/** The monitoring server cannot listen. */
export class MonitoringError extends HotrailError {
  constructor(message: string, options?: ErrorOptions) {
    super('ERR_MONITORING', message, options);
  }
}

const DEFAULT_PORT = 9464;
const MAX_CONNECTIONS = 1024;
const REQUEST_TIMEOUT_MS = 10_000;

/** Returns a request listener for node:http, Express or Fastify that serves the metrics and health of `router`. */
export function createMetricsHandler(router: Router, options: AccessOptions = {}): MetricsHandler {
  checkKeys('createMetricsHandler', options, ACCESS_KEYS);
  return createHandler(router, parseAccessOptions(options));
}

/** Serves `/metrics` and `/healthz` on a port of their own, until `router` closes. */
export async function startMonitoring(router: Router, options: MonitoringOptions = {}): Promise<MonitoringServer> {
  checkKeys('startMonitoring', options, SERVER_KEYS);
  const settings = parseServerOptions(options, DEFAULT_PORT);
  const handler = createHandler(router, settings);
  const listener = await openHttpServer(settings, {
    maxConnections: MAX_CONNECTIONS,
    createError: (reason, cause) => new MonitoringError(`The monitoring server ${reason}`, { cause }),
    timeouts: {
      handshakeTimeout: REQUEST_TIMEOUT_MS,
      headersTimeout: REQUEST_TIMEOUT_MS,
      requestTimeout: REQUEST_TIMEOUT_MS,
      connectionsCheckingInterval: REQUEST_TIMEOUT_MS,
    },
  });
  const host = getAdapterHost(router);
  const { address, port } = listener.server.on('request', handler).on('error', host.report).address() as AddressInfo;
  let detach: (() => void) | undefined;
  let closed: Promise<void> | undefined;
  function close(): Promise<void> {
    closed ??= listener.close().then(detach);
    listener.destroyConnections();
    return closed;
  }
  try {
    detach = host.attach({ name: 'monitoring', metrics: {}, isOutputOnly: true, stats: () => ({}), close });
  } catch (error) {
    await close();
    throw error;
  }
  const url = `${settings.tls ? 'https' : 'http'}://${formatEndpoint(address, port)}`;
  return { port, url, close, [Symbol.asyncDispose]: close };
}
