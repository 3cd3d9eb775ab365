import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { range } from '../support/range.js';

const NO_WAIT = { maxBytesPerCursor: 1 << 20, waitMs: 0 };
const PARTITIONS = range(3);

const createConfig = (changes = {}) => ({
  id: randomUUID(),
  partitionCount: PARTITIONS.length,
  maxBytes: 64 << 20,
  metadata: '{"key":"é"}',
  ...changes,
});
const createRecord = (partition, text, messageCount = 1) => ({ partition, messageCount, bytes: Buffer.from(text) });
const createCursors = (position) => PARTITIONS.map((partition) => ({ partition, position }));
const getTexts = (records) => records.map(({ bytes }) => String(bytes));

/** Reads until nothing is left, and returns the records in position order. */
async function readAll(log, position = 0, options = NO_WAIT) {
  const cursors = createCursors(position);
  const all: any[] = [];
  for (let records = await log.read(cursors, options); records.length > 0; records = await log.read(cursors, options)) {
    for (const record of records) {
      expect(record.position).toBeGreaterThanOrEqual(cursors[record.partition].position);
      cursors[record.partition].position = record.position + 1;
      all.push(record);
    }
  }
  return all.sort((left, right) => left.position - right.position);
}

/**
 * Defines the tests that every `StreamStorage` passes. `createSite()` returns a function that connects to one new, empty
 * directory or broker namespace; a backend that allows one connection returns the same storage each time.
 */
export function testStreamStorage(createSite: () => () => any) {
  async function setUp(changes = {}) {
    const connect = createSite();
    const storages = [await connect(), await connect()];
    const logs: any[] = [];
    onTestFinished(async () => {
      for (const closable of [...logs, ...new Set(storages)]) await closable.close();
    });
    const open = async (storage, name, config?) => {
      const log = await storage.open(name, config);
      if (log) logs.push(log);
      return log;
    };
    const config = createConfig(changes);
    const [storage, otherStorage] = storages;
    const log = await open(storage, 'events', config);
    return { storage, otherStorage, open, config, log, otherLog: await open(otherStorage, 'events') };
  }

  test('a stream keeps its first config until it is reconfigured', async () => {
    const { otherStorage, open, config, log, otherLog } = await setUp();
    expect(otherLog.config).toMatchObject(config);
    expect((await open(otherStorage, 'events', createConfig({ partitionCount: 9 }))).config).toMatchObject(config);
    const changes = { maxBytes: 32 << 20, metadata: 'changed' };
    await log.reconfigure(changes);
    expect(log.config).toMatchObject({ ...config, ...changes });
    expect((await open(otherStorage, 'events')).config).toMatchObject({ ...config, ...changes });
  });

  test('concurrent creators agree on one stream', async () => {
    const { storage, otherStorage, open } = await setUp();
    const logs = await Promise.all([storage, otherStorage].map((each) => open(each, 'raced', createConfig())));
    expect(logs[0].config.id).toBe(logs[1].config.id);
  });

  test('similar names are separate streams and documents', async () => {
    const { storage, open, log } = await setUp();
    const names = ['a', 'A', 'a.b', 'a_b', 'a-b', 'a..', 'x'.repeat(128)];
    for (const name of names) {
      await (await open(storage, name, createConfig())).append('writer', 1, [createRecord(0, name)]);
      await log.writeDocument(name, name, 0);
    }
    expect(await open(storage, 'missing')).toBeUndefined();
    expect((await storage.list()).sort()).toEqual([...names, 'events'].sort());
    expect((await log.listDocuments()).sort()).toEqual(names.toSorted());
    for (const name of names) {
      expect(getTexts(await readAll(await open(storage, name)))).toEqual([name]);
      expect((await log.readDocument(name)).text).toBe(name);
    }
  });

  test('records come back whole and in append order, also in small reads', async () => {
    const { log, otherLog } = await setUp();
    const records = range(30).map((index) => createRecord(index % 3, Buffer.of(index, 0, 255, 13, 10), index + 1));
    records.push(createRecord(1, Buffer.alloc(Math.min(log.maxRecordBytes, 9 << 20), 7)));
    for (const [index, record] of records.entries()) await log.append('writer', index + 1, [record]);
    const stored = await readAll(otherLog, 0, { maxBytesPerCursor: 1, waitMs: 0 });
    const summarize = ({ partition, messageCount, bytes }) => [partition, messageCount, bytes.toString('latin1')];
    expect(stored.map(summarize)).toEqual(records.map(summarize));
    expect(Math.abs(stored[0].appendTime - Date.now())).toBeLessThan(60_000);
    expect(await readAll(otherLog, stored[20].position)).toHaveLength(11);
  });

  test('a read returns about maxBytesPerCursor', async () => {
    const { log } = await setUp();
    for (const index of range(40)) await log.append('writer', index + 1, [createRecord(0, 'x'.repeat(100_000))]);
    const { length } = await log.read(createCursors(0), { maxBytesPerCursor: 250_000, waitMs: 0 });
    expect(length).toBeGreaterThan(0);
    expect(length).toBeLessThanOrEqual(5);
  });

  test('a repeated append is stored once, and writers are independent', async () => {
    const { log, otherLog } = await setUp();
    const records = [createRecord(0, 'a'), createRecord(2, 'b')];
    await log.append('first', 1, records);
    await otherLog.append('second', 1, [createRecord(0, 'c')]);
    await log.append('first', 1, records);
    await log.append('first', 2, [createRecord(0, 'a')]);
    expect(getTexts(await readAll(log)).sort()).toEqual(['a', 'a', 'b', 'c']);
  });

  test('a waiting read ends on an append, on its signal and on its timeout, and blocks nothing', async () => {
    const { log, otherLog } = await setUp();
    const options = { ...NO_WAIT, waitMs: 25_000 };
    const controller = new AbortController();
    const abortedRead = log.read([{ partition: 0, position: 0 }], { ...options, signal: controller.signal });
    const read = log.read([{ partition: 1, position: 0 }], options);
    expect(await log.read(createCursors(0), { ...options, waitMs: 30 })).toEqual([]);
    await log.append('writer', 1, [createRecord(2, 'other partition')]);
    await otherLog.append('other', 1, [createRecord(1, 'a')]);
    expect(getTexts(await read)).toEqual(['a']);
    controller.abort();
    expect(await abortedRead).toEqual([]);
  });

  test('a read that has reached the end hides no earlier or later record from the next', async () => {
    const { log } = await setUp();
    const readTexts = async (position, waitMs) => {
      return getTexts(await log.read(createCursors(position), { ...NO_WAIT, waitMs }));
    };
    for (const index of range(4)) {
      const end = await log.findPosition(Infinity);
      expect(await readTexts(end, 20)).toEqual([]);
      await log.append('writer', index + 1, [createRecord(1, `${index}`)]);
      expect(await readTexts(end, 10_000)).toEqual([`${index}`]);
      expect(await readTexts(0, 10_000)).toEqual(range(index + 1).map(String));
    }
  });

  test('measure, findPosition and trim agree', async () => {
    const { log, otherLog } = await setUp();
    const emptyEnd = await log.findPosition(Infinity);
    await log.append('writer', 1, [createRecord(0, 'a', 2), createRecord(1, 'b', 3)]);
    await sleep(5);
    await log.append('writer', 2, [createRecord(0, 'c', 5)]);
    const last = (await readAll(log, emptyEnd))[2];
    const countMessages = async (position) =>
      (await otherLog.measure(createCursors(position))).map((size) => size.messageCount);
    expect(await countMessages(0)).toEqual([7, 3, 0]);
    expect(await countMessages(await log.findPosition(0))).toEqual([7, 3, 0]);
    expect(await countMessages(await log.findPosition(last.appendTime))).toEqual([5, 0, 0]);
    const end = await log.findPosition(Infinity);
    expect(await countMessages(end)).toEqual([0, 0, 0]);
    expect(await countMessages(await log.findPosition(Date.now() + 3_600_000))).toEqual([0, 0, 0]);

    await log.trim([{ partition: 0, position: last.position }]);
    expect(getTexts(await readAll(otherLog))).toEqual(['b', 'c']);
    expect(await otherLog.measure(createCursors(0))).toMatchObject([
      { messageCount: 5, first: { position: last.position, appendTime: last.appendTime } },
      { messageCount: 3 },
      { messageCount: 0, byteCount: 0, first: undefined },
    ]);
    await log.trim(createCursors(end));
    await log.append('writer', 3, [createRecord(2, 'd')]);
    expect(getTexts(await readAll(otherLog, end))).toEqual(['d']);
    expect(await countMessages(0)).toEqual([0, 0, 1]);
  });

  test('a full stream rejects appends, keeps its records, and accepts the retry after a trim', async () => {
    const { log } = await setUp({ maxBytes: 1_050_000 });
    const record = createRecord(0, 'x'.repeat(100_000));
    for (const index of range(10)) await log.append('writer', index + 1, [record]);
    const records = [createRecord(1, 'small'), record];
    await expect(log.append('writer', 11, records)).rejects.toMatchObject({
      code: 'ERR_STREAM_FULL',
      stream: 'events',
    });
    expect(await log.writeDocument('group', 'x'.repeat(60_000), 0)).toBeGreaterThan(0);
    const stored = (await readAll(log)).filter(({ partition }) => partition === 0);
    expect(stored).toHaveLength(10);
    await log.trim([{ partition: 0, position: stored[5].position }]);
    await log.append('writer', 11, records);
    const sizes = await log.measure(createCursors(0));
    expect(sizes.map((size) => size.messageCount)).toEqual([6, 1, 0]);
    expect(Math.floor(sizes[0].byteCount / 100_000)).toBe(6);
  });

  test('documents are written by compare-and-set', async () => {
    const { log, otherLog } = await setUp();
    expect(await log.readDocument('group')).toBeUndefined();
    const results = await Promise.all(
      [log, otherLog].map((each, index) => each.writeDocument('group', `é${index}`, 0)),
    );
    const winner = results.findIndex((revision) => revision !== undefined);
    expect(results[1 - winner]).toBeUndefined();
    expect(await otherLog.readDocument('group')).toEqual({ text: `é${winner}`, revision: results[winner] });
    const revision = await log.writeDocument('group', 'second', results[winner]);
    expect(await otherLog.writeDocument('group', 'stale', results[winner])).toBeUndefined();
    expect([await log.deleteDocument('group'), await log.deleteDocument('group')]).toEqual([true, false]);
    expect(await otherLog.listDocuments()).toEqual([]);
    expect(await otherLog.writeDocument('group', 'stale', revision)).toBeUndefined();
    expect([undefined, revision, results[winner]]).not.toContain(await log.writeDocument('group', 'third', 0));
  });

  test('a deleted stream fails its open handles, and a new stream of that name is empty', async () => {
    const { otherStorage, open, log } = await setUp();
    await log.append('writer', 1, [createRecord(0, 'a')]);
    const revision = await log.writeDocument('group', 'text', 0);
    expect([await otherStorage.delete('events'), await otherStorage.delete('events')]).toEqual([true, false]);
    const expectDeleted = async () => {
      for (const operate of [
        () => log.append('writer', 2, [createRecord(0, 'b')]),
        () => log.read(createCursors(0), NO_WAIT),
        () => log.writeDocument('group', 'text', revision),
        () => log.readDocument('group'),
        () => log.trim(createCursors(1000)),
      ]) {
        await expect(operate()).rejects.toMatchObject({ code: 'ERR_STREAM_DELETED' });
      }
    };
    await expectDeleted();
    expect(await otherStorage.list()).toEqual([]);
    const newLog = await open(otherStorage, 'events', createConfig());
    await expectDeleted();
    expect([await readAll(newLog), await newLog.listDocuments()]).toEqual([[], []]);
  });
}
