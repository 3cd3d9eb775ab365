import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';

const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const PRINT_LOADED_URLS = `
  import { registerHooks } from 'node:module';
  registerHooks({ load: (url, context, nextLoad) => (console.error(url), nextLoad(url, context)) });`;

test.each([['--help'], ['tail', '-']])('hotrail %s loads no library but commander', (...args) => {
  const preload = `data:text/javascript,${encodeURIComponent(PRINT_LOADED_URLS)}`;
  const { status, stderr } = spawnSync(process.execPath, ['--import', preload, MAIN, ...args], { input: '' });
  const libraries = new Set(String(stderr).match(/(?<=node_modules\/)[^/]+/g));
  expect([status, ...libraries]).toEqual([0, 'commander']);
});

function runWithCache(XDG_CACHE_HOME: string, HOME?: string, cwd?: string) {
  const { NODE_COMPILE_CACHE, NODE_DISABLE_COMPILE_CACHE, ...inherited } = process.env;
  const env = { ...inherited, XDG_CACHE_HOME, HOME };
  return spawnSync(process.execPath, [MAIN, '--version'], { env, cwd, encoding: 'utf8' });
}

test('the compile cache is in XDG_CACHE_HOME, and an unusable directory is ignored', () => {
  const directory = createTemporaryDirectory();
  expect(runWithCache(directory)).toMatchObject({ status: 0, stderr: '' });
  expect(readdirSync(join(directory, 'hotrail'), { recursive: true }).length).toBeGreaterThan(1);
  expect(runWithCache(MAIN)).toMatchObject({ status: 0, stderr: '' });
});

test('a relative XDG_CACHE_HOME or HOME is ignored', () => {
  const [home, workingDirectory] = [createTemporaryDirectory(), createTemporaryDirectory()];
  for (const HOME of [home, 'home']) expect(runWithCache('cache', HOME, workingDirectory).status).toBe(0);
  expect(readdirSync(join(home, '.cache'))).toEqual(['hotrail']);
  expect(readdirSync(workingDirectory)).toEqual([]);
});

test('a plain router loads no built-in module for sockets, compression or processes', () => {
  const script = `
    (await import('hotrail')).createRouter().publish('a', 1);
    const names = process.moduleLoadList.filter((name) => /^NativeModule (crypto|net|dgram|zlib|child_process)$/.test(name));
    console.log(names.join());`;
  const result = spawnSync(process.execPath, ['--input-type=module', '-e', script], { encoding: 'utf8' });
  expect(result).toMatchObject({ status: 0, stdout: 'NativeModule crypto\n' });
});
