// Redelivery. A script moves what it pops to a hash, under a lease that the worker renews. The next worker to poll
// takes over the leases that have expired.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Notifier } from '../../common/notifier.js';
import { describeValue } from '../../common/validation.js';
import type { QueueReader, Taken } from '../transport.js';
import { type Connection, type Connections, RETRY_DELAY_MS } from './connection.js';
import { CommandError, LeaseError } from './errors.js';
import type { Argument } from './handshake.js';
import { ACKNOWLEDGE_SCRIPT, RENEW_SCRIPT, RETURN_SCRIPT, TAKE_SCRIPT } from './lease-scripts.js';
import { BLOCK_TIMEOUT_SECONDS } from './list-reader.js';

/** The limit for one script call. Lua's `unpack` fails at 8,000 values. */
const MAX_BATCH_SIZE = 1024;

type TakeReply = [
  takenOver: [id: Buffer, element: Buffer, retryCount: number][],
  popped: Buffer[],
  missingCount: number,
];

class Lease implements Taken {
  /** Set when a release has failed, after which it is unknown whether the worker still holds the lease. */
  isRetried = false;

  constructor(
    private readonly reader: LeaseReader,
    readonly id: string,
    readonly bytes: Buffer,
    readonly attempt: number,
    readonly redelivered: boolean,
  ) {}

  done(): void {
    this.reader.release(ACKNOWLEDGE_SCRIPT, this);
  }

  giveBack(): void {
    this.reader.release(RETURN_SCRIPT, this);
  }
}

/** Splits `leases` into script calls, each with one value of `attempt`. */
function splitIntoBatches(leases: Iterable<Lease>): Lease[][] {
  const batches: Lease[][] = [];
  for (const group of Map.groupBy(leases, ({ attempt }) => attempt).values()) {
    while (group.length > 0) batches.push(group.splice(0, MAX_BATCH_SIZE));
  }
  return batches;
}

/** Pops from lists, and leaves each element in Redis until it is acknowledged. */
export class LeaseReader implements QueueReader {
  readonly ready: Promise<unknown>;
  private readonly leaseKeys: string[];
  /** A script cannot block, so each list has a connection that waits for an element. */
  private readonly watchers: { key: string; connection: Connection; isBlocked: boolean }[];
  /** By ID. A lease stays here until Redis confirms its release. */
  private readonly leases = new Map<string, Lease>();
  /** The leases to release, by script. */
  private readonly pendingReleases = new Map<string, Lease[]>();
  private isFlushScheduled = false;
  private readonly workerId = randomUUID();
  private takeCount = 0;
  private isStopped = false;
  private readonly unblocked = new Notifier();
  private readonly renewalTimer: NodeJS.Timeout;

  constructor(
    private readonly connections: Connections,
    keys: string[],
    private readonly leaseMs: number,
  ) {
    this.leaseKeys = ['leases', 'elements', 'retries'].map((suffix) => `${keys[0]}:v1:${suffix}`);
    this.watchers = keys.map((key) => ({ key, connection: connections.open(), isBlocked: false }));
    this.ready = Promise.all(this.watchers.map(({ connection }) => connection.waitUntilReady()));
    this.renewalTimer = setInterval(() => this.renewLeases(), leaseMs / 4).unref();
  }

  async take(maxCount: number): Promise<Taken[]> {
    if (this.isStopped) return [];
    if (!this.connections.getCommandConnection().isReady) return sleep(RETRY_DELAY_MS, []);
    // Rotates the lists, so that none starves the others.
    this.watchers.push(...this.watchers.splice(0, 1));
    const lists = this.watchers.map(({ key }) => key);
    const idPrefix = `${this.workerId}:${++this.takeCount}:`;
    let reply: TakeReply;
    try {
      const args = [Math.min(maxCount, MAX_BATCH_SIZE), this.workerId, idPrefix];
      reply = await this.runScript<TakeReply>(TAKE_SCRIPT, args, lists);
    } catch (error) {
      this.connections.report(error as Error);
      return sleep(RETRY_DELAY_MS, []);
    }
    const [takenOver, popped, missingCount] = reply;
    const taken: Lease[] = [];
    for (const [id, bytes, retryCount] of takenOver) {
      // After a stall, the expired lease may be one that this worker holds.
      if (!this.leases.has(`${id}`)) taken.push(new Lease(this, `${id}`, bytes, retryCount + 1, true));
    }
    for (let index = 0; index < popped.length; index++) {
      taken.push(new Lease(this, idPrefix + index, popped[index], 1, false));
    }
    for (const lease of taken) this.leases.set(lease.id, lease);
    if (missingCount > 0) this.reportLeases(missingCount, 'have no element, which was evicted or deleted');
    if (takenOver.length + popped.length + missingCount === 0 && !this.isStopped) await this.waitForElements();
    return taken;
  }

  stop(): void {
    this.isStopped = true;
    this.unblocked.notify();
    for (const { connection } of this.watchers) this.connections.release(connection);
  }

  close(): void {
    clearInterval(this.renewalTimer);
    this.flushReleases();
  }

  /** Queues `lease` for `script`, which runs in a microtask. */
  release(script: string, lease: Lease): void {
    this.queueRelease(script, lease);
    if (this.isFlushScheduled) return;
    this.isFlushScheduled = true;
    queueMicrotask(() => this.flushReleases());
  }

  private queueRelease(script: string, lease: Lease): void {
    this.pendingReleases.getOrInsertComputed(script, () => []).push(lease);
  }

  private waitForElements(): Promise<void> {
    for (const watcher of this.watchers) {
      if (watcher.isBlocked) continue;
      watcher.isBlocked = true;
      // Moving a list's last element to its own tail changes nothing. Over `maxmemory` it fails, and the reader polls.
      void watcher.connection
        .call('blmove', [watcher.key, watcher.key, 'RIGHT', 'RIGHT', BLOCK_TIMEOUT_SECONDS])
        .catch(() => sleep(RETRY_DELAY_MS))
        .then(() => {
          watcher.isBlocked = false;
          this.unblocked.notify();
        });
    }
    return this.unblocked.wait(Infinity);
  }

  private renewLeases(): void {
    if (!this.connections.getCommandConnection().isReady) return;
    this.flushReleases();
    for (const batch of splitIntoBatches(this.leases.values())) {
      this.updateLeases(RENEW_SCRIPT, batch).catch(this.connections.report);
    }
  }

  private flushReleases(): void {
    this.isFlushScheduled = false;
    for (const [script, leases] of this.pendingReleases) {
      for (const batch of splitIntoBatches(leases)) void this.releaseBatch(script, batch);
    }
    this.pendingReleases.clear();
  }

  /** A batch that fails is repeated with the next renewal. */
  private async releaseBatch(script: string, batch: Lease[]): Promise<void> {
    try {
      const lostCount = batch.length - (await this.updateLeases(script, batch));
      for (const { id } of batch) this.leases.delete(id);
      if (lostCount > batch.filter(({ isRetried }) => isRetried).length) {
        this.reportLeases(lostCount, `were lost before their handlers finished (lease: ${this.leaseMs} ms)`);
      }
    } catch (error) {
      if (error instanceof CommandError) this.connections.report(error);
      for (const lease of batch) {
        lease.isRetried = true;
        this.queueRelease(script, lease);
      }
    }
  }

  private reportLeases(count: number, reason: string): void {
    this.connections.report(new LeaseError(`${count} leases in ${describeValue(this.leaseKeys[0])} ${reason}`));
  }

  private updateLeases(script: string, batch: Lease[]): Promise<number> {
    return this.runScript(script, [batch[0].attempt - 1, ...batch.map(({ id }) => id)]);
  }

  private runScript<Reply>(script: string, args: Argument[], lists: string[] = []): Promise<Reply> {
    const keys = [...this.leaseKeys, ...lists];
    return this.connections.getCommandConnection().call('eval', [script, keys.length, ...keys, this.leaseMs, ...args]);
  }
}
