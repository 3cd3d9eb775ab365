import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { freeTcpPort, hasBroker } from '../../bench/harness/brokers.ts';
import { collectMessages } from '../cluster/support.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { connectNode, createNode, getStats, startCluster, startServer } from './nats-support.js';

async function connectToCluster(delayMs) {
  const servers = await startCluster(delayMs);
  return Promise.all(servers.map(({ url }) => connectNode(url)));
}

describe.skipIf(!hasBroker('nats'))('a NATS cluster', () => {
  test('an event published on another server after ready arrives', async () => {
    const [subscriber, publisher] = await connectToCluster(10);
    const received: number[] = [];
    for (const index of range(10)) {
      await subscriber.subscribe(`t${index}.x`, ({ value }) => void received.push(value), { replay: false }).ready;
      publisher.publish(`t${index}.x`, index, { serializer: index % 2 ? 'json' : 'binary' });
    }
    await waitUntil(() => expect(received).toEqual(range(10)));
  });

  test('a job sent on another server after ready is accepted', async () => {
    const [worker, caller] = await connectToCluster(10);
    const jobs: number[] = [];
    for (const index of range(10)) {
      await worker.handle(`work${index}`, (job) => void jobs.push(job)).ready;
      await caller.send(`work${index}`, index);
    }
    await waitUntil(() => expect(jobs).toEqual(range(10)));
  });

  test('no request is lost on the route while its worker becomes full', async () => {
    const [worker, caller] = await connectToCluster(5);
    await worker.handle('work', (value) => sleep(15, value), { concurrency: 1 }).ready;
    const replies: Promise<number>[] = [];
    for (const index of range(30)) {
      replies.push(caller.request('work', index, { timeout: 15_000 }));
      await sleep(2);
    }
    expect(await Promise.all(replies)).toEqual(range(30));
  });

  test.each(['router', 'handler'])('no job is lost on the route when a worker closes its %s', async (closed) => {
    const [worker, caller] = await connectToCluster(10);
    const jobs: number[] = [];
    const handler = worker.handle('work', (job) => void jobs.push(job));
    await handler.ready;
    const sends: Promise<unknown>[] = [];
    let closure: Promise<void> | undefined;
    for (const index of range(200)) {
      if (index === 50) closure = (closed === 'router' ? worker : handler).close();
      sends.push(
        caller.send('work', index, { timeout: 5000 }).then(
          () => index,
          ({ code }) => code,
        ),
      );
      await sleep(1);
    }
    await closure;
    const results = await Promise.all(sends);
    expect(jobs.length).toBeGreaterThan(0);
    // A rejected offer is repeated after later ones, so jobs can run out of order.
    const acceptedJobs = results.filter((result) => result !== 'ERR_NO_RESPONDER');
    await waitUntil(() => expect(jobs.toSorted((a, b) => a - b)).toEqual(acceptedJobs));
  });

  test('requests reach the one worker with capacity among full ones', async () => {
    const [first, second] = await startCluster(0);
    const [caller, available, ...blocked] = await Promise.all(
      [first, second, first, second, second].map(({ url }) => connectNode(url)),
    );
    const unblocked = Promise.withResolvers<void>();
    await Promise.all(blocked.map((node) => node.handle('work', () => unblocked.promise, { concurrency: 1 }).ready));
    for (const _ of blocked) await caller.send('work');
    await available.handle('work', (value) => value).ready;
    const values = range(2000);
    expect(await Promise.all(values.map((value) => caller.request('work', value)))).toEqual(values);
    unblocked.resolve();
  });

  test('a single URL fails over to another server, with its subscriptions and workers', async () => {
    const [first, second] = await startCluster(0);
    const [moved, peer] = await Promise.all([connectNode(first.url), connectNode(second.url)]);
    const [{ values }] = await Promise.all([collectMessages(moved, 'x'), moved.handle('work', () => 'done').ready]);
    await first.stop();
    await waitUntil(() => expect(getStats(moved)).toMatchObject({ status: 'connected', disconnects: 1 }));
    peer.publish('x', 1);
    expect(await peer.request('work')).toBe('done');
    await waitUntil(() => expect(values()).toEqual([1]));
  });

  test('a listed server that was down at the first connection is used later', async () => {
    const [first, second] = [await startServer(), await startServer()];
    await second.stop();
    // Each node tries the servers in random order.
    const routers = await Promise.all(range(10).map(() => connectNode([first.url, second.url])));
    await second.start();
    await first.stop();
    for (const router of routers) {
      await waitUntil(() => expect(getStats(router)).toMatchObject({ status: 'connected', disconnects: 1 }));
    }
  });

  test.each(['array', 'string'])('a list of servers as %s skips one that is down', async (format) => {
    const urls = [`nats://127.0.0.1:${await freeTcpPort()}`, (await startServer()).url];
    const router = createNode(format === 'array' ? urls : urls.join(','));
    await router.handle('work', () => 'done').ready;
    expect([await router.request('work'), router.errors]).toEqual(['done', []]);
  });
});
