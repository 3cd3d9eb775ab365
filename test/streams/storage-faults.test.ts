// Faults of the disk and the brokers, as the public API shows them.
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jetstreamManager } from '@nats-io/jetstream';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';
import { expect, test } from 'vitest';
import { freeTcpPort, hasBroker } from '../../bench/harness/brokers.ts';
import { createTestRouter } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import * as nats from '../transports/nats-support.js';
import * as redis from '../transports/redis-support.js';
import {
  collect,
  expectOrderPerUser,
  getCodes,
  getIndexes,
  getSortedIndexes,
  range,
  readAll,
  waitForGroup,
} from './behavior/harness.js';
import { createJetStreamConfig } from './jetstream-support.js';

const POLL_OPTIONS = { timeout: 40_000 };
const SLOW_TEST_OPTIONS = { timeout: 120_000 };
const UNSHARE = process.getuid?.() === 0 ? '-m' : '-rm';
const MOUNT = 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"';
const canMount = spawnSync('unshare', [UNSHARE, 'sh', '-c', MOUNT, import.meta.dirname, 'true']).status === 0;

test.skipIf(!canMount)(
  'a full disk rejects appends until a group drains the stream, and loses nothing',
  SLOW_TEST_OPTIONS,
  () => {
    const directory = createTemporaryDirectory();
    const command = [
      UNSHARE,
      'sh',
      '-c',
      MOUNT,
      directory,
      process.execPath,
      join(import.meta.dirname, 'full-disk-program.ts'),
      directory,
    ];
    const { status, stdout, stderr } = spawnSync('unshare', command, { encoding: 'utf8', timeout: 100_000 });
    expect(status, stderr).toBe(0);
    const { flushCode, publishCode, acceptedCount, indexes } = JSON.parse(stdout);
    expect([flushCode, publishCode]).toEqual(['ERR_STREAM_FULL', 'ERR_STREAM_FULL']);
    expect(acceptedCount).toBeGreaterThan(20);
    expect(indexes).toEqual(range(acceptedCount));
  },
);

test('a record that is damaged in streams.mdb is reported, and the others are delivered', async () => {
  const store = createTemporaryDirectory();
  const writer = createTestRouter({ store });
  const original = await writer.openStream('events', { partitions: 1 });
  for (const value of ['first value', 'second value', 'third value']) {
    original.publish('event', value);
    await original.flush();
  }
  await writer.close();
  const path = join(store, 'streams.mdb');
  writeFileSync(path, readFileSync(path, 'latin1').replaceAll('second value', 'SECOND VALUE'), 'latin1');

  const router = createTestRouter({ store });
  const stream = await router.openStream('events');
  const { messages } = collect(stream);
  await waitForGroup(stream, { lag: 0 });
  expect(messages.map(({ value }) => value)).toEqual(['first value', 'third value']);
  expect([getCodes(router.errors), router.stats().streams.events.damaged]).toEqual([['ERR_STREAM_CORRUPT'], 1]);
});

/** Appends and consumes while `failOver` runs. Every message must be stored once, and first handled in order. */
async function expectNoLoss(stream, failOver: () => Promise<unknown>) {
  const { messages } = collect(stream);
  let count = 0;
  const appendBatch = async () => {
    for (const _ of range(20)) stream.publish('event', { user: count % 8, index: count++ });
    await stream.flush({ timeout: 60_000 });
  };
  for (const _ of range(5)) await appendBatch();
  let isDone = false;
  const appendUntilDone = async () => {
    while (!isDone) await appendBatch();
  };
  await Promise.all([appendUntilDone(), failOver().finally(() => (isDone = true))]);
  for (const _ of range(5)) await appendBatch();

  const getFirstDeliveries = () => [...Map.groupBy(messages, ({ id }) => id).values()].map(([first]) => first);
  await expect.poll(() => new Set(getIndexes(messages)).size, POLL_OPTIONS).toBe(count);
  expectOrderPerUser(getFirstDeliveries());
  expect(getSortedIndexes(await readAll(stream))).toEqual(range(count));
  await waitForGroup(stream, { lag: 0 });
}

test.skipIf(!hasBroker('redis'))('a Sentinel failover loses nothing with replicas: 2', SLOW_TEST_OPTIONS, async () => {
  const config = 'repl-diskless-sync-delay 0';
  const primary = await redis.startServer(config);
  // The new primary needs a replica of its own to confirm appends.
  const replicas = await Promise.all(
    range(2).map(() => redis.startServer(`${config}\nreplicaof 127.0.0.1 ${primary.port}`)),
  );
  const primaryClient = redis.createClient(primary.url);
  await primaryClient.set('replicated', 1);
  await expect.poll(() => primaryClient.wait(replicas.length, 100), POLL_OPTIONS).toBe(replicas.length);
  const sentinel = await redis.startServer(
    `sentinel monitor main 127.0.0.1 ${primary.port} 1\nsentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 5000`,
  );
  const sentinelClient = redis.createClient(sentinel.url, { enableReadyCheck: false });
  const countLinkedReplicas = async () =>
    ((await sentinelClient.call('sentinel', 'replicas', 'main')) as any[]).filter((fields) =>
      Object.values(fields).includes('ok'),
    ).length;
  await expect.poll(countLinkedReplicas, POLL_OPTIONS).toBe(replicas.length);
  const sentinels = [{ host: '127.0.0.1', port: sentinel.port }];
  const router = createTestRouter({
    transport: redisTransport(redis.createClient({ sentinels, name: 'main', lazyConnect: true })),
  });
  await expectNoLoss(await router.openStream('events', { key: 'user', replicas: 2 }), () => primary.stop());
  expect(getCodes(router.errors)).toContain('ERR_FAILOVER');
});

test.skipIf(!hasBroker('nats'))(
  'a JetStream leader failure loses nothing with replicas: 3',
  SLOW_TEST_OPTIONS,
  async () => {
    const ports = [await freeTcpPort(), await freeTcpPort(), await freeTcpPort()];
    const routes = JSON.stringify(ports.map((port) => `nats://127.0.0.1:${port}`));
    const servers = await Promise.all(
      ports.map((port, index) => {
        const cluster = `cluster { name: test, listen: "127.0.0.1:${port}", routes: ${routes} }`;
        return nats.startServer(`server_name: "s${index}"\n${createJetStreamConfig()}\n${cluster}`);
      }),
    );
    const urls = servers.map(({ url }) => url);
    const manager = await jetstreamManager(await nats.openConnection(urls), { checkAPI: false, timeout: 500 });
    await expect.poll(() => manager.streams.add({ name: 'probe', num_replicas: 3 }), POLL_OPTIONS).toBeTruthy();
    const router = createTestRouter({ transport: natsTransport(urls) });
    const stream = await router.openStream('events', { key: 'user', partitions: 4, replicas: 3 });
    const streams = await Array.fromAsync(manager.streams.list());
    const leader = streams.find(({ config }) => config.max_bytes > 0).cluster.leader;
    await expectNoLoss(stream, () => servers[Number(leader.slice(1))].stop());
  },
);
