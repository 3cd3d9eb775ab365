import { createHash } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { EVENT_COUNT, type WorkloadName } from '../workloads/events.ts';
import type { Selection } from '../workloads/gateway-clients.ts';
import { type Emitter, getMonotonicMicros, type Load, type LoadReport, startEmitter } from './emitter.ts';
import { findFreeUdpPort } from './free-port.ts';
import { LoadClient } from './load-client.ts';
import type { Server } from './server.ts';

export interface Setup {
  workload: WorkloadName;
  /** The first client must select every event, because deliveries are counted there. */
  clients: Selection[];
  batchSize: number;
  /** A rate that every server sustains without loss, used to verify its output. */
  verificationRate: number;
}

export interface Run extends LoadReport {
  sent: number;
  /** Counted in whole batches, so it is accurate to within `batchSize`. */
  delivered: number;
  /** When each batch reached the first client. */
  arrivals: number[];
  cpuMicros: number;
}

/** After this long without a batch, the remaining events count as lost. */
const IDLE_TIMEOUT_MS = 100;
const SAMPLE_TIMEOUT_MS = 60_000;

/** Manages the emitters and WebSocket clients of one server under test. */
export class LoadHarness {
  readonly server: Server;
  private readonly setup: Setup;
  private readonly clients: LoadClient[] = [];
  private readonly emitters: Emitter[] = [];
  private port = 0;

  constructor(server: Server, setup: Setup) {
    this.server = server;
    this.setup = setup;
  }

  /** Subscribes the clients, and returns a digest of the events that each receives. */
  async start(): Promise<string> {
    const { clients, batchSize, verificationRate } = this.setup;
    const port = await findFreeUdpPort();
    this.port = port;
    await this.addEmitter();
    for (const selection of clients) {
      const client = new LoadClient(this.server.url);
      this.clients.push(client);
      await client.subscribe({ ip: '127.0.0.1', port, batchSize, ...selection });
    }
    // The protocol has no acknowledgement, so the workload repeats until every client has received all of it.
    for (const start = Date.now(); !this.clients.every((client) => client.hasSample);) {
      if (Date.now() - start > SAMPLE_TIMEOUT_MS)
        throw new Error(`A client did not receive the whole workload within ${SAMPLE_TIMEOUT_MS} ms`);
      await this.emitters[0].send({ count: EVENT_COUNT / 4, rate: verificationRate, burst: 32 });
      this.checkClients();
    }
    await this.waitUntilIdle(() => false);
    const samples = this.clients.map((client) => client.sample);
    const digest = createHash('sha256').update(JSON.stringify(samples)).digest('hex').slice(0, 16);
    return `${samples.flat().length} events, ${digest}`;
  }

  /** Adds an emitter to share later loads. Returns false if there is already one for each core. */
  async addEmitter(): Promise<boolean> {
    if (this.emitters.length >= availableParallelism()) return false;
    this.emitters.push(await startEmitter(this.setup.workload, this.port));
    return true;
  }

  /** Sends a load of whole batches and waits for its delivery. */
  async run(seconds: number, load: Omit<Load, 'count'>): Promise<Run> {
    const { batchSize } = this.setup;
    const rate = load.rate / this.emitters.length;
    const count = Math.ceil((seconds * rate) / batchSize) * batchSize;
    const sent = count * this.emitters.length;
    for (const client of this.clients) client.arrivals = [];
    const [{ arrivals }] = this.clients;
    const before = await this.server.getUsage();
    const reports = await Promise.all(this.emitters.map((emitter) => emitter.send({ ...load, rate, count })));
    const [report] = reports.sort((a, b) => b.seconds - a.seconds);
    await this.waitUntilIdle(() => arrivals.length * batchSize >= sent);
    const cpuMicros = (await this.server.getUsage()).cpuMicros - before.cpuMicros;
    this.checkClients();
    return { ...report, sent, delivered: arrivals.length * batchSize, arrivals, cpuMicros };
  }

  /** Milliseconds from a new client's config to its first event, while events flow. */
  async measureFirstEventDelay(selection: Selection): Promise<number> {
    const client = new LoadClient(this.server.url);
    await client.subscribe({ ip: '127.0.0.1', port: this.port, batchSize: 1, ...selection });
    const start = getMonotonicMicros();
    while (client.arrivals.length === 0) {
      if (client.failure) throw client.failure;
      if (getMonotonicMicros() - start > SAMPLE_TIMEOUT_MS * 1000)
        throw new Error(`A new client received no event within ${SAMPLE_TIMEOUT_MS} ms`);
      await this.emitters[0].send({ count: 4, rate: 20_000, burst: 1 });
    }
    client.close();
    return (client.arrivals[0] - start) / 1000;
  }

  close(): void {
    for (const client of this.clients) client.close();
    for (const emitter of this.emitters) emitter.close();
    this.server.close();
  }

  private async waitUntilIdle(isComplete: () => boolean): Promise<void> {
    const [{ arrivals }] = this.clients;
    for (let idleMs = 0; idleMs < IDLE_TIMEOUT_MS && !isComplete();) {
      const previousCount = arrivals.length;
      await sleep(10);
      idleMs = arrivals.length === previousCount ? idleMs + 10 : 0;
    }
  }

  private checkClients(): void {
    for (const { failure } of this.clients) if (failure) throw failure;
  }
}
