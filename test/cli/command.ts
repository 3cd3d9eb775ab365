import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { waitUntil } from '../support/wait-until.js';

/** Starts the script at `path`, relative to the package root, and kills it when the test ends. */
export function startScript(path: string, args: string[], options = {}) {
  const child = spawn(process.execPath, [fileURLToPath(new URL(`../../${path}`, import.meta.url)), ...args], options);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  const exited = once(child, 'close').then(([status]) => ({ status, ...output }));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });
  return { child, output, exited };
}

export const startCli = (args: string[], options = {}) => startScript('dist/cli/main.js', args, options);

/** Starts `hotrail serve`, and waits until it is ready. */
export async function startServe(args: string[], options = {}) {
  const run = startCli(['serve', ...args], options);
  await waitUntil(() => expect(run.output.stderr).toContain('Ready'));
  return { ...run, url: /wss?:\S+/.exec(run.output.stderr)?.[0] as string };
}

export const parseJsonLines = (text: string) =>
  text
    .split('\n')
    .filter((line) => line.startsWith('{'))
    .map((line) => JSON.parse(line));
