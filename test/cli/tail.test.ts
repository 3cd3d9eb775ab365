import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { formatBatch, startMockServer } from '../client/support.js';
import { setUp } from '../gateway/harness.js';
import { createDatagrams, createJournalBytes, entry } from '../journal/support.js';
import { waitUntil } from '../support/wait-until.js';
import { parseJsonLines, startCli } from './command.js';
import { openSocket, runOnTerminal, startListener, writeTemporaryFile } from './traffic.js';

const RECEIPT = { ReceiptTime: 1_240_444_557_864, SenderIP: '10.1.2.3', SenderPort: 54_485 };
const getNumbers = (stdout: string) => parseJsonLines(stdout).map(({ attrs }) => attrs.n);
const runTail = (...args: string[]) => startCli(['tail', ...args]).exited;

test.each(['tail', 'emit', 'record', 'replay'])('%s --help shows examples', async (command) => {
  const { status, stdout } = await startCli([command, '--help']).exited;
  expect([status, stdout]).toEqual([0, expect.stringContaining(`Examples:\n  hotrail ${command}`)]);
});

describe('tail of journals', () => {
  test('prints JSON Lines with the receipt, from gzip, plain and standard input in order', async () => {
    const specialValues = { text: 'é\n}},{"name":', big: 2n ** 63n - 1n };
    const plain = writeTemporaryFile(
      'a.log',
      createJournalBytes([lwes.encode('A', specialValues), Buffer.from('malformed')]),
    );
    const run = startCli([
      'tail',
      plain,
      writeTemporaryFile('b', gzipSync(createJournalBytes(createDatagrams(9000)))),
      '-',
    ]);
    run.child.stdin.end(gzipSync(createJournalBytes([lwes.encode('Last', { n: 9000 })])));
    const { status, stdout, stderr } = await run.exited;
    expect(parseJsonLines(stdout)[0]).toEqual({
      name: 'A',
      attrs: { ...specialValues, big: '9223372036854775807', ...RECEIPT },
    });
    expect(getNumbers(stdout).slice(1)).toEqual([...Array(9001).keys()]);
    expect([status, stderr]).toEqual([0, 'Skipped 1 malformed datagram\n']);
  });

  test.each([
    ['--event Odd --count 2', [1, 3]],
    ['--name Ev.* --filter n=\\d --filter n=(?!4).*', [0, 2, 6, 8]],
    ['--filter n=.*1.{20}|1.', [10, 11]],
  ])('selects with %s', async (flags, expected) => {
    const { stdout } = await runTail(
      writeTemporaryFile('a', createJournalBytes(createDatagrams(12))),
      ...flags.split(' '),
    );
    expect(getNumbers(stdout)).toEqual(expected);
  });

  test('prints the selected attributes, and applies --address-order', async () => {
    const flags = '-e Even=SenderIP -e Odd -a n,absent --address-order network'.split(' ');
    const { stdout } = await runTail(writeTemporaryFile('a', createJournalBytes(createDatagrams(2))), ...flags);
    expect(stdout).toBe('{"name":"Even","attrs":{"SenderIP":"3.2.1.10"}}\n{"name":"Odd","attrs":{"n":1}}\n');
  });

  test('a repeated --event gets the union of its attribute lists', async () => {
    const flags = '-e Even=n -e Even=SenderPort -e Odd -e Odd=n'.split(' ');
    const { stdout } = await runTail(writeTemporaryFile('a', createJournalBytes(createDatagrams(2))), ...flags);
    expect(stdout).toMatch(/^{"name":"Even","attrs":{"n":0,"SenderPort":54485}}\n.*"text"/);
  });

  test('a truncated or missing file is reported, and the other files are read', async () => {
    const whole = createJournalBytes(createDatagrams(3));
    const { status, stdout, stderr } = await runTail(
      writeTemporaryFile('cut', whole.subarray(0, -1)),
      'absent',
      writeTemporaryFile('whole', whole),
    );
    expect([status, getNumbers(stdout)]).toEqual([1, [0, 1, 0, 1, 2]]);
    expect(stderr).toMatch(
      /^error: \S+cut is truncated, after 2 complete records.*\nerror: absent cannot be read.*\n$/,
    );
  });

  test('--schema reports each kind of violation once', async () => {
    const schema = writeTemporaryFile('a.esf', 'Even { int32 n; string text; }\nOdd { int16 n; string text; }');
    const { status, stdout, stderr } = await runTail(
      writeTemporaryFile('a', createJournalBytes(createDatagrams(6))),
      '--schema',
      schema,
    );
    expect([status, getNumbers(stdout).length]).toEqual([1, 6]);
    expect(stderr).toMatch(/^error: .*int16, not int32.*a\.esf:2:13\)\nerror: 3 events violated the schema\n$/);
  });

  test('output on a terminal is text with control characters escaped', async () => {
    const attrs = { url: '/a', ip: '1.2.3.4', text: '\x1b[2J\x9b\u202e b', digits: '7', n: 7, list: [1, 2] };
    const file = writeTemporaryFile('a', entry(lwes.encode('Ad\x07', attrs)));
    expect(await runOnTerminal(['tail', file])).toBe(
      '2009-04-22T23:55:57.864Z 10.1.2.3:54485 Ad\\u0007 url=/a ip=1.2.3.4 text="\\u001b[2J\\u009b\\u202e b" digits="7" n=7 list=[1,2]\n',
    );
    const json = await runOnTerminal(['tail', file, '--format', 'json']);
    expect(json).toMatch(/^[ -~]+\n$/);
    expect(JSON.parse(json).attrs).toMatchObject(attrs);
  });

  test.each(['a closed pipe', 'Ctrl-C with a stalled reader'])('%s exits with 0', async (cause) => {
    const { child, output } = startCli(['tail', writeTemporaryFile('a', createJournalBytes(createDatagrams(30_000)))]);
    await once(child.stdout, 'data');
    if (cause === 'a closed pipe') child.stdout.destroy();
    else child.stdout.pause() && child.kill('SIGINT');
    expect([...(await once(child, 'exit')), output.stderr]).toEqual([0, null, '']);
  });
});

describe('tail of a channel', () => {
  test('prints the events received before SIGINT', async () => {
    const { port, child, exited } = await startListener(['tail', '127.0.0.1:0', '--filter', 'n=[0-4]']);
    const socket = await openSocket();
    await socket.send(port, [Buffer.from('malformed'), ...createDatagrams(20)]);
    child.kill('SIGINT');
    const { status, stdout, stderr } = await exited;
    expect([status, getNumbers(stdout)]).toEqual([0, [0, 1, 2, 3, 4]]);
    expect(parseJsonLines(stdout)[0].attrs.SenderPort).toBe(socket.port);
    expect(stderr).toContain('Skipped 1 malformed datagram');
  });

  test('counts every event that it drops for a stalled reader', async () => {
    const { port, child, output, exited } = await startListener(['tail', '127.0.0.1:0']);
    const socket = await openSocket();
    // Each takes 360 kB as JSON.
    const datagram = lwes.encode('Big', { n: 1, text: '\x01'.repeat(60_000) });
    child.stdout.pause();
    let sent = 0;
    await waitUntil(async () => {
      await socket.send(port, [datagram, datagram]);
      sent += 2;
      expect(output.stderr).toContain('Dropping events');
    });
    child.stdout.resume();
    child.kill('SIGTERM');
    const { status, stdout, stderr } = await exited;
    const dropped = [...stderr.matchAll(/Dropped (\d+)/g)].reduce((sum, [, count]) => sum + Number(count), 0);
    expect([status, stdout.split('\n').length - 1 + dropped]).toEqual([1, sent]);
  });

  test('a port in use exits with 1', async () => {
    const { status, stderr } = await runTail((await openSocket()).address);
    expect([status, stderr]).toEqual([1, expect.stringMatching(/^error: .*listen on 127\.0\.0\.1/)]);
  });
});

describe('tail of a gateway', () => {
  async function startConnectedTail(path: string, flags: string[]) {
    const harness = await setUp({ token: 'sesame' });
    const args = ['tail', harness.gateway.url + path, '--channel', `127.0.0.1:${harness.channel.port}`, ...flags];
    const run = startCli(args, { env: { ...process.env, HOTRAIL_TOKEN: 'sesame' } });
    await waitUntil(() => expect(harness.logged.map(({ message }) => message)).toContain('Client subscribed'));
    return { ...harness, ...run };
  }

  test('sends the selection to the gateway, and preserves 64-bit integers', async () => {
    const { emit, exited } = await startConnectedTail(
      '/websocket/lwes',
      '--name A -f n=[12] -a n,big,text -n 2'.split(' '),
    );
    for (const n of [0, 1, 2])
      for (const name of ['A', 'B']) await emit(name, { n, big: 2n ** 63n, text: ',{"name":' });
    const { status, stdout } = await exited;
    const line = (n: number) => `{"name":"A","attrs":{"n":${n},"big":9223372036854775808,"text":",{\\"name\\":"}}\n`;
    expect([status, stdout]).toEqual([0, line(1) + line(2)]);
  });

  test('exits with 1 when the gateway closes, after its last events', async () => {
    const { emit, gateway, exited } = await startConnectedTail('', ['--format', 'text', '-a', 'n']);
    await emit('A', { n: 1 });
    await waitUntil(() => expect(gateway.stats().waiting + gateway.stats().sent).toBe(1));
    await gateway.close();
    const { status, stdout, stderr } = await exited;
    expect([status, stdout, stderr]).toEqual([1, 'A n=1\n', expect.stringContaining('closed the connection (1001')]);
  });

  test('stops reading while standard output is unread, and then prints every event', async () => {
    const event = `{"name":"A","attrs":{"text":"${'x'.repeat(1 << 20)}"}}`;
    const connected = Promise.withResolvers<any>();
    const url = await startMockServer(connected.resolve);
    const { child, exited } = startCli(['tail', url, '-n', '24'], { env: { ...process.env, HOTRAIL_ENGINE: 'pure' } });
    child.stdout.pause();
    const ws = await connected.promise;
    for (let count = 0; count < 24; count++) ws.send(formatBatch(event));
    // A client that kept reading would have emptied the server's buffer in this time.
    await setTimeout(500);
    expect(ws.bufferedAmount).toBeGreaterThan(0);
    child.stdout.resume();
    const { status, stdout } = await exited;
    expect([status, stdout.length]).toEqual([0, 24 * (event.length + 1)]);
  });

  test('reports a rejection without the token', async () => {
    const { gateway, channel } = await setUp({ token: 'sesame' });
    const rejected = await runTail(`${gateway.url}/?token=wrong-secret`);
    expect([rejected.status, rejected.stderr]).toEqual([1, expect.stringMatching(/\(401\).*--token/)]);
    expect(rejected.stderr).not.toContain('wrong-secret');
    const bad = await runTail(
      gateway.url,
      '--token',
      'sesame',
      '--channel',
      `127.0.0.1:${channel.port}`,
      '--name',
      '(',
    );
    expect([bad.status, bad.stderr]).toEqual([1, expect.stringContaining('filters[0].name')]);
  });
});

test.each([
  ['a --filter url=(', '--filter url is not a usable pattern'],
  ['a --name (.)\\1', '--name is not a usable pattern'],
  ['localhost:9191', 'such as 127.0.0.1:9191'],
  ['127.0.0.1:0 a', 'one channel'],
  ['a --schema package.json', 'package.json:1:1'],
])('tail %s exits with 2 and prints the reason', async (args, message) => {
  const { status, stderr } = await runTail(...args.split(' '));
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});
