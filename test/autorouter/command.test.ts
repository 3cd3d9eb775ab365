import { readdirSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parseJsonLines, startCli, startScript, startServe } from '../cli/command.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { createClientHelpers } from './support.js';

test('serve --fifo routes in $AUTOFIFO, logs bad input, and deletes its FIFOs on SIGTERM', async () => {
  const { dir, path, connect, write } = createClientHelpers(createTemporaryDirectory());
  const env = { ...process.env, AUTOFIFO: dir };
  const run = await startServe(
    ['--fifo', '--port', '0', '--fifo-mode', '620', '--fifo-group', String(process.getgid())],
    {
      env,
    },
  );
  const oven = await connect('oven.one');
  await write('|oven.one|shout|X|me|\n|oven.one|event|HELLO|me|\n');
  await oven.expect('|oven.one|event|HELLO|me|||\n');
  expect(statSync(path('router')).mode & 0o777).toBe(0o620);
  await waitUntil(() =>
    expect(parseJsonLines(run.output.stdout)[0].detail).toContain('the mode must be event, query or reply'),
  );

  const second = await startCli(['serve', '--port', '0', '--fifo', dir]).exited;
  expect(second).toMatchObject({ status: 1, stderr: expect.stringContaining('Another router is running') });

  run.child.kill('SIGTERM');
  expect((await run.exited).status).toBe(0);
  await oven.expect('|oven.one|event|ABORT|router|{TID}|{NOW}|||\n');
  expect(readdirSync(dir)).toEqual(['.router']);
});

test.each([
  [['--fifo'], 'set AUTOFIFO'],
  [['--peer', 'fab2'], '--peer requires --fifo'],
  [['--fifo', '--fifo-mode', '777'], 'octal mode'],
  [['--fifo', '--peer', 'fab2:7001'], 'NAME=HOST[:PORT]'],
])('serve %j is rejected', async (flags, message) => {
  const { status, stderr } = await startCli(['serve', '--port', '0', ...flags], {
    env: { ...process.env, AUTOFIFO: '' },
  }).exited;
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringContaining(message) });
});

test('the example runs', async () => {
  expect(await startScript('examples/shell-client.ts', []).exited).toEqual({
    status: 0,
    stdout: 'The oven asked for the recipe for bread\nplant.oven.target is 230\nThe oven is at 230 °C\n',
    stderr: '',
  });
});
