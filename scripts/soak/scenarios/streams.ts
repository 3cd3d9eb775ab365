import assert from 'node:assert';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

/** Runs the stream fault test in its own process, whose record of deliveries must not count as memory growth. */
export async function runStreamFaultScenario(durationMs: number, seed: number): Promise<void> {
  const args = [join(import.meta.dirname, '../streams/main.ts'), String(durationMs), String(seed)];
  const child = spawn(process.execPath, args, { stdio: 'inherit' });
  process.on('exit', () => child.kill());
  const [exitCode, signal] = await once(child, 'exit');
  assert(exitCode === 0, `The stream fault test exited with ${exitCode ?? signal}`);
}
