import { isPromise } from 'node:util/types';
import { ClosedError } from '../../common/errors.js';
import type { MetricDescriptors } from '../../common/metrics.js';
import type { CapacityWait } from '../backpressure/capacity-wait.js';
import type { ProducerState } from '../backpressure/producer-state.js';
import { AbandonedError } from '../errors.js';
import type { Bus } from '../pipeline/bus.js';
import { ClosePromise } from './close-promise.js';

/** Connects an external protocol to the router. */
export interface Adapter<Stats extends object = object> {
  readonly name: string;
  /** Declares each number of `stats()` for monitoring. */
  readonly metrics: MetricDescriptors<Stats>;
  /** True for an adapter that never publishes. */
  readonly isOutputOnly?: boolean;
  stats(): Stats;
  /** An output-only adapter gets `sourcesStopped`, which resolves when all other adapters and producers have stopped. */
  close(sourcesStopped?: Promise<unknown>): Promise<void> | void;
}

/** A subsystem that takes part in `flush()` and `close()`. A method returns undefined if it has nothing to wait for. */
export interface Component {
  /** Its key in `router.stats()` and in `AbandonedError.abandoned`. */
  readonly name: string;
  stats?(): object;
  /** Waits until it has confirmed earlier messages. `wait` records the subscriptions on which that depends. */
  flush?(wait?: CapacityWait): Promise<unknown> | undefined;
  /** Step 1 of `close()`, while the adapters close: stops accepting external work. */
  stop?(): Promise<unknown> | undefined;
  /** Step 2, while publishing still works: finishes accepted work. Repeated until no component returns a promise. */
  drain?(): Promise<unknown> | undefined;
  /** Stops waiting for the handler, if there is one, that awaits the `close()` from which this is called. */
  releaseAwaiter?(): void;
  /** Called by `router.start()`. */
  resume?(): void;
  /** Called once, before any component's `close`: ends this one's use of the others, such as the transport. */
  detach?(): Promise<unknown> | undefined;
  /** Step 3, after a final `flush`, or at the timeout in any step: releases all resources. Called once. */
  close?(): Promise<unknown> | undefined;
  /** Returns the number of messages or calls that closing now would abandon. */
  countUnfinished?(): number;
}

/** How long components have to release their resources after `close()` has timed out. */
const RELEASE_TIMEOUT_MS = 500;

/** Returns whether `work` resolved within `timeout` milliseconds. Rejects if `work` does. */
export async function completesWithin(timeout: number, work: Promise<unknown>): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const deadline = new Promise<boolean>((resolve) => {
    if (timeout !== Infinity) timer = setTimeout(resolve, timeout, false);
  });
  try {
    return await Promise.race([work.then(() => true), deadline]);
  } finally {
    clearTimeout(timer);
  }
}

export const filterPromises = (results: unknown[]): Promise<unknown>[] => results.filter(isPromise);

/** Closes the adapters, producers and components of a router in order. */
export class Lifecycle {
  /** Adapters that the router closes remain listed, for the final stats. */
  readonly adapters = new Set<Adapter>();
  readonly components: Component[] = [];
  private isClosing = false;
  /** Set when closing begins. */
  closed: Promise<void> | undefined = undefined;
  /** The name of each adapter and producer that is being stopped. */
  private readonly stoppingSources = new Set<{ readonly name: string }>();
  private componentsClosed: Promise<unknown> | undefined = undefined;
  private readonly failures: unknown[] = [];

  constructor(private readonly bus: Bus) {}

  /** Throws once closing has begun. */
  checkOpen(): void {
    if (this.isClosing) throw new ClosedError('The router');
  }

  attach(adapter: Adapter): () => void {
    this.checkOpen();
    this.adapters.add(adapter);
    return () => void (this.isClosing || this.adapters.delete(adapter));
  }

  close(timeout: number): Promise<void> {
    if (!this.isClosing) {
      this.isClosing = this.bus.keepsProducers = true;
      this.closed = this.closeWithin(timeout);
    }
    return new ClosePromise(this.closed ?? Promise.resolve(), () => {
      this.bus.runningCalls.releaseAwaiter();
      for (const component of this.components) component.releaseAwaiter?.();
      return false;
    });
  }

  private async closeWithin(timeout: number): Promise<void> {
    if (await completesWithin(timeout, this.closeInOrder())) {
      for (const failure of this.failures.slice(1)) this.bus.report(failure);
      if (this.failures.length > 0) throw this.failures[0];
      return;
    }
    const error = new AbandonedError(timeout, this.countUnfinished());
    this.closeBus();
    await completesWithin(RELEASE_TIMEOUT_MS, this.closeComponents());
    for (const failure of this.failures) this.bus.report(failure);
    throw error;
  }

  /** It awaits only if there is work, so an idle router rejects `publish` as soon as `close()` returns. */
  private async closeInOrder(): Promise<void> {
    const { bus, components } = this;
    const adapters = [...this.adapters];
    const sources = [
      ...adapters.flatMap((adapter) => (adapter.isOutputOnly ? [] : this.stopSource(adapter, () => adapter.close()))),
      ...[...bus.producers].flatMap((producer) => this.stopProducer(producer)),
    ];
    const outputs = adapters
      .filter(({ isOutputOnly }) => isOutputOnly)
      .map((adapter) => this.stopSource(adapter, () => adapter.close(Promise.all(sources))));
    const stopping = [...sources, ...outputs, ...this.callComponents((component) => component.stop?.())];
    if (stopping.length > 0) await Promise.all(stopping);
    if (bus.dispatcher.isBusy) await undefined;
    for (const consumer of [...bus.subscriptions, ...bus.metaSubscriptions]) consumer.prepareToClose();
    while (bus.state !== 'closed') {
      const handlers = [bus.dispatcher.queuedWork.waitForIdle(), bus.handlerWork.waitForIdle()];
      const failures = this.failures.length;
      const draining = filterPromises([...handlers, ...this.callComponents((component) => component.drain?.())]);
      if (draining.length === 0) break;
      await Promise.all(draining);
      if (this.failures.length > failures) break;
    }
    if (bus.state === 'closed') return;
    this.closeBus();
    if (components.length > 0) await Promise.all(this.callComponents((component) => component.flush?.()));
    await this.closeComponents();
  }

  private stopProducer(producer: ProducerState): Promise<void>[] {
    const { onClose } = producer;
    return onClose ? [this.stopSource(producer, async () => onClose())] : [];
  }

  private async stopSource(source: { readonly name: string }, stop: () => unknown): Promise<void> {
    this.stoppingSources.add(source);
    await this.runStep(stop);
    this.stoppingSources.delete(source);
  }

  private closeBus(): void {
    const { bus } = this;
    bus.state = 'closed';
    bus.dispatcher.dropQueued();
    for (const consumer of [...bus.subscriptions, ...bus.metaSubscriptions]) consumer.end('closed');
    bus.routes.clear();
  }

  private closeComponents(): Promise<unknown> {
    if (this.componentsClosed) return this.componentsClosed;
    const closeAll = (): Promise<unknown> => Promise.all(this.callComponents((component) => component.close?.()));
    const detaching = this.callComponents((component) => component.detach?.());
    this.componentsClosed = detaching.length > 0 ? Promise.all(detaching).then(closeAll) : closeAll();
    return this.componentsClosed;
  }

  private callComponents(step: (component: Component) => unknown): Promise<unknown>[] {
    return filterPromises(this.components.map((component) => this.runStep(() => step(component))));
  }

  /** Records an error from `step`, so that one failure does not leave other components open. */
  private runStep(step: () => unknown): Promise<unknown> | undefined {
    const recordFailure = (error: unknown) => void (this.failures.includes(error) || this.failures.push(error));
    try {
      const result = step();
      return isPromise(result) ? result.catch(recordFailure) : undefined;
    } catch (error) {
      return recordFailure(error);
    }
  }

  countUnfinished(): Record<string, number> {
    const counts: [string, number][] = [
      ...Array.from(this.stoppingSources, ({ name }): [string, number] => [name, 1]),
      ['handlers', this.bus.handlerWork.count + this.bus.dispatcher.queuedWork.count],
      ...this.components.map((component): [string, number] => [component.name, component.countUnfinished?.() ?? 0]),
    ];
    return Object.fromEntries(counts.filter(([, count]) => count > 0));
  }
}
