// The AutoRouter adapter: routes Ab Initio Protocol messages between FIFO clients, other nodes and a Hotrail router.

import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT_CONTEXT } from '../../common/async-context.js';
import { getErrorMessage, HotrailError } from '../../common/errors.js';

import { sum } from '../../common/numbers.js';
import { type AdapterHost, getAdapterHost } from '../../core/adapter-host.js';
import type { Router } from '../../core/router.js';
import { Bridge } from './bridge.js';
import { BridgeProducer } from './bridge-producer.js';
import { Caller, type QueryOptions, type Reply, type Tokens } from './caller.js';
import { DeferredCalls } from './deferred-calls.js';
import { AutoRouterError } from './errors.js';
import { FifoDirectory } from './fifo/directory.js';
import { InputFifo } from './fifo/input-fifo.js';
import { InputThrottle } from './input-throttle.js';
import { MessageRouter } from './message-router.js';
import { Methods } from './methods.js';
import { AUTOROUTER_METRICS, AutoRouterMetrics, type AutoRouterStats } from './metrics.js';
import { type AutoRouterOptions, parseOptions, type Settings } from './options.js';

import type { Endpoint } from './tcp/endpoint.js';

/** The longest that `close` waits for replies and queues. It stops after STALL_TIMEOUT_MS if no queue shrinks. */
const DRAIN_TIMEOUT_MS = 5000;
const STALL_TIMEOUT_MS = 500;
const POLL_INTERVAL_MS = 5;
/** Slows the input to a rate that worker threads, brokers and the store can sustain. */
const PUBLISHER_PAUSE_MS = 10;

export class AutoRouter implements AsyncDisposable {
  /** The FIFO directory, as an absolute path. */
  readonly dir: string;
  readonly node: string;

  readonly #directory: FifoDirectory;
  readonly #metrics: AutoRouterMetrics;
  readonly #messageRouter: MessageRouter;
  readonly #bridge: Bridge;
  readonly #producer: BridgeProducer;
  readonly #caller: Caller;
  readonly #deferredCalls: DeferredCalls;
  #inputFifo: InputFifo | undefined;
  #detach: (() => void) | undefined;
  #closePromise: Promise<void> | undefined;

  static async start(router: Router, settings: Settings): Promise<AutoRouter> {
    const host = getAdapterHost(router);
    const directory = await FifoDirectory.open(settings.dir, settings.name, settings.permissions);
    const adapter = new AutoRouter(router, host, settings, directory);
    const messageRouter = adapter.#messageRouter;
    try {
      directory.createClientDirectory();
      if (settings.listen) await messageRouter.linkManager.listen(settings.listen);
      adapter.#detach = host.attach({
        name: 'autorouter',
        metrics: AUTOROUTER_METRICS,
        stats: () => adapter.stats(),
        close: () => adapter.close(),
      });
      directory.archiveMissedMessages(host.report);
      // Precedes the input FIFO, so that a script that finds the input FIFO also finds its own.
      messageRouter.clients.createDeclaredClients();
      adapter.#inputFifo = new InputFifo(directory, messageRouter.createReader(), settings.staleTimeout, host.report);
      messageRouter.clients.recoverClients();
      return adapter;
    } catch (error) {
      await adapter.close();
      throw error;
    }
  }

  private constructor(router: Router, host: AdapterHost, settings: Settings, directory: FifoDirectory) {
    const metrics = new AutoRouterMetrics(host.report);
    const throttle = new InputThrottle(() => [this.#inputFifo, ...this.#messageRouter.linkManager.sockets]);
    ({ dir: this.dir, node: this.node } = settings);
    this.#directory = directory;
    this.#metrics = metrics;
    this.#messageRouter = new MessageRouter(directory, settings, metrics, throttle, {
      call: (message, isRemote) => {
        if (message.mode === 'reply') this.#caller.receiveReply(message);
        else if (this.#deferredCalls.submit(message, isRemote)) throttle.pauseSources(PUBLISHER_PAUSE_MS);
      },
      handleFailure: (message, createError) => this.#caller.rejectQuery(message, createError),
    });
    this.#caller = new Caller(this.#messageRouter, settings, metrics);
    this.#producer = new BridgeProducer(host);
    this.#bridge = new Bridge(router, this.#producer, settings, metrics);
    const methods = new Methods(this.#messageRouter, this.#bridge, settings, metrics);
    this.#deferredCalls = new DeferredCalls(this.#producer, settings.maxQueuedBytes, metrics, methods);
  }

  /** The endpoint that accepts links from other nodes, or undefined without `listen`. */
  get address(): Endpoint | undefined {
    return this.#messageRouter.linkManager.listenEndpoint;
  }

  /** Sends an event to a local or remote client. Throws on an immediate failure; a later one goes to `onError`. */
  send(target: string, method: string, tokens: Tokens = {}): void {
    this.#caller.send(target, method, tokens);
  }

  /** Sends a query and resolves with its reply. Rejects if the reply's `STATUS` starts with `%`. */
  query(target: string, method: string, tokens: Tokens = {}, options: QueryOptions = {}): Promise<Reply> {
    return this.#caller.query(target, method, tokens, options);
  }

  /** The names of the local clients. */
  clients(): string[] {
    return this.#messageRouter.clients.listAll().map(({ name }) => name);
  }

  stats(): AutoRouterStats {
    const { connected } = this.#messageRouter.clients;
    return {
      ...structuredClone(this.#metrics.counters),
      clients: connected.length,
      idleClients: connected.filter((client) => client.isIdle).length,
      subscriptions: sum(connected.map((client) => client.subscriptions?.size ?? 0)),
      links: this.#messageRouter.linkManager.sockets.length,
      queuedBytes: this.#getQueuedBytes(),
      pending: this.#bridge.pendingRequestCount + this.#caller.pendingCount,
    };
  }

  /** Routes what was already written, sends each client `ABORT`, and deletes the FIFOs. */
  close(): Promise<void> {
    this.#closePromise ??= this.#close();
    return this.#closePromise;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(): Promise<void> {
    const { clients, linkManager, bounces } = this.#messageRouter;
    // A handler may call `close` while a read is being processed, so let that read finish.
    await undefined;
    try {
      linkManager.stopListening();
      this.#inputFifo?.close();
      this.#caller.close();
      await this.#drain();
      this.#deferredCalls.releaseAll();
      await linkManager.close();
      // End clients with no FIFO reader first, so that connected senders receive bounces for the unread messages.
      clients.disablePersistence();
      for (const client of clients.listAll()) clients.onClientIdle(client);
      bounces.flush();
      for (const client of clients.listAll())
        clients.disconnect(client, this.#messageRouter.composeEvent(client.name, 'ABORT'));
    } finally {
      clients.close();
      bounces.flush();
      this.#producer.close();
      this.#directory.close();
      this.#metrics.reportSuppressed();
      this.#detach?.();
    }
  }

  async #drain(): Promise<void> {
    const deadline = performance.now() + DRAIN_TIMEOUT_MS;
    let lastProgressTime = performance.now();
    for (let previousBytes = Infinity; performance.now() < deadline; await sleep(POLL_INTERVAL_MS)) {
      const queuedBytes = this.#getQueuedBytes();
      if (queuedBytes < previousBytes) lastProgressTime = performance.now();
      previousBytes = queuedBytes;
      const isStalled = performance.now() - lastProgressTime > STALL_TIMEOUT_MS;
      if (this.#bridge.pendingRequestCount === 0 && (queuedBytes === 0 || isStalled)) return;
    }
  }

  #getQueuedBytes(): number {
    const { clients, linkManager, bounces } = this.#messageRouter;
    const destinations = [...clients.connected.map(({ writer }) => writer), ...linkManager.links];
    return (
      this.#deferredCalls.byteCount + bounces.byteCount + sum(destinations.map(({ pendingBytes }) => pendingBytes))
    );
  }
}

/** Attaches an AutoRouter to `router`, for the clients of a FIFO directory and for other nodes over TCP. */
export async function startAutoRouter<Topics>(
  router: Router<Topics>,
  options: AutoRouterOptions = {},
): Promise<AutoRouter> {
  const settings = parseOptions(options);
  try {
    // Its sockets keep the context in which they are opened, and would pass it to every handler.
    return await ROOT_CONTEXT.runInAsyncScope(() => AutoRouter.start(router as unknown as Router, settings));
  } catch (cause) {
    if (cause instanceof HotrailError) throw cause;
    throw new AutoRouterError(`The AutoRouter cannot start: ${getErrorMessage(cause)}`, { cause });
  }
}
