import { execFileSync } from 'node:child_process';
import type { Comparison } from '../harness/comparison.ts';
import { computeMedian } from '../harness/timing.ts';

/** Each program imports the library and creates an object that can publish. */
const PROGRAMS: Record<string, string> = {
  hotrail: "(await import('hotrail')).createRouter()",
  mqemitter: "(await import('mqemitter')).default()",
  moleculer: "new (await import('moleculer')).default.ServiceBroker({ logger: false })",
};

function measureImportMs(contender: string): number {
  const script = `const start = performance.now(); ${PROGRAMS[contender]}; console.log(performance.now() - start); process.exit()`;
  return Number(execFileSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' }));
}

export const comparisons: Comparison[] = ['mqemitter', 'moleculer'].map((peer) => ({
  title: `import and create, beside ${peer}`,
  extended: true,
  peers: [peer],
  metrics: [{ name: 'time', unit: 'ms' }],
  measure: ({ contender }) => ({
    metrics: { time: computeMedian(Array.from({ length: 5 }, () => measureImportMs(contender))) },
    result: 'created',
  }),
}));
