import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { parseJsonLines, startCli, startServe } from './command.js';
import { describeRedisLocation, failMessages } from './stream-support.js';

async function emitEvents({ output }, count) {
  const [, address] = /udp:\/\/(\S+)/.exec(output.stderr);
  await startCli(['emit', 'Click', 'user=7', '--count', String(count), '--to', address]).exited;
}

function writeConfig(config) {
  const path = join(createTemporaryDirectory(), 'hotrail.json5');
  writeFileSync(path, JSON.stringify(config));
  return path;
}

test('a config file sets the options of streams, and a listener feeds one', async () => {
  const store = createTemporaryDirectory();
  const stream = [
    { name: 'events', key: 'user', partitions: 2, maxBytes: '1M', maxAge: 5000, local: true },
    'logs,maxAge=30d,overflow=drop-oldest,partitions=3,local',
  ];
  const listen = { ip: '127.0.0.1', port: 0, stream: 'events' };
  const server = await startServe(['-c', writeConfig({ gateway: false, store, stream, listen })]);
  await emitEvents(server, 3);
  server.child.kill('SIGTERM');
  expect((await server.exited).status).toBe(0);
  expect(parseJsonLines((await startCli(['stream', 'list', '--store', store]).exited).stdout)).toMatchObject([
    { name: 'events', key: 'user', partitions: 2, maxBytes: 1 << 20, maxAge: 5000, messageCount: 3 },
    { name: 'logs', maxAge: 30 * 86_400_000, overflow: 'drop-oldest', partitions: 3, messageCount: 0 },
  ]);
});

test.each([
  ['--stream a --stream b,partitons=2', 'partitons'],
  ['--stream a,maxAge=60', 'maxAge'],
  ['--stream a --stream a', 'twice'],
  ['--stream a --listen 127.0.0.1:0 --listen-stream b', '--stream'],
])('%s exits with 2 and creates nothing', async (args, text) => {
  const store = createTemporaryDirectory();
  const { status, stderr } = await startCli(['serve', '-p', '0', '--store', store, ...args.split(' ')]).exited;
  expect([status, stderr, readdirSync(store)]).toEqual([2, expect.stringContaining(text), []]);
});

describeRedisLocation((createLocation) => {
  test('a server that only appends reports the groups of other processes', async () => {
    const { flags, run, useRouter } = await createLocation();
    const config = { port: 0, logLevel: 'info', transport: { url: flags[1], prefix: flags[3] } };
    const args = '--stream events,key=user --listen 127.0.0.1:0 --listen-stream events'.split(' ');
    const server = await startServe(['-c', writeConfig(config), ...args]);
    await emitEvents(server, 3);
    const { lines } = await run('stream consume events -g archive --create -n 1');
    expect(lines).toMatchObject([{ topic: 'lwes.Click', valueTypes: ['EventView', expect.any(String)] }]);
    const { byteCount } = await useRouter(async (router) => {
      const stream = await router.openStream('events');
      await waitUntil(async () => expect((await stream.getInfo()).messageCount).toBe(3));
      await failMessages(router, stream);
      return stream.getInfo();
    });

    await waitUntil(async () => {
      const text = await (await fetch(new URL('/metrics', server.url.replace('ws', 'http')))).text();
      const getMetric = (name, group?) =>
        Number(
          new RegExp(
            `^hotrail_streams_\\w*${name}\\w*{stream="events"${group ? `,group="${group}"` : ''}} (.+)`,
            'm',
          ).exec(text)?.[1],
        );
      expect([getMetric('message_count'), getMetric('byte_count'), getMetric('lag', 'archive')], text).toEqual([
        3,
        byteCount,
        2,
      ]);
      expect([getMetric('retries', 'sink'), getMetric('dead_letters', 'sink')]).toEqual([3, 3]);
      expect(getMetric('oldest_age', 'archive')).toBeGreaterThan(0);
    });
    server.child.kill('SIGTERM');
    const { events } = parseJsonLines((await server.exited).stdout).find(({ msg }) => msg === 'Stopped').streams;
    expect(events).toMatchObject({
      messageCount: 3,
      byteCount,
      groups: { archive: { lag: 2 }, sink: { lag: 0, retries: 3, deadLetters: 3 } },
    });
    expect(events.groups.archive.oldestAge).toBeGreaterThan(0);
  });
});
