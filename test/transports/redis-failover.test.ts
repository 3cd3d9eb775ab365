import { redisTransport } from 'hotrail/redis';
import { describe, expect, onTestFinished, test } from 'vitest';
import { freeTcpPort, hasBroker } from '../../bench/harness/brokers.ts';
import { captureError, collectMessages } from '../cluster/support.js';
import { waitUntil } from '../support/wait-until.js';
import {
  createClient,
  createNode,
  expectRoundTrip,
  getStatus,
  range,
  startEndpoint,
  startServer,
  waitForError,
} from './redis-support.js';

async function startReplicatedPair(extraConfig = '') {
  const config = `repl-diskless-sync-delay 0\n${extraConfig}`;
  const primary = await startServer(config);
  const replica = await startServer(`${config}\nreplicaof 127.0.0.1 ${primary.port}`);
  const [primaryClient, replicaClient] = [primary, replica].map(({ url }) =>
    createClient(url, { enableReadyCheck: false, protocol: 2 }),
  );
  await primaryClient.set('replicated', 1);
  await waitUntil(async () => expect(await replicaClient.get('replicated')).toBe('1'));
  const promote = () => replicaClient.replicaof('NO', 'ONE');
  const demote = () => primaryClient.replicaof('127.0.0.1', replica.port);
  return { primary, replica, primaryClient, replicaClient, promote, demote };
}

const waitForReconnection = (...routers) =>
  waitUntil(() => {
    for (const router of routers) {
      expect([getStatus(router), router.stats().network.disconnects > 0]).toEqual(['connected', true]);
    }
  });

/** Registers a plain and a redelivering handler, and returns the values that each has run. */
async function collectJobs(worker) {
  const jobs = { plain: new Set(), leased: new Set() };
  await worker.handle('plain', (value) => void jobs.plain.add(value)).ready;
  await worker.handle('leased', (value) => void jobs.leased.add(value), { redeliver: true }).ready;
  return jobs;
}

async function expectJobsToRun(producer, jobs) {
  const expected = new Set(range(60));
  await Promise.all([...expected].flatMap((value) => [producer.send('plain', value), producer.send('leased', value)]));
  await waitUntil(() => expect(jobs).toEqual({ plain: expected, leased: expected }));
}

describe.skipIf(!hasBroker('redis'))('Redis failover', () => {
  test('every connection follows a Sentinel failover while the old primary is still writable', async () => {
    const { primary, replica, primaryClient } = await startReplicatedPair();
    const sentinel = await startServer(`sentinel monitor main 127.0.0.1 ${primary.port} 1`);
    // One Sentinel is down, which must not affect the status.
    const sentinels = [sentinel.port, await freeTcpPort()].map((port) => ({ host: '127.0.0.1', port }));
    const template = createClient({ sentinels, name: 'main', lazyConnect: true });
    const [producer, worker] = [createNode(template), createNode(template)];
    const jobs = await collectJobs(worker);
    const events = await collectMessages(worker, 'event');
    await producer.send('unhandled', 0);

    const sentinelClient = createClient(sentinel.url, { enableReadyCheck: false });
    await waitUntil(() => sentinelClient.call('sentinel', 'failover', 'main'));
    await waitForReconnection(producer, worker);
    await expectJobsToRun(producer, jobs);
    createNode(replica.url).publish('event', 'from the new primary');
    await waitUntil(() => expect(events.values()).toEqual(['from the new primary']));
    expect((await primaryClient.role())[0]).toBe('master');
    await waitForError(producer, 'ERR_FAILOVER');
  });

  test('unreachable Sentinels are reported', async () => {
    const sentinels = [{ host: '127.0.0.1', port: await freeTcpPort() }];
    const node = createNode(createClient({ sentinels, name: 'main', lazyConnect: true }));
    await waitForError(node, 'ERR_TRANSPORT', 'sentinels');
  });

  test.each([
    ['HELLO', ''],
    ['ROLE', 'rename-command HELLO ""\nrename-command INFO ""'],
  ])('a publish to a demoted primary is not confirmed, as detected by %s', async (_, config) => {
    const { primary, replica, promote, demote } = await startReplicatedPair(config);
    const endpoint = await startEndpoint(primary.port);
    const publisher = createNode(endpoint.url);
    await waitUntil(() => expect(getStatus(publisher)).toBe('connected'));
    await promote();
    const { values } = await collectMessages(createNode(replica.url), 'event');
    endpoint.port = replica.port;
    await demote();

    // The periodic check can detect the demotion first, in which case the event is buffered and delivered.
    publisher.publish('event', 'first');
    const error = await publisher.flush().catch((error) => error);
    await waitForReconnection(publisher);
    for (const value of range(60)) publisher.publish('event', value);
    await publisher.flush();
    await waitUntil(() => expect(values()).toEqual([...(error ? [] : ['first']), ...range(60)]));
    expect([error?.code, publisher.stats().network.unconfirmed]).toEqual(
      error ? ['ERR_OUTCOME_UNKNOWN', 1] : [undefined, 0],
    );
  });

  test('a role check that is in flight does not confirm a later publish', async () => {
    const { primary, primaryClient, promote, demote } = await startReplicatedPair();
    const endpoint = await startEndpoint(primary.port);
    const transport = redisTransport(endpoint.url);
    onTestFinished(() => transport.close());
    const publish = () =>
      transport.send('EVENT', 'event', Buffer.from('')).then(
        () => 'confirmed',
        ({ code }) => code,
      );
    await publish();
    await promote();
    const resumeReplies = endpoint.pauseReplies();
    const waitForPublishCount = (count) =>
      waitUntil(async () => expect(await primaryClient.info('commandstats')).toContain(`publish:calls=${count},`));
    const beforeDemotion = publish();
    await waitForPublishCount(2);
    await demote();
    const afterDemotion = publish();
    await waitForPublishCount(3);
    resumeReplies();
    await beforeDemotion;
    expect(await afterDemotion).toBe('ERR_OUTCOME_UNKNOWN');
  });

  test('the publishes of many ticks share a role check', async () => {
    const server = await startServer();
    const [admin, endpoint] = [createClient(server.url), await startEndpoint(server.port)];
    const publisher = createNode(endpoint.url);
    await waitUntil(() => expect(getStatus(publisher)).toBe('connected'));
    await admin.config('RESETSTAT');
    const resumeReplies = endpoint.pauseReplies();
    for (const value of range(100)) {
      publisher.publish('event', value);
      await new Promise(setImmediate);
    }
    resumeReplies();
    await publisher.flush();
    const [, checkCount] = /cmdstat_hello:calls=(\d+)/.exec(await admin.info('commandstats'));
    expect(Number(checkCount)).toBeLessThan(10);
  });

  test('producers, blocked workers and idle subscribers leave a demoted primary', async () => {
    const { primary, replica, primaryClient, promote, demote } = await startReplicatedPair();
    const endpoint = await startEndpoint(primary.port);
    const [producer, worker, subscriber] = range(3).map(() => createNode(endpoint.url));
    const jobs = await collectJobs(worker);
    const events = await collectMessages(subscriber, 'event');
    await waitUntil(() => expect(getStatus(producer)).toBe('connected'));
    await promote();
    endpoint.port = replica.port;
    await demote();

    await expectJobsToRun(producer, jobs);
    await waitForReconnection(subscriber);
    producer.publish('event', 1);
    await waitUntil(() => expect(events.values()).toEqual([1]));
    await waitUntil(async () => expect(await primaryClient.pubsub('CHANNELS')).toEqual([]));
  });

  test('a node does not connect to a replica until it is promoted', async () => {
    const { replica, promote } = await startReplicatedPair();
    const node = createNode(replica.url);
    await waitForError(node, 'ERR_TRANSPORT', 'replica');
    expect(getStatus(node)).toBe('connecting');
    await promote();
    await expectRoundTrip(node);
  });

  test('jobs that were not replicated are reported with their count and time range', async () => {
    const { primary, replica, primaryClient, replicaClient, promote } = await startReplicatedPair();
    const endpoint = await startEndpoint(primary.port);
    const producer = createNode(endpoint.url, { linkTimeout: 1000 });
    const sendJobs = (count) => Promise.all(range(count).map((value) => producer.send('job', value)));
    const startTime = Date.now();
    await sendJobs(20);
    const monitor = await primaryClient.monitor();
    let sampleCount = 0;
    monitor.on('monitor', (_, [command]) => command === 'info' && sampleCount++);
    await waitUntil(() => expect(sampleCount).toBeGreaterThan(1));
    monitor.disconnect();
    await primaryClient.set('replicated', 2);
    await waitUntil(async () => expect(await replicaClient.get('replicated')).toBe('2'));
    await promote();
    const promotionTime = Date.now();
    await sendJobs(7);
    endpoint.port = replica.port;
    await primary.stop();

    const { count, from, to } = await waitForError(producer, 'ERR_FAILOVER');
    expect([count, await replicaClient.llen('req:~hotrail.target.job')]).toEqual([7, 20]);
    expect([startTime, from, promotionTime, to]).toEqual([startTime, from, promotionTime, to].sort());
  });

  test('a restart is reported, and a reconnection to the same server is not', async () => {
    const server = await startServer();
    const producer = createNode(server.url);
    await producer.send('job', 1);
    await createClient(server.url).client('KILL', 'TYPE', 'NORMAL');
    await waitForReconnection(producer);
    expect(producer.errors.map(({ code }) => code)).not.toContain('ERR_FAILOVER');
    await server.stop();
    await server.start();
    expect((await waitForError(producer, 'ERR_FAILOVER')).count).toBe(1);
  });

  test('a primary with too few replicas rejects a job', async () => {
    const server = await startServer('min-replicas-to-write 1');
    expect((await captureError(createNode(server.url).send('job', 1))).code).toBe('ERR_TRANSPORT');
  });
});
