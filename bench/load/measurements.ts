import { setTimeout as sleep } from 'node:timers/promises';
import type { LoadHarness, Run } from './load-harness.ts';

export const BURST_SIZE = 32;
/** Buffers can absorb an excessive rate temporarily, so the server must also finish within this fraction of the duration. */
const MAX_LAG_RATIO = 0.05;
const RATE_STEP = 1.12;

/** Returns the server's CPU microseconds per delivered event. */
export async function measureCpuPerEvent(
  harness: LoadHarness,
  seconds: number,
  rate: number,
  burst: number,
): Promise<number> {
  await harness.run(seconds / 3, { rate, burst });
  const { cpuMicros, delivered } = await harness.run(seconds, { rate, burst });
  return cpuMicros / delivered;
}

const getDeliveredRate = ({ delivered, arrivals, startedAt }: Run): number =>
  (delivered * 1e6) / (arrivals[arrivals.length - 1] - startedAt);

/** Returns events per second, to within a factor of `RATE_STEP`. The emitters' maximum rate is an upper bound. */
export async function findMaxLosslessRate(harness: LoadHarness, seconds: number, initialRate: number): Promise<number> {
  const attempt = async (rate: number) => {
    const run = await harness.run(seconds, { rate, burst: BURST_SIZE });
    const offered = run.sent / run.seconds;
    const keptUp = run.delivered === run.sent && getDeliveredRate(run) >= offered / (1 + MAX_LAG_RATIO);
    return { offered, keptUp, delivered: getDeliveredRate(run) };
  };
  let best = 0;
  let rate = initialRate;
  let last = await attempt(rate);
  for (; last.keptUp; last = await attempt(rate)) {
    best = Math.max(best, last.offered);
    if (last.offered >= rate / RATE_STEP) rate *= 2;
    else if (!(await harness.addEmitter())) return best;
  }
  // The delivered rate under overload is close to the maximum lossless rate.
  for (rate = Math.min(last.offered, last.delivered * RATE_STEP); rate > Math.max(best, 100); rate /= RATE_STEP) {
    last = await attempt(rate);
    if (last.keptUp) return Math.max(best, last.offered);
  }
  return best;
}

/** Returns microseconds from send to receipt, at 1,000 events per second. `batchSize` must be 1. */
export async function measureLatency(harness: LoadHarness, seconds: number): Promise<{ p50: number; p99: number }> {
  const { sentAt, arrivals, sent, delivered } = await harness.run(seconds, { rate: 1000, burst: 1, timed: true });
  if (delivered !== sent) throw new Error(`${delivered} of ${sent} events arrived, at 1,000 events/s`);
  const delays = arrivals.map((time, index) => time - sentAt[index]).sort((a, b) => a - b);
  return { p50: delays[sent >> 1], p99: delays[Math.floor(sent * 0.99)] };
}

/** Returns the idle server's CPU microseconds per second. */
export async function measureIdleCpu({ server }: LoadHarness, seconds: number): Promise<number> {
  const before = await server.getUsage();
  await sleep(seconds * 1000);
  return ((await server.getUsage()).cpuMicros - before.cpuMicros) / seconds;
}
