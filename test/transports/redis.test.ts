import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextIteration, setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { redisTransport } from 'hotrail/redis';
import { Cluster } from 'ioredis';
import { expect, test, vi } from 'vitest';
import { freeTcpPort } from '../../bench/harness/brokers.ts';
import { captureError, collectMessages, createGate, describeBroker } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import { createClient, createNode, expectRoundTrip, startServer } from './redis-support.js';

describeBroker('redis', 'Redis', (broker) => {
  async function startAndKillWorker(target: string, redeliver: boolean) {
    const child = fork(new URL('../cluster/crashing-worker.js', import.meta.url), [
      broker().url,
      target,
      `${redeliver}`,
    ]);
    await once(child, 'message');
    child.kill('SIGKILL');
    await once(child, 'exit');
  }

  test('events that are published while the socket closes are buffered', async () => {
    const { url } = await startServer();
    const [publisher, redis] = [createNode(url), createClient(url)];
    const getNetwork = () => publisher.stats().network;
    for (let count = 1; count <= 5; count++) {
      await waitUntil(() => expect(getNetwork().status).toBe('connected'));
      const killed = redis.call('client', 'kill', 'type', 'normal');
      while (getNetwork().disconnects < count) {
        publisher.publish('tick', 0);
        await nextIteration();
      }
      await killed;
    }
    await waitUntil(() => expect(getNetwork().bufferedBytes).toBe(0));
    expect(getNetwork().unsent).toBe(0);
    await publisher.close();
  });

  test("a killed worker's request is redelivered to another worker, and leaves no key", async () => {
    const call = createNode(broker().url).request('again', 'x');
    await startAndKillWorker('again', true);
    createNode(broker().url).handle('again', (_, { attempt, redelivered }) => ({ attempt, redelivered }), {
      redeliver: true,
    });
    expect(await call).toEqual({ attempt: 2, redelivered: true });
    const redis = createClient(broker().url);
    await waitUntil(async () => expect(await redis.keys('*again*')).toEqual([]));
  });

  test('more jobs than one script call handles are leased, taken over and acknowledged', async () => {
    const count = 9000;
    const options = { redeliver: true, concurrency: count };
    const [caller, first, second] = [createNode(broker().url), createNode(broker().url), createNode(broker().url)];
    await Promise.all(Array.from({ length: count }, (_, n) => caller.send('bulk', n)));
    first.handle('bulk', () => createGate().opened, options);
    await waitUntil(() => expect(first.stats().requests.working).toBe(count));
    await captureError(first.close({ timeout: 1 }));
    const [attempts, allStarted] = [new Map(), createGate()];
    second.handle(
      'bulk',
      (n, { attempt }) => (attempts.set(n, attempt).size < count ? allStarted.opened : allStarted.open()),
      options,
    );
    await allStarted.opened;
    expect(new Set(attempts.values())).toEqual(new Set([1]));
    const redis = createClient(broker().url);
    await waitUntil(async () => expect(await redis.keys('*bulk*')).toEqual([]));
  });

  test.each([0, 300])("a job that awaits its router's close is acknowledged, with stalls of %i ms", async (stallMs) => {
    const [worker, closed] = [createNode(broker().url), createGate()];
    /** Simulates a stall in each event loop iteration, by making the timers of that duration expire. */
    function simulateStalls() {
      if (!vi.isFakeTimers()) return;
      setImmediate(simulateStalls);
      vi.advanceTimersByTime(stallMs);
    }
    async function quit() {
      vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'], shouldClearNativeTimers: true });
      simulateStalls();
      closed.open(await worker.close({ timeout: Infinity }));
    }
    worker.handle('quit', quit, { redeliver: true });
    await createNode(broker().url).send('quit');
    await closed.opened.finally(() => vi.useRealTimers());
    const redis = createClient(broker().url);
    await waitUntil(async () => expect(await redis.keys('*quit*')).toEqual([]));
  });

  test('an unencoded % in a password is rejected', () => {
    expect(() => redisTransport('redis://user:100%@127.0.0.1')).toThrow(
      expect.objectContaining({ code: 'ERR_ARGUMENT' }),
    );
  });

  test('a request fails when its attempts are exhausted', async () => {
    const call = captureError(createNode(broker().url).request('poison'));
    for (const _ of [1, 2]) await startAndKillWorker('poison', true);
    const worker = createNode(broker().url);
    worker.handle('poison', () => 'ran', { redeliver: 2 });
    expect([(await call).code, worker.stats().requests.dropped.exhausted]).toEqual(['ERR_ATTEMPTS', 1]);
  });

  test('a request taken without redeliver never runs again', async () => {
    const caller = createNode(broker().url);
    captureError(caller.request('once', 'first'));
    await startAndKillWorker('once', false);
    const handledValues: string[] = [];
    expect(await createClient(broker().url).keys('*once*')).toEqual([]);
    createNode(broker().url).handle('once', (value) => handledValues.push(value), { redeliver: true });
    await caller.request('once', 'second');
    expect(handledValues).toEqual(['second']);
  });

  test('a live worker renews its lease, and returns its request when close times out', async () => {
    const [caller, slow, other] = [
      createNode(broker().url),
      createNode(broker().url, { lease: 600 }),
      createNode(broker().url),
    ];
    const started = createGate();
    slow.handle('lease', () => started.open() ?? createGate().opened, { redeliver: true });
    const call = caller.request('lease', 'first');
    await started.opened;
    await sleep(900);
    other.handle('lease', (value, { attempt }) => `${value} ${attempt}`, { redeliver: true });
    await other.handle('ping', () => 0).ready;
    expect(await Promise.race([call, sleep(50, 'held')])).toBe('held');
    await captureError(slow.close({ timeout: 10 }));
    expect(await call).toBe('first 1');
  });

  test('a list is limited to maxQueueLength, and aborted requests are removed from it', async () => {
    const redis = createClient(broker().url);
    const caller = createNode(broker().url, { maxQueueLength: 5 });
    const controller = new AbortController();
    const options = { signal: controller.signal, serializer: 'json' };
    const calls = Array.from({ length: 20 }, (_, n) => caller.request('capped', n, options).catch(() => 'aborted'));
    await waitUntil(async () => expect(await redis.llen('req:capped')).toBe(5));
    const rest = Array.from({ length: 20 }, (_, n) => caller.request('capped', n, { serializer: 'json' }));
    controller.abort();
    await Promise.all(calls);
    const worker = createNode(broker().url);
    await waitUntil(async () =>
      expect(JSON.parse(await redis.lindex('req:capped', -1)).headers.hotrail).not.toContain('cancel'),
    );
    worker.handle('capped', (n) => n);
    expect([await Promise.all(rest), worker.stats().requests.started]).toEqual([[...rest.keys()], 20]);
  });

  test('routers share a supplied client, take its keyPrefix, and leave it open', async () => {
    const redis = createClient(broker().url, { keyPrefix: 'app:' });
    const [a, b] = [createNode(redis), createNode(redis)];
    await a.send('mail', 1, { serializer: 'json' });
    expect(await redis.llen('req:mail')).toBe(1);
    await a.close();
    await expectRoundTrip(b);
    await b.close();
    expect(await redis.ping()).toBe('PONG');
  });

  test('routers on different databases are isolated', async () => {
    const routers = [0, 1, 1].map((database) => createNode(`${broker().url}/${database}`));
    const received = await Promise.all(routers.map((router) => collectMessages(router, '*')));
    for (const [index, router] of routers.entries()) {
      router.publish('x', index);
      await router.flush();
    }
    await createClient(broker().url).publish('evt:x', 'malformed end marker');
    await waitUntil(() => expect(routers.map((router) => router.stats().network.junk)).toEqual([1, 1, 1]));
    expect(received.map(({ values }) => values().sort())).toEqual([[0], [1, 2], [1, 2]]);
  });

  test('many wildcard subscriptions share a bounded number of server patterns', async () => {
    const [redis, router] = [createClient(broker().url), createNode(broker().url)];
    const received = await Promise.all(Array.from({ length: 100 }, (_, n) => collectMessages(router, `user${n}.*`)));
    expect(await redis.pubsub('NUMPAT')).toBe(65);
    received[98].subscription.unsubscribe();
    const sender = createNode(broker().url);
    for (const n of [0, 99, 0]) sender.publish(`user${n}.x`, n, { serializer: 'json' });
    sender.publish('user99', 'end');
    await waitUntil(() =>
      expect([received[0].values(), received[99].values()]).toEqual([
        [0, 0],
        [99, 'end'],
      ]),
    );
    for (const { subscription } of received) subscription.unsubscribe();
    await waitUntil(async () => expect(await redis.pubsub('NUMPAT')).toBe(0));
  });

  test('a malformed message on a list or a channel is counted and skipped', async () => {
    const [redis, router] = [createClient(broker().url), createNode(broker().url)];
    const { values } = await collectMessages(router, 'work');
    await router.handle('work', () => 'fine').ready;
    const malformedMessages = ['', 'hello', '{}', Buffer.from('ff480100', 'hex'), Buffer.from('ff4802', 'hex')];
    for (const bytes of malformedMessages)
      await Promise.all([redis.lpush('req:work', bytes), redis.publish('evt:work', bytes)]);
    createNode(broker().url).publish('work', 'fine');
    expect(await router.request('work')).toBe('fine');
    await waitUntil(() => expect([values(), router.stats().network.junk]).toEqual([['fine'], 10]));
    expect(router.stats().network.lastJunk).toContain('version 2');
  });

  test('a rejected command fails its call with the error reply', async () => {
    await createClient(broker().url).set('req:clash', 'not a list');
    const error = await captureError(createNode(broker().url).request('clash', 1, { serializer: 'json' }));
    expect(error).toMatchObject({ code: 'ERR_TRANSPORT', message: expect.stringContaining('WRONGTYPE') });
  });

  test('a password comes from the URL, and a wrong one is reported without being shown', async () => {
    const { port } = await startServer('requirepass "p@ss"');
    await expectRoundTrip(createNode(`redis://:p%40ss@127.0.0.1:${port}`));
    const rejected = createNode(`redis://:hunter2@127.0.0.1:${port}`);
    await waitUntil(() => expect(rejected.errors[0].message).toContain('WRONGPASS'));
    expect(inspect(rejected.errors, { depth: 9 })).not.toContain('hunter2');
  });

  test('TLS is verified, and works with the right certificate', async () => {
    const [key, cert] = ['key', 'cert'].map((name) => join(createTemporaryDirectory(), name));
    const subject = ['-subj', '/CN=test', '-addext', 'subjectAltName=IP:127.0.0.1'];
    execFileSync(
      'openssl',
      ['req', '-x509', '-newkey', 'ed25519', '-nodes', '-keyout', key, '-out', cert, ...subject],
      { stdio: 'ignore' },
    );
    const url = `rediss://127.0.0.1:${await freeTcpPort()}`;
    await startServer(`tls-port ${new URL(url).port}\ntls-cert-file ${cert}\ntls-key-file ${key}\ntls-auth-clients no`);
    const untrustingNode = createNode(url);
    await waitUntil(() => expect(untrustingNode.errors[0].message).toMatch(/self.signed/));
    // Closing in the middle of a handshake that fails makes the socket report two errors.
    for (let iterationCount = 0; iterationCount < 12; iterationCount++) {
      const router = createNode(url);
      for (let iteration = 0; iteration < iterationCount; iteration++) await nextIteration();
      await router.close();
    }
    await expectRoundTrip(createNode(createClient(url, { tls: { ca: readFileSync(cert) } })));
  });

  test('Sentinel works through a supplied client', async () => {
    const { port } = await startServer(`sentinel monitor main 127.0.0.1 ${broker().port} 1`);
    await expectRoundTrip(createNode(createClient({ sentinels: [{ host: '127.0.0.1', port }], name: 'main' })));
  });

  test('a server without BLMPOP works', async () => {
    await expectRoundTrip(createNode((await startServer('rename-command BLMPOP ""')).url));
  });

  test('Redis Cluster is rejected, as a client or behind a URL', async () => {
    const { url, port } = await startServer(`cluster-enabled yes\ncluster-port ${await freeTcpPort()}`);
    expect(() => redisTransport(new Cluster([{ host: '127.0.0.1', port }], { lazyConnect: true }) as any)).toThrow(
      expect.objectContaining({ code: 'ERR_UNSUPPORTED' }),
    );
    const router = createNode(url);
    await waitUntil(() => expect(router.errors[0].code).toBe('ERR_UNSUPPORTED'));
  });
});
