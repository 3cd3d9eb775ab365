import type { IncomingMessage, ServerResponse } from 'node:http';
import { isLocalClient } from '../common/http/local-client.js';
import { parseRequestTarget } from '../common/http/request-target.js';
import { type HttpResponse, sendResponse } from '../common/http/response.js';
import type { AccessSettings } from '../common/http/server-options.js';
import { getAdapterHost } from '../core/adapter-host.js';
import type { Router } from '../core/public.js';
import { getHealthResponse } from './health.js';

/** Serves the paths that end in `/metrics` or `/healthz`. For any other it calls `next`, or responds with 404. */
export type MetricsHandler = (request: IncomingMessage, response: ServerResponse, next?: () => void) => void;

const USAGE = 'Get /metrics or /healthz\n';

/** Express removes the path at which a handler is mounted from `url`. */
function getLastSegment(request: IncomingMessage & { originalUrl?: string }): string | undefined {
  return parseRequestTarget({ url: request.originalUrl ?? request.url })
    .path.split('/')
    .findLast(Boolean);
}

/** Returns the error response if `request` may not read the metrics. */
function authorizeRequest(access: AccessSettings, request: IncomingMessage): HttpResponse | undefined {
  // A mounted handler does not control the address to which its server is bound.
  if (!access.allowsRemoteHost && !isLocalClient(request)) {
    return {
      status: 403,
      body: 'A client on another host or behind a proxy requires the option token, or auth: false\n',
    };
  }
  const rejection = access.accessControl.getRequestRejection(request);
  return rejection && { status: rejection.status, body: `${rejection.message}\n` };
}

export function createHandler(router: Router, access: AccessSettings): MetricsHandler {
  const { report } = getAdapterHost(router);

  async function getResponse(request: IncomingMessage, segment: string): Promise<HttpResponse> {
    if (request.method !== 'GET' && request.method !== 'HEAD')
      return { status: 405, headers: { Allow: 'GET, HEAD' }, body: USAGE };
    if (segment === 'healthz') return getHealthResponse(router);
    return authorizeRequest(access, request) ?? (await import('./metrics.js')).getMetricsResponse(router);
  }

  return (request, response, next) => {
    const segment = getLastSegment(request);
    if (segment === 'metrics' || segment === 'healthz') {
      getResponse(request, segment)
        .then((result) => sendResponse(response, result))
        .catch((error) => {
          report(error);
          if (!response.headersSent) sendResponse(response, { status: 500, body: 'Internal error\n' });
        });
    } else if (next) next();
    else sendResponse(response, { status: 404, body: USAGE });
  };
}
