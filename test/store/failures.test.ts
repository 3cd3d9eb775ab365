import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createRouter, StoreError } from 'hotrail';
import { open } from 'lmdb';
import { describe, expect, test } from 'vitest';
import { catchError, createTestRouter, getProgramArguments, range, run, runProgram } from '../core/support.js';
import { createTemporaryDirectory } from '../support/directory.js';

const topics = { '*': { persistent: true } };
const getDataFilePath = (store) => join(store, 'data.mdb');

function expectOpenError(store, code, text) {
  const before = readFileSync(getDataFilePath(store));
  const error = catchError(() => createRouter({ store, topics }));
  expect(error).toBeInstanceOf(StoreError);
  expect(error).toMatchObject({ code, message: expect.stringMatching(text) });
  expect(error.message).toContain(store);
  expect(readFileSync(getDataFilePath(store)).equals(before)).toBe(true);
}

test('a persistent topic is rejected if the router has no store', () => {
  const missing = expect.objectContaining({
    code: 'ERR_STORE_MISSING',
    message: expect.stringContaining('createRouter({ store })'),
  });
  expect(() => createRouter({ topics })).toThrow(missing);
  expect(() => createTestRouter().publishMeta('a', { persistent: true })).toThrow(missing);
});

test('a path that is a file is rejected', () => {
  const store = join(createTemporaryDirectory(), 'file');
  writeFileSync(store, 'mine');
  expect(catchError(() => createRouter({ store })).code).toBe('ERR_STORE_IO');
  expect(readFileSync(store, 'utf8')).toBe('mine');
});

test("a damaged lock file of lmdb's is replaced, and one that cannot be opened is an error", async () => {
  const store = createTemporaryDirectory();
  const lockPath = `${getDataFilePath(store)}-lock`;
  const router = createTestRouter({ store, topics });
  router.publish('a', 1);
  await router.close();
  for (const content of ['', 'x', Buffer.alloc(20_000, 0xab)]) {
    writeFileSync(lockPath, content);
    await using reopened = createRouter({ store });
    expect(reopened.read('a').value).toBe(1);
  }
  rmSync(lockPath);
  mkdirSync(lockPath);
  expect(catchError(() => createRouter({ store })).code).toBe('ERR_STORE_IO');
});

test('a second router on the directory is rejected, here or in another process, until the first closes', async () => {
  const store = createTemporaryDirectory();
  const first = createTestRouter({ store, topics });
  first.publish('a', 1);
  await first.flush();
  expectOpenError(store, 'ERR_STORE_LOCKED', new RegExp(`process ${process.pid}\\b`));
  await expect(runProgram(`createRouter({ store: ${JSON.stringify(store)} })`)).rejects.toThrow(/ERR_STORE_LOCKED/);
  first.publish('a', 2);
  await first.close();
  expect(createTestRouter({ store }).read('a').value).toBe(2);
});

test('a corrupt, foreign or newer store is rejected and not modified', { timeout: 120_000 }, async () => {
  const sound = createTemporaryDirectory();
  const router = createTestRouter({ store: sound, topics });
  for (const index of range(500)) router.publish(`t.${index}`, `value number ${index}.`);
  await router.close();
  const copy = () => {
    const store = createTemporaryDirectory();
    cpSync(sound, store, { recursive: true });
    return store;
  };
  const damages = [
    () => '',
    () => 'not a database',
    (bytes) => bytes.fill(0xab),
    (bytes) => bytes.subarray(0, bytes.length / 2),
    (bytes) => bytes.fill(0, bytes.length / 2),
    (bytes) => bytes.fill('X', bytes.indexOf('number 250.'), bytes.indexOf('number 250.') + 1),
  ];
  for (const damage of damages) {
    const store = copy();
    writeFileSync(getDataFilePath(store), damage(readFileSync(getDataFilePath(store))));
    expectOpenError(store, 'ERR_STORE_CORRUPT', /backup/);
  }
  for (const [format, code, text] of [
    ['hotrail store 2', 'ERR_STORE_NEWER', /format 2/],
    ['something else', 'ERR_STORE_CORRUPT', /no format version/],
  ]) {
    const store = copy();
    const database = open({
      path: getDataFilePath(store),
      encoding: 'binary',
      keyEncoding: 'binary',
      overlappingSync: false,
    });
    await database.put(Buffer.alloc(6), Buffer.from(format));
    await database.close();
    expectOpenError(store, code, text);
  }
});

test('a store whose records are intact but have a gap is rejected, and is not left locked', async () => {
  const store = createTemporaryDirectory();
  const router = createTestRouter({ store, topics: { a: { persistent: true, retain: 5 } } });
  for (const value of range(3)) router.publish('a', value);
  await router.close();
  const database = open({
    path: getDataFilePath(store),
    encoding: 'binary',
    keyEncoding: 'binary',
    overlappingSync: false,
  });
  await database.remove(Buffer.from([0, 0, 0, 0, 0, 1, 0, 0, 0, 1]));
  await database.close();
  for (const _ of range(2)) expectOpenError(store, 'ERR_STORE_CORRUPT', /gap/);
});

describe('on a disk that fills', () => {
  const UNSHARE = process.getuid?.() === 0 ? '-m' : '-rm';
  const canMount = spawnSync('unshare', [UNSHARE, 'true']).status === 0;

  /** Runs a program with a private 2 MiB file system, and returns its output. */
  async function onSmallDisk(source) {
    const disk = createTemporaryDirectory();
    const program = `
      import { rmSync, writeFileSync } from 'node:fs';
      const store = ${JSON.stringify(join(disk, 'store'))}, ballast = ${JSON.stringify(join(disk, 'ballast'))};
      const fill = () => { try { writeFileSync(ballast, Buffer.alloc(3 << 20)); } catch {} };
      const attempt = async (action) => { try { await action(); console.log('ok'); } catch (error) { console.log(error.code); } };
      ${source}`;
    const script = 'mount -t tmpfs -o size=2m tmpfs "$0" && exec "$@"';
    const { stdout } = await run('unshare', [
      UNSHARE,
      'sh',
      '-c',
      script,
      disk,
      process.execPath,
      ...getProgramArguments(program),
    ]);
    return stdout.trim().split('\n');
  }

  test.skipIf(!canMount)('flush and publish fail, and accepted values are written once there is space', async () => {
    const lines = await onSmallDisk(`
      const router = createRouter({ store, topics: { a: { persistent: true, retain: 9 } }, onError: (error) => console.log('told', error.code) });
      const subscription = router.subscribe('a', () => {});
      router.publish('a', 'first');
      await router.flush();
      fill();
      router.publish('a', 'x'.repeat(300_000));
      await attempt(() => router.flush());
      await attempt(() => router.publish('a', 'rejected'));
      await attempt(() => router.publish('elsewhere', 1));
      await attempt(() => router.flush());
      rmSync(ballast);
      await attempt(() => router.flush());
      router.publish('a', 'end');
      await router.close();
      console.log(subscription.delivered, createRouter({ store }).history('a').map(({ value }) => value.length).join());`);
    const FULL = 'ERR_STORE_FULL';
    expect(lines).toEqual([`told ${FULL}`, FULL, FULL, 'ok', FULL, 'ok', '3 3,300000,5']);
  });

  test.skipIf(!canMount)('a backup that does not fit leaves nothing, and the store keeps working', async () => {
    const lines = await onSmallDisk(`
      import { readdirSync } from 'node:fs';
      const router = createRouter({ store, topics: { a: { persistent: true } } });
      router.publish('a', Buffer.alloc(1_200_000));
      await attempt(() => router.backup(store + '.backup'));
      console.log(readdirSync(store + '/..').join());
      router.publish('a', 1);
      await attempt(() => router.close());`);
    expect(lines).toEqual(['ERR_STORE_FULL', 'store', 'ok']);
  });

  test.skipIf(!canMount)('close rejects and keeps what was flushed, and no new store is made', async () => {
    const lines = await onSmallDisk(`
      const router = createRouter({ store, topics: { a: { persistent: true } }, onError() {} });
      router.publish('a', 'first');
      await router.flush();
      fill();
      router.publish('a', 'x'.repeat(300_000));
      await attempt(() => router.close());
      await attempt(() => createRouter({ store: store + '2' }));
      console.log(createRouter({ store }).read('a').value);`);
    expect(lines).toEqual(['ERR_STORE_FULL', 'ERR_STORE_FULL', 'first']);
  });
});
