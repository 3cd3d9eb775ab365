import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { TrialOptions } from '../harness/comparison.ts';
import { compileScript } from '../harness/compile.ts';

export const HOTRAIL = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const REPORT_CPU = compileScript(new URL('../harness/report-cpu.ts', import.meta.url)).href;

/** Runs the contender's command. Its metrics cover the whole process, start-up included. */
export function startCommand(
  { contender }: TrialOptions,
  hotrailArgs: string[],
  peerArgs: string[],
  stdout: number | 'pipe' = 'pipe',
) {
  const startedAt = performance.now();
  const args = contender === 'hotrail' ? [HOTRAIL, ...hotrailArgs] : peerArgs;
  const child = spawn(process.execPath, ['--import', REPORT_CPU, ...args], { stdio: ['pipe', stdout, 'pipe'] });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const)
    child[name]?.setEncoding('utf8').on('data', (text) => (output[name] += text));
  const closed = once(child, 'close');
  async function getMetrics(events: number) {
    const [status] = await closed;
    if (status !== 0) throw new Error(`${args.join(' ')} failed: ${output.stderr}`);
    const cpuMicros = Number(/^cpu (\d+)$/m.exec(output.stderr)?.[1]);
    return { elapsed: ((performance.now() - startedAt) * 1e6) / events, CPU: (cpuMicros * 1000) / events };
  }
  return { child, output, getMetrics };
}
