import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { createDatagrams, entry, readAll } from './support.js';

const listFiles = (directory: string) =>
  readdirSync(directory)
    .sort()
    .map((name) => join(directory, name));
const countRecordsPerFile = (directory: string) =>
  Promise.all(listFiles(directory).map(async (file) => (await readAll(file)).records.length));

test.each([
  ['events.log', 'reversed', [3, 2, 1, 10]],
  ['events.gz', 'network', [10, 1, 2, 3]],
])('%s holds the bytes of the format, with addresses in %s order', async (name, addressOrder, address) => {
  const path = join(createTemporaryDirectory(), name);
  const [bytes] = createDatagrams(1);
  const journal = await lwes.createJournal(path, { addressOrder, siteId: 7 });
  journal.write({ bytes, time: 1234, ip: '10.1.2.3', port: 54_485 });
  await journal.close();
  expect(name.endsWith('.gz') ? gunzipSync(readFileSync(path)) : readFileSync(path)).toEqual(
    entry(bytes, 1234, address),
  );
  expect(() => journal.write(bytes)).toThrow(expect.objectContaining({ code: 'ERR_CLOSED' }));
});

test('the file is valid at all times, and records reach it without a flush', async () => {
  const path = join(createTemporaryDirectory(), 'events.gz');
  const journal = await lwes.createJournal(path);
  expect(gunzipSync(readFileSync(path))).toHaveLength(0);
  const before = Date.now();
  journal.write(lwes.view(createDatagrams(1)[0]));
  await waitUntil(() => expect(gunzipSync(readFileSync(path))).not.toHaveLength(0));
  expect((await readAll(path)).records[0].time).toBeGreaterThanOrEqual(before);
  await journal.close();
});

test('rotation by size keeps every record, in the order of the names', async () => {
  const directory = createTemporaryDirectory();
  const finished = [];
  const journal = await lwes.createJournal(join(directory, 'all.log.gz'), {
    rotateBytes: 300_000,
    onRotate: (path) => finished.push(path),
  });
  const datagrams = createDatagrams(30_000);
  for (const datagram of datagrams) if (!journal.write(datagram)) await journal.flush();
  await journal.close();
  expect(listFiles(directory)).toEqual(finished);
  expect(finished.length).toBeGreaterThan(5);
  for (const path of finished) {
    expect(path).toMatch(/all\.log\.\d{14}\.\d{10}\.\d{10}(\.part\d{4})?\.gz$/);
    expect(gunzipSync(readFileSync(path)).length).toBeLessThanOrEqual(300_000);
  }
  const parts = await Promise.all(finished.map(async (path) => (await readAll(path)).bytes));
  expect(Buffer.concat(parts).equals(Buffer.concat(datagrams))).toBe(true);
});

test('rotation by event, by call and by the clock', async () => {
  const directory = createTemporaryDirectory();
  const path = join(directory, 'events.gz');
  const journal = await lwes.createJournal(path, { rotateEvent: 'Command::Rotate' });
  for (const name of ['A', 'Command::Rotated', 'Command::Rotate', 'B']) journal.write(lwes.encode(name));
  await journal.rotate();
  await journal.close();
  expect(await countRecordsPerFile(directory)).toEqual([3, 1]);

  let finished = '';
  const timed = await lwes.createJournal(path, { rotateSeconds: 1, onRotate: (name) => (finished = name) });
  timed.write(lwes.encode('C'));
  await waitUntil(() => expect(finished).not.toBe(''));
  expect((await readAll(finished)).bytes).toEqual(lwes.encode('C'));
  await timed.close();
});

test('a file that exists is rejected, or renamed if a rotation option is set', async () => {
  const directory = createTemporaryDirectory();
  const path = join(directory, 'events.log');
  const old = entry(lwes.encode('Old'));
  writeFileSync(path, old);
  await expect(lwes.createJournal(path)).rejects.toMatchObject({ code: 'ERR_JOURNAL', cause: { code: 'EEXIST' } });
  const journal = await lwes.createJournal(path, { rotateBytes: 1000 });
  expect(listFiles(directory).map((file) => readFileSync(file))).toEqual([old, Buffer.alloc(0)]);
  await journal.close();
});

test('after the active file is moved, a new file at its path is not rotated', async () => {
  const directory = createTemporaryDirectory();
  const path = join(directory, 'events.log');
  const journal = await lwes.createJournal(path, { rotateBytes: 1000 });
  renameSync(path, join(directory, 'moved'));
  writeFileSync(path, '');
  journal.write(lwes.encode('A'));
  await journal.close();
  expect([readdirSync(directory).sort(), await countRecordsPerFile(directory)]).toEqual([
    ['events.log', 'moved'],
    [0, 1],
  ]);
});

test('a write failure is reported immediately, and thrown by every later call', async () => {
  const directory = join(createTemporaryDirectory(), 'gone');
  mkdirSync(directory);
  const errors = [];
  const journal = await lwes.createJournal(join(directory, 'events.gz'), {
    rotateBytes: 1,
    onError: (error) => errors.push(error),
  });
  rmSync(directory, { recursive: true });
  for (const datagram of createDatagrams(2)) journal.write(datagram);
  await expect(journal.flush()).rejects.toMatchObject({ code: 'ERR_JOURNAL', cause: { code: 'ENOENT' } });
  expect(errors).toHaveLength(1);
  expect(() => journal.write(lwes.encode('A'))).toThrow(errors[0]);
  await expect(journal.close()).rejects.toBe(errors[0]);
});

test('a caller that ignores backpressure gets a LimitError, and loses no accepted record', async () => {
  const path = join(createTemporaryDirectory(), 'events.gz');
  const journal = await lwes.createJournal(path);
  const datagram = Buffer.alloc(60_000);
  const results = [];
  expect(() => {
    for (;;) results.push(journal.write(datagram));
  }).toThrow(expect.objectContaining({ code: 'ERR_LIMIT' }));
  await journal.close();
  expect([results[0], results.at(-1)]).toEqual([true, false]);
  expect((await readAll(path)).records).toHaveLength(results.length);
});

test.each([{ rotate: 5 }, { siteId: 70_000 }, { addressOrder: 'java' }, { gzip: 'yes' }])(
  '%j is rejected with an error that names the option',
  async (options) => {
    await expect(lwes.createJournal(join(createTemporaryDirectory(), 'a'), options)).rejects.toThrow(
      Object.keys(options)[0],
    );
  },
);

test('records that were read are written back as they were', async () => {
  const [from, to] = ['from', 'to'].map((name) => join(createTemporaryDirectory(), name));
  writeFileSync(from, entry(lwes.encode('A')));
  const journal = await lwes.createJournal(to);
  for await (const record of lwes.readJournal(from)) journal.write(record);
  await journal.close();
  expect(readFileSync(to)).toEqual(readFileSync(from));
});

test('many small blocks take little memory, and keep their order', async () => {
  const path = join(createTemporaryDirectory(), 'events.gz');
  const journal = await lwes.createJournal(path);
  const datagrams = createDatagrams(2000);
  const before = process.memoryUsage().arrayBuffers;
  const flushes = datagrams.map((datagram) => journal.write(datagram) && journal.flush());
  await flushes[0];
  expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(50 * 2 ** 20);
  await journal.close();
  expect((await readAll(path)).bytes.equals(Buffer.concat(datagrams))).toBe(true);
});
