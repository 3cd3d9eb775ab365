import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { post } from '../http/harness.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { parseJsonLines, startCli, startServe } from './command.js';

const getUrls = ({ output }) => Array.from(output.stderr.matchAll(/JSON on (\S+)\/TOPIC/g), ([, url]) => url);

test('--http feeds a stream, and a value that received 202 survives SIGKILL', async () => {
  const store = createTemporaryDirectory();
  const flags = '--no-gateway --token secret --stream events --http 0 --http-stream events --http-topic-field kind';
  const server = await startServe([...flags.split(' '), '--http-prefix', 'web', '--store', store]);
  const [url] = getUrls(server);
  expect((await post(`${url}/ad`, '{"kind":"view"}')).status).toBe(401);
  expect((await post(`${url}/ad?token=secret`, '{\n"kind": "click"\n}')).status).toBe(202);
  server.child.kill('SIGKILL');
  await server.exited;
  const { stdout } = await startCli(['stream', 'read', 'events', '--store', store]).exited;
  expect(parseJsonLines(stdout)).toMatchObject([{ topic: 'web.ad.click', value: { kind: 'click' } }]);
});

test('a config file lists sources with their own options', async () => {
  const path = join(createTemporaryDirectory(), 'hotrail.json5');
  const http = ['127.0.0.1:0', { port: 0, maxValues: 1, auth: false }];
  writeFileSync(path, JSON.stringify({ gateway: false, token: 'secret', http }));
  const server = await startServe(['-c', path]);
  const responses = await Promise.all(getUrls(server).map((url) => post(`${url}/a`, '1 2')));
  expect(responses).toMatchObject([{ status: 401 }, { status: 413 }]);
  server.child.kill('SIGTERM');
  expect((await server.exited).status).toBe(0);
});

test.each([
  ['--http-prefix web', '--http'],
  ['--http 0 --http-stream events', '--stream'],
  ['--http 0.0.0.0:0', '--token'],
])('%s exits with 2', async (args, text) => {
  const { status, stderr } = await startCli(['serve', '-p', '0', ...args.split(' ')]).exited;
  expect([status, stderr]).toEqual([2, expect.stringContaining(text)]);
});
