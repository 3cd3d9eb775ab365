import { describe, expect, test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { captureError, collectMessages, waitForDelivery } from '../cluster/support.js';
import { waitUntil } from '../support/wait-until.js';
import { connectNode, getStats, openConnection, startServer, waitForStatus } from './nats-support.js';

const LIMITED = { user: 'limited', pass: 'secret' };
const ADMIN = { user: 'admin', pass: 'secret' };
const REJECTED = { code: 'ERR_TRANSPORT' };

function formatUsers(permissionsByUser) {
  const users = Object.entries(permissionsByUser).map(([user, permissions]) => ({
    user,
    password: 'secret',
    permissions,
  }));
  return `authorization: ${JSON.stringify({ users })}`;
}

const formatDenial = (operation, ...deny) => formatUsers({ admin: undefined, limited: { [operation]: { deny } } });
const NO_DENIAL = formatUsers({ admin: undefined, limited: undefined });
const getEventSubject = (segment) => `hotrail.evt.~hotrail.~hotrail/events/${segment}`;
const getRequestSubject = (target) => `hotrail.req.~hotrail.~hotrail/target/${target}`;

async function startNodes(config) {
  const server = await startServer(config);
  return { server, limited: await connectNode(server.url, LIMITED), admin: await connectNode(server.url, ADMIN) };
}

describe.skipIf(!hasBroker('nats'))('NATS permissions and limits', () => {
  test.each(['binary', 'json'])('denied %s events are unsent, and permitted ones arrive', async (serializer) => {
    const { limited, admin } = await startNodes(
      formatDenial('publish', getEventSubject('locked'), 'hotrail.evt.locked.*'),
    );
    const { values } = await collectMessages(admin, '*');
    const { sent } = getStats(limited);
    for (let index = 0; index < 200; index++) limited.publish(index % 2 ? 'open' : 'locked', index, { serializer });
    expect(await captureError(limited.flush())).toMatchObject(REJECTED);
    expect(getStats(limited)).toMatchObject({ sent: sent + 100, unsent: 100, unconfirmed: 0, status: 'connected' });
    await waitUntil(() => expect(values()).toEqual(Array.from({ length: 100 }, (_, index) => 2 * index + 1)));
    limited.publish('open', 0, { serializer });
    await limited.flush();
  });

  test('denied requests, jobs and broadcasts reject before their timeout', async () => {
    const { limited, admin } = await startNodes(
      formatDenial('publish', getRequestSubject('locked'), 'hotrail.bcast.~hotrail.~hotrail/target/locked'),
    );
    await Promise.all(['locked', 'open'].map((target) => admin.handle(target, () => target).ready));
    const calls = ['request', 'send', 'broadcast'].map((method) => captureError(limited[method]('locked', 1)));
    expect(await limited.request('open')).toBe('open');
    expect(await Promise.all(calls)).toMatchObject([REJECTED, REJECTED, REJECTED]);
    expect(getStats(limited)).toMatchObject({ unsent: 3, unconfirmed: 0 });
    await waitUntil(() => expect(getStats(limited).bufferedBytes).toBe(0));
  });

  test('a denied reply is unsent', async () => {
    const { server, limited, admin } = await startNodes(formatDenial('publish', 'hotrail.res.blocked.*'));
    const blocked = await connectNode(server.url, ADMIN, { nodeId: 'blocked' });
    await limited.handle('work', () => 'done').ready;
    const controller = new AbortController();
    const call = captureError(blocked.request('work', 1, { serializer: 'json', signal: controller.signal }));
    expect(await admin.request('work', 1, { serializer: 'json' })).toBe('done');
    await waitUntil(() => expect(getStats(limited).unsent).toBe(1));
    await waitForDelivery(limited, blocked);
    controller.abort('still pending');
    expect([await call, limited.errors[0]]).toMatchObject(['still pending', REJECTED]);
  });

  test('a job is not sent when its acknowledgement could not be received', async () => {
    const { limited, admin } = await startNodes(formatDenial('subscribe', 'hotrail.took.>'));
    const jobs: number[] = [];
    await admin.handle('work', (job) => void jobs.push(job)).ready;
    expect(await captureError(limited.send('work', 1))).toMatchObject(REJECTED);
    await admin.send('work', 2);
    await waitUntil(() => expect(jobs).toEqual([2]));
  });

  test('denied subscriptions and workers reject ready and are counted', async () => {
    const { limited } = await startNodes(
      formatDenial('subscribe', getEventSubject('locked'), getRequestSubject('locked')),
    );
    const results = await Promise.allSettled([
      collectMessages(limited, 'locked'),
      collectMessages(limited, 'open'),
      limited.handle('locked', () => {}).ready,
      limited.handle('open', () => {}).ready,
    ]);
    const [rejected, fulfilled] = [{ reason: REJECTED }, { status: 'fulfilled' }];
    expect(results).toMatchObject([rejected, fulfilled, rejected, fulfilled]);
    expect(getStats(limited).rejectedSubscriptions).toBe(2);
  });

  test('revoked subscriptions are counted, and restored when permission returns', async () => {
    const { server, limited, admin } = await startNodes(NO_DENIAL);
    const { values } = await collectMessages(limited, 'news');
    await limited.handle('work', () => 'done').ready;
    server.reload(formatDenial('subscribe', getEventSubject('news'), getRequestSubject('work')));
    await waitUntil(() => expect(getStats(limited).rejectedSubscriptions).toBe(2));
    server.reload(NO_DENIAL);
    expect(await admin.request('work')).toBe('done');
    await waitUntil(() => {
      admin.publish('news', 1);
      expect(values()).toContain(1);
    });
    expect(getStats(limited).rejectedSubscriptions).toBe(2);
  });

  describe.each(['owned', 'shared'])('on a connection that is %s', (ownership) => {
    const getSource = (url) =>
      ownership === 'owned' ? url : openConnection(url, { reconnectTimeWait: 20, maxReconnectAttempts: -1 });

    test('exactly the subscriptions past max_subscriptions reject ready', async () => {
      const { url } = await startServer('max_subscriptions: 30');
      const source = await getSource(url);
      const routers = [await connectNode(source), await connectNode(source)];
      const publisher = await connectNode(url);
      const receivedIndexes = new Set<number>();
      const results = await Promise.allSettled(
        Array.from({ length: 40 }, (_, index) => {
          return routers[index % 2].subscribe(`t${index}`, () => void receivedIndexes.add(index)).ready;
        }),
      );
      const readyIndexes = [...results.keys()].filter((index) => results[index].status === 'fulfilled');
      expect(readyIndexes.length).toBeGreaterThan(0);
      expect(results.at(-1)).toMatchObject({ reason: REJECTED });
      const rejectedCount = routers.reduce((sum, router) => sum + getStats(router).rejectedSubscriptions, 0);
      expect(rejectedCount).toBeGreaterThanOrEqual(40 - readyIndexes.length);
      for (const index of readyIndexes) {
        publisher.publish(`t${index}`, 0);
        publisher.publish(`t${index}`, 0, { serializer: 'json' });
      }
      await waitUntil(() => expect(receivedIndexes).toEqual(new Set(readyIndexes)));
      expect(await captureError(routers[0].handle('work', () => {}).ready)).toMatchObject(REJECTED);
    });

    test('subscriptions rejected after a reconnection are counted, and retried', async () => {
      const server = await startServer();
      const router = await connectNode(await getSource(server.url));
      const subscribers = await Promise.all(
        Array.from({ length: 20 }, (_, index) => collectMessages(router, `t${index}`)),
      );
      await server.stop();
      await waitForStatus(router, 'disconnected');
      server.configure('max_subscriptions: 20');
      await server.start();
      await waitUntil(() => expect(getStats(router).rejectedSubscriptions).toBeGreaterThan(0));
      expect(router.errors.map(({ cause }) => cause?.name)).toContain('ProtocolError');
      for (const { subscription } of subscribers.slice(0, -1)) subscription.unsubscribe();
      const publisher = await connectNode(server.url);
      await waitUntil(() => {
        publisher.publish('t19', 1);
        expect(subscribers[19].values()).toContain(1);
      });
    });
  });

  test('the permissions in docs/nats.md are sufficient for each role', async () => {
    const createRole = (publish, subscribe) => ({
      publish: ['bcast.>', 'res.>', ...publish].map((subject) => `hotrail.${subject}`),
      subscribe: ['bcast.>', 'res.>', 'took.>', ...subscribe].map((subject) => `hotrail.${subject}`),
    });
    const roles = {
      publisher: createRole(['evt.>'], []),
      subscriber: createRole([], ['evt.>']),
      caller: createRole(['req.>', 'roll.>'], ['room']),
      worker: createRole(['took.>', 'room'], ['req.>', 'roll.>']),
    };
    const { url } = await startServer(formatUsers(roles));
    const nodes = await Promise.all(Object.keys(roles).map((user) => connectNode(url, { user, pass: 'secret' })));
    const [publisher, subscriber, caller, worker] = nodes;

    const { values } = await collectMessages(subscriber, 'sensor.*');
    for (const serializer of ['binary', 'json']) publisher.publish('sensor.1', serializer, { serializer });
    await waitUntil(() => expect(values()).toEqual(['binary', 'json']));

    const echoSlowly = (value) => new Promise((resolve) => setTimeout(resolve, 20, value));
    await worker.handle('work', echoSlowly, { concurrency: 1 }).ready;
    await worker.handle('[pump>1]', () => 'terminal').ready;
    expect(await Promise.all([1, 2, 3].map((value) => caller.request('work', value)))).toEqual([1, 2, 3]);
    expect([await caller.broadcast('work', 4), await caller.request('[pump>1]')]).toEqual([4, 'terminal']);
    expect(await captureError(caller.send('absent', 1))).toMatchObject({ code: 'ERR_NO_RESPONDER' });
    expect(nodes.flatMap(({ errors }) => errors)).toEqual([]);
  });
});
