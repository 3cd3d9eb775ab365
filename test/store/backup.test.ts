import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createRouter } from 'hotrail';
import { expect, test } from 'vitest';
import { getCore } from '#internal/core/core.js';
import { PinnedState } from '#internal/store/pinned-state.js';
import { catchError, createTestRouter, getValues, nextIteration, range, runProgram } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';

const topics = { '*': { persistent: true, retain: 100_000 } };

function createStoredRouter() {
  const store = createTemporaryDirectory();
  const parent = createTemporaryDirectory();
  return { router: createTestRouter({ store, topics }), store, parent, path: join(parent, 'backup') };
}

const readValues = (router, topic) => getValues(router.history(topic)).reverse();

test('a backup has unflushed values and meta, opens beside the original, and leaves the original locked', async () => {
  const { router, store, parent } = createStoredRouter();
  const path = join(parent, 'new', 'backup');
  chmodSync(store, 0o750);
  chmodSync(join(store, 'data.mdb'), 0o600);
  router.publishMeta('a', { unit: 'kWh', persistent: true, retain: 5 });
  router.publish('a', { total: 1n });
  await router.backup(path);
  router.publish('a', 'later');
  await router.flush();
  expect([path, join(path, 'data.mdb')].map((file) => statSync(file).mode & 0o777)).toEqual([0o750, 0o600]);
  const restored = createTestRouter({ store: path });
  expect(readValues(restored, 'a')).toEqual([{ total: 1n }]);
  expect(restored.readMeta('a').unit).toBe('kWh');
  expect(catchError(() => createRouter({ store })).code).toBe('ERR_STORE_LOCKED');
});

test('a backup that a handler starts has the publishes queued before it', async () => {
  const { router, path } = createStoredRouter();
  let backup;
  router.subscribe('start', () => {
    for (const value of range(20_000)) router.publish('a', value);
    backup = router.backup(path);
  });
  router.publish('start', 0);
  await backup;
  expect(readValues(createTestRouter({ store: path }), 'a')).toEqual(range(20_000));
});

test('backups during continuous commits are each one consistent state', async () => {
  const { router, parent } = createStoredRouter();
  let count = 0;
  const publishPair = () => {
    router.publish('left', [count, Buffer.alloc(10_000)]);
    router.publish('right', count++);
  };
  for (const name of ['1', '2', '3']) {
    range(200).forEach(publishPair);
    const countAtCall = count;
    let isRunning = true;
    const backup = router.backup(join(parent, name)).finally(() => (isRunning = false));
    for (; isRunning; await nextIteration()) if (count < countAtCall + 1000) publishPair();
    await backup;
    const restored = createTestRouter({ store: join(parent, name) });
    const right = readValues(restored, 'right');
    expect(right.length).toBeGreaterThanOrEqual(countAtCall);
    expect(right).toEqual(range(right.length));
    expect(readValues(restored, 'left').map(([index]) => index)).toEqual(right);
  }
});

test('a backup is intact although commits overwrite every value during the copy', async () => {
  const store = createTemporaryDirectory();
  const path = join(createTemporaryDirectory(), 'backup');
  const router = createTestRouter({ store, topics: { '*': { persistent: true } } });
  const commitRound = (round) => {
    for (const index of range(50)) router.publish(`t.${index}`, Buffer.alloc(5000, round));
    return router.flush();
  };
  await commitRound(0);
  mkdirSync(path);
  const { environment } = getCore(router).bus.retention.store;
  {
    using state = new PinnedState(environment, join(store, 'data.mdb'));
    for (const round of range(8)) await commitRound(round + 1);
    await state.copyTo(join(path, 'data.mdb'));
  }
  await router.backup(`${path}.second`);
  // A 0.1.0 router detects the owner by this row.
  expect(
    environment
      .readerList()
      .match(/^ *\d+/gm)
      .map(Number),
  ).toEqual([process.pid]);
  const restored = createTestRouter({ store: path });
  expect(getValues(restored.retained())).toEqual(range(50).map(() => Buffer.alloc(5000, 0)));
  restored.publish('t.0', 'writable');
  await restored.close();
  expect(createTestRouter({ store: path }).read('t.0').value).toBe('writable');
});

test('terminating a worker thread during its backup does not end the process', async () => {
  const parent = createTemporaryDirectory();
  const workerSource = `import('hotrail').then(async ({ createRouter }) => {
    const { globSync } = require('node:fs');
    const router = createRouter(${JSON.stringify({ store: createTemporaryDirectory(), topics })});
    for (let count = 0; count < 30; count++) router.publish('a', Buffer.alloc(1_000_000));
    router.backup(${JSON.stringify(join(parent, 'backup'))});
    while (globSync('*/data.mdb', { cwd: ${JSON.stringify(parent)} }).length === 0) await new Promise(setImmediate);
    require('node:worker_threads').parentPort.postMessage('copying');
  })`;
  const { stdout } = await runProgram(`
    import { Worker } from 'node:worker_threads';
    const worker = new Worker(${JSON.stringify(workerSource)}, { eval: true, execArgv: [] });
    worker.on('message', () => worker.terminate().then(() => console.log('terminated')));`);
  expect(stdout).toBe('terminated\n');
});

test('an existing path is never overwritten', async () => {
  const { router, store, parent, path } = createStoredRouter();
  writeFileSync(join(parent, 'file'), 'original');
  mkdirSync(join(parent, 'directory'));
  symlinkSync(join(parent, 'absent'), join(parent, 'link'));
  for (const existing of [store, ...readdirSync(parent).map((name) => join(parent, name))]) {
    await expect(router.backup(existing)).rejects.toMatchObject({ code: 'ERR_STORE_EXISTS' });
  }
  await expect(router.backup(join(parent, 'file', 'child'))).rejects.toMatchObject({ code: 'ERR_STORE_IO' });
  const results = await Promise.allSettled([router, createStoredRouter().router].map((each) => each.backup(path)));
  expect(results.map(({ reason }) => reason?.code).sort()).toEqual(['ERR_STORE_EXISTS', undefined]);
  expect(readdirSync(parent).sort()).toEqual(['backup', 'directory', 'file', 'link']);
  expect(readFileSync(join(parent, 'file'), 'utf8')).toBe('original');
});

test('close waits for backups, and a later backup is rejected', async () => {
  const { router, store, parent, path } = createStoredRouter();
  router.publish('a', 1);
  const backups = [router.backup(path), router.backup(`${path}2`)];
  await router.close();
  expect(readdirSync(parent)).toEqual(['backup', 'backup2']);
  await Promise.all(backups);
  for (const directory of [store, path]) expect(createTestRouter({ store: directory }).read('a').value).toBe(1);
  await expect(router.backup(`${path}3`)).rejects.toMatchObject({ code: 'ERR_CLOSED' });
});

test('backup needs a store and a path', async () => {
  const { router, path } = createStoredRouter();
  await expect(createTestRouter().backup(path)).rejects.toMatchObject({ code: 'ERR_STORE_MISSING' });
  for (const invalid of [undefined, '', 7]) {
    await expect(router.backup(invalid)).rejects.toMatchObject({ code: 'ERR_ARGUMENT' });
  }
});

test('a process that is killed during a backup leaves nothing at the path', async () => {
  const parent = createTemporaryDirectory();
  const program = runProgram(`
    import { readdirSync } from 'node:fs';
    const router = createRouter(${JSON.stringify({ store: createTemporaryDirectory(), topics })});
    router.publish('a', 1);
    router.backup(${JSON.stringify(join(parent, 'backup'))});
    while (readdirSync(${JSON.stringify(parent)}).length === 0) await new Promise(setImmediate);
    process.kill(process.pid, 'SIGKILL');`);
  await expect(program).rejects.toMatchObject({ signal: 'SIGKILL' });
  expect(readdirSync(parent)).toEqual([expect.stringMatching(/^backup\.partial-/)]);
});
