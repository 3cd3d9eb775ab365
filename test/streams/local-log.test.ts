import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { LocalStreamStorage } from '#internal/streams/local/storage.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { range } from '../support/range.js';
import { testStreamStorage } from './log-conformance.js';

const CONFIG = { id: 'id', partitionCount: 4, maxBytes: 1 << 30, metadata: '' };
const createCursors = (position) => range(4).map((partition) => ({ partition, position }));
const createRecords = (size) =>
  range(4).map((partition) => ({ partition, messageCount: 1, bytes: Buffer.alloc(size, 7) }));
const countMessages = async (log) => (await log.measure(createCursors(0))).map((size) => size.messageCount);

function createStorage(directory) {
  const storage = new LocalStreamStorage(directory);
  onTestFinished(() => storage.close());
  return storage;
}

const createProgramArguments = (directory, source) => [
  '--input-type=module',
  '-e',
  `import { LocalStreamStorage } from '#internal/streams/local/storage.js';
   const directory = ${JSON.stringify(directory)};
   const storage = new LocalStreamStorage(directory);
   const log = await storage.open('events', ${JSON.stringify(CONFIG)});
   const records = [0, 1, 2, 3].map((partition) => ({ partition, messageCount: 1, bytes: Buffer.alloc(25_000, 7) }));
   ${source}`,
];

async function createFilledDirectory() {
  const directory = createTemporaryDirectory();
  const storage = createStorage(directory);
  const log = await storage.open('events', CONFIG);
  await Promise.all(range(20).map((index) => log.append(`writer${index}`, 1, createRecords(25_000))));
  await storage.close();
  return directory;
}

testStreamStorage(() => {
  const storage = new LocalStreamStorage(createTemporaryDirectory());
  return () => storage;
});

test('no file exists before the first stream', async () => {
  const directory = createTemporaryDirectory();
  const storage = createStorage(directory);
  expect([await storage.list(), await storage.open('a'), await storage.delete('a')]).toEqual([[], undefined, false]);
  expect(readdirSync(directory)).toEqual([]);
});

test('overlapping trims and deletes free space for reuse', async () => {
  const directory = createTemporaryDirectory();
  const storage = createStorage(directory);
  const sizes: number[] = [];
  for (const round of range(8)) {
    const log = await storage.open('events', { ...CONFIG, maxBytes: 400 * 10_000 });
    await Promise.all(range(100).map((index) => log.append(`writer${index}`, round, createRecords(10_000))));
    await expect(log.append('extra', round, createRecords(1))).rejects.toMatchObject({ code: 'ERR_STREAM_FULL' });
    if (round % 2) await storage.delete('events');
    else await Promise.all(range(2).map(() => log.trim(createCursors(Infinity))));
    sizes.push(statSync(join(directory, 'streams.mdb')).size);
  }
  expect(sizes[7]).toBeLessThan(sizes[0] * 3);
});

test('a copy is consistent during appends, and works after close', async () => {
  const storage = createStorage(await createFilledDirectory());
  const [first, second] = range(2).map(() => createTemporaryDirectory());
  const log = await storage.open('events');
  const copying = storage.copyTo(first);
  for (const sequence of range(5)) await log.append('writer', sequence, createRecords(25_000));
  await Promise.all([copying, storage.close(), storage.copyTo(second)]);
  const counts = await countMessages(await createStorage(first).open('events'));
  expect(new Set(counts).size).toBe(1);
  expect(counts[0]).toBeGreaterThanOrEqual(20);
  expect(await countMessages(await createStorage(second).open('events'))).toEqual([25, 25, 25, 25]);
});

test.each([
  ['empty', (bytes) => bytes.subarray(0, 0)],
  ['truncated', (bytes) => bytes.subarray(0, bytes.length / 2)],
  ['overwritten', (bytes) => bytes.fill(0xa5)],
  ['overwritten after its meta pages', (bytes) => bytes.fill(0xa5, 8192)],
])('a file that is %s is reported as corrupt', async (_title, damage) => {
  const directory = await createFilledDirectory();
  const path = join(directory, 'streams.mdb');
  writeFileSync(path, damage(readFileSync(path)));
  await expect(createStorage(directory).open('events')).rejects.toMatchObject({ code: 'ERR_STREAM_CORRUPT' });
});

test('SIGKILL loses no confirmed append', async () => {
  const directory = createTemporaryDirectory();
  const source = `for (let sequence = 1; sequence < 2000; sequence++) {
    await log.append('writer', sequence, records);
    process.stdout.write('.');
  }`;
  const child = spawn(process.execPath, createProgramArguments(directory, source));
  let confirmedCount = 0;
  child.stdout.on('data', (chunk) => {
    confirmedCount += chunk.length;
    if (confirmedCount >= 30) child.kill('SIGKILL');
  });
  expect((await once(child, 'close'))[1]).toBe('SIGKILL');
  const counts = await countMessages(await createStorage(directory).open('events'));
  expect(new Set(counts).size).toBe(1);
  expect(counts[0]).toBeGreaterThanOrEqual(confirmedCount);
});

const UNSHARE = process.getuid?.() === 0 ? '-m' : '-rm';
const MOUNT = 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"';
const canMount = spawnSync('unshare', [UNSHARE, 'sh', '-c', MOUNT, import.meta.dirname, 'true']).status === 0;

test.skipIf(!canMount)('on a full disk appends fail, consumers commit and trim, and appends resume', () => {
  const directory = createTemporaryDirectory();
  const source = `let sequence = 0, revision = 0;
    const createCursors = (position) => records.map(({ partition }) => ({ partition, position }));
    for (let round = 0; round < 5; round++) {
      let count = 0, code;
      while (!code) await log.append('writer', ++sequence, records).then(() => count++, (error) => (code = error.code));
      const stored = await log.read(createCursors(0), { maxBytesPerCursor: 1 << 30, waitMs: 0 });
      for (let index = 0; index < 5; index++) revision = await log.writeDocument('group', 'x'.repeat(60_000), revision);
      await log.trim(createCursors(Infinity));
      console.log(code, count > 10, stored.length === count * 4);
    }`;
  const command = [
    UNSHARE,
    'sh',
    '-c',
    MOUNT,
    directory,
    process.execPath,
    ...createProgramArguments(directory, source),
  ];
  const { stdout, stderr } = spawnSync('unshare', command, { encoding: 'utf8', timeout: 25_000 });
  expect(stdout.trim().split('\n'), stderr).toEqual(Array(5).fill('ERR_STREAM_FULL true true'));
});
