// The core: one router's pipeline, requests, terminals and lifecycle. Components plug into it from `wiring.ts`.

import { ArgumentError } from '../common/errors.js';
import { describeValue } from '../common/validation.js';
import type { Engine } from '../engine/engine.js';
import { type Component, Lifecycle } from './lifecycle/lifecycle.js';
import type { Settings } from './options.js';
import { Bus } from './pipeline/bus.js';
import type { Report } from './reporter.js';
import { type Handle, Requests } from './requests/requests.js';
import type { PersistentStore } from './retention/persistence.js';
import type { OpenStreams, ThreadExecutor } from './stream-threads.js';
import type { Consumer, ConsumerKind } from './subscriptions/consumer.js';
import { TerminalRegistry } from './terminal-registry.js';
import type { HandlerInfo } from './tracer.js';
import type { StreamThreadOptions, WorkerHandleOptions, WorkerOptions } from './worker-options.js';

/** The functions through which the core uses components that it does not import. */
export interface ComponentFactories {
  openStore(directory: string, report: Report): PersistentStore & Component;
  /** Creates the consumer of `subscribe(pattern, { worker })`. The core registers it. */
  subscribeInThreads(core: RouterCore, kind: ConsumerKind, pattern: string, options: WorkerOptions): Consumer;
  /** Implements `handle(target, { worker })`. `name` is the terminal's name, or `target` if there is no terminal. */
  handleInThreads(core: RouterCore, target: string, name: string, options: WorkerHandleOptions): Handle;
  /** Creates the executor of `stream.subscribe(pattern, { worker })`. */
  createStreamExecutor(
    core: RouterCore,
    info: HandlerInfo,
    options: StreamThreadOptions,
    isBatched: boolean,
  ): ThreadExecutor;
  /** Returns undefined if the router has not used streams. */
  findOpenStreams(core: RouterCore): OpenStreams | undefined;
}

/** The internal state of a router. Components use it directly, and adapters through `AdapterHost`. */
export class RouterCore {
  /** Passes an error to `onError`. Never throws. */
  readonly report: Report;
  readonly bus: Bus;
  readonly lifecycle: Lifecycle;
  readonly terminals: TerminalRegistry;
  readonly requests: Requests;

  constructor(
    readonly engine: Engine,
    readonly settings: Settings,
    readonly factories: ComponentFactories,
  ) {
    this.report = settings.report;
    const components: Component[] = [];
    this.bus = new Bus(engine, settings, (directory) => {
      const store = factories.openStore(directory, settings.report);
      components.push(store);
      return store;
    });
    this.lifecycle = new Lifecycle(this.bus);
    this.terminals = new TerminalRegistry(settings);
    this.requests = new Requests(engine, this.bus, settings);
    this.lifecycle.components.push(this.requests, ...components);
  }
}

/** The property of a router that holds its core. It is not exported from the package. */
export const CORE = Symbol('core');

export function getCore(router: object): RouterCore {
  const core = (router as { [CORE]?: RouterCore } | undefined)?.[CORE];
  if (core) return core;
  throw new ArgumentError(`Expected a router from createRouter(), not ${describeValue(router)}`);
}
