import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { connect, openEmitter } from '../gateway/harness.js';
import { waitUntil } from '../support/wait-until.js';
import { startCli, startServe } from './command.js';
import { writeTemporaryFile } from './traffic.js';

async function startServer(args: string[]) {
  const server = await startServe(['-p', '0', '-l', 'info', '--listen', '127.0.0.1:0', ...args]);
  const port = Number(/udp:\/\/127\.0\.0\.1:(\d+)/.exec(server.output.stderr)?.[1]);
  const emitter = await openEmitter();
  return {
    ...server,
    startTail: () => startCli(['tail', server.url, '--channel', `127.0.0.1:${port}`]),
    waitForSubscriber: () => waitUntil(() => expect(server.output.stdout).toContain('Client subscribed')),
    emit: (attrs) => emitter.send(lwes.encode('Ad::Click', attrs), { ip: '127.0.0.1', port }),
  };
}

test("tail reads a listener's channel whose topics are all exposed", async () => {
  const server = await startServer(['--expose', 'lwes.*']);
  const tail = server.startTail();
  await server.waitForSubscriber();
  await server.emit({ url: '/sale' });
  await waitUntil(() => expect(tail.output.stdout).toContain('/sale'));
});

test("tail fails on a listener's channel that is not exposed", async () => {
  const server = await startServer(['--expose', 'agg.*']);
  expect(await server.startTail().exited).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--allow-channel'),
  });
});

test.each([
  ['flag', () => ['--max-total-bytes', '100000']],
  ['config key', () => ['-c', writeTemporaryFile('hotrail.json5', '{ maxTotalBytes: 100000 }')]],
])('maxTotalBytes is a %s', async (_, getArguments) => {
  const server = await startServer(['--expose', 'lwes.*', ...getArguments()]);
  const client = await connect(server.url);
  client.configure({ subscribe: ['lwes.*'], batchSize: 1 });
  await server.waitForSubscriber();
  await server.emit({ text: 'x'.repeat(60_000) });
  await client.received(1);
  expect(client.events()[0].error).toContain('50000');
});
