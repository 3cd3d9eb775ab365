import type { FrameReader } from '../codec/frame-reader.js';
import { describeValue } from '../common/validation.js';
import type { AppendSink } from '../core/append-sink.js';
import type { CapacityGate } from '../core/backpressure/capacity-gate.js';
import { CapacityWait } from '../core/backpressure/capacity-wait.js';
import type { ProducerState } from '../core/backpressure/producer-state.js';
import type { RouterCore } from '../core/core.js';
import { createMessage, type Message, NO_HEADERS } from '../core/message.js';
import type { StreamSink } from '../core/stream-threads.js';
import { StreamError } from '../transports/stream-log.js';
import type { OutputSink } from './pool/output-queue.js';
import type { ThreadPool } from './pool/pool.js';
import { getOriginIndex } from './protocol/deliveries.js';
import { readPublishOptions, type ThreadRole } from './protocol/envelopes.js';

/** The call of a stream's handler that made an append, and whose result depends on it. */
export interface AppendObserver {
  /** After a rejection its later appends are discarded, because their messages are delivered again. */
  readonly isRejected: boolean;
  onAppend(sink: AppendSink): void;
  /** `index` is that of the call's message in its delivery. `error` is undefined if the router is stopped. */
  onReject(index: number, error: unknown): void;
}

/** The subscription, request handler or group member that the threads serve. */
export interface ProducerOwner {
  readonly role: ThreadRole;
  /** Present for a live subscription. */
  readonly gate?: CapacityGate | undefined;
  /** `origin` is the id of an append's envelope. Returns undefined if that call has ended. */
  findObserver?(origin: number): AppendObserver | undefined;
}

/** Publishes the output of one pool's threads on the router. */
export class WorkerProducer implements OutputSink {
  private readonly state: ProducerState;
  private readonly gate: CapacityGate | undefined;
  private wait: CapacityWait | undefined = undefined;
  private lastTopic = '';
  /** The stream that asked for a flush at the last event. */
  private congestedSink: AppendSink | undefined = undefined;

  /** `pools` are all of the router's. */
  constructor(
    private readonly core: RouterCore,
    private readonly owner: ProducerOwner,
    private readonly pools: ReadonlyMap<ThreadPool, ProducerOwner>,
  ) {
    this.state = core.bus.addProducer(`worker:${owner.role.pattern}`);
    this.gate = owner.gate;
  }

  /** The thread's `publish` has already returned, so a rejected message fails its call, or is counted and reported. */
  publish(envelope: FrameReader, canWait: boolean): boolean {
    const { state } = this;
    const { bus } = this.core;
    const origin = envelope.id;
    const observer = origin === 0 ? undefined : this.owner.findObserver?.(origin);
    if (observer !== undefined && !observer.isRejected && bus.state !== 'started')
      observer.onReject(getOriginIndex(origin), undefined);
    if (observer?.isRejected || !bus.admitArrival()) return true;
    let message: Message | undefined;
    state.canWait = canWait;
    this.congestedSink = undefined;
    try {
      const { address, time } = envelope;
      const options = readPublishOptions(envelope);
      // The thread has validated the options.
      const headers = options?.headers ?? NO_HEADERS;
      message = createMessage(address.text, envelope.readValue(), time, headers, false, options?.type, bus.sender);
      const route = bus.routes.get(message.topic);
      const sink = options?.stream === undefined ? undefined : this.getSink(options.stream);
      this.lastTopic = route.topic;
      state.sink = sink;
      state.keepsLastValues = sink === undefined;
      const hasCapacity = bus.send(
        state,
        route,
        message,
        options?.local || sink ? 'local' : 'shared',
        options?.serializer,
      );
      if (sink !== undefined) observer?.onAppend(sink);
      if (!hasCapacity && state.isComponentCongested) this.congestedSink = sink;
      return hasCapacity;
    } catch (error) {
      if (observer === undefined)
        return bus.countRejection(state, error, {
          pattern: this.owner.role.pattern,
          name: this.owner.role.name,
          message,
        });
      observer.onReject(getOriginIndex(origin), error);
      return true;
    }
  }

  /** A group member's call fails instead, and is retried. */
  waitForStream(envelope: FrameReader): Promise<unknown> | undefined {
    if (!envelope.hasMetadata || this.owner.findObserver !== undefined) return undefined;
    try {
      const stream = readPublishOptions(envelope)?.stream;
      return stream === undefined ? undefined : this.getSink(stream).waitWhileFull();
    } catch {
      // `publish` gets the same error, and reports it.
      return undefined;
    }
  }

  waitForCapacity(): Promise<unknown> | undefined {
    const { state, core } = this;
    const wait = new CapacityWait();
    const capacity = state.backpressure.addToWait(wait);
    const congested = state.isComponentCongested
      ? core.lifecycle.components.filter(({ name }) => state.usesComponent(name))
      : [];
    state.isComponentCongested = false;
    const flushables = this.congestedSink ? [...congested, this.congestedSink] : congested;
    return this.startWait(
      wait,
      capacity,
      flushables.map(async (flushable) => flushable.flush?.()),
    );
  }

  waitForPools(): Promise<unknown> | undefined {
    const { targets } = this.core.bus.routes.get(this.lastTopic);
    const wait = new CapacityWait();
    const capacity: Promise<void>[] = [];
    for (const [pool, { gate }] of this.pools) {
      if (gate === this.gate || !gate?.isCongested || !targets.some((target) => target.gate === gate)) continue;
      const poolCapacity = wait.add(gate, 'required');
      capacity.push(poolCapacity);
      void pool.outputs.suspendPauses(poolCapacity);
    }
    return this.startWait(wait, capacity, []);
  }

  signalCongestion(): boolean {
    return this.state.backpressure.signalGates();
  }

  cancelWait(): void {
    this.wait?.cancel();
  }

  close(): void {
    this.core.bus.removeProducer(this.state);
  }

  private getSink(name: string): StreamSink {
    const sink = this.core.factories.findOpenStreams(this.core)?.findStream(name);
    if (sink !== undefined) return sink;
    const reason = `Stream ${describeValue(name)} is not open in this router; call openStream() before a worker appends to it`;
    throw new StreamError('ERR_STREAM_NOT_FOUND', name, reason);
  }

  /** Returns undefined if nothing is left to wait for once the cycles through this subscription are broken. */
  private startWait(
    wait: CapacityWait,
    capacity: Promise<void>[],
    flushes: Promise<unknown>[],
  ): Promise<void> | undefined {
    wait.setOwners(this.gate ? [this.gate] : []);
    if (!wait.isPending && flushes.length === 0) {
      wait.cancel();
      return undefined;
    }
    this.wait = wait;
    return Promise.allSettled([...capacity, ...flushes]).then(() => wait.cancel());
  }
}
