import { setTimeout as sleep } from 'node:timers/promises';
import { createSeededRandom } from '../../bench/harness/random.ts';

const TICK_MS = 20;

/** One period of traffic for one scenario. All scenarios run their rounds concurrently, then verify their counters. */
export class Round {
  readonly random: (limit: number) => number;
  private readonly start = performance.now();
  readonly number: number;
  private readonly durationMs: number;

  constructor(number: number, durationMs: number, seed: number) {
    this.number = number;
    this.durationMs = durationMs;
    this.random = createSeededRandom(Math.imul(seed + number, 0x9e37_79b1));
  }

  /** False in the first round, so that the receiver knows every sequence before its first gap. */
  get hasOutage(): boolean {
    return this.number % 3 === 1;
  }

  /** Calls `send` every `TICK_MS` until the round ends. Ticks that a slow machine misses are skipped. */
  async runEachTick(send: () => void): Promise<void> {
    do {
      send();
      await sleep(TICK_MS);
    } while (performance.now() < this.start + this.durationMs);
  }

  /** Waits until a random time between the fractions `from` and `to` of the round's duration. */
  waitForRandomTime(from: number, to: number): Promise<void> {
    const timestamp = this.start + this.durationMs * from + this.random(this.durationMs * (to - from));
    return sleep(Math.max(0, timestamp - performance.now()));
  }
}

export type Scenario = (round: Round) => Promise<unknown>;

export function repeat(count: number, action: () => unknown): void {
  for (let index = 0; index < count; index++) action();
}
