import type { Comparison, Metric } from '../harness/comparison.ts';
import { computeMedian } from '../harness/timing.ts';
import { LoadHarness, type Setup } from '../load/load-harness.ts';
import {
  BURST_SIZE,
  findMaxLosslessRate,
  measureCpuPerEvent,
  measureIdleCpu,
  measureLatency,
} from '../load/measurements.ts';
import { startServer } from '../load/server.ts';
import { getWorkloadTitle, WORKLOAD_NAMES, type WorkloadName } from '../workloads/events.ts';
import {
  createSelections,
  createUniqueSelection,
  FEW_ATTRIBUTES,
  OVERSIZED_DFA_CLIENTS,
} from '../workloads/gateway-clients.ts';

/** Events per second: about the plain gateway's highest lossless rate with one client. */
const RATES: Record<WorkloadName, number> = {
  typical: 120_000,
  small: 250_000,
  large: 30_000,
  unicode: 120_000,
  shuffled: 90_000,
};

/** About the maximum rate of one emitter. CPU time is divided by the events delivered, not by those sent. */
const FULL_RATE = 250_000;

interface Case extends Pick<Comparison, 'row' | 'title' | 'extended' | 'metrics'> {
  setup?: Partial<Setup>;
  measure(harness: LoadHarness, quick: boolean): Promise<Record<string, number>>;
}

function createComparison({ setup = {}, measure, ...description }: Case): Comparison {
  const { workload = 'typical' } = setup;
  return {
    ...description,
    peers: ['plain'],
    async measure({ contender, quick }) {
      const defaults = {
        workload,
        clients: createSelections(1),
        batchSize: 100,
        verificationRate: RATES[workload] / 6,
      };
      const harness = new LoadHarness(await startServer(contender), { ...defaults, ...setup });
      try {
        return { result: await harness.start(), metrics: await measure(harness, quick) };
      } finally {
        harness.close();
      }
    },
  };
}

function createCpuCase(
  row: number,
  title: string,
  setup: Partial<Setup>,
  rate: number,
  burst: number,
  target?: Metric['target'],
): Case {
  return {
    row,
    title: `Gateway, ${title}, offered ${rate / 1000}k/s`,
    extended: !target,
    metrics: [{ name: 'cpu', unit: 'µs CPU/event', target }],
    setup,
    measure: async (harness, quick) => ({ cpu: await measureCpuPerEvent(harness, quick ? 0.5 : 2, rate, burst) }),
  };
}

function createCpuCases(row: number, clients: number, native: number): Case[] {
  const clientLabel = clients === 1 ? '1 client' : `${clients} clients`;
  const setup = { clients: createSelections(clients) };
  return [
    createCpuCase(row, `${clientLabel}, ${getWorkloadTitle('typical')}`, setup, FULL_RATE, BURST_SIZE, {
      native,
      pure: 1.5,
    }),
    ...WORKLOAD_NAMES.map((workload) =>
      createCpuCase(
        row,
        `${clientLabel}, ${getWorkloadTitle(workload)}`,
        { ...setup, workload },
        RATES[workload],
        BURST_SIZE,
      ),
    ),
    createCpuCase(row, `${clientLabel}, even pacing`, setup, RATES.typical, 1),
  ];
}

const cases: Case[] = [
  ...createCpuCases(1, 1, 7),
  createCpuCase(1, '1 client, batchSize 1', { batchSize: 1, verificationRate: 10_000 }, 60_000, BURST_SIZE),
  createCpuCase(1, '1 client, requesting 3 of 14 attributes', { clients: FEW_ATTRIBUTES }, RATES.typical, BURST_SIZE),
  ...createCpuCases(2, 21, 5),
  createCpuCase(2, '2 clients, a filter too large for a table', { clients: OVERSIZED_DFA_CLIENTS }, 30_000, BURST_SIZE),
  createCpuCase(
    2,
    '1,000 clients',
    { clients: createSelections(1000), batchSize: 10, verificationRate: 1500 },
    5000,
    BURST_SIZE,
  ),
  {
    row: 3,
    title: 'Gateway, full load',
    metrics: [
      { name: 'highest lossless rate', unit: 'events/s', higherIsBetter: true, target: { native: 4 } },
      { name: 'peak memory', unit: 'MiB' },
    ],
    measure: async (harness, quick) => ({
      'highest lossless rate': await findMaxLosslessRate(harness, quick ? 0.2 : 1, RATES.typical),
      'peak memory': (await harness.server.getUsage()).peakMebibytes,
    }),
  },
  {
    row: 3,
    title: 'Gateway, latency at 1,000 events/s',
    extended: true,
    metrics: [
      { name: 'p50', unit: 'µs' },
      { name: 'p99', unit: 'µs', target: { native: 1 } },
    ],
    setup: { batchSize: 1, verificationRate: 10_000 },
    async measure(harness, quick) {
      await harness.run(1, { rate: 20_000, burst: 1 });
      return measureLatency(harness, quick ? 1 : 4);
    },
  },
  {
    row: 3,
    title: 'Gateway, idle with 21 clients',
    extended: true,
    metrics: [{ name: 'cpu', unit: 'µs CPU/s' }],
    setup: { clients: createSelections(21) },
    measure: async (harness, quick) => ({ cpu: await measureIdleCpu(harness, quick ? 1 : 3) }),
  },
  {
    title: 'Gateway, from a config with a new filter to its first event',
    extended: true,
    metrics: [
      { name: 'first client', unit: 'ms' },
      { name: 'later clients', unit: 'ms' },
    ],
    async measure(harness) {
      const times = [];
      for (let index = 0; index < 40; index++)
        times.push(await harness.measureFirstEventDelay(createUniqueSelection(index)));
      return { 'first client': times[0], 'later clients': computeMedian(times.slice(1)) };
    },
  },
];

export const comparisons = cases.map(createComparison);
