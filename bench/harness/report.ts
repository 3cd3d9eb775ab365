import type { MetricResult } from './compare.ts';
import type { EngineName } from './comparison.ts';

const { format: formatNumber } = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const { format: formatRoughly } = new Intl.NumberFormat('en', { maximumSignificantDigits: 2 });

function formatRatio({ metric, ratios }: MetricResult, engine: EngineName): string {
  const target = metric.target?.[engine];
  const ratio = `${formatNumber(ratios[engine])}×`;
  return target === undefined
    ? ratio
    : `${ratio}, ${ratios[engine] >= target ? 'meets' : '**misses**'} ${formatNumber(target)}×`;
}

/** For a metric that is the CPU time of one event. */
function formatRatePerCore({ medians, metric }: MetricResult): string {
  const unitsPerSecond = metric.unit.startsWith('µs') ? 1e6 : 1e9;
  return formatRoughly(unitsPerSecond / medians.native);
}

/** The columns that a table of results can have, by heading. `Work` identifies the row. */
export const COLUMNS: Record<string, (result: MetricResult) => string> = {
  Row: ({ row }) => String(row ?? ''),
  Work: ({ title }) => title,
  Hotrail: ({ medians, metric }) => `${formatNumber(medians.native)} ${metric.unit}`,
  Peer: ({ medians, peer }) => `${peer} ${formatNumber(medians[peer])}`,
  Ratio: ({ ratios }) => `${formatRoughly(ratios.native)}×`,
  'Events/s per core': formatRatePerCore,
  Native: (result) => formatRatio(result, 'native'),
  Pure: (result) => formatRatio(result, 'pure'),
};

export const formatRow = (cells: string[]): string => `| ${cells.join(' | ')} |`;

const HEADINGS = ['Row', 'Work', 'Hotrail', 'Peer', 'Native', 'Pure'];

export const TABLE_HEADER = `${formatRow(HEADINGS)}\n|${'---|'.repeat(HEADINGS.length)}`;

export const formatTableRow = (result: MetricResult): string =>
  formatRow(HEADINGS.map((heading) => COLUMNS[heading](result)));
