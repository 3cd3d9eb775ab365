import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { entry } from '../journal/support.js';
import { mutateText } from '../support/mutated.js';
import { startCli } from './command.js';
import { openSocket, runOnTerminal, writeTemporaryFile } from './traffic.js';

async function runEmit(args: string[], input: string | Buffer = '') {
  const socket = await openSocket();
  const run = startCli(['emit', ...args, '--to', socket.address]);
  run.child.stdin.end(input);
  const { status, stdout, stderr } = await run.exited;
  const summary = stdout ? JSON.parse(stdout) : { sent: 0 };
  await socket.waitForDatagrams(summary.sent);
  return { status, stderr, summary, datagrams: socket.datagrams };
}

test('an attribute argument has an inferred or an explicit type', async () => {
  const attributeArguments =
    'n=5 x=1.0 on=true url=/a?b=c zip=01234 s:string=7 q="7" p:uint16=80 big=18446744073709551615 a::b=[1,2] none=';
  const { status, datagrams } = await runEmit(['Ad::Click', ...attributeArguments.split(' ')]);
  const [x, p] = [
    { type: 'double', value: 1 },
    { type: 'uint16', value: 80 },
  ] as const;
  const attrs = {
    n: 5,
    x,
    on: true,
    url: '/a?b=c',
    zip: '01234',
    s: '7',
    q: '7',
    p,
    big: 2n ** 64n - 1n,
    'a::b': [1, 2],
    none: '',
  };
  expect([status, datagrams]).toEqual([0, [lwes.encode('Ad::Click', attrs)]]);
});

test('an identifier that a double cannot represent stays a string', async () => {
  const attrs = { hash: '12e4567', id: '123456789012345678901234' };
  const { datagrams } = await runEmit(['E', `hash=${attrs.hash}`, `id=${attrs.id}`]);
  expect(datagrams).toEqual([lwes.encode('E', attrs)]);
});

test('each mutated line is sent or rejected, and does not affect the next line', async () => {
  const sample = '{"name":"A","attrs":{"n":12345678901234567890,"l":[1.5,null],"p":{"type":"uint16","value":80}}}';
  const mutants = await fc.sample(mutateText([sample], [...'{}[]",:\\-', 'null', '1e999', '"__proto__"', '"enc"']), {
    numRuns: 150,
  });
  const nested = `${'['.repeat(1e5)}12345678901234567890${']'.repeat(1e5)}`;
  const lines = [...mutants.map((line) => line.replaceAll('\n', '')), nested, '{"name":"Last"}'];
  const { summary, datagrams } = await runEmit([], lines.join('\n'));
  expect([summary.sent + summary.refused, datagrams.at(-1)]).toEqual([lines.length, lwes.encode('Last')]);
});

test('a schema supplies the types and defaults of arguments', async () => {
  const text = 'Order { string zip; uint16 qty; ip_addr from; boolean gift = false; }';
  const { datagrams } = await runEmit([
    'Order',
    'zip=12345',
    'qty=2',
    'from=1.2.3.4',
    '--schema',
    writeTemporaryFile('a.esf', text),
  ]);
  expect(datagrams).toEqual([lwes.parseSchema(text).encode('Order', { zip: '12345', qty: 2, from: '1.2.3.4' })]);
});

test('JSON Lines may have a BOM, CRLF and blank lines, and an invalid line is skipped', async () => {
  const lines = [
    '\ufeff{"name":"Café","attrs":{"big":9007199254740993,"text":"a:12345678901234567890"}}',
    '',
    '{"name":"A",',
    '{"name":"A","url":"/"}',
    '{"name":"A","attrs":{"o":{}}}',
    'x'.repeat(5e6),
  ];
  const latin1 = Buffer.from('{"name":"é"}\n{"name":"Last"}', 'latin1');
  const { status, stderr, summary, datagrams } = await runEmit(
    [],
    Buffer.concat([Buffer.from(`${lines.join('\r\n')}\r\n`), latin1]),
  );
  expect(datagrams).toEqual([
    lwes.encode('Café', { big: 9007199254740993n, text: 'a:12345678901234567890' }),
    lwes.encode('Last'),
  ]);
  expect([status, summary]).toMatchObject([1, { sent: 2, refused: 5 }]);
  expect(stderr).toMatch(/line 3: .*JSON.*line 4: 'url'.*line 5: .*'o'.*line 6: .*4194304.*line 7: .*UTF-8/s);
});

test('with a schema, the output of tail is sent as the same bytes', async () => {
  const text = 'E { uint64 big; float x; ip_addr ip; byte raw[]; nullable double list[]; }';
  const attrs = { big: 2n ** 64n - 1n, x: 0.1, ip: '1.2.3.4', raw: [255], list: [null, Number.NaN, 2] };
  const datagram = lwes.parseSchema(text).encode('E', attrs);
  const { stdout } = await startCli(['tail', writeTemporaryFile('a', entry(datagram))]).exited;
  const { datagrams } = await runEmit([
    '--file',
    writeTemporaryFile('a.jsonl', stdout),
    '--schema',
    writeTemporaryFile('a.esf', text),
  ]);
  expect(datagrams).toEqual([datagram]);
});

test('--rate is never exceeded', async () => {
  const { summary, datagrams } = await runEmit(['Ping', '--rate', '200', '--count', '61']);
  expect(datagrams).toHaveLength(61);
  expect(summary.seconds).toBeGreaterThanOrEqual(0.3);
});

test('SIGINT interrupts an unpaced emit with exit code 130', async () => {
  const socket = await openSocket();
  const { child, exited } = startCli(['emit', 'Ping', '--count', '5000000', '--to', socket.address]);
  await socket.waitForDatagrams(1);
  child.kill('SIGINT');
  const { status, stdout, stderr } = await exited;
  expect([status, stderr]).toEqual([130, '']);
  expect(JSON.parse(stdout).sent).toBeLessThan(5_000_000);
});

test('the summary is text on a terminal', async () => {
  const { address } = await openSocket();
  expect(await runOnTerminal(['emit', 'Ping', '--to', address])).toContain(`Sent 1 event to ${address} in `);
});

test.each([
  ['A n', 2, 'key=value'],
  ['A n:unit16=1', 2, "'unit16' is not a type"],
  ['A n:byte=256', 2, 'from 0 to 255'],
  ['--file absent', 1, 'absent cannot be read'],
])('emit %s exits with %i and sends nothing', async (args, code, message) => {
  const { status, stderr, summary } = await runEmit(args.split(' '));
  expect([status, summary.sent, stderr]).toEqual([code, 0, expect.stringContaining(message)]);
});
