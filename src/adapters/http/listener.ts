import type { AddressInfo } from 'node:net';
import { formatEndpoint } from '../../common/endpoint.js';
import { type HttpServer, openHttpServer } from '../../common/http/server.js';
import { parseServerOptions, SERVER_KEYS } from '../../common/http/server-options.js';
import { checkInteger, checkKeys } from '../../common/validation.js';
import { completesWithin, getAdapterHost } from '../../core/adapter-host.js';
import type { Router } from '../../core/public.js';
import { HttpListenError } from './errors.js';
import { type HttpListenOptions, parseSourceOptions, SOURCE_KEYS } from './options.js';
import { CLOSE_GRACE_MS, HttpSource } from './source.js';
import type { HttpStats } from './stats.js';

export interface HttpListener extends AsyncDisposable {
  /** The bound address. */
  readonly host: string;
  readonly port: number;
  /** Such as `http://127.0.0.1:8080/events`. Append a slash and a topic. */
  readonly url: string;
  stats(): HttpStats;
  /** Stops listening, and finishes the requests in progress. `router.close()` also calls it. */
  close(): Promise<void>;
}

async function closeServer(httpServer: HttpServer, drained?: Promise<void>): Promise<void> {
  const closed = httpServer.close();
  await drained;
  httpServer.server.closeIdleConnections();
  if (!(await completesWithin(CLOSE_GRACE_MS, closed))) httpServer.destroyConnections();
  await closed;
}

/** Starts a server that publishes the JSON values that are posted to it. */
export async function listenHttp(router: Router, options: HttpListenOptions = {}): Promise<HttpListener> {
  checkKeys('listenHttp', options, [...SOURCE_KEYS, ...SERVER_KEYS, 'maxConnections']);
  const { report } = getAdapterHost(router);
  const settings = parseSourceOptions(options);
  const serverSettings = parseServerOptions(options, 8080);
  const { receiveTimeout } = settings;
  const httpServer = await openHttpServer(serverSettings, {
    maxConnections: checkInteger('maxConnections', options.maxConnections ?? 4096, 1),
    createError: (reason, cause) => new HttpListenError(`The HTTP source ${reason}`, { cause }),
    timeouts: {
      handshakeTimeout: receiveTimeout,
      headersTimeout: receiveTimeout,
      // The source times out the bodies that it reads. This covers those that are discarded after a rejection.
      requestTimeout: 2 * receiveTimeout + 1000,
      connectionsCheckingInterval: Math.min(receiveTimeout, 1000),
    },
  });
  let source: HttpSource;
  try {
    const onClose = (drained: Promise<void>) => closeServer(httpServer, drained);
    source = new HttpSource(router, settings, serverSettings, onClose);
  } catch (error) {
    await closeServer(httpServer);
    throw error;
  }
  const { server } = httpServer;
  server.on('request', (request, response) => source.handleRequest(request, response)).on('error', report);
  const { address, port } = server.address() as AddressInfo;
  const close = () => source.close();
  return {
    host: address,
    port,
    url: `${serverSettings.tls ? 'https' : 'http'}://${formatEndpoint(address, port)}${settings.path}`,
    stats: () => source.getStats(),
    close,
    [Symbol.asyncDispose]: close,
  };
}
