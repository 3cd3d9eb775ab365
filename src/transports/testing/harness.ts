import { deepStrictEqual } from 'node:assert';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Transport } from '../transport.js';

export type TransportFactory = () => Transport | Promise<Transport>;

const TIMEOUT_MS = 10_000;

export interface TestNode {
  readonly transport: Transport;
  /** The received messages, decoded as Latin-1. */
  readonly received: string[];
}

export const toBytes = (text: string): Buffer => Buffer.from(text, 'latin1');
export const toText = (bytes: Uint8Array): string => Buffer.from(bytes).toString('latin1');

/** Polls `read` until it returns `expected`. Throws the last assertion error after TIMEOUT_MS. */
export async function waitUntilEqual(read: () => unknown, expected: unknown): Promise<void> {
  for (const deadline = Date.now() + TIMEOUT_MS; ; await sleep(2)) {
    try {
      return deepStrictEqual(read(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** The connections of one test, and a destination that no other test uses. */
export class TestHarness {
  readonly destination = `t${randomUUID().slice(-12)}`;
  private readonly nodes: TestNode[] = [];

  constructor(private readonly createTransport: TransportFactory) {}

  /** Like a router, a node waits for its inbox subscription before it sends. */
  async createNode(): Promise<TestNode> {
    const node: TestNode = { transport: await this.createTransport(), received: [] };
    this.nodes.push(node);
    node.transport.setMessageHandler(async (bytes) => void node.received.push(toText(bytes)));
    await node.transport.subscribe('RESPONSE', this.getInbox(node));
    return node;
  }

  /** Sends a marker from `from` to `to`, then removes and returns the messages that `to` has received. */
  async drainReceived(from: TestNode, to: TestNode): Promise<string[]> {
    const marker = randomUUID();
    await from.transport.send('RESPONSE', this.getInbox(to), toBytes(marker));
    await waitUntilEqual(() => to.received.includes(marker), true);
    return to.received.splice(0).filter((text) => text !== marker);
  }

  async close(): Promise<void> {
    await Promise.all(this.nodes.map(({ transport }) => transport.close()));
  }

  private getInbox(node: TestNode): string {
    return `${this.destination}-node-${this.nodes.indexOf(node)}`;
  }
}
