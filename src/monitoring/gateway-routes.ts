// Monitoring: Prometheus metrics, the health check and the live page. Only the live page depends on a gateway.

import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { GatewayView, HttpRoutes } from '../adapters/gateway/http-routes.js';
import { parseRequestTarget } from '../common/http/request-target.js';
import type { HttpResponse } from '../common/http/response.js';
import type { Router } from '../core/public.js';
import { DashboardCollector } from './dashboard-collector.js';
import { getHealthResponse } from './health.js';
import { readPageFiles } from './page-files.js';

const USAGE = 'Open a WebSocket to /websocket/lwes or to /, or get /, /metrics or /healthz\n';

const createJsonResponse = (value: object): HttpResponse => ({
  contentType: 'application/json',
  body: JSON.stringify(value),
});

/** The page's files and `/healthz` reveal nothing about the traffic, so they require no authorization. */
export function createGatewayRoutes(router: Router, gateway: GatewayView): HttpRoutes {
  const collector = new DashboardCollector(router, gateway);
  let pageFiles: Promise<Map<string, HttpResponse>> | undefined;
  /** The sockets with a pending check. HTTP pipelining would otherwise queue any number of checks on one. */
  const checkingSockets = new WeakSet<Socket>();

  async function checkConfig({ socket }: IncomingMessage, configText: string): Promise<HttpResponse> {
    if (checkingSockets.has(socket))
      return { status: 429, body: 'The limit is 1 pending /check-config per connection\n' };
    checkingSockets.add(socket);
    const controller = new AbortController();
    const abort = (): void => controller.abort();
    socket.once('close', abort);
    const error = await gateway.getConfigError(configText, controller.signal);
    socket.off('close', abort);
    checkingSockets.delete(socket);
    return createJsonResponse({ error });
  }

  async function getResponse(request: IncomingMessage): Promise<HttpResponse> {
    if (request.method !== 'GET' && request.method !== 'HEAD') {
      return { status: 405, headers: { Allow: 'GET, HEAD' }, body: USAGE };
    }
    const { path, query } = parseRequestTarget(request);
    switch (path) {
      case '/healthz':
        return getHealthResponse(router);
      case '/metrics':
        return gateway.authorizeRequest(request) ?? (await import('./metrics.js')).getMetricsResponse(router);
      case '/overview':
        return gateway.authorizeRequest(request) ?? createJsonResponse(collector.getOverview(query.get('label')));
      case '/check-config':
        return gateway.authorizeRequest(request) ?? checkConfig(request, query.get('config') ?? '');
      default:
        pageFiles ??= readPageFiles();
        return (await pageFiles).get(path) ?? { status: 404, body: USAGE };
    }
  }

  return { getResponse, close: () => collector.close() };
}
