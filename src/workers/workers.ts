// Runs subscriptions and request handlers on worker threads. The files in this directory connect pools to the router,
// pool/ manages the threads from the main thread, runtime/ runs inside each thread, and protocol/ is what both share.

import { sum } from '../common/numbers.js';
import type { CapacityWait } from '../core/backpressure/capacity-wait.js';
import type { RouterCore } from '../core/core.js';
import type { Component } from '../core/lifecycle/lifecycle.js';
import type { ThreadSettings } from './options.js';
import { type PoolOwner, ThreadPool } from './pool/pool.js';
import type { ThreadRole } from './protocol/envelopes.js';
import { type ProducerOwner, WorkerProducer } from './worker-producer.js';

declare module '../core/api/stats.js' {
  interface RouterStats {
    /** Present once a subscription or a handler has used threads. */
    workers?: WorkerStats;
  }
}

export interface WorkerStats {
  /** Subscriptions and handlers that have threads. */
  pools: number;
  threads: number;
  /** Messages and requests that are queued or in flight, and their encoded size. */
  pending: number;
  pendingBytes: number;
  /** Threads that died and were replaced. */
  restarts: number;
}

/** A subscription or request handler that owns a pool. */
export interface PoolClient extends PoolOwner, ProducerOwner {
  /** Waits for the messages accepted so far. Undefined if `router.flush()` does not wait for this client. */
  flush?(): Promise<unknown> | undefined;
  /** The number of unfinished messages, in its backlog or in its pool. */
  readonly unfinished: number;
}

/** The thread pools of one router. */
export class Workers implements Component {
  readonly name = 'workers';
  private readonly pools = new Map<ThreadPool, PoolClient>();
  private closedPoolRestartCount = 0;

  private constructor(private readonly core: RouterCore) {}

  /** Returns the router's instance, and registers it as a component on first use. */
  static of(core: RouterCore): Workers {
    const { components } = core.lifecycle;
    const workers = components.find((component) => component instanceof Workers) ?? new Workers(core);
    if (!components.includes(workers)) components.push(workers);
    return workers;
  }

  createRole(kind: ThreadRole['kind'], pattern: string, name?: string): ThreadRole {
    const { limits, instance, sender } = this.core.settings;
    return {
      kind,
      pattern,
      name,
      isTraced: this.core.bus.tracer !== undefined,
      limits,
      nodeId: instance.nodeId,
      sender,
    };
  }

  openPool(client: PoolClient, settings: ThreadSettings, maxQueued: number): ThreadPool {
    const { engine, settings: router } = this.core;
    const { module, data, concurrency } = settings;
    const { maxMessageBytes } = router;
    const config = { module, data, concurrency, maxMessageBytes, engine: engine.name, role: client.role };
    const producer = new WorkerProducer(this.core, client, this.pools);
    const pool = new ThreadPool({ ...settings, maxQueued, engine, config }, client, producer);
    this.pools.set(pool, client);
    return pool;
  }

  async closePool(pool: ThreadPool): Promise<void> {
    await pool.stop();
    if (this.pools.delete(pool)) this.closedPoolRestartCount += pool.restartCount;
  }

  stats(): WorkerStats {
    const pools = [...this.pools.keys()];
    return {
      pools: pools.length,
      threads: sum(pools.map((pool) => pool.runningThreadCount)),
      pending: sum(pools.map((pool) => pool.inFlight.count)),
      pendingBytes: sum(pools.map((pool) => pool.inFlight.bytes)),
      restarts: this.closedPoolRestartCount + sum(pools.map((pool) => pool.restartCount)),
    };
  }

  /** Also waits until what the handlers appended is durable. */
  flush(wait?: CapacityWait): Promise<unknown> | undefined {
    return this.flushPools(wait)?.then(() => this.core.factories.findOpenStreams(this.core)?.flush());
  }

  private flushPools(wait?: CapacityWait): Promise<unknown> | undefined {
    // In the last step of `close()` subscriptions are discarded, so there is nothing to wait for.
    if (this.core.bus.state === 'closed') return undefined;
    const waits = Array.from(this.pools.values(), (client) => {
      const completion = client.flush?.();
      return completion && wait && client.gate ? wait.add(client.gate, 'optional', completion) : completion;
    }).filter(Boolean);
    return waits.length > 0 ? Promise.all(waits) : undefined;
  }

  /** When the router is idle, closes one pool per call, so that what a `teardown` publishes reaches the other pools. */
  drain(): Promise<unknown> | undefined {
    const { bus, requests } = this.core;
    const flushed = this.flushPools();
    if (flushed || bus.dispatcher.isBusy || bus.handlerWork.count + requests.work.count > 0) return flushed;
    // A group member may still publish, and it closes its own pool. The streams' `drain` waits for it.
    if (this.core.factories.findOpenStreams(this.core)?.consumers.length) return undefined;
    const pools = [...this.pools.keys()];
    if (pools.length === 0) return undefined;
    const starting = pools.filter((pool) => pool.isStarting && !pool.stopped);
    if (starting.length > 0) return Promise.allSettled(starting.map((pool) => pool.ready));
    const next = pools.find((pool) => pool.supervisors.some((supervisor) => supervisor.hasTeardown));
    return Promise.all((next ? [next] : pools).map((pool) => this.closePool(pool)));
  }

  close(): Promise<unknown> | undefined {
    if (this.pools.size === 0) return undefined;
    return Promise.all(Array.from(this.pools.keys(), (pool) => pool.kill().then(() => this.closePool(pool))));
  }

  countUnfinished(): number {
    return sum(Array.from(this.pools, ([pool, client]) => client.unfinished + pool.outputs.length));
  }
}
