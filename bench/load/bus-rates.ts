// Generates load from one node of a bus, and verifies every reply.
import { setImmediate } from 'node:timers/promises';
import { computeMedian } from '../harness/timing.ts';
import { createSkewedTopics, createValueFactory, getValueNumber, type ValueKind } from '../workloads/bus-values.ts';
import type { BusNode } from './bus-nodes.ts';
import type { Child } from './child.ts';

export interface Traffic {
  kind: ValueKind;
  /** Uses 5,000 topics under 40 first segments. The default is 64 topics under one. */
  isSpread?: boolean;
}

export type RemoteProcess = Pick<Child<number, { sum: number }>, 'request'>;

const TOPICS = Array.from({ length: 64 }, (_, index) => `sensor.${index}.temp`);
const SAMPLE_COUNT = 5;

/** Returns the median rate of `SAMPLE_COUNT` samples, after a warm-up. `work` returns its number of operations. */
async function measureRate(work: (deadline: number) => Promise<number>, quick: boolean): Promise<number> {
  const sampleMs = quick ? 80 : 250;
  await work(performance.now() + sampleMs * 4);
  const rates: number[] = [];
  while (rates.length < SAMPLE_COUNT) {
    const start = performance.now();
    rates.push(((await work(start + sampleMs)) * 1000) / (performance.now() - start));
  }
  return computeMedian(rates);
}

/** Returns requests per second. Every reply is verified against its request. */
export function measureRequestRate(node: BusNode, kind: ValueKind, inFlight: number, quick: boolean): Promise<number> {
  const makeValue = createValueFactory(kind);
  return measureRate(async (deadline) => {
    let count = 0;
    const loop = async () => {
      do {
        const value = makeValue(count++);
        if (getValueNumber(await node.request?.(value)) !== getValueNumber(value))
          throw new Error('The reply does not match the request');
      } while (count % 8 !== 0 || performance.now() < deadline);
    };
    await Promise.all(Array.from({ length: inFlight }, loop));
    return count;
  }, quick);
}

/** The publisher stays within two bursts of the subscriber, so that no broker drops anything. */
export function measureEventRate(
  node: BusNode,
  remote: RemoteProcess,
  { kind, isSpread }: Traffic,
  quick: boolean,
): Promise<number> {
  const makeValue = createValueFactory(kind);
  const topics = isSpread ? createSkewedTopics() : TOPICS;
  const [burst, eventsPerTick] = kind === 'mebibyte' ? [4, 1] : kind === 'order' ? [1024, 128] : [4096, 512];
  let [total, sum] = [0, 0];
  return measureRate(async (deadline) => {
    const before = total;
    let previous: Promise<{ sum: number }> | undefined;
    while (performance.now() < deadline) {
      for (let index = 1; index <= burst; index++) {
        const value = makeValue(total++);
        sum += getValueNumber(value);
        node.publish?.(topics[total % topics.length], value);
        if (index % eventsPerTick === 0) await setImmediate();
      }
      await previous;
      previous = remote.request(total);
    }
    if ((await previous)?.sum !== sum)
      throw new Error('The checksum of the received events does not match the published events');
    return total - before;
  }, quick);
}

/** The 99th percentile of round trips, in microseconds, with 16 in flight. */
export async function measureTailLatency(
  call: (value: unknown) => Promise<unknown>,
  kind: ValueKind,
  quick: boolean,
): Promise<number> {
  const makeValue = createValueFactory(kind);
  const times: number[] = [];
  const deadline = performance.now() + (quick ? 800 : 2000);
  const loop = async () => {
    for (let start = performance.now(); start < deadline; start = performance.now()) {
      const value = makeValue(times.length);
      if (getValueNumber(await call(value)) !== getValueNumber(value))
        throw new Error('The reply does not match the request');
      times.push(performance.now() - start);
    }
  };
  await Promise.all(Array.from({ length: 16 }, loop));
  const sortedTimes = times.slice(times.length >> 1).sort((a, b) => a - b);
  return sortedTimes[Math.floor(sortedTimes.length * 0.99)] * 1000;
}
