import { mkdirSync, readdirSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { startServe } from '../cli/command.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { FifoReader, formatNotice, runShell, startHarness } from './support.js';

const TWO_LINE_CLIENT = `echo "|instance.object|event|connect|sender|" > $AUTOFIFO/router
read message < $AUTOFIFO/instance_object
echo "$message"`;
const CONNECT_LINE = '|instance.object|event|connect|sender|||\n';
const clients = ['Instance.Object'];

describe.each(['dash', 'bash'])("the manual's client in %s", (shell) => {
  test('works repeatedly', async () => {
    const { dir, errors } = await startHarness({ clients });
    const output = await runShell(dir, `for run in $(seq 200); do\n${TWO_LINE_CLIENT}\ndone`, shell);
    expect([output, errors]).toEqual([CONNECT_LINE.repeat(200), []]);
  });

  test('works directly after a DISCONNECT', async () => {
    const { dir, errors } = await startHarness({ clients });
    const disconnect = `echo '|router|event|DISCONNECT|instance.object|' > $AUTOFIFO/router`;
    const output = await runShell(dir, `for run in $(seq 200); do\n${TWO_LINE_CLIENT}\n${disconnect}\ndone`, shell);
    expect([output, errors]).toEqual([CONNECT_LINE.repeat(200), []]);
  });
});

test.each([
  ['the idle timeout', { idleTimeout: 200 }, ''],
  ['DISCONNECT', {}, '|router|event|DISCONNECT|instance.object|\n'],
  ['disconnect by name', {}, '|instance.object|event|disconnect|host|\n'],
])('%s ends subscriptions and bounces unread messages, and the FIFO persists', async (_, options, text) => {
  // Time then passes only in `waitUntil`, so the shell client cannot become idle.
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  onTestFinished(() => void vi.useRealTimers());
  const { dir, router, path, write, hyperScript } = await startHarness({ clients, ...options });
  const host = hyperScript('host');
  const { ino } = statSync(path('instance_object'), { bigint: true });
  await write(`|router|event|SUBSCRIBE|instance.object||TOPIC|t|\n|instance.object|event|UNREAD|host|\n`);
  await write(text);
  await host.expect(formatNotice('host@nodea', 'instance.object'));
  expect([router.stats().subscriptions, statSync(path('instance_object'), { bigint: true }).ino]).toEqual([0, ino]);
  expect(await runShell(dir, TWO_LINE_CLIENT)).toBe(CONNECT_LINE);
});

test('the reply to DISCONNECT waits for a reader', async () => {
  const { path, write } = await startHarness({ clients: ['a1#oven'] });
  await write('|router|query|DISCONNECT|a1#oven|t1|\n');
  await new FifoReader(path('a1_oven')).expect('|a1#oven|reply|DISCONNECT|router|t1||STATUS|$ACK|||\n');
});

test('a deleted FIFO is recreated on CONNECT, and closing sends ABORT and deletes it', async () => {
  const { dir, autoRouter, path, connect } = await startHarness({ clients: ['oven', 'kiln'] });
  rmSync(path('oven'));
  const oven = await connect('oven');
  await autoRouter.close();
  await oven.expect('|oven|event|ABORT|router|{TID}|{NOW}|||\n');
  expect(readdirSync(dir)).toEqual(['.router']);
});

test('a declared client takes a FIFO that a crashed router assigned to another name', async () => {
  const dir = createTemporaryDirectory();
  mkdirSync(join(dir, '.hotrail-1'));
  symlinkSync('instance_object', join(dir, '.hotrail-1/owner-instance_object'));
  const { autoRouter, errors } = await startHarness({ dir, clients });
  expect([autoRouter.clients(), errors]).toEqual([['instance.object'], []]);
});

test('a file in place of a declared FIFO fails the start, and is kept', async () => {
  const dir = createTemporaryDirectory();
  writeFileSync(join(dir, 'oven'), 'notes');
  await expect(startHarness({ dir, clients: ['kiln', 'oven'] })).rejects.toMatchObject({ code: 'ERR_AUTOROUTER' });
  expect(readdirSync(dir).sort()).toEqual(['.router', 'oven']);
});

test.each(
  ['oven', [5], [''], ['../x'], ['a/b'], ['a@b'], ['a*'], ['router'], ['a.b', 'a_b'], ['a', 'b', 'c']].map((value) => [
    value,
  ]),
)('clients: %j is rejected', async (value) => {
  await expect(startHarness({ clients: value, maxClients: 2 })).rejects.toMatchObject({ code: 'ERR_ARGUMENT' });
});

test.each(['flag', 'config key'])('serve declares clients by %s', async (source) => {
  const dir = createTemporaryDirectory();
  const config = join(createTemporaryDirectory(), 'serve.json5');
  writeFileSync(config, "{ fifoClient: ['instance.object', 'oven'], fifoMaxTotalBytes: '64M' }");
  const flags = ['--fifo-client', 'instance.object', '--fifo-client', 'oven', '--fifo-max-total-bytes', '64M'];
  await startServe(['--port', '0', '--fifo', dir, ...(source === 'flag' ? flags : ['--config', config])]);
  await waitUntil(() => expect(readdirSync(dir)).toContain('oven'));
  expect(await runShell(dir, TWO_LINE_CLIENT)).toBe(CONNECT_LINE);
});
