import type { IncomingMessage } from 'node:http';
import type { HttpResponse } from '../../common/http/response.js';
import type { Endpoint } from '../../engine/kernels/udp.js';
import type { Client, ClientObserver } from './client.js';
import type { GatewayStats } from './stats.js';

/** Serves the requests on a gateway's port that are not WebSocket upgrades. */
export interface HttpRoutes {
  getResponse(request: IncomingMessage): Promise<HttpResponse>;
  close(): void;
}

/** The state and access rules that a gateway provides to its `HttpRoutes`. */
export interface GatewayView {
  readonly clients: ReadonlySet<Client>;
  readonly clientObservers: Set<ClientObserver>;
  readonly counters: Readonly<GatewayStats>;
  readonly expose: readonly string[];
  readonly maxClientBytes: number;
  /** Checks the token and the origin of `request`. Returns the error response if it is rejected. */
  authorizeRequest(request: IncomingMessage): HttpResponse | undefined;
  /** Whether a response may include the address and event names of `channel`. */
  isChannelVisible(channel: Pick<Endpoint, 'ip' | 'port'>): boolean;
  /** Whether every topic that matches `pattern` is exposed. */
  isPatternExposed(pattern: string): boolean;
  /** Returns the reason for which a client's config would be rejected, if there is one. Opens no socket. */
  getConfigError(configText: string, signal: AbortSignal): Promise<string | undefined>;
  /** Whether a response may include the terminal with this `address`. */
  isTerminalVisible(address: string): boolean;
}
