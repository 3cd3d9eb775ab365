import { getHeapStatistics } from 'node:v8';
import { createMatcher } from 'hotrail';
import type { Comparison, Metric } from '../harness/comparison.ts';
import { getCpuMicros, measureNanos } from '../harness/timing.ts';
import { type BareMatcher, createQlobber } from '../peers/qlobber.ts';
import {
  createFleetWorkload,
  createHighFanoutWorkload,
  createPatternWorkload,
  formatTerminal,
  formatTopic,
  type PatternWorkload,
} from '../workloads/patterns.ts';

const TOPIC_COUNT = 200_000;
const MILLION = 1_000_000;

const createContenderMatcher = (contender: string): BareMatcher =>
  contender === 'hotrail' ? createMatcher<number>() : createQlobber();

/** Does not depend on the order of one topic's matches. */
function computeDigest(matcher: BareMatcher, topics: string[]): string {
  let matches = 0;
  let hash = 0;
  for (const topic of topics) {
    const values = matcher.match(topic);
    matches += values.length;
    hash = values.reduce((sum, value) => (sum + Math.imul(value + 1, value + 3)) | 0, Math.imul(hash, 31));
  }
  return `${matches} matches, ${hash}`;
}

interface MatchCase {
  title: string;
  workload(): PatternWorkload;
  /** The address syntax for Hotrail. The peer supports only topics, and receives the equivalent ones. */
  format?: typeof formatTopic;
  target?: Metric['target'];
  extended?: boolean;
}

function createMatchComparison({
  title,
  workload,
  format = formatTopic,
  target,
  extended = true,
}: MatchCase): Comparison {
  return {
    row: 7,
    title: `match, ${title}`,
    extended,
    peers: ['qlobber'],
    metrics: [{ name: 'time', unit: 'ns', target }],
    measure({ contender, quick }) {
      const { patterns, topics } = formatWorkload(workload(), contender === 'hotrail' ? format : formatTopic);
      const matcher = createContenderMatcher(contender);
      for (const [value, pattern] of patterns.entries()) matcher.add(pattern, value);
      const result = computeDigest(matcher, topics);
      // Each pass takes the next slice, so that samples are short and no topic is in the processor's cache.
      const slice = Math.min(topics.length, 10_000);
      let start = 0;
      const pass = () => {
        let matches = 0;
        for (let index = start; index < start + slice; index++) matches += matcher.match(topics[index]).length;
        start = (start + slice) % topics.length;
        return matches;
      };
      return { metrics: { time: measureNanos(pass, slice, quick) }, result };
    },
  };
}

const formatWorkload = ({ patterns, topics }: PatternWorkload, format: typeof formatTopic) => ({
  patterns: patterns.map(format),
  topics: topics.map(format),
});

const createWorkloadFactory =
  (patterns: number, segments = 6, prefixes?: string[]) =>
  () =>
    createPatternWorkload({ patterns, segments, topics: TOPIC_COUNT, prefixes });

/** The JavaScript heap in use, plus all that is resident outside that heap: the addon's memory and typed arrays. */
function measureUsedBytes(): number {
  globalThis.gc?.();
  globalThis.gc?.();
  return process.memoryUsage().heapUsed + process.memoryUsage.rss() - getHeapStatistics().total_physical_size;
}

function measureNanosPerPattern(patterns: string[], action: (pattern: string, value: number) => unknown): number {
  const before = getCpuMicros();
  for (let value = 0; value < patterns.length; value++) action(patterns[value], value);
  return ((getCpuMicros() - before) * 1000) / patterns.length;
}

const mutationComparison: Comparison = {
  row: 8,
  title: '1M patterns',
  extended: true,
  peers: ['qlobber'],
  metrics: [
    { name: 'memory', unit: 'bytes', target: { native: 3 } },
    { name: 'add', unit: 'CPU ns', target: { native: 3 } },
    { name: 'remove', unit: 'CPU ns', target: { native: 3 } },
  ],
  measure({ contender }) {
    const { patterns, topics } = formatWorkload(
      createPatternWorkload({ patterns: MILLION, segments: 6, topics: 1000 }),
      formatTopic,
    );
    const matcher = createContenderMatcher(contender);
    const before = measureUsedBytes();
    const add = measureNanosPerPattern(patterns, (pattern, value) => matcher.add(pattern, value));
    const memory = (measureUsedBytes() - before) / patterns.length;
    const full = computeDigest(matcher, topics);
    const remove = measureNanosPerPattern(patterns, (pattern, value) => matcher.remove(pattern, value));
    return { metrics: { memory, add, remove }, result: `${full}; then ${computeDigest(matcher, topics)}` };
  },
};

const LONG_PREFIXES = ['organisation-', 'europe-west-', '3f2b8c1e-7a4d-4e9b-b6f0-5c1d2e3a4b', 'assembly-line-'];

export const comparisons: Comparison[] = [
  createMatchComparison({
    title: '100 patterns',
    workload: createWorkloadFactory(100),
    target: { native: 5, pure: 1.5 },
    extended: false,
  }),
  createMatchComparison({
    title: '10k patterns',
    workload: createWorkloadFactory(10_000),
    target: { native: 5, pure: 1.5 },
    extended: false,
  }),
  createMatchComparison({
    title: '1M patterns',
    workload: createWorkloadFactory(MILLION),
    target: { native: 10, pure: 1.5 },
  }),
  createMatchComparison({ title: '10k of 2 segments', workload: createWorkloadFactory(10_000, 2) }),
  createMatchComparison({ title: '10k of 12 segments', workload: createWorkloadFactory(10_000, 12) }),
  createMatchComparison({ title: '10k terminals', workload: createWorkloadFactory(10_000), format: formatTerminal }),
  createMatchComparison({ title: '10k with long names', workload: createWorkloadFactory(10_000, 6, LONG_PREFIXES) }),
  createMatchComparison({
    title: '10k with non-ASCII names',
    workload: createWorkloadFactory(10_000, 6, ['工場', 'région', 'линия']),
  }),
  createMatchComparison({ title: '1,000 matches per topic', workload: () => createHighFanoutWorkload(1000) }),
  createMatchComparison({ title: 'a fleet of 20 devices', workload: () => createFleetWorkload(20) }),
  createMatchComparison({ title: 'a fleet of 100k devices', workload: () => createFleetWorkload(100_000) }),
  mutationComparison,
];
