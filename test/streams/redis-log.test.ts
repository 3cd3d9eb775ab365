import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRouter } from 'hotrail';
import { startMonitoring } from 'hotrail/monitoring';
import { redisTransport } from 'hotrail/redis';
import { Redis } from 'ioredis';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hasBroker, startBroker } from '../../bench/harness/brokers.ts';
import { createTestRouter, describeBroker, startProxy } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { createPadding, getOpenStream, setTiming } from './behavior/harness.js';
import { testStreamStorage } from './log-conformance.js';

describeBroker('redis', 'Redis', (getBroker) => {
  testStreamStorage(() => {
    const prefix = `${randomUUID()}[*]:`;
    return () => {
      const transport = redisTransport(getBroker().url, { prefix });
      const router = createRouter({ transport });
      onTestFinished(() => router.close());
      return transport.openStreams();
    };
  });
});

async function startServer(config = '') {
  const server = await startBroker('redis', config);
  const admin = new Redis(server.url).on('error', () => {});
  onTestFinished(() => {
    admin.disconnect();
    return server.stop();
  });
  return Object.assign(server, { admin });
}

async function openStream(url, options = {}, transportOptions = {}) {
  const router = createTestRouter({ transport: redisTransport(url, transportOptions) });
  return { router, stream: await router.openStream('events', options) };
}

const readValues = (stream) => Array.fromAsync(stream.read('*'), ({ value }) => value);

describe.skipIf(!hasBroker('redis'))('Redis faults', () => {
  test.each([
    ['appendonly no', ['HOTRAIL_REDIS_PERSISTENCE']],
    ['appendonly yes', []],
  ])('opening streams on a server with %s emits the warnings %j', async (config, expectedCodes) => {
    const server = await startServer(config);
    using emitWarning = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const { router } = await openStream(server.url);
    await router.openStream('other');
    expect(emitWarning.mock.calls.map(([, options]: any) => options.code)).toEqual(expectedCodes);
  });

  test('an append whose reply is lost is stored once', async () => {
    const server = await startServer();
    const proxy = await startProxy(server);
    const { stream } = await openStream(proxy.url);
    stream.publish('topic', 0);
    await stream.flush();
    proxy.silent.down = true;
    stream.publish('topic', 1);
    await waitUntil(async () => expect((await server.admin.hvals('stream:v1:events:writers'))[0]).toMatch(/^2 /));
    proxy.silent.down = false;
    proxy.cut();
    stream.publish('topic', 2);
    await stream.flush();
    expect(await readValues(stream)).toEqual([0, 1, 2]);
  });

  test('an attempt that arrives after later appends is not stored again', async () => {
    const { router, stream } = await openStream((await startServer()).url);
    const { log } = getOpenStream(router, stream).context;
    for (const sequence of [9, 10, 9, 10, 11]) {
      await log.append('writer', sequence, [{ partition: 0, messageCount: 1, bytes: Buffer.of(sequence) }]);
    }
    const records = await log.read([{ partition: 0, position: 0 }], { maxBytesPerCursor: 1 << 20, waitMs: 0 });
    expect(records.map(({ bytes }) => bytes[0])).toEqual([9, 10, 11]);
  });

  test('a reader continues after records that are trimmed while it reads them', async () => {
    const { router, stream } = await openStream((await startServer()).url, { partitions: 1 });
    const { log } = getOpenStream(router, stream).context;
    for (const index of range(3)) {
      stream.publish('topic', index, { headers: { padding: 'x'.repeat(5000) } });
      await stream.flush();
    }
    const [read, readSelection] = [log.read.bind(log), log.readSelection.bind(log)];
    log.read = (cursors, options) => read(cursors, { ...options, maxBytesPerCursor: 1 });
    vi.spyOn(log, 'readSelection').mockImplementationOnce(async (partition, selection) => {
      await log.trim([{ partition, position: selection[0] + 1 }]);
      return readSelection(partition, selection);
    });
    expect(await readValues(stream)).toEqual([1, 2]);
  });

  test('a restart loses nothing confirmed, and the producer and the consumer resume', async () => {
    const server = await startServer(`appendonly yes\ndir ${createTemporaryDirectory()}`);
    const { router, stream } = await openStream(server.url);
    const values = new Set();
    stream.subscribe('*', ({ value }) => void values.add(value), { group: 'sink' });
    stream.publish('topic', 0);
    await stream.flush();
    await server.stop();
    stream.publish('topic', 1);
    await server.start();
    await stream.flush();
    await waitUntil(() => expect([...values]).toEqual([0, 1]));
    expect(await readValues(stream)).toEqual([0, 1]);
    expect(router.errors.map(({ code }) => code)).toContain('ERR_FAILOVER');
  });

  test.each(['idle', 'producing', 'consuming'])(
    'a restart that loses the stream fails the health check until it is opened again: %s',
    async (role) => {
      setTiming({ maintenanceMs: role === 'producing' ? 60_000 : 20 });
      const server = await startServer();
      const { router, stream } = await openStream(server.url);
      const { url } = await startMonitoring(router, { port: 0, host: '127.0.0.1' });
      const getHealthStatus = async () => (await fetch(`${url}/healthz`)).status;
      if (role === 'consuming') await stream.subscribe('*', () => {}, { group: 'sink' }).ready;
      await server.stop();
      await server.start();
      if (role === 'producing') {
        stream.publish('topic', 0);
        await expect(router.flush()).rejects.toMatchObject({ code: 'ERR_STREAM_DELETED' });
      }
      await waitUntil(() => {
        expect(router.stats()).toMatchObject({ network: { status: 'connected' }, lostStreams: ['events'] });
        expect(router.errors.map(({ code }) => code)).toContain('ERR_STREAM_DELETED');
      });
      expect(await getHealthStatus()).toBe(503);
      await router.openStream('events');
      expect([await getHealthStatus(), router.stats().lostStreams]).toEqual([200, []]);
    },
  );

  test.each(['idle', 'producing'])('a lost stream that Redis has again can be opened again: %s', async (role) => {
    setTiming({ maintenanceMs: role === 'producing' ? 60_000 : 20 });
    const { url, admin } = await startServer();
    const { router, stream } = await openStream(url);
    stream.publish('topic', 0);
    await stream.flush();
    await admin.swapdb(0, 1);
    if (role === 'producing') stream.publish('topic', 'lost');
    await waitUntil(() => expect(router.stats().lostStreams).toEqual(['events']));
    await admin.swapdb(0, 1);
    const reopened = await router.openStream('events');
    reopened.publish('topic', 1);
    await reopened.flush();
    expect([await readValues(reopened), router.stats().lostStreams]).toEqual([[0, 1], []]);
  });

  test('over maxmemory appends are rejected, and a consumer frees the memory', async () => {
    const { url, admin } = await startServer();
    const { stream } = await openStream(url, { partitions: 1 });
    for (const index of range(100)) stream.publish('topic', { index, padding: createPadding(100_000, index) });
    await stream.flush();
    await admin.config('SET', 'maxmemory', '8mb');
    stream.publish('topic', { index: 100 });
    await expect(stream.flush()).rejects.toMatchObject({ code: 'ERR_STREAM_FULL' });
    const indexes: number[] = [];
    stream.subscribe('*', ({ value }) => void indexes.push(value.index), { group: 'sink' });
    await waitUntil(() => expect(indexes).toEqual(range(101)));
  });

  test('a policy that can evict the stream is rejected', async () => {
    const { url, admin } = await startServer('maxmemory 100mb\nmaxmemory-policy allkeys-lru');
    await expect(openStream(url)).rejects.toMatchObject({ code: 'ERR_STREAM_UNSUPPORTED', stream: 'events' });
    expect(await admin.keys('*')).toEqual([]);
  });

  test('with replicas, an append is confirmed only once a replica has it', async () => {
    const primary = await startServer('repl-diskless-sync-delay 0');
    const { stream } = await openStream(primary.url, { replicas: 2 });
    stream.publish('topic', 0);
    await expect(stream.flush({ timeout: 300 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
    const replica = await startServer(`replicaof 127.0.0.1 ${primary.port}`);
    await stream.flush();
    await primary.stop();
    await replica.admin.replicaof('NO', 'ONE');
    expect(await readValues((await openStream(replica.url)).stream)).toEqual([0]);
  });

  test('the documented ACL is sufficient', async () => {
    const rules = Array.from(
      readFileSync('docs/redis.md', 'utf8').matchAll(/```text\n([^`]*)```/g),
      ([, text]) => text,
    );
    const { port, admin } = await startServer(rules.join(' ').replaceAll('\n', ' '));
    const url = `redis://hotrail:password@127.0.0.1:${port}`;
    const { router, stream } = await openStream(url, { maxBytes: 1 << 20 }, { prefix: 'app:' });
    const subscription = stream.subscribe('*', () => {}, { group: 'sink' });
    for (const index of range(20)) {
      stream.publish('topic', 'x'.repeat(100_000));
      await stream.flush();
      await waitUntil(() => expect(subscription.delivered).toBe(index + 1));
    }
    await subscription.unsubscribe();
    expect((await stream.getInfo()).groups.sink.lag).toBe(0);
    expect(router.errors).toEqual([]);
    await stream.deleteGroup('sink');
    expect(await router.listStreams()).toEqual(['events']);
    await router.deleteStream('events');
    expect(await admin.keys('*')).toEqual([]);
  });
});
