// Runs one measurement in a new process. To profile it: node --cpu-prof trial.ts SUITE INDEX CONTENDER
import { loadSuite } from './suites.ts';

const [suite, index, contender, mode] = process.argv.slice(2);
const comparison = (await loadSuite(suite))[Number(index)];
const trial = await comparison.measure({ contender, quick: mode === 'quick' });
process.stdout.write(`\n${JSON.stringify(trial)}\n`, () => process.exit(0));
