import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { setImmediate as nextIteration } from 'node:timers/promises';
import { constants, gunzipSync, gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { BrokenJournalError, JournalError, lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { createDatagrams, createJournalBytes, entry, readAll } from './support.js';

async function* toChunks(bytes: Buffer, size = 65_536) {
  for (let offset = 0; offset < bytes.length; offset += size) yield bytes.subarray(offset, offset + size);
}

test('a record has its header, in either address order', async () => {
  const [bytes] = createDatagrams(1);
  const header = { time: 1_240_444_557_864, port: 54_485, siteId: 7 };
  expect((await readAll(toChunks(entry(bytes)))).records).toEqual([{ ...header, bytes, ip: '10.1.2.3' }]);
  expect((await readAll(toChunks(entry(bytes)), { addressOrder: 'network' })).records[0].ip).toBe('3.2.1.10');
});

test('datagrams round-trip for any chunk size, with or without gzip', async () => {
  // 0x1f8b bytes make a plain journal begin as gzip does.
  const sizes = fc.array(fc.oneof(fc.nat(300), fc.constantFrom(0, 0x1f8b, 65_535)), { maxLength: 30 });
  await fc.assert(
    fc.property(sizes, fc.constantFrom(701, 70_000, 2e6), fc.boolean(), async (lengths, chunkSize, gzip) => {
      const datagrams = lengths.map((length, index) => Buffer.alloc(length, `${index}-`));
      const plain = createJournalBytes(datagrams);
      const { records, bytes, error } = await readAll(toChunks(gzip ? gzipSync(plain) : plain, chunkSize));
      expect([error, records.length, bytes.equals(Buffer.concat(datagrams))]).toEqual([
        undefined,
        lengths.length,
        true,
      ]);
    }),
    {
      numRuns: 40,
      examples: [
        [[0x1f8b], 1, false],
        [[5], 1, true],
        [[], 1, false],
        [[], 1, true],
      ],
    },
  );
});

test.each(['plain', 'gzip'])(
  'a %s journal truncated at any offset yields every complete record and reports its end',
  async (form) => {
    const datagrams = createDatagrams(3).map((datagram) => Buffer.concat([datagram], 50));
    const complete = form === 'gzip' ? gzipSync(createJournalBytes(datagrams)) : createJournalBytes(datagrams);
    for (let length = 3; length < complete.length; length++) {
      const cut = complete.subarray(0, length);
      const left = form === 'gzip' ? gunzipSync(cut, { finishFlush: constants.Z_SYNC_FLUSH }) : cut;
      const count = Math.floor(left.length / 72);
      const { records, error } = await readAll(toChunks(cut));
      expect(records.map(({ bytes }) => bytes)).toEqual(datagrams.slice(0, count));
      if (form === 'plain' && length % 72 === 0) expect(error).toBeUndefined();
      else expect(error).toMatchObject({ code: 'ERR_JOURNAL_BROKEN', records: count, offset: 72 * count });
    }
  },
);

test('a slow reader of a long truncated journal loses nothing that was decompressed ahead', async () => {
  const complete = gzipSync(createJournalBytes(createDatagrams(30_000)));
  let count = 0;
  const reading = async () => {
    for await (const _ of lwes.readJournal(toChunks(complete.subarray(0, -4))))
      if (++count % 50 === 0) await nextIteration();
  };
  await expect(reading()).rejects.toThrow(BrokenJournalError);
  expect(count).toBe(30_000);
});

test('corruption is distinguished from a file that is not a journal', async () => {
  const good = createJournalBytes(createDatagrams(2));
  const invalidBytes = Buffer.from('This is not a journal, nor any part of one');
  const corrupt = await readAll(toChunks(Buffer.concat([good, invalidBytes])));
  expect([corrupt.records.length, corrupt.error]).toMatchObject([2, { code: 'ERR_JOURNAL_BROKEN', records: 2 }]);
  const badChecksum = gzipSync(good);
  badChecksum[badChecksum.length - 5] ^= 1;
  expect((await readAll(toChunks(badChecksum))).error.code).toBe('ERR_JOURNAL_BROKEN');
  expect((await readAll(toChunks(invalidBytes))).error.code).toBe('ERR_JOURNAL');
  expect((await readAll('absent.gz')).error).toBeInstanceOf(JournalError);
});

test.each([false, true])('an endless source is read only as needed, and released (gzip: %s)', async (gzip) => {
  const plain = createJournalBytes(createDatagrams(5000));
  const part = gzip ? gzipSync(plain) : plain;
  let parts = 0;
  const source = new Readable({
    read() {
      parts++;
      this.push(part);
    },
  });
  let count = 0;
  for await (const _ of lwes.readJournal(source)) if (++count === 100_000) break;
  expect(parts).toBeLessThan(60);
  await waitUntil(() => expect(source.destroyed).toBe(true));
});

function writeJournalFile(...parts: Buffer[]): string {
  const path = join(createTemporaryDirectory(), 'journal');
  writeFileSync(path, Buffer.concat(parts));
  return path;
}

test.each([1, 700, 30_000])('corrupt gzip data loses none of the %i records before it', async (count) => {
  const plain = createJournalBytes(createDatagrams(count));
  // A deflate block of type 3 is invalid.
  const parts = [gzipSync(plain, { finishFlush: constants.Z_SYNC_FLUSH }), Buffer.alloc(100, 0xff)];
  const { records, error } = await readAll(writeJournalFile(...parts));
  expect(error).toMatchObject({ code: 'ERR_JOURNAL_BROKEN', records: count, offset: plain.length });
  expect(createJournalBytes(records.map(({ bytes }) => bytes)).equals(plain)).toBe(true);
  const streamed = await readAll(toChunks(Buffer.concat(parts)));
  expect(plain.length - streamed.error.offset).toBeLessThan(16 * 1024 + 100);
});

test.each([false, true])('zeros left by a crash are corruption, not records or an end (gzip: %s)', async (gzip) => {
  const plain = createJournalBytes(createDatagrams(5));
  const part = gzip ? gzipSync(plain) : plain;
  const parts = [part, Buffer.alloc(4400), part];
  for (const source of [writeJournalFile(...parts), Readable.from(parts)]) {
    const { records, error } = await readAll(source);
    expect([records.length, error]).toMatchObject([5, { code: 'ERR_JOURNAL_BROKEN', offset: plain.length }]);
  }
});

test('a mutated journal yields the records before the mutation, and gzip never hides a loss', async () => {
  const plain = createJournalBytes(createDatagrams(10));
  const change = fc.tuple(fc.nat(), fc.uint8Array({ minLength: 1, maxLength: 4 }));
  await fc.assert(
    fc.property(fc.boolean(), change, async (gzip, [position, bytes]) => {
      const part = gzip ? gzipSync(plain) : plain;
      const mutant = Buffer.from(part);
      Buffer.from(bytes).copy(mutant, position % part.length);
      const { records, error } = await readAll(writeJournalFile(part, mutant, part));
      expect(createJournalBytes(records.slice(0, 10).map((record) => record.bytes))).toEqual(plain);
      if (error) expect(error).toMatchObject({ code: 'ERR_JOURNAL_BROKEN', records: records.length });
      else if (gzip) expect(records).toHaveLength(30);
    }),
  );
});

test('breaking out of an idle gzip stream destroys it', async () => {
  const source = new PassThrough();
  source.write(gzipSync(createJournalBytes(createDatagrams(2))));
  for await (const _ of lwes.readJournal(source)) break;
  expect(source.destroyed).toBe(true);
});
