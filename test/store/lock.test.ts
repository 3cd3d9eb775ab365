import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { createRouter } from 'hotrail';
import { open } from 'lmdb';
import { expect, onTestFinished, test } from 'vitest';
import { catchError, createTestRouter, getProgramArguments, ROOT } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';

const topics = { '*': { persistent: true } };
const CONTAINER = ['unshare', '--map-root-user', '--pid', '--net', '--fork', '--kill-child'];
const canUnshare = spawnSync(CONTAINER[0], [...CONTAINER.slice(1), 'true']).status === 0;

/** Makes the lock library fail to load, as it does on musl. */
const HIDE_LIBRARY = `
  process.getBuiltinModule('node:module').registerHooks({
    resolve: (specifier, context, next) => next(specifier === 'fs-native-extensions' ? './absent' : specifier, context),
  });`;

/** Starts a process that opens `store`, copies its directory and stays. `status` is 'opened' or the error's code. */
async function startOwner(store, { prefix = [], preamble = '' } = {}) {
  const source = `${preamble}
    const store = ${JSON.stringify(store)};
    try {
      const router = createRouter({ store, topics: ${JSON.stringify(topics)} });
      router.publish('owner', 'child');
      await router.flush();
      process.getBuiltinModule('node:fs').cpSync(store, store + '.copy', { recursive: true });
      process.stdin.resume();
      process.stdout.write('opened');
    } catch (error) {
      process.stdout.write(error.code);
    }`;
  const [command, ...args] = [...prefix, process.execPath, ...getProgramArguments(source)];
  const child = spawn(command, args, { cwd: ROOT, stdio: ['pipe', 'pipe', 'ignore'] });
  const closed = once(child, 'close');
  const kill = async () => {
    child.kill('SIGKILL');
    await closed;
  };
  onTestFinished(kill);
  return { status: String(await once(child.stdout, 'data')), pid: child.pid, kill };
}

const createStorePath = () => join(createTemporaryDirectory(), 'store');

test('the lock survives a copy of the directory by its owner, the copy is independent, and SIGKILL unlocks', async () => {
  const store = createStorePath();
  const owner = await startOwner(store);
  expect(owner.status).toBe('opened');
  const expected = { code: 'ERR_STORE_LOCKED', message: expect.stringContaining(String(owner.pid)) };
  expect(catchError(() => createRouter({ store }))).toMatchObject(expected);
  expect(createTestRouter({ store: `${store}.copy` }).read('owner').value).toBe('child');
  await owner.kill();
  expect(createTestRouter({ store }).read('owner').value).toBe('child');
});

test('a rejected open in the owner process, through a symbolic link, leaves the lock in place', async () => {
  const store = createStorePath();
  const router = createTestRouter({ store, topics });
  cpSync(store, `${store}.backup`, { recursive: true });
  symlinkSync(store, `${store}.link`);
  expect(catchError(() => createRouter({ store: `${store}.link` })).code).toBe('ERR_STORE_LOCKED');
  expect((await startOwner(store)).status).toBe('ERR_STORE_LOCKED');
  await router.close();
  expect((await startOwner(store)).status).toBe('opened');
});

test.skipIf(!canUnshare)(
  'processes with the same id in separate PID and network namespaces exclude each other',
  async () => {
    const store = createStorePath();
    expect((await startOwner(store, { prefix: CONTAINER })).status).toBe('opened');
    expect((await startOwner(store, { prefix: CONTAINER })).status).toBe('ERR_STORE_LOCKED');
  },
);

test('a worker thread holds the lock until it is terminated', async () => {
  const store = createStorePath();
  const source = `import('hotrail').then(({ createRouter }) => {
    const { parentPort, workerData } = require('node:worker_threads');
    createRouter({ store: workerData });
    parentPort.on('message', () => {}).postMessage('opened');
  });`;
  const worker = new Worker(source, { eval: true, execArgv: [], workerData: store });
  await once(worker, 'message');
  expect(catchError(() => createRouter({ store })).code).toBe('ERR_STORE_LOCKED');
  await worker.terminate();
  expect(createTestRouter({ store }).retained()).toEqual([]);
});

test.runIf(process.platform === 'linux')('without the library, libc takes the same lock', async () => {
  const store = createStorePath();
  const owner = await startOwner(store, { preamble: HIDE_LIBRARY });
  expect(owner.status).toBe('opened');
  expect(catchError(() => createRouter({ store })).code).toBe('ERR_STORE_LOCKED');
  expect((await startOwner(store, { preamble: HIDE_LIBRARY })).status).toBe('ERR_STORE_LOCKED');
  await owner.kill();
  expect(createTestRouter({ store }).read('owner').value).toBe('child');
});

test('a reader that takes no directory lock, as in 0.1.0, is still detected', async () => {
  const store = createStorePath();
  await createTestRouter({ store }).close();
  const database = open({ path: join(store, 'data.mdb'), encoding: 'binary', overlappingSync: false });
  database.get('key');
  expect((await startOwner(store)).status).toBe('ERR_STORE_LOCKED');
  await database.close();
  expect((await startOwner(store)).status).toBe('opened');
});
