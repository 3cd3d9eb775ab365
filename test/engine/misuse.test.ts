import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

test('no argument to the addon can crash the process', () => {
  const script = fileURLToPath(new URL('misuse-addon.js', import.meta.url));
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, [script], { encoding: 'utf8' });
  expect({ status, signal, stderr }).toEqual({ status: 0, signal: null, stderr: '' });
  const { returned, threw } = JSON.parse(stdout);
  expect(Math.min(returned, threw)).toBeGreaterThan(5000);
});
