import { setTimeout as sleep } from 'node:timers/promises';

const WAIT_TIMEOUT_MS = 30_000;
const POLL_INTERVAL_MS = 10;

export type Counts = Readonly<Record<string, number>>;

export const sum = (counts: object): number => Object.values(counts).reduce((total, count) => total + count, 0);

export const formatCounts = (counts: Counts): string =>
  Object.entries(counts)
    .map(([name, count]) => `${name} ${count}`)
    .join(' + ');

export async function waitUntil(condition: () => boolean, getMessage: () => string): Promise<void> {
  const deadline = performance.now() + WAIT_TIMEOUT_MS;
  while (!condition()) {
    if (performance.now() > deadline) throw new Error(getMessage());
    await sleep(POLL_INTERVAL_MS);
  }
}

/** The latest totals of each verified equation, by its name. */
export const verifiedEquations = new Map<string, string>();

/** Waits until both sides have the same sum, which must happen once no message is in flight. */
export async function waitForEqualSums(name: string, getSides: () => [Counts, Counts]): Promise<void> {
  const condition = () => {
    const [left, right] = getSides();
    return sum(left) === sum(right);
  };
  await waitUntil(condition, () => `${name} has unequal sums: ${getSides().map(formatCounts).join(' ≠ ')}`);
  verifiedEquations.set(name, getSides().map(formatCounts).join(' = '));
}

/** Counts numbered messages. A duplicate or reordering causes an unhandled rejection, which no handler can catch. */
export class SequenceChecker {
  count = 0;
  private lastNumber = -1;
  private readonly name: string;

  constructor(name: string) {
    this.name = name;
  }

  add(number: number): void {
    if (!(number > this.lastNumber))
      void Promise.reject(new Error(`${this.name} received ${number} after ${this.lastNumber}`));
    this.lastNumber = number;
    this.count++;
  }
}
