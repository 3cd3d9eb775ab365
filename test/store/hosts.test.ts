import { cpSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, run, runProgram } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';

/** Opens the store twice and prints the history. */
const program = (store) => `
  for (const value of [1, 2]) {
    const router = createRouter({ store: ${JSON.stringify(store)}, topics: { a: { persistent: true, retain: 9 } } });
    router.publish('a', value);
    try { createRouter({ store: ${JSON.stringify(store)} }); } catch (error) { console.log(error.code); }
    await router.close();
    if (value === 2) console.log(router.history('a').length);
  }`;
const EXPECTED = 'ERR_STORE_LOCKED\nERR_STORE_LOCKED\n2\n';

/** Copies the package to a path that needs quoting, with a program next to it. */
function installPackage() {
  const home = join(createTemporaryDirectory(), 'my app #1 é');
  cpSync(join(ROOT, 'dist'), join(home, 'dist'), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules'), join(home, 'node_modules'));
  writeFileSync(join(home, 'package.json'), '{"type":"module"}');
  const main = join(home, 'main.js');
  writeFileSync(main, `import { createRouter } from './dist/pure.js';${program(join(home, 'data'))}`);
  return { home, main };
}

test('the store opens in a worker thread, and runs no preload of the application', async () => {
  const { home, main } = installPackage();
  const preload = join(home, 'preload.cjs');
  writeFileSync(preload, `if (process.argv[1]?.includes('inspector')) process.kill(process.pid, 'SIGKILL');`);
  const start = `new worker_threads.Worker(${JSON.stringify(main)}, { execArgv: [] })`;
  const { stdout } = await run('env', [`NODE_OPTIONS=--require "${preload}"`, process.execPath, '--eval', start]);
  expect(stdout).toBe(EXPECTED);
});

test('a worker thread can be terminated in the middle of a commit, which is then absent from the store', async () => {
  const store = createTemporaryDirectory();
  const workerSource = `Promise.all([import('hotrail'), import('#internal/core/core.js')]).then(async ([hotrail, core]) => {
    const router = hotrail.createRouter({ store: ${JSON.stringify(store)}, topics: { a: { persistent: true, retain: 999 } } });
    router.publish('a', 'confirmed');
    await router.flush();
    const { environment } = core.getCore(router).bus.retention.store;
    const { put } = environment;
    let putCount = 0;
    environment.put = (...args) => {
      if (++putCount < 500) return put.apply(environment, args);
      require('node:worker_threads').parentPort.postMessage('blocked');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    };
    for (let value = 0; value < 900; value++) router.publish('a', value);
  })`;
  const { stdout } = await runProgram(`
    import { once } from 'node:events';
    import { Worker } from 'node:worker_threads';
    const worker = new Worker(${JSON.stringify(workerSource)}, { eval: true, execArgv: [] });
    await once(worker, 'message');
    await worker.terminate();
    console.log(createRouter({ store: ${JSON.stringify(store)} }).history('a').map(({ value }) => value).join());`);
  expect(stdout).toBe('confirmed\n');
});

test('the store opens from a bundle, which rejects a truncated file without a crash', async () => {
  const { home, main } = installPackage();
  const bundle = join(home, 'bundle');
  await run(join(ROOT, 'node_modules/.bin/rolldown'), [main, '--platform', 'node', '--dir', bundle]);
  expect((await run(process.execPath, [join(bundle, 'main.js')])).stdout).toBe(EXPECTED);
  truncateSync(join(home, 'data/data.mdb'), 8192);
  const failure = { code: 1, stderr: expect.stringContaining('ERR_STORE_CORRUPT') };
  await expect(run(process.execPath, [join(bundle, 'main.js')])).rejects.toMatchObject(failure);
});
