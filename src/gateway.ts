// The `hotrail/gateway` entry point: wires the WebSocket gateway to monitoring.

import { openGateway } from './adapters/gateway/gateway.js';
import type { GatewayOptions } from './adapters/gateway/options.js';
import type { Gateway } from './adapters/gateway/public.js';
import type { Router } from './core/public.js';
import { createGatewayRoutes } from './monitoring/gateway-routes.js';

export { GatewayError } from './adapters/gateway/errors.js';
export type { GatewayLogger } from './adapters/gateway/options.js';
export type { CloseReason, GatewayStats, RefusalReason } from './adapters/gateway/stats.js';
export type { Gateway, GatewayOptions };

/** Serves LWES events and router topics to WebSocket clients, with a live page and metrics on the same port. */
export function startGateway(router: Router, options: GatewayOptions = {}): Promise<Gateway> {
  return openGateway(router, options, (view) => createGatewayRoutes(router, view));
}
