import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runProgram } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';

test('a module behind a link, as pnpm installs them, is found at its real path while FIFOs are open', async () => {
  const directory = createTemporaryDirectory();
  mkdirSync(join(directory, 'real'));
  symlinkSync('real', join(directory, 'link'));
  for (const file of ['first.mjs', 'real/second.mjs']) {
    writeFileSync(join(directory, file), 'export default import.meta.url');
  }
  const { stdout } = await runProgram(`
    import { startAutoRouter } from 'hotrail/autorouter';
    const directory = ${JSON.stringify(directory)};
    await import(directory + '/first.mjs');
    const router = createRouter();
    await startAutoRouter(router, { dir: directory + '/fifo' });
    console.log((await import(directory + '/link/second.mjs')).default);
    await router.close();`);
  expect(stdout).toMatch(/real\/second.mjs\n$/);
});
