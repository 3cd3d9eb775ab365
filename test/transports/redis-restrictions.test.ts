import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { redisTransport } from 'hotrail/redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { captureError, collectMessages, createGate, waitForDelivery } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { waitUntil } from '../support/wait-until.js';
import {
  createClient,
  createNode,
  expectRoundTrip,
  getStatus,
  range,
  startServer,
  waitForError,
} from './redis-support.js';

const DOCUMENTED_ACL = /^user hotrail [^`]*/m.exec(readFileSync('docs/redis.md', 'utf8'))?.[0].replace(/\s+/g, ' ');
const FULL_ACL = 'user hotrail on >password ~* &* +@all';

async function startServerWithUser(acl) {
  const server = await startServer(acl);
  const admin = createClient(server.url);
  return {
    admin,
    adminUrl: server.url,
    url: `redis://hotrail:password@127.0.0.1:${server.port}`,
    setRules: (...rules) => admin.acl('SETUSER', 'hotrail', ...rules),
  };
}

const sendJobs = (producer, count) => Promise.all(range(count).map((index) => producer.send('job', index)));

describe.skipIf(!hasBroker('redis'))('Redis databases', () => {
  test('a node whose database does not exist runs no job of database 0', async () => {
    const server = await startServer();
    await createNode(server.url).send('job', 1);
    const worker = createNode(`${server.url}/16`);
    worker.handle('job', () => {});
    worker.handle('job', () => {}, { type: 'other', redeliver: true });
    await waitForError(worker, 'ERR_TRANSPORT', 'database 16');
    const admin = createClient(server.url);
    await waitUntil(async () => expect(await admin.info('commandstats')).toMatch(/cmdstat_select:calls=\d{2}/));
    expect(await admin.info('commandstats')).not.toMatch(/cmdstat_(blmpop|eval)/);
    expect([getStatus(worker), await admin.llen('req:~hotrail.target.job')]).toEqual(['connecting', 1]);
  });

  test('SELECT is verified again after a reconnection', async () => {
    const { admin, adminUrl, url, setRules } = await startServerWithUser(FULL_ACL);
    const worker = createNode(`${url}/3`);
    const values: unknown[] = [];
    await worker.handle('job', (value) => void values.push(value)).ready;
    await createNode(adminUrl).send('job', 'database 0');
    await setRules('-select');
    await admin.client('KILL', 'USER', 'hotrail');
    await waitForError(worker, 'ERR_TRANSPORT', 'database 3');
    await createNode(`${adminUrl}/3`).send('job', 'database 3');
    expect(getStatus(worker)).toBe('disconnected');
    await setRules('+select');
    await waitUntil(() => expect(values).toEqual(['database 3']));
    expect(await admin.llen('req:~hotrail.target.job')).toBe(1);
  });

  test.each(['/staging', '/1x', '/-1', '?db=x'])('the database %s is rejected', (suffix) => {
    expect(() => redisTransport(`redis://127.0.0.1:1${suffix}`)).toThrow(
      expect.objectContaining({ code: 'ERR_ARGUMENT' }),
    );
  });
});

describe.skipIf(!hasBroker('redis'))('Redis ACLs', () => {
  test('the documented ACL supports every feature, and grants no unused command', async () => {
    const { admin, adminUrl, url } = await startServerWithUser(DOCUMENTED_ACL);
    const options = { prefix: 'app:' };
    const [caller, worker, closingWorker] = range(3).map(() => createNode(`${url}/1`, options));
    const subscriptions = [
      await collectMessages(worker, 'orders.*'),
      await collectMessages(worker, '*'),
      await collectMessages(worker, 'x'),
    ];
    caller.publish('orders.binary', 1);
    caller.publish('orders.json', 2, { serializer: 'json' });
    await waitUntil(() => expect(subscriptions.map(({ values }) => values().sort())).toEqual([[1, 2], [1, 2], []]));
    for (const { subscription } of subscriptions) subscription.unsubscribe();
    await waitUntil(async () => expect(await admin.pubsub('NUMPAT')).toBe(0));

    await expectRoundTrip(worker);
    expect((await captureError(caller.request('absent', 0, { timeout: 200 }))).code).toBe('ERR_TIMEOUT');
    const started = createGate();
    closingWorker.handle('job', () => started.open() ?? createGate().opened, { redeliver: true });
    const reply = caller.request('job', 'returned');
    await started.opened;
    await captureError(closingWorker.close({ timeout: 1 }));
    worker.handle('job', (value) => value, { redeliver: true });
    expect(await reply).toBe('returned');

    const transport = redisTransport(`${url}/1`, options);
    onTestFinished(() => transport.close());
    await transport.subscribe('EVENT', 'connected');
    const reader = transport.queues.open(['raw'], { redeliver: false });
    await transport.queues.offer('raw', [Buffer.from('element')]);
    (await reader.take(1))[0].giveBack();
    expect(`${(await reader.take(1))[0].bytes}`).toBe('element');
    await waitUntil(async () => expect(await admin.info('commandstats')).toContain('cmdstat_blmove:'));
    await worker.close();

    expect([caller.errors, worker.errors]).toEqual([[], []]);
    const statistics = await admin.info('commandstats');
    const unused = DOCUMENTED_ACL.match(/(?<=\+)\w+/g).filter((command) => !statistics.includes(`cmdstat_${command}:`));
    expect(unused).toEqual([]);
    expect(await createClient(`${adminUrl}/1`).keys('*job*')).toEqual([]);
  });

  test.each([
    ['app:', '&app:*'],
    ['app:eu:', '&app:*'],
    ['app:', '&app:* &app:evt:*'],
  ])('wildcards under the prefix %s and %s receive only their own events', async (prefix, channelRules) => {
    const { url } = await startServerWithUser(`user hotrail on >password ~* +@all ${channelRules}`);
    const [publisher, caller, subscriber] = range(3).map(() => createNode(url, { prefix }));
    const [orders, users] = [
      await collectMessages(subscriber, 'orders.*'),
      await collectMessages(subscriber, 'users.*'),
    ];
    users.subscription.unsubscribe();
    await expectRoundTrip(caller);
    for (const topic of ['other.a', 'users.a', 'orders.a']) {
      publisher.publish(topic, `${topic} json`, { serializer: 'json' });
      publisher.publish(topic, `${topic} binary`);
    }
    await waitForDelivery(publisher, subscriber);
    expect(orders.values().sort()).toEqual(['orders.a binary', 'orders.a json']);
    expect(subscriber.stats()).toMatchObject({ network: { unwanted: 0, junk: 0 }, requests: { lateAnswers: 0 } });
  });

  test('a wildcard that no pattern of the ACL covers is rejected', async () => {
    const { url } = await startServerWithUser(`${FULL_ACL} -psubscribe`);
    expect((await captureError(createNode(url).subscribe('a.*', () => {}).ready)).code).toBe('ERR_TRANSPORT');
  });

  test.each(['hset', 'hmget', 'hdel', 'zadd', 'zrem', 'rpop'])(
    'a worker denied %s destroys no job',
    async (command) => {
      const { admin, adminUrl, url, setRules } = await startServerWithUser(`${FULL_ACL} -${command}`);
      await sendJobs(createNode(adminUrl), 50);
      const worker = createNode(url);
      const values: unknown[] = [];
      worker.handle('job', (value) => void values.push(value), { redeliver: true });
      await waitForError(worker, 'ERR_TRANSPORT', 'EVAL');
      expect([await admin.llen('req:~hotrail.target.job'), await admin.dbsize()]).toEqual([50, 1]);
      await setRules(`+${command}`);
      await waitUntil(() => expect(values).toEqual(range(50)));
    },
  );

  test('a node is not connected until its subscriptions are restored', async () => {
    const { admin, adminUrl, url, setRules } = await startServerWithUser(FULL_ACL);
    const subscriber = createNode(url);
    const { values } = await collectMessages(subscriber, 'event');
    await setRules('-subscribe');
    await admin.client('KILL', 'USER', 'hotrail');
    await waitForError(subscriber, 'ERR_TRANSPORT', 'SUBSCRIBE');
    await waitUntil(async () =>
      expect(await admin.info('commandstats')).toMatch(/cmdstat_subscribe.*rejected_calls=\d{2}/),
    );
    expect(getStatus(subscriber)).toBe('disconnected');
    await setRules('+subscribe');
    await waitUntil(() => expect(getStatus(subscriber)).toBe('connected'));
    createNode(adminUrl).publish('event', 1);
    await waitUntil(() => expect(values()).toEqual([1]));
  });

  test('a wildcard returns to its own patterns after a temporary denial', async () => {
    const { admin, url, setRules } = await startServerWithUser(FULL_ACL);
    const subscriber = createNode(url);
    await collectMessages(subscriber, 'orders.*');
    const patternCount = await admin.pubsub('NUMPAT');
    await setRules('-psubscribe');
    await admin.client('KILL', 'USER', 'hotrail');
    await waitForError(subscriber, 'ERR_TRANSPORT', 'PSUBSCRIBE');
    await setRules('+psubscribe');
    await waitUntil(() => expect(getStatus(subscriber)).toBe('connected'));
    expect([patternCount, await admin.pubsub('NUMPAT')]).toEqual([2, 2]);
  });

  test('a server without INFO works', async () => {
    const node = createNode((await startServer('rename-command INFO ""')).url);
    await expectRoundTrip(node);
    expect(node.errors).toEqual([]);
  });
});

describe.skipIf(!hasBroker('redis'))('Redis memory limits', () => {
  test.each([false, true])('workers drain a backlog over maxmemory with redeliver: %s', async (redeliver) => {
    const server = await startServer();
    const [admin, producer] = [createClient(server.url), createNode(server.url)];
    const closingWorker = createNode(server.url);
    await sendJobs(producer, 200);
    closingWorker.handle('job', () => createGate().opened, { redeliver: true, concurrency: 10 });
    await waitUntil(() => expect(closingWorker.stats().requests.working).toBe(10));
    await admin.config('SET', 'maxmemory', 1);
    expect((await captureError(producer.send('job', 'rejected'))).code).toBe('ERR_TRANSPORT');
    await captureError(closingWorker.close({ timeout: 1 }));

    const values = new Set();
    createNode(server.url).handle('job', (value) => void values.add(value), { redeliver });
    await waitUntil(() => expect(values).toEqual(new Set(range(200).slice(redeliver ? 0 : 10))));
    await waitUntil(async () => expect(await admin.dbsize()).toBe(redeliver ? 0 : 3));
  });

  test('a lease is renewed, and a popped element is returned at close, over maxmemory', async () => {
    const server = await startServer();
    const [admin, transport] = [createClient(server.url), redisTransport(server.url, { lease: 100 })];
    onTestFinished(() => transport.close());
    await transport.subscribe('EVENT', 'connected');
    await Promise.all([admin.lpush('req:plain', 'a'), admin.lpush('req:leased', 'b')]);
    await transport.send('EVENT', 'connected', Buffer.from(''));
    const [popped] = await transport.queues.open(['plain'], { redeliver: false }).take(1);
    await transport.queues.open(['leased'], { redeliver: true }).take(1);
    await admin.config('SET', 'maxmemory', 1);
    const getExpiry = async () =>
      Number((await admin.zrange('req:leased:v1:leases', '0', '0', 'WITHSCORES')).flat()[1]);
    const expiry = await getExpiry();
    await waitUntil(async () => expect(await getExpiry()).toBeGreaterThan(expiry));
    popped.giveBack();
    await transport.close();
    await waitUntil(async () => expect(await admin.lrange('req:plain', 0, -1)).toEqual(['a']));
  });

  // Redis 8 rejects SUBSCRIBE over maxmemory; the other servers accept it.
  test('a node that reconnects over maxmemory is connected only with its subscriptions', async () => {
    const server = await startServer();
    const [admin, subscriber] = [createClient(server.url), createNode(server.url)];
    const { values } = await collectMessages(subscriber, 'event.*');
    const channelCount = (await admin.pubsub('CHANNELS')).length;
    await admin.config('SET', 'maxmemory', 1);
    await admin.client('KILL', 'TYPE', 'PUBSUB');
    const isRejected = () => subscriber.errors.some(({ message }) => message.includes('OOM'));
    await waitUntil(() => expect(subscriber.stats().network.disconnects).toBe(1));
    await waitUntil(() => expect(isRejected() || getStatus(subscriber) === 'connected').toBe(true));
    expect([getStatus(subscriber), (await admin.pubsub('CHANNELS')).length]).toEqual(
      isRejected() ? ['disconnected', 0] : ['connected', channelCount],
    );
    await admin.config('SET', 'maxmemory', 0);
    await waitUntil(() => expect(getStatus(subscriber)).toBe('connected'));
    createNode(server.url).publish('event.a', 1, { serializer: 'json' });
    await waitUntil(() => expect(values()).toEqual([1]));
  });

  test('an evicting policy and its evictions are reported to the nodes that use queues', async () => {
    const server = await startServer('maxmemory 100mb\nmaxmemory-policy volatile-lru');
    const [admin, producer, subscriber] = [createClient, createNode, createNode].map((create) => create(server.url));
    await collectMessages(subscriber, 'event');
    await sendJobs(producer, 10);
    expect(producer.errors).toEqual([]);
    await admin.config('SET', 'maxmemory-policy', 'allkeys-lru');
    const newProducer = createNode(server.url);
    await sendJobs(newProducer, 1);
    expect(newProducer.errors).toMatchObject([{ code: 'ERR_EVICTION_POLICY', policy: 'allkeys-lru' }]);
    await admin.config('SET', 'maxmemory', 1);
    expect(await waitForError(producer, 'ERR_EVICTION')).toMatchObject({ count: 1, policy: 'allkeys-lru' });
    expect([producer.errors.map(({ code }) => code), subscriber.errors]).toEqual([
      ['ERR_EVICTION_POLICY', 'ERR_EVICTION'],
      [],
    ]);
  });
});

test('rediss:// sends the host name as SNI, unless the client names another', async () => {
  const [key, cert] = ['key', 'cert'].map((name) => join(createTemporaryDirectory(), name));
  const request = ['req', '-x509', '-newkey', 'ed25519', '-nodes', '-keyout', key, '-out', cert, '-subj', '/CN=test'];
  execFileSync('openssl', request, { stdio: 'ignore' });
  const serverNames = new Set();
  const server = createServer({
    key: readFileSync(key),
    cert: readFileSync(cert),
    SNICallback: (name, callback) => callback(void serverNames.add(name) ?? null),
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const url = `rediss://localhost:${(server.address() as any).port}?family=4`;
  createNode(url);
  createNode(createClient(url, { lazyConnect: true, tls: { servername: 'cache.test' } }));
  await waitUntil(() => expect(serverNames).toEqual(new Set(['localhost', 'cache.test'])));
});
