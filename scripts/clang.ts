import { existsSync, mkdirSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { runCommand } from './run.ts';

export const FUZZ_DIRECTORY = 'build/fuzz';

const listNativeFiles = () =>
  readdirSync('native', { recursive: true, encoding: 'utf8' }).map((name) => join('native', name));

/** Builds `native/fuzz/<program>.cc` with one kernel, unless it is up to date, and returns its path. */
export async function buildWithSanitizers(program: string, kernel: string, sanitizers: string): Promise<string> {
  const output = join(FUZZ_DIRECTORY, program);
  const files = listNativeFiles();
  if (existsSync(output) && files.every((file) => statSync(file).mtimeMs < statSync(output).mtimeMs)) return output;
  mkdirSync(FUZZ_DIRECTORY, { recursive: true });
  const sources = files.filter((file) => file.startsWith(`native/kernels/${kernel}`) && file.endsWith('.cc'));
  const flags = ['-std=c++20', '-O1', '-g', '-Inative', '-Wall', '-Wextra', '-Werror', '-D_GLIBCXX_ASSERTIONS'];
  const checks = [`-fsanitize=${sanitizers}`, '-fno-sanitize-recover=all'];
  await runCommand('clang++', [...flags, ...checks, `native/fuzz/${program}.cc`, ...sources, '-o', output]);
  return output;
}
