import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type { Comparison, EngineName, Metric, Trial } from './comparison.ts';
import { computeMedian } from './timing.ts';

export const ENGINES: EngineName[] = ['native', 'pure'];
/** `compileScript` calls `stripTypeScriptTypes`, which emits an ExperimentalWarning. */
const NODE_FLAGS = ['--expose-gc', '--disable-warning=ExperimentalWarning'];
const TRIAL_SCRIPT = fileURLToPath(new URL('./trial.ts', import.meta.url));

export const formatTitle = ({ title, metrics }: Comparison, metric: Metric): string =>
  metrics.length > 1 ? `${title}: ${metric.name}` : title;

export interface SuiteEntry {
  suite: string;
  index: number;
  comparison: Comparison;
}

export interface MetricResult {
  row?: number;
  title: string;
  metric: Metric;
  /** The name of the best-performing peer. */
  peer: string;
  medians: Record<string, number>;
  ratios: Record<EngineName, number>;
}

function runTrial({ suite, index }: SuiteEntry, name: string, quick: boolean): Trial {
  const isEngine = ENGINES.includes(name as EngineName);
  const output = execFileSync(
    process.execPath,
    [...NODE_FLAGS, TRIAL_SCRIPT, suite, String(index), isEngine ? 'hotrail' : name, quick ? 'quick' : 'full'],
    {
      env: { ...process.env, HOTRAIL_ENGINE: isEngine ? name : 'native' },
      stdio: ['ignore', 'pipe', 'inherit'],
      encoding: 'utf8',
      timeout: 300_000,
    },
  );
  return JSON.parse(output.slice(output.trimEnd().lastIndexOf('\n')));
}

/** Interleaves the contenders' trials, so that transient system load affects all of them alike. */
export function runComparison(entry: SuiteEntry, rounds: number, quick: boolean): MetricResult[] {
  const { row, title, peers, metrics } = entry.comparison;
  const names = [...ENGINES, ...peers];
  const trials = Array.from({ length: rounds }, () => names.map((name) => runTrial(entry, name, quick)));
  if (new Set(trials.flat().map((trial) => trial.result)).size > 1) {
    const results = trials.flatMap((round) => round.map((trial, index) => `${names[index]}: ${trial.result}`));
    throw new Error(`${title}: the contenders returned different results\n${results.join('\n')}`);
  }
  return metrics.map((metric) => {
    const medians = Object.fromEntries(
      names.map((name, index) => [name, computeMedian(trials.map((round) => round[index].metrics[metric.name]))]),
    );
    const getSpeedup = (a: string, b: string) =>
      metric.higherIsBetter ? medians[a] / medians[b] : medians[b] / medians[a];
    const peer = peers.reduce((best, other) => (getSpeedup(other, best) > 1 ? other : best));
    return {
      row,
      title: formatTitle(entry.comparison, metric),
      metric,
      peer,
      medians,
      ratios: { native: getSpeedup('native', peer), pure: getSpeedup('pure', peer) },
    };
  });
}
