import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { createDatagrams, createJournalBytes, entry, readAll } from '../journal/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { startCli } from './command.js';
import { openSocket, startListener, writeTemporaryFile } from './traffic.js';

const startRecord = (path: string, ...flags: string[]) =>
  startListener(['record', path, '--from', '127.0.0.1:0', ...flags]);
const readDatagrams = async (path: string) => (await readAll(path)).records.map(({ bytes }) => bytes);

describe('record', () => {
  test('writes every datagram received before SIGTERM, including malformed ones, with its sender', async () => {
    const path = join(createTemporaryDirectory(), 'events.gz');
    const { port, child, exited } = await startRecord(path, '--site-id', '3', '--address-order', 'network');
    const socket = await openSocket();
    const sent = [Buffer.from('malformed'), ...createDatagrams(50)];
    await socket.send(port, sent);
    child.kill('SIGTERM');
    const { status, stdout } = await exited;
    expect([status, JSON.parse(stdout)]).toEqual([0, { recorded: 51, dropped: 0 }]);
    const { records } = await readAll(path, { addressOrder: 'network' });
    expect(records).toMatchObject(sent.map((bytes) => ({ bytes, ip: '127.0.0.1', port: socket.port, siteId: 3 })));
  });

  test('selects, counts and rotates', async () => {
    const directory = createTemporaryDirectory();
    const { port, exited } = await startRecord(
      join(directory, 'events.log'),
      ...'-e Odd -n 20 --rotate-size 1k'.split(' '),
    );
    const sent = createDatagrams(60);
    await (await openSocket()).send(port, sent);
    expect((await exited).status).toBe(0);
    const files = await Promise.all(
      readdirSync(directory)
        .sort()
        .map((name) => readDatagrams(join(directory, name))),
    );
    expect([files.length, files.flat()]).toEqual([2, sent.filter((_, n) => n % 2 === 1 && n < 40)]);
  });

  test('SIGHUP rotates the journal; SIGKILL leaves a readable one, which the next recorder does not overwrite', async () => {
    const path = join(createTemporaryDirectory(), 'events.gz');
    const { port, child, output, exited } = await startRecord(path);
    const socket = await openSocket();
    const [first, second] = createDatagrams(2);
    const sendAndWait = async (datagram: Buffer) => {
      await socket.send(port, [datagram]);
      await waitUntil(async () => expect(await readDatagrams(path)).toEqual([datagram]));
    };
    await sendAndWait(first);
    child.kill('SIGHUP');
    await waitUntil(() => expect(output.stderr).toMatch(/Rotated to \S+\n/));
    expect(await readDatagrams(/Rotated to (\S+)/.exec(output.stderr)[1])).toEqual([first]);
    await sendAndWait(second);
    child.kill('SIGKILL');
    await exited;

    const contentAfterKill = readFileSync(path);
    const { status, stderr } = await startCli(['record', path, '--from', '127.0.0.1:0']).exited;
    expect([status, stderr]).toEqual([1, expect.stringContaining('never overwritten')]);
    expect([readFileSync(path), (await readAll(path)).error]).toEqual([contentAfterKill, undefined]);
  });

  test('a port in use leaves no file', async () => {
    const path = join(createTemporaryDirectory(), 'events.gz');
    const { status } = await startCli(['record', path, '--from', (await openSocket()).address]).exited;
    expect([status, existsSync(path)]).toEqual([1, false]);
  });
});

describe('replay', () => {
  const HOUR_MS = 3_600_000;
  const writeJournalWithTimes = (times: number[]) =>
    writeTemporaryFile('a', Buffer.concat(times.map((time) => entry(lwes.encode('A'), time))));

  async function runReplay(...args: string[]) {
    const socket = await openSocket();
    const { status, stdout, stderr } = await startCli(['replay', ...args, '--to', socket.address]).exited;
    const summary = JSON.parse(stdout);
    await socket.waitForDatagrams(summary.sent);
    return { status, stderr, ...summary, datagrams: socket.datagrams };
  }

  test('sends the stored datagrams unchanged, up to the end of a truncated journal', async () => {
    const stored = [Buffer.from('malformed'), ...createDatagrams(50)];
    const { status, stderr, datagrams } = await runReplay(
      writeTemporaryFile('a.gz', gzipSync(createJournalBytes(stored).subarray(0, -1))),
    );
    expect([status, datagrams]).toEqual([1, stored.slice(0, -1)]);
    expect(stderr).toContain('truncated, after 50 complete records');
  });

  test('preserves the recorded intervals, also after a backward time step, and --speed scales them', async () => {
    expect((await runReplay(writeJournalWithTimes([HOUR_MS, HOUR_MS + 200, 0, 200]))).seconds).toBeGreaterThanOrEqual(
      0.4,
    );
    const scaled = await runReplay(writeJournalWithTimes([0, HOUR_MS]), '--speed', '18000');
    expect([scaled.sent, scaled.seconds >= 0.2]).toEqual([2, true]);
  });

  test('--rate and --speed max ignore the stored times', async () => {
    const file = writeJournalWithTimes([0, HOUR_MS, 2 * HOUR_MS]);
    const paced = await runReplay(file, '--rate', '10');
    expect([paced.sent, paced.seconds >= 0.2]).toEqual([3, true]);
    expect((await runReplay(file, '--speed', 'max')).sent).toBe(3);
  });

  test('applies the selection flags', async () => {
    const stored = createDatagrams(30);
    const { datagrams } = await runReplay(
      writeTemporaryFile('a', createJournalBytes(stored)),
      '--filter',
      'n=2.',
      '--count',
      '2',
    );
    expect(datagrams).toEqual(stored.slice(20, 22));
  });

  test('shows progress, and exits on SIGINT during a long interval', async () => {
    const { address } = await openSocket();
    const { child, output, exited } = startCli([
      'replay',
      writeJournalWithTimes([0, 1000 * HOUR_MS]),
      '--progress',
      '--to',
      address,
    ]);
    await waitUntil(() => expect(output.stderr).toContain('100%, sent 1 event'));
    child.kill('SIGINT');
    const { status, stdout } = await exited;
    expect([status, JSON.parse(stdout).sent]).toEqual([130, 1]);
  });
});
