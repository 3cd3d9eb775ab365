import assert from 'node:assert';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { computeMedian } from '../../bench/harness/timing.ts';
import { sum } from './assertions.ts';
import type { TestCluster } from './test-cluster.ts';

const MIB = 2 ** 20;
/** A shorter run is still warming up, and ends before the on-demand filter threads reach their idle timeout. */
const LONG_RUN_ROUND_COUNT = 120;

interface Gauge {
  name: string;
  unit?: 'MiB';
  /** The maximum increase between the middle third of the run and the last third. */
  maxGrowth: [long: number, short: number];
  read(clusters: TestCluster[]): number;
}

const createEntryCounter = (directory: string) => () => readdirSync(directory).length;
const createMemoryReader = (field: keyof NodeJS.MemoryUsage) => () => process.memoryUsage()[field] / MIB;
const sumOverClusters = (read: (cluster: TestCluster) => number) => (clusters: TestCluster[]) =>
  sum(clusters.map(read));
const readStoreSize = sumOverClusters(({ storeDirectory: store }) => statSync(join(store, 'data.mdb')).size / MIB);
const readTrieNodeCount = sumOverClusters(({ hub, peer }) => hub.stats().trieNodes + peer.stats().trieNodes);

const GAUGES: Gauge[] = [
  { name: 'heap', unit: 'MiB', maxGrowth: [2, 12], read: createMemoryReader('heapUsed') },
  { name: 'buffers', unit: 'MiB', maxGrowth: [2, 12], read: createMemoryReader('external') },
  { name: 'resident', unit: 'MiB', maxGrowth: [16, 96], read: createMemoryReader('rss') },
  { name: 'store', unit: 'MiB', maxGrowth: [1, 1], read: readStoreSize },
  { name: 'descriptors', maxGrowth: [0, 8], read: createEntryCounter('/proc/self/fd') },
  { name: 'threads', maxGrowth: [0, 2], read: createEntryCounter('/proc/self/task') },
  { name: 'trie nodes', maxGrowth: [0, 0], read: readTrieNodeCount },
];

const formatValue = ({ unit }: Gauge, value: number) => (unit ? `${value.toFixed(1)} ${unit}` : String(value));

/** Samples resource usage between rounds. A leak raises a gauge's median; a cache that fills and empties does not. */
export class ResourceTrends {
  private readonly samples = GAUGES.map((): number[] => []);

  sample(clusters: TestCluster[]): void {
    assert(globalThis.gc !== undefined, 'The soak requires node --expose-gc');
    // The second collection frees what the finalizers of the first released.
    globalThis.gc();
    globalThis.gc();
    for (const [index, gauge] of GAUGES.entries()) this.samples[index].push(gauge.read(clusters));
  }

  formatLatest(): string {
    return GAUGES.map((gauge, index) => `${gauge.name} ${formatValue(gauge, this.samples[index].at(-1) ?? 0)}`).join(
      ', ',
    );
  }

  evaluateGrowth(): { text: string; isStable: boolean }[] {
    return GAUGES.map((gauge, index) => {
      const samples = this.samples[index];
      const third = Math.floor(samples.length / 3);
      const middle = samples.slice(-2 * third, -third);
      // A count may return to an earlier maximum, as when an idle thread exits and restarts.
      const before = gauge.unit ? computeMedian(middle) : Math.max(...middle);
      const after = computeMedian(samples.slice(-third));
      const maxGrowth = gauge.maxGrowth[samples.length < LONG_RUN_ROUND_COUNT ? 1 : 0];
      const isStable = after - before <= maxGrowth;
      const change = `${formatValue(gauge, before)} → ${formatValue(gauge, after)} (maximum increase ${formatValue(gauge, maxGrowth)})`;
      return { text: `${gauge.name}: ${change}${isStable ? '' : ' EXCEEDED'}`, isStable };
    });
  }
}
