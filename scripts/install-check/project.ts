import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runCommand } from '../run.ts';

/** The environment of a user's shell: without the variables of CI and of this checkout's npm run. */
export const userEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(CI$|HOTRAIL_|npm_(lifecycle|package|config_local))/.test(name)),
);

/** Creates an empty project in `root`, and returns its directory. */
export function createProject(root: string, name: string): string {
  console.log(`Installing ${name}`);
  const project = join(root, name.replaceAll(' ', '-'));
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "private": true }');
  return project;
}

export async function installWithNpm(root: string, name: string, args: string[], env = {}): Promise<string> {
  const project = createProject(root, name);
  const quiet = ['--no-audit', '--no-fund', '--prefer-offline', '--loglevel=error'];
  await runCommand('npm', ['install', ...quiet, ...args], { cwd: project, env: { ...userEnv, ...env } });
  return project;
}
