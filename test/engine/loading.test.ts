import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createRouter, engine, lwes } from 'hotrail';
import { afterAll, expect, test } from 'vitest';

function copyPackage(): string {
  const directory = mkdtempSync(join(tmpdir(), 'hotrail-'));
  for (const name of ['dist', 'package.json']) cpSync(name, join(directory, name), { recursive: true });
  afterAll(() => rmSync(directory, { recursive: true }));
  return directory;
}

const withoutAddon = copyPackage();
const withSameAddon = copyPackage();
symlinkSync(resolve('prebuilds'), join(withSameAddon, 'prebuilds'), 'junction');

function loadInChildProcess(entry: string, cwd: string, HOTRAIL_ENGINE = '') {
  const hasAddon = `process.report.getReport().sharedObjects.some((path) => path.endsWith('hotrail.node'))`;
  const script = `console.log(require('${entry}').engine, ${hasAddon})`;
  return spawnSync(process.execPath, ['-e', script], { cwd, env: { HOTRAIL_ENGINE }, encoding: 'utf8' });
}

test('HOTRAIL_ENGINE selects the engine', () => {
  expect(engine).toBe(process.env.HOTRAIL_ENGINE);
  expect(loadInChildProcess('hotrail', '.', 'fast').stderr).toContain('ERR_ENGINE');
});

test('the addon loads by default, and never through hotrail/pure', () => {
  expect(loadInChildProcess('hotrail', '.')).toMatchObject({ stdout: 'native true\n', stderr: '' });
  expect(loadInChildProcess('hotrail/pure', '.', 'native')).toMatchObject({ stdout: 'pure false\n', stderr: '' });
});

// The copy has no node_modules either, so this also shows that importing loads no library.
test('a missing addon falls back with one warning that gives the reason', () => {
  const { stdout, stderr } = loadInChildProcess('hotrail', withoutAddon);
  expect(stdout).toBe('pure false\n');
  expect(stderr.match(/HOTRAIL_PURE_ENGINE.*hotrail\.node.*No such file/gi)).toHaveLength(1);
});

test('a missing addon is an error when native is forced', () => {
  expect(loadInChildProcess('hotrail', withoutAddon, 'native')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('ERR_ENGINE'),
  });
});

test('two copies of the library that load one addon file share no state', async () => {
  const other = createRequire(import.meta.url)(join(withSameAddon, 'dist/index.js'));
  expect(other.engine).toBe(engine);
  const view = lwes.view(lwes.encode('E', { a: 1, b: 2 }));
  other.lwes.view(lwes.encode('E', { b: 3, a: 4 }));
  expect(view.get('a')).toBe(1);

  await using router = createRouter();
  await using otherRouter = other.createRouter();
  router.publish('x', 1);
  otherRouter.publish('y', 2);
  expect(router.read('x').value).toBe(1);
});
