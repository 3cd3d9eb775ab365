import Benchmark from 'benchmark';

export function computeMedian(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** CPU time of every thread of this process, in microseconds. */
export function getCpuMicros(): number {
  const { user, system } = process.cpuUsage();
  return user + system;
}

/** Returns the median nanoseconds per operation. Each call of `runIteration` performs `operationCount` operations. */
export function measureNanos(runIteration: () => unknown, operationCount: number, quick: boolean): number {
  const benchmark = new Benchmark({
    fn: () => runIteration(),
    minTime: 0.02,
    maxTime: quick ? 0.1 : 0.4,
    minSamples: 5,
  });
  benchmark.run();
  if (benchmark.error) throw benchmark.error;
  return (computeMedian(benchmark.stats.sample) * 1e9) / operationCount;
}

/** The same as `measureNanos`, for an asynchronous `runIteration`. */
export async function measureNanosAsync(
  runIteration: () => Promise<unknown>,
  operationCount: number,
  quick: boolean,
): Promise<number> {
  const samples: number[] = [];
  const end = performance.now() + (quick ? 300 : 1000);
  while (samples.length < 5 || performance.now() < end) {
    const start = performance.now();
    await runIteration();
    samples.push(performance.now() - start);
  }
  return (computeMedian(samples) * 1e6) / operationCount;
}
