// Injects faults into producer and member processes and their broker, while JournalChecker verifies the deliveries.
import assert from 'node:assert';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { StreamInfo } from 'hotrail';
import { createSeededRandom } from '../../../bench/harness/random.ts';
import { type Backend, type BackendName, startBackend } from './backend.ts';
import { type FaultWindow, JournalChecker } from './journal-checker.ts';
import { NodeProcess } from './node-process.ts';

const FAULT_NAMES = ['killNode', 'freezeNode', 'restartBroker', 'restartNodes', 'failSink'] as const;
const BROKER_NODE_COUNT = 3;
const MAX_EVICTION_MS = 10_000;
const MAX_FAULT_DELAY_MS = 300;
const MAX_OUTAGE_MS = 1000;
const LOCAL_FREEZE_MS = 7000;
const WAIT_TIMEOUT_MS = 60_000;
const POLL_INTERVAL_MS = 100;

export interface FaultTestOptions {
  readonly seed: number;
  /** Faults continue for this long. Each kind is injected at least once. */
  readonly durationMs: number;
  /** The period of traffic without faults before each fault. */
  readonly pauseMs: number;
}

export interface FaultTestResult {
  readonly faultCount: number;
  readonly confirmedCount: number;
  readonly handledCount: number;
  readonly repeatCount: number;
  /** From a kill or freeze until the group has removed the member. */
  readonly maxEvictionMs: number;
  /** From a kill or freeze until other members have fetched and handled a message of each of its partitions. */
  readonly maxTakeoverMs: number;
  readonly errorCounts: Record<string, number>;
}

class FaultTest {
  private nodes: NodeProcess[] = [];
  private startedCount = 0;
  private checkpointTime = 0;
  private readonly durations = { maxEvictionMs: 0, maxTakeoverMs: 0 };
  private readonly backend: Backend;
  private readonly journalPath: string;
  private readonly checker: JournalChecker;
  private readonly random: (limit: number) => number;

  constructor(backend: Backend, journalPath: string, seed: number) {
    this.backend = backend;
    this.journalPath = journalPath;
    this.checker = new JournalChecker(journalPath);
    this.random = createSeededRandom(Math.imul(seed, 0x9e37_79b1));
  }

  async run({ durationMs, pauseMs }: FaultTestOptions): Promise<FaultTestResult> {
    const { checker, random } = this;
    const deadline = performance.now() + durationMs;
    // One process at a time can open a local store.
    this.nodes = Array.from({ length: this.backend.broker ? BROKER_NODE_COUNT : 1 }, () => this.startNode());
    await Promise.all(this.nodes.map(({ ready }) => ready));
    await this.waitForCheckpoint();
    const faultNames = FAULT_NAMES.filter((name) => this.backend.broker || name !== 'restartBroker');
    let remainingNames: typeof faultNames = [];
    let faultCount = 0;
    for (; faultCount < faultNames.length || performance.now() < deadline; faultCount++) {
      if (remainingNames.length === 0) remainingNames = [...faultNames];
      const [name] = remainingNames.splice(random(remainingNames.length), 1);
      if (pauseMs > 0) await sleep(pauseMs).then(() => this.waitForCheckpoint());
      await sleep(random(MAX_FAULT_DELAY_MS));
      try {
        await this[name](random(this.nodes.length));
        await this.waitForCheckpoint();
      } catch (cause) {
        throw new Error(`Fault ${faultCount} (${name}) failed: ${(cause as Error).message}`, { cause });
      }
      for (const fault of checker.faults) fault.endTime = Math.min(fault.endTime, Date.now());
    }
    await Promise.all(this.nodes.map((node) => node.runCommand('stopProducing')));
    const { messageCount } = await this.waitForInfo('a lag of 0', ({ groups }) => groups.sink.lag === 0);
    await Promise.all(this.nodes.map((node) => node.runCommand('close')));
    checker.checkNewEntries();
    const { handledCount, repeatCount, errorCounts } = checker;
    const confirmedCount = checker.checkConfirmedMessages();
    assert(messageCount === handledCount, `${messageCount} messages are stored, but ${handledCount} were handled`);
    return { faultCount, confirmedCount, handledCount, repeatCount, ...this.durations, errorCounts };
  }

  async close(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.kill()));
    await this.backend.broker?.stop();
    this.checker.close();
  }

  async killNode(index: number): Promise<void> {
    const node = this.nodes[index];
    const fault = this.recordFault([node]);
    await node.kill();
    // Only a new process can evict the member of a local store, so its startup does not count.
    if (this.nodes.length === 1) {
      await this.replaceNode(index);
      await this.waitForEviction(this.nodes[index], 1, Date.now());
      await this.waitForTakeover(fault);
    } else {
      await this.waitForHandover(index, fault);
      await this.replaceNode(index);
    }
  }

  /** Meanwhile another node runs a call that outlasts the lease. It must keep its partitions. */
  async freezeNode(index: number): Promise<void> {
    const { nodes } = this;
    const node = nodes[index];
    const longCall = nodes[(index + 1) % nodes.length].runCommand('runLongCall');
    node.sendSignal('SIGSTOP');
    // A single node has no successor, so it must repeat nothing.
    const frozen = nodes.length > 1 ? this.waitForHandover(index, this.recordFault([node])) : sleep(LOCAL_FREEZE_MS);
    await Promise.all([longCall, frozen.then(() => node.sendSignal('SIGCONT'))]);
  }

  async restartBroker(): Promise<void> {
    this.recordFault(this.nodes);
    await this.backend.broker?.stop();
    await sleep(this.random(MAX_OUTAGE_MS));
    await this.backend.broker?.start();
  }

  /** A rolling restart. It records no fault, so any repeat fails the test. */
  async restartNodes(): Promise<void> {
    for (const [index, node] of this.nodes.entries()) {
      await node.runCommand('close');
      await node.kill();
      await this.replaceNode(index);
    }
  }

  async failSink(): Promise<void> {
    await Promise.all(this.nodes.map((node) => node.runCommand('failSink')));
  }

  private startNode(): NodeProcess {
    return new NodeProcess(this.startedCount++, this.backend.location, this.journalPath);
  }

  private async replaceNode(index: number): Promise<void> {
    this.nodes[index] = this.startNode();
    await this.nodes[index].ready;
  }

  private recordFault(nodes: NodeProcess[]): FaultWindow {
    const times = { checkpointTime: this.checkpointTime, startTime: Date.now(), endTime: Infinity };
    const fault = { nodes: nodes.map(({ number }) => number), ...times };
    this.checker.faults.push(fault);
    return fault;
  }

  private getOwners(): Set<number> {
    return new Set(this.checker.latestDeliveries.values().map(({ node }) => node));
  }

  /** Waits until other nodes have handled a message from each partition of the failed node. */
  private async waitForTakeover({ nodes, startTime }: FaultWindow): Promise<void> {
    await this.waitUntil(`a takeover from node ${nodes}`, () => this.getOwners().isDisjointFrom(new Set(nodes)));
    this.durations.maxTakeoverMs = Math.max(this.durations.maxTakeoverMs, Date.now() - startTime);
  }

  private async waitForEviction(observer: NodeProcess, memberCount: number, startTime: number): Promise<void> {
    let evictionMs = 0;
    const isEvicted = ({ groups }: StreamInfo, requestTime: number) => {
      evictionMs = requestTime - startTime;
      return groups.sink.memberCount === memberCount;
    };
    await this.waitForInfo('an eviction', isEvicted, observer);
    assert(evictionMs <= MAX_EVICTION_MS, `The eviction took ${evictionMs} ms (limit ${MAX_EVICTION_MS})`);
    this.durations.maxEvictionMs = Math.max(this.durations.maxEvictionMs, evictionMs);
  }

  /** Waits until the other nodes have evicted the node at `index`, and have resumed its partitions. */
  private async waitForHandover(index: number, fault: FaultWindow): Promise<void> {
    // The next node may be busy with `runLongCall`, so the previous one observes.
    const observer = this.nodes.at(index - 1) as NodeProcess;
    await this.waitForEviction(observer, this.nodes.length - 1, fault.startTime);
    await this.waitForTakeover(fault);
  }

  /** Waits until every node produces and consumes, and all messages that were appended by then are acknowledged. */
  private async waitForCheckpoint(): Promise<void> {
    const startTime = Date.now();
    await this.waitUntil('a delivery on every node', () => {
      for (const { number, exitStatus } of this.nodes)
        assert(exitStatus === null, `Node ${number} exited with ${exitStatus}`);
      const recent = [...this.checker.latestDeliveries.values()].filter(({ time }) => time > startTime);
      return this.nodes.every(({ number }) => recent.some(({ node }) => node === number));
    });
    const checkpointTime = Date.now();
    await this.waitForInfo('acknowledgements', ({ groups: { sink } }, requestTime) => {
      const isAcknowledged = sink.lag === 0 || requestTime - sink.oldestAge > checkpointTime;
      return isAcknowledged && sink.memberCount === this.nodes.length;
    });
    this.checkpointTime = checkpointTime;
  }

  private async waitForInfo(
    description: string,
    condition: (info: StreamInfo, requestTime: number) => boolean,
    observer = this.nodes[0],
  ): Promise<StreamInfo> {
    let info: StreamInfo | undefined;
    await this.waitUntil(description, async () => {
      const requestTime = Date.now();
      info = await observer.runCommand<StreamInfo | undefined>('getInfo');
      return info !== undefined && condition(info, requestTime);
    });
    return info as StreamInfo;
  }

  private async waitUntil(description: string, condition: () => boolean | Promise<boolean>): Promise<void> {
    const deadline = performance.now() + WAIT_TIMEOUT_MS;
    while (true) {
      this.checker.checkNewEntries();
      if (await condition()) return;
      const errors = JSON.stringify(this.checker.errorCounts);
      assert(performance.now() < deadline, `Waited ${WAIT_TIMEOUT_MS} ms for ${description}; errors: ${errors}`);
      await sleep(POLL_INTERVAL_MS);
    }
  }
}

/** The seed determines the order, targets and delays of the faults. Rejects if a guarantee is violated. */
export async function runFaultTest(name: BackendName, options: FaultTestOptions): Promise<FaultTestResult> {
  const directory = mkdtempSync(join(tmpdir(), 'hotrail-stream-faults-'));
  const removeDirectory = () => rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
  process.on('exit', removeDirectory);
  const faultTest = new FaultTest(await startBackend(name, directory), join(directory, 'journal'), options.seed);
  try {
    return await faultTest.run(options);
  } finally {
    await faultTest.close();
    process.off('exit', removeDirectory);
    removeDirectory();
  }
}
