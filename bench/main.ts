import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { getErrorMessage } from '#internal/common/errors.js';
import { formatTitle, runComparison, type SuiteEntry } from './harness/compare.ts';
import { hasTarget } from './harness/comparison.ts';
import { formatTableRow, TABLE_HEADER } from './harness/report.ts';
import { listPublishedTitles, saveResults } from './harness/save.ts';
import { listSuiteNames, loadSuite } from './harness/suites.ts';

const USAGE = `Usage: npm run bench -- [--quick] [--rounds N] [--title TEXT] [--only targets|others] [--list] [--save] [ROW | SUITE]...
Suites: ${listSuiteNames().join(', ')}`;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    quick: { type: 'boolean', default: false },
    rounds: { type: 'string' },
    title: { type: 'string', default: '' },
    only: { type: 'string' },
    list: { type: 'boolean', default: false },
    save: { type: 'boolean', default: false },
    help: { type: 'boolean', short: 'h', default: false },
  },
});

const publishedTitles = listPublishedTitles();

function isSelected({ suite, comparison }: SuiteEntry): boolean {
  const isPublished = comparison.metrics.some((metric) => publishedTitles.has(formatTitle(comparison, metric)));
  if (values.save && !isPublished) return false;
  if (values.quick && comparison.extended && !values.title) return false;
  if (values.only && values.only !== (hasTarget(comparison) ? 'targets' : 'others')) return false;
  if (!comparison.title.includes(values.title)) return false;
  return positionals.length === 0 || positionals.includes(suite) || positionals.includes(String(comparison.row));
}

const entries: SuiteEntry[] = [];
for (const suite of listSuiteNames()) {
  entries.push(...(await loadSuite(suite)).map((comparison, index) => ({ suite, index, comparison })));
}
entries.sort((a, b) => (a.comparison.row ?? 99) - (b.comparison.row ?? 99));
const selected = entries.filter(isSelected);

if (values.help || selected.length === 0) {
  console.log(USAGE);
  process.exitCode = values.help ? 0 : 2;
} else if (values.list) {
  for (const { suite, index, comparison } of selected) console.log(suite, index, comparison.title);
} else {
  console.log(`${cpus().length} × ${cpus()[0].model}, Node ${process.versions.node}\n\n${TABLE_HEADER}`);
  for (const entry of selected) {
    try {
      const isQuick = values.quick || !hasTarget(entry.comparison);
      const results = runComparison(entry, Number(values.rounds ?? (values.quick ? 1 : 3)), isQuick);
      console.log(results.map(formatTableRow).join('\n'));
      if (values.save) saveResults(results);
    } catch (error) {
      console.error(getErrorMessage(error));
      process.exitCode = 1;
    }
  }
}
