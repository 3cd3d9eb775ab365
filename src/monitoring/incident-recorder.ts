import type { Client, ClientClosure, ClientObserver } from '../adapters/gateway/client.js';
import type { GatewayView } from '../adapters/gateway/http-routes.js';
import type { RefusalReason } from '../adapters/gateway/stats.js';
import { createMalformedEventListener } from '../adapters/lwes/malformed-events.js';
import type { BatchListener, EventDispatcher } from '../channels/lwes/event-dispatcher.js';
import { getLwesChannels } from '../channels/lwes/lwes-channels.js';
import { type Adapter, getAdapterHost } from '../core/adapter-host.js';
import type { Router } from '../core/public.js';
import type { ErrorContext } from '../core/reporter.js';
import { describeError, describeInputError } from './error-incident.js';
import { IncidentLog } from './incident-log.js';
import { getLossCause } from './loss-causes.js';
import type { Incident } from './overview-types.js';

/** The loss counters of UDP sources for which no error is reported. */
const POLLED_COUNTERS = ['kernelDrops', 'ringOverflows', 'unchecked'];
const POLL_INTERVAL_MS = 1000;
/** `token` is omitted, because every page that prompts for the token is first rejected for it. */
const OPTIONS_BY_REJECTION: Partial<Record<RefusalReason, string>> = {
  maxClients: '--max-clients',
  origin: '--allow-origin',
};

/** Records recent incidents, also while no page is open. Each category has its own log, so none evicts another. */
export class IncidentRecorder implements ClientObserver {
  private readonly clientLog = new IncidentLog();
  private readonly disconnectLog = new IncidentLog();
  private readonly inputLog = new IncidentLog();
  private readonly errorLog = new IncidentLog();
  private readonly counterLog = new IncidentLog();
  private readonly previousCounts = new WeakMap<Adapter, Record<string, number>>();
  private readonly batchListeners = new WeakMap<EventDispatcher, BatchListener>();
  private readonly timer = setInterval(() => this.pollCounters(), POLL_INTERVAL_MS).unref();
  /** The last result of `isPatternExposed`, because a subscriber may throw for every message. */
  private exposure?: { pattern: string; isExposed: boolean };

  constructor(
    private readonly router: Router,
    private readonly gateway: GatewayView,
  ) {
    getAdapterHost(router).errorObservers.add(this.onError);
    gateway.clientObservers.add(this);
  }

  /** The latest first. */
  getIncidents(): Incident[] {
    this.pollCounters();
    const logs = [this.clientLog, this.disconnectLog, this.inputLog, this.errorLog, this.counterLog];
    return logs.flatMap((log) => log.getIncidents()).sort((a, b) => b.time - a.time);
  }

  close(): void {
    clearInterval(this.timer);
    getAdapterHost(this.router).errorObservers.delete(this.onError);
    for (const { sink } of getLwesChannels(this.router).table.channels) {
      const listener = this.batchListeners.get(sink);
      if (listener) sink.batchListeners.delete(listener);
    }
  }

  /** A listener reports the malformed datagrams of its channel. This covers the channels that only clients read. */
  onSubscribe(): void {
    const { table, listenerRegistry } = getLwesChannels(this.router);
    for (const { sink, port } of table.channels) {
      if (this.batchListeners.has(sink)) continue;
      const report = (error: unknown): void => {
        if (!listenerRegistry.hasListener(port)) this.onError(error);
      };
      const listener = createMalformedEventListener({ ...getAdapterHost(this.router), report }, port);
      this.batchListeners.set(sink, listener);
      sink.batchListeners.add(listener);
    }
  }

  onClosure({ id, peer, label }: Client, { reason, detail, dropped, unconfirmed }: ClientClosure): void {
    if (detail === undefined && dropped + unconfirmed === 0) return;
    const { cause, option = '' } = getLossCause(`gateway.dropped.${reason}`);
    const subject = `Client ${peer}${label && ` (${label})`}`;
    const losses = `${dropped} events dropped, ${unconfirmed} sent but unconfirmed`;
    const log = detail === undefined ? this.disconnectLog : this.clientLog;
    log.add(String(id), { subject, cause: `${cause}: ${losses}`, option }, 0);
  }

  onRejection(peer: string, reason: RefusalReason): void {
    const option = OPTIONS_BY_REJECTION[reason];
    if (!option) return;
    this.inputLog.add(reason, { subject: `Client ${peer}`, cause: `A connection was rejected: ${reason}`, option });
  }

  private readonly onError = (error: unknown, context: ErrorContext = {}): void => {
    try {
      const inputIncident = describeInputError(error);
      const incident = inputIncident ?? describeError(error, context, this.isExposed(context));
      (inputIncident ? this.inputLog : this.errorLog).add(incident.key, incident);
    } catch {
      // A getter or a proxy trap of the thrown value threw.
      this.onError(undefined, context);
    }
  };

  /** Without `message`, `pattern` may be the target of a request handler, whose values clients never receive. */
  private isExposed({ pattern, message }: ErrorContext): boolean {
    if (pattern === undefined || message === undefined) return false;
    if (this.exposure?.pattern !== pattern)
      this.exposure = { pattern, isExposed: this.gateway.isPatternExposed(pattern) };
    return this.exposure.isExposed;
  }

  private pollCounters(): void {
    for (const adapter of getAdapterHost(this.router).adapters) {
      if (!('kernelDrops' in adapter.metrics)) continue;
      const counts = adapter.stats() as Record<string, number>;
      for (const key of POLLED_COUNTERS) {
        const increase = (counts[key] ?? 0) - (this.previousCounts.get(adapter)?.[key] ?? 0);
        if (increase <= 0) continue;
        const { cause, option = '' } = getLossCause(key);
        this.counterLog.add(`${adapter.name} ${key}`, { subject: `Source ${adapter.name}`, cause, option }, increase);
      }
      this.previousCounts.set(adapter, counts);
    }
  }
}
