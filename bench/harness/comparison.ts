export type EngineName = 'native' | 'pure';

export interface Metric {
  /** The key in `Trial.metrics`; printed after the title when a comparison has several. */
  name: string;
  unit: string;
  /** `true` for throughput. By default a metric is a cost, and lower is better. */
  higherIsBetter?: boolean;
  /** The minimum speedup over the best peer, for each engine. */
  target?: Partial<Record<EngineName, number>>;
}

export interface Trial {
  metrics: Record<string, number>;
  /** A digest of the workload's output. The comparison fails unless it is equal for all contenders. */
  result: string;
}

export interface TrialOptions {
  /** `'hotrail'`, with `HOTRAIL_ENGINE` already set, or one of the comparison's peers. */
  contender: string;
  quick: boolean;
}

/** One workload. A file in `suites/` exports a list of them as `comparisons`. */
export interface Comparison {
  /** The numbered target that this workload belongs to, if any. */
  row?: number;
  title: string;
  /** Excluded from `--quick`. */
  extended?: boolean;
  peers: string[];
  metrics: Metric[];
  /** Runs in a separate process, once for each contender and round. */
  measure(options: TrialOptions): Promise<Trial> | Trial;
}

export const hasTarget = ({ metrics }: Comparison): boolean =>
  metrics.some(({ target }) => target?.native !== undefined);
