import assert from 'node:assert';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { type JournalEntry, KEY_COUNT } from './protocol.ts';

type HandledEntry = Extract<JournalEntry, { type: 'handled' }>;

/** A fault that may cause repeats. Times are Unix milliseconds. */
export interface FaultWindow {
  /** The nodes that may lose their partitions. */
  readonly nodes: readonly number[];
  /** Every message that was handled before this time had been acknowledged when the fault began. */
  readonly checkpointTime: number;
  readonly startTime: number;
  endTime: number;
}

/** Reads the journal incrementally, and throws at the first entry that violates a guarantee. */
export class JournalChecker {
  readonly faults: FaultWindow[] = [];
  readonly errorCounts: Record<string, number> = {};
  /** The latest delivery of each partition. */
  readonly latestDeliveries = new Map<number, HandledEntry>();
  repeatCount = 0;
  /** The latest delivery of each message, by producer and sequence. */
  private readonly deliveries = new Map<string, Pick<HandledEntry, 'id' | 'node' | 'time'>>();
  private readonly confirmedCounts = new Map<number, number>();
  private readonly descriptor: number;
  private partialLine = '';

  constructor(path: string) {
    this.descriptor = openSync(path, 'a+');
  }

  get handledCount(): number {
    return this.deliveries.size;
  }

  checkNewEntries(): void {
    const lines = (this.partialLine + readFileSync(this.descriptor, 'latin1')).split('\n');
    this.partialLine = lines.pop() ?? '';
    for (const line of lines) {
      const entry: JournalEntry = JSON.parse(line);
      if (entry.type === 'handled') this.checkDelivery(entry);
      else if (entry.type === 'error') this.checkError(entry);
      else this.confirmedCounts.set(entry.node, Math.max(entry.count, this.confirmedCounts.get(entry.node) ?? 0));
    }
  }

  /** Asserts that every confirmed message was handled, and returns their number. */
  checkConfirmedMessages(): number {
    for (const [producer, count] of this.confirmedCounts) {
      for (let sequence = 0; sequence < count; sequence++)
        assert(this.deliveries.has(`${producer}:${sequence}`), `Confirmed message ${producer}:${sequence} was lost`);
    }
    return this.confirmedCounts.values().reduce((total, count) => total + count, 0);
  }

  close(): void {
    closeSync(this.descriptor);
  }

  private checkDelivery(entry: HandledEntry): void {
    const { producer, sequence, id, node, time } = entry;
    const name = `${producer}:${sequence}`;
    const previous = this.deliveries.get(name);
    if (previous === undefined) {
      const predecessor = `${producer}:${sequence - KEY_COUNT}`;
      const isInOrder = sequence < KEY_COUNT || this.deliveries.has(predecessor);
      assert(isInOrder, `Message ${name} was handled before ${predecessor}, which has the same key`);
    } else {
      assert(previous.id === id, `Message ${name} was stored twice, as ${previous.id} and ${id}`);
      const wasInFlight = this.faults.some(({ nodes, checkpointTime, startTime, endTime }) => {
        const wasUnacknowledged = nodes.includes(previous.node);
        // A frozen node may finish the deliveries that it had started, even one whose `time` precedes the freeze.
        const wasPrefetched = nodes.includes(node) && entry.publishTime <= startTime;
        return previous.time >= checkpointTime && time <= endTime && (wasUnacknowledged || wasPrefetched);
      });
      if (!wasInFlight) {
        const details = JSON.stringify({ entry, previous, latestFault: this.faults.at(-1) });
        assert.fail(`Message ${name} was repeated, but was not in flight at a fault: ${details}`);
      }
      this.repeatCount++;
    }
    this.deliveries.set(name, { id, node, time });
    this.latestDeliveries.set(entry.partition, entry);
  }

  private checkError({ code, message, node, time }: Extract<JournalEntry, { type: 'error' }>): void {
    this.errorCounts[code] = (this.errorCounts[code] ?? 0) + 1;
    if (!code.startsWith('ERR_STREAM_') || code === 'ERR_STREAM_UNAVAILABLE') return;
    const isAffected = this.faults.some(({ nodes, endTime }) => nodes.includes(node) && time <= endTime);
    assert(code === 'ERR_STREAM_LEASE_LOST' && isAffected, `Node ${node} reported ${code}: ${message}`);
  }
}
