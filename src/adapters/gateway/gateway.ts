// The WebSocket gateway: streams LWES events and router messages to remote clients.

import type { IncomingMessage } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { WebSocketServer } from 'ws';
import { getLwesChannels } from '../../channels/lwes/lwes-channels.js';
import { formatEndpoint } from '../../common/endpoint.js';
import type { Rejection } from '../../common/http/access-control.js';
import { parseRequestTarget } from '../../common/http/request-target.js';
import { type HttpResponse, sendResponse, sendResponseOnSocket } from '../../common/http/response.js';
import { type HttpServer, openHttpServer } from '../../common/http/server.js';
import { getAdapterHost } from '../../core/adapter-host.js';
import type { Router } from '../../core/public.js';
import { ChannelAccess } from './channel-access.js';
import { Client, type ClientHost, type ClientObserver, getPeerAddress } from './client.js';
import { GatewayBackpressure } from './client-backpressure.js';
import { parseConfig } from './config.js';
import { GatewayError } from './errors.js';
import type { GatewayView, HttpRoutes } from './http-routes.js';
import { formatError, getLimitHint } from './limits.js';
import { GatewayMemory } from './memory.js';
import { type GatewayOptions, type GatewaySettings, parseGatewayOptions } from './options.js';
import type { Gateway } from './public.js';
import { FeedTable, type PathFormat } from './queues/feed-table.js';
import { ItemSerializer } from './queues/item-serializer.js';
import { SliceScheduler } from './slice-scheduler.js';
import { createGatewayStats, GATEWAY_METRICS, type GatewayStats, type RefusalReason } from './stats.js';
import { indexPatterns, TopicAllowlist } from './topic-allowlist.js';

const FORMATS_BY_PATH = new Map<string, PathFormat>([
  ['/websocket/lwes', 'java'],
  ['/websocket/lwes/', 'java'],
  ['/', 'plain'],
]);
const UNKNOWN_PATH_MESSAGE = 'Open a WebSocket to /websocket/lwes or to /';
/** A config up to this much over `maxConfigBytes` gets an error reply. ws closes the connection for a longer one. */
const OVERSIZE_MARGIN_BYTES = 256 << 10;
/** Allows for plain HTTP requests, handshakes in progress, and connections that `maxClients` is about to reject. */
const MAX_NON_CLIENT_CONNECTIONS = 1024;

type RoutesFactory = (view: GatewayView) => HttpRoutes;

class WebSocketGateway implements Gateway {
  readonly url: string;
  readonly pageUrl: string;
  readonly port: number;
  private readonly allowlist: TopicAllowlist;
  private readonly routes: HttpRoutes;
  private readonly webSocketServer: WebSocketServer;
  private readonly clients = new Set<Client>();
  private readonly clientObservers = new Set<ClientObserver>();
  private readonly counters = createGatewayStats();
  private readonly memory: GatewayMemory;
  private readonly backpressure: GatewayBackpressure;
  private readonly scheduler = new SliceScheduler();
  private readonly access: ChannelAccess;
  private readonly feeds: FeedTable;
  private readonly heartbeatTimer: NodeJS.Timeout;
  private readonly detach: () => void;
  private closing?: Promise<void>;

  constructor(
    private readonly router: Router,
    private readonly settings: GatewaySettings,
    private readonly listener: HttpServer,
    createRoutes: RoutesFactory,
  ) {
    const { server } = listener;
    const { address, port } = server.address() as AddressInfo;
    const host = getAdapterHost(router);
    this.url = `${settings.tls ? 'wss' : 'ws'}://${formatEndpoint(address, port)}`;
    this.pageUrl = `${this.url.replace('ws', 'http')}/`;
    this.port = port;
    this.allowlist = new TopicAllowlist(router, settings.expose);
    const { listenerRegistry } = getLwesChannels(router);
    this.access = new ChannelAccess(settings, this.allowlist, listenerRegistry);
    this.memory = new GatewayMemory(settings.limits);
    this.backpressure = new GatewayBackpressure(settings.limits.drainTimeout);
    const topicHost = {
      router,
      allowlist: this.allowlist,
      memory: this.memory,
      backpressure: this.backpressure,
      serializer: new ItemSerializer(host.engine.lwes, this.memory, this.backpressure),
      scheduler: this.scheduler,
      stats: this.counters,
    };
    this.feeds = new FeedTable(topicHost, settings);
    this.detach = host.attach({
      name: 'gateway',
      metrics: GATEWAY_METRICS,
      isOutputOnly: true,
      stats: () => this.stats(),
      close: (sourcesStopped) => this.closeAfter(sourcesStopped),
    });
    listenerRegistry.observers.add(this.onListenerChange);
    this.webSocketServer = new WebSocketServer({
      noServer: true,
      clientTracking: false,
      perMessageDeflate: false,
      // One message per event loop iteration, so that a client that sends many cannot starve the others.
      allowSynchronousEvents: false,
      maxPayload: Math.min(settings.limits.maxConfigBytes + OVERSIZE_MARGIN_BYTES, 2 ** 31 - 1),
    });
    this.webSocketServer.on('wsClientError', ({ message }, socket) => {
      this.rejectUpgrade(socket as Socket, { reason: 'handshake', status: 400, message });
    });
    server.on('upgrade', (request, socket, head) => this.onUpgrade(request, socket as Socket, head));
    this.routes = createRoutes(this.createView());
    server.on('request', async (request, response) => sendResponse(response, await this.getResponse(request)));
    server.on('error', host.report);
    // Pongs that arrived while the event loop was stalled are read before the next setImmediate.
    this.heartbeatTimer = setInterval(() => setImmediate(() => this.checkHeartbeats()), settings.limits.pingInterval);
  }

  stats(): GatewayStats {
    const stats = {
      ...structuredClone(this.counters),
      clients: this.clients.size,
      bufferedBytes: this.memory.budget.totalBytes,
    };
    for (const client of this.clients) {
      if (client.isSubscribed) stats.subscribed++;
      stats.waiting += client.waiting;
      stats.waitingBytes += client.waitingBytes;
    }
    return stats;
  }

  close(): Promise<void> {
    return this.closeAfter();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** Clients still receive what is published until `sourcesStopped` resolves. */
  private closeAfter(sourcesStopped?: Promise<unknown>): Promise<void> {
    this.closing ??= this.shutDown(sourcesStopped);
    return this.closing;
  }

  private readonly onListenerChange = (): void => {
    for (const client of this.clients) client.recheckChannel();
  };

  private createView(): GatewayView {
    const { expose, hasExpose, limits, accessControl } = this.settings;
    return {
      clients: this.clients,
      clientObservers: this.clientObservers,
      counters: this.counters,
      expose,
      maxClientBytes: limits.maxClientBytes,
      authorizeRequest: (request) => {
        const rejection = accessControl.getRequestRejection(request);
        return rejection && this.recordRejection(request.socket, rejection);
      },
      isChannelVisible: (channel) => this.access.isVisible(channel),
      isPatternExposed: (pattern) => this.allowlist.coversPattern(pattern),
      getConfigError: (configText, signal) => this.checkConfig(configText, signal).then(() => undefined, formatError),
      isTerminalVisible: (address) => {
        try {
          return !hasExpose || this.allowlist.isExposed(address);
        } catch {
          // Another node's address may exceed this router's address limits.
          return false;
        }
      },
    };
  }

  private async checkConfig(configText: string, signal: AbortSignal): Promise<void> {
    const { limits } = this.settings;
    const { source } = await this.scheduler.runTask(() => parseConfig(configText, limits));
    if ('subscribe' in source) {
      indexPatterns(this.router, 'subscribe', source.subscribe);
      this.allowlist.checkPatterns(source.subscribe);
      return;
    }
    this.access.checkReadable(source);
    const filterLimits = { maxFilters: limits.maxFilters, maxPatternBytes: limits.maxPatternBytes };
    const filters = await getLwesChannels(this.router).compileFilters({ ...source, filterLimits, signal });
    filters.slow?.close();
  }

  private getResponse(request: IncomingMessage): Promise<HttpResponse> {
    return this.routes.getResponse(request).catch((error) => {
      getAdapterHost(this.router).report(error);
      return { status: 500, body: 'Internal server error; the server log has the cause\n' };
    });
  }

  private checkHeartbeats(): void {
    for (const client of this.clients) client.checkHeartbeat();
  }

  private onUpgrade(request: IncomingMessage, socket: Socket, head: Buffer): void {
    // Java's HttpClient and curl add `Upgrade: h2c` to plain requests, which Node emits as upgrades.
    if (request.headers.upgrade?.toLowerCase() !== 'websocket') {
      socket.on('error', () => socket.destroy());
      void this.getResponse(request).then((response) =>
        sendResponseOnSocket(socket, response, request.method !== 'HEAD'),
      );
      return;
    }
    const format = FORMATS_BY_PATH.get(parseRequestTarget(request).path);
    const { accessControl, limits } = this.settings;
    const rejection = accessControl.getUpgradeRejection(request);
    if (rejection) {
      this.rejectUpgrade(socket, rejection);
    } else if (!format) {
      this.rejectUpgrade(socket, { reason: 'path', status: 404, message: UNKNOWN_PATH_MESSAGE });
    } else if (this.clients.size >= limits.maxClients) {
      const message = `The limit of ${limits.maxClients} clients is reached${getLimitHint('maxClients')}`;
      this.rejectUpgrade(socket, { reason: 'maxClients', status: 503, message });
    } else {
      this.webSocketServer.handleUpgrade(request, socket, head, (ws) => {
        const client = new Client(ws, socket, this.createClientHost(format));
        this.clients.add(client);
        this.memory.setClientCount(this.clients.size);
        void client.closed.then(() => {
          this.clients.delete(client);
          this.memory.setClientCount(this.clients.size);
        });
      });
    }
  }

  private createClientHost(pathFormat: PathFormat): ClientHost {
    const { limits, logger } = this.settings;
    return {
      limits,
      logger,
      stats: this.counters,
      memory: this.memory,
      scheduler: this.scheduler,
      backpressure: this.backpressure,
      observers: this.clientObservers,
      checkChannel: (channel) => this.access.checkReadable(channel),
      report: getAdapterHost(this.router).report,
      openQueue: (source, listener) =>
        'subscribe' in source
          ? this.scheduler.runTask(() => this.feeds.openTopicQueue(source, listener))
          : this.feeds.openChannelQueue(source, pathFormat, listener),
    };
  }

  /** Counts and logs a rejection, and returns its response. */
  private recordRejection(socket: Socket, { reason, status, message }: Rejection<RefusalReason>): HttpResponse {
    this.counters.refused[reason]++;
    for (const observer of this.clientObservers) observer.onRejection(getPeerAddress(socket), reason);
    this.settings.logger?.warn({ peer: getPeerAddress(socket), reason, detail: message }, 'Connection refused');
    return { status, headers: reason === 'handshake' ? { 'Sec-WebSocket-Version': 13 } : {}, body: `${message}\n` };
  }

  private rejectUpgrade(socket: Socket, rejection: Rejection<RefusalReason>): void {
    sendResponseOnSocket(socket, this.recordRejection(socket, rejection));
  }

  private async shutDown(sourcesStopped?: Promise<unknown>): Promise<void> {
    clearInterval(this.heartbeatTimer);
    this.webSocketServer.close();
    const unbound = this.listener.close();
    const clients = [...this.clients];
    for (const client of clients) void client.shutDown(sourcesStopped);
    const deadline = setTimeout(() => {
      for (const client of clients) client.terminate();
    }, this.settings.limits.closeTimeout);
    await Promise.all(clients.map((client) => client.closed));
    clearTimeout(deadline);
    this.listener.destroyConnections();
    await unbound;
    getLwesChannels(this.router).listenerRegistry.observers.delete(this.onListenerChange);
    this.routes.close();
    this.allowlist.close();
    this.detach();
  }
}

export async function openGateway(
  router: Router,
  options: GatewayOptions,
  createRoutes: RoutesFactory,
): Promise<Gateway> {
  // Throws if `router` is not a router, before the port is bound.
  getAdapterHost(router);
  const settings = parseGatewayOptions(options);
  const listener = await openHttpServer(settings, {
    maxConnections: settings.limits.maxClients + MAX_NON_CLIENT_CONNECTIONS,
    createError: (reason, cause) => new GatewayError(`The gateway ${reason}`, { cause }),
  });
  try {
    return new WebSocketGateway(router, settings, listener, createRoutes);
  } catch (error) {
    await listener.close();
    throw error;
  }
}
