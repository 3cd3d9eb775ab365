import { createSocket } from 'node:dgram';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { parseJsonLines, startCli, startServe } from './command.js';

test('the UDP sources of a config file feed a stream, with the flags as their defaults', async () => {
  const directory = createTemporaryDirectory();
  const [path, store] = [join(directory, 'hotrail.json5'), join(directory, 'store')];
  const udp = [0, { port: 0, prefix: 'own' }];
  writeFileSync(path, JSON.stringify({ gateway: false, store, stream: 'events', udp }));
  const server = await startServe([
    '-c',
    path,
    ...'--udp-stream events --udp-prefix app --udp-topic-field kind'.split(' '),
  ]);
  await using socket = createSocket('udp4');
  for (const [, port] of server.output.stderr.matchAll(/JSON on udp:\/\/127\.0\.0\.1:(\d+)/g))
    await new Promise((resolve) => socket.send('{"kind":"click"}', Number(port), '127.0.0.1', resolve));
  server.child.kill('SIGTERM');
  expect((await server.exited).status).toBe(0);
  const { stdout } = await startCli(['stream', 'read', 'events', '--store', store]).exited;
  const messages = parseJsonLines(stdout).map(({ topic, value }) => [topic, value]);
  expect(messages.sort()).toEqual([
    ['app.click', { kind: 'click' }],
    ['own.click', { kind: 'click' }],
  ]);
});

test.each([
  ['--udp-prefix app', '--udp'],
  ['--udp 0 --udp-stream events', '--stream'],
])('%s exits with 2', async (args, text) => {
  const { status, stderr } = await startCli(['serve', '-p', '0', ...args.split(' ')]).exited;
  expect([status, stderr]).toEqual([2, expect.stringContaining(text)]);
});
