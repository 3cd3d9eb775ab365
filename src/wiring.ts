// Assembles a router from the core and its components. The core itself imports none of them.

import { Network } from './cluster/network.js';
import { NETWORK_KEYS, type NetworkOptions, parseNetworkOptions } from './cluster/options.js';
import { checkKeys, checkName } from './common/validation.js';
import type { MessageOf, Untyped } from './core/api/topic-types.js';
import { type ComponentFactories, RouterCore } from './core/core.js';
import { CORE_KEYS, type CoreOptions, parseCoreOptions } from './core/options.js';
import { StoreError } from './core/retention/store-error.js';
import { Router as CoreRouter } from './core/router.js';
import type { Engine } from './engine/engine.js';
import { Store } from './store/store.js';
import { StreamLoader } from './streams/loader.js';
import type { StreamLocationOptions, StreamOptions } from './streams/options.js';
import type { Stream } from './streams/stream.js';
import type { Transport } from './transports/transport.js';
import { createStreamExecutor } from './workers/stream-executor.js';
import { subscribeInThreads } from './workers/worker-consumer.js';
import { handleInThreads } from './workers/worker-executor.js';

export interface RouterOptions extends CoreOptions, NetworkOptions {}

const ROUTER_KEYS = [...CORE_KEYS, ...NETWORK_KEYS];
const FACTORIES: ComponentFactories = {
  openStore: (directory, report) => new Store(directory, report),
  subscribeInThreads,
  handleInThreads,
  createStreamExecutor,
  findOpenStreams: ({ lifecycle }) =>
    lifecycle.components.find((component) => component instanceof StreamLoader)?.registry,
};

/** A message router. `Topics` maps topics or patterns to the types of their values, and `Calls` maps targets to `{ request, reply }`. */
export class Router<Topics = Untyped, Calls = Untyped> extends CoreRouter<Topics, Calls> {
  readonly #core: RouterCore;
  readonly #transport: Transport | undefined;
  #streamLoader: StreamLoader | undefined = undefined;

  constructor(core: RouterCore, transport: Transport | undefined) {
    super(core);
    this.#core = core;
    this.#transport = transport;
  }

  /** Opens a durable stream on the transport, or else in the store, and creates it if it does not exist. */
  async openStream<StreamTopics = Topics>(
    name: string,
    options?: StreamOptions<MessageOf<NoInfer<StreamTopics>, '*'>>,
  ): Promise<Stream<StreamTopics>> {
    const registry = await this.#getStreamLoader().loadRegistry();
    return registry.open(name, options as StreamOptions) as Promise<Stream<StreamTopics>>;
  }

  /** The names of the stored streams, sorted. */
  async listStreams(options?: StreamLocationOptions): Promise<string[]> {
    return (await this.#getStreamLoader().loadRegistry()).list(options);
  }

  /** Deletes a stream with its messages and groups, and returns whether it existed. */
  async deleteStream(name: string, options?: StreamLocationOptions): Promise<boolean> {
    return (await this.#getStreamLoader().loadRegistry()).delete(name, options);
  }

  /** Copies the store, with everything published before this call, to `path`: a directory that must not exist yet. */
  async backup(path: string): Promise<void> {
    const loader = this.#getStreamLoader();
    const { retention, dispatcher } = this.#core.bus;
    if (!retention.store) {
      throw new StoreError('missing', 'backup needs a store; pass a directory as createRouter({ store })');
    }
    checkName('path', path);
    const localStreams = loader.loadLocalStorage();
    const pending = Promise.all([dispatcher.queuedWork.waitForIdle(), loader.registry?.flushLocalStreams()]);
    await retention.store.backup(path, pending, async (directory) => (await localStreams)?.copyTo(directory));
  }

  #getStreamLoader(): StreamLoader {
    this.#core.lifecycle.checkOpen();
    this.#streamLoader ??= new StreamLoader(this.#core, this.#transport);
    return this.#streamLoader;
  }
}

/** Returns the `createRouter` function of `engine`. */
export function createRouterFactory(
  engine: Engine,
): <Topics = Untyped, Calls = Untyped>(options?: RouterOptions) => Router<Topics, Calls> {
  return (options = {}) => {
    // Every option is validated before the store is locked or the transport is claimed.
    checkKeys('createRouter', options, ROUTER_KEYS);
    const settings = parseCoreOptions(options);
    const networkSettings = parseNetworkOptions(options, settings.instance.nodeId);
    const core = new RouterCore(engine, settings, FACTORIES);
    if (networkSettings) core.lifecycle.components.push(new Network(core, networkSettings));
    return new Router(core, networkSettings?.transport);
  };
}
