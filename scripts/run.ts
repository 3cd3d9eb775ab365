import { type SpawnOptions, spawn } from 'node:child_process';
import { once } from 'node:events';

/** Runs a command with inherited stdio, and throws unless it exits with status 0. */
export async function runCommand(command: string, args: string[], options: SpawnOptions = {}): Promise<void> {
  const [status, signal] = await once(spawn(command, args, { stdio: 'inherit', ...options }), 'exit');
  if (status !== 0) throw new Error(`${command} ${args.join(' ')} exited with ${signal ?? status}`);
}
