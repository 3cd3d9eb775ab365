import { connectGateway } from 'hotrail/client';
import { startGateway } from 'hotrail/gateway';
import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { range, setUp, waitUntil } from '../gateway/harness.js';
import { formatBatch, startClient, startMockServer } from './support.js';

const getErrorCodes = (statuses) => statuses.flatMap(({ error }) => error?.code ?? []);

test('resumes after a restart without, then with, expose, and reports one gap', async () => {
  const { router, gateway } = await setUp({ expose: ['*'] });
  const { statuses, gaps, readMessage, waitForSubscription } = startClient(gateway.url, { subscribe: ['a'] });
  await waitForSubscription();
  const publishedAt = Date.now();
  router.publish('a', 1);
  await gateway.close();
  await waitUntil(() => expect(getErrorCodes(statuses)).toContain('ERR_UNREACHABLE'));
  const unexposed = await startGateway(router, { port: gateway.port });
  await waitUntil(() => expect(getErrorCodes(statuses)).toContain('ERR_CONFIG_REJECTED'));
  await unexposed.close();
  router.publish('a', 2);
  const restartedAt = Date.now();
  await startGateway(router, { port: gateway.port, expose: ['*'] });
  expect([await readMessage(), await readMessage()]).toMatchObject([{ value: 1 }, { value: 2, retained: true }]);
  expect(gaps).toMatchObject([{ reason: 'closed', count: undefined, error: { code: 'ERR_CLOSED' } }]);
  expect(gaps[0].start).toSatisfy((start) => start >= publishedAt && start <= restartedAt);
  expect(gaps[0].end).toBeGreaterThanOrEqual(restartedAt);
});

test('a config that is rejected before any subscription throws, unless reconnect is true', async () => {
  const { gateway } = await setUp();
  const { iterator, statuses } = startClient(gateway.url, { subscribe: ['a'] });
  await expect(iterator.next()).rejects.toMatchObject({
    code: 'ERR_CONFIG_REJECTED',
    message: expect.stringContaining('--expose'),
  });
  expect(statuses.map(({ state }) => state)).toEqual(['connecting', 'connected', 'closed']);
  const retrying = startClient(gateway.url, { subscribe: ['a'], reconnect: true });
  await waitUntil(() =>
    expect(getErrorCodes(retrying.statuses).slice(0, 7)).toEqual(Array(7).fill('ERR_CONFIG_REJECTED')),
  );
});

test('a wrong token throws after six attempts, and no error contains a token', async () => {
  const { gateway } = await setUp({ token: 'sesame', expose: ['*'] });
  const token = 'secret+/=';
  const rejected = startClient(gateway.url, { subscribe: ['a'], token });
  await expect(rejected.iterator.next()).rejects.toMatchObject({ code: 'ERR_UNREACHABLE' });
  expect(getErrorCodes(rejected.statuses)).toEqual(Array(6).fill('ERR_UNREACHABLE'));
  const echoUrl = await startMockServer((ws, _, request) => ws.send(`${request.url} ${token}`));
  const echoed = startClient(echoUrl, { subscribe: ['a'], token, reconnect: false });
  await expect(echoed.iterator.next()).rejects.toMatchObject({ code: 'ERR_PROTOCOL' });
  const stacks = [...rejected.statuses, ...echoed.statuses].flatMap(({ error }) => error?.stack ?? []);
  expect([stacks.length, stacks.join().includes('secret')]).toEqual([7, false]);
});

test('the delay doubles when each connection is dropped immediately', async () => {
  const url = await startMockServer((ws) => ws.send(formatBatch(''), () => ws.terminate()));
  const { statuses, gaps, waitForSubscription } = startClient(url, { subscribe: ['a'], maxReconnectDelay: 60_000 });
  await waitUntil(() => expect(getErrorCodes(statuses)).toEqual(['ERR_DISCONNECTED', 'ERR_DISCONNECTED']));
  await waitForSubscription(2);
  const [first, second] = statuses.flatMap(({ delay }) => delay ?? []);
  expect(first).toSatisfy((delay) => delay >= 125 && delay <= 250);
  expect(second).toSatisfy((delay) => delay >= 250 && delay <= 500);
  expect(gaps[0].reason).toBe('disconnected');
});

test('a silent connection is replaced', async () => {
  const url = await startMockServer((ws) => {
    ws.send(formatBatch(''));
    ws.pause();
  });
  const { gaps } = startClient(url, { subscribe: ['a'], idleTimeout: 200, reconnect: true });
  await waitUntil(() => expect(gaps[0]).toMatchObject({ reason: 'disconnected', error: { code: 'ERR_IDLE_TIMEOUT' } }));
  expect(gaps[0].end - gaps[0].start).toBeGreaterThanOrEqual(190);
});

test('a full buffer drops the oldest batches, and reports their count before the next message', async () => {
  const url = await startMockServer((ws) => {
    for (const index of range(50)) ws.send(formatBatch(`${2 * index},${2 * index + 1}`));
    ws.close();
  });
  const { client, gaps, iterator } = startClient(url, { subscribe: ['a'], maxBufferBytes: 1000, reconnect: false });
  await waitUntil(() => expect(client.status.state).toBe('closed'));
  expect(client.bufferedBytes).toSatisfy((bytes) => bytes > 800 && bytes <= 1000);
  const { value: firstValue } = await iterator.next();
  expect(gaps).toEqual([{ reason: 'overflow', count: firstValue, start: expect.any(Number), end: expect.any(Number) }]);
  for (const value of range(100).slice(Number(firstValue) + 1)) expect((await iterator.next()).value).toBe(value);
  await expect(iterator.next()).rejects.toMatchObject({ code: 'ERR_CLOSED' });
});

test('a pausable socket drops nothing, and a close for slowness reports the discarded count', async () => {
  const { router, gateway } = await setUp({ expose: ['*'], maxClientBytes: 1 << 20, drainTimeout: 1 });
  const { client, gaps, waitForSubscription } = startClient(gateway.url, {
    subscribe: ['a'],
    replay: false,
    maxBufferBytes: 1,
    createSocket: (url) => new WebSocket(url),
  });
  await waitForSubscription();
  const text = 'x'.repeat(30_000);
  for (let index = 0; index < 2000 && gateway.stats().closed.slow === 0; index++) router.publish('a', [index, text]);
  const { sent, dropped } = gateway.stats();
  const indexes = [];
  const reading = (async () => {
    for await (const { value } of client) indexes.push(value[0]);
  })();
  await waitForSubscription(2);
  client.close();
  await reading;
  expect(indexes).toEqual(range(sent));
  expect(dropped.slow).toBeGreaterThan(0);
  expect(gaps).toMatchObject([{ reason: 'closed', count: dropped.slow }]);
});

test('the iteration throws for a malformed batch, and for an exception from a callback', async () => {
  const url = await startMockServer((ws) => ws.send(formatBatch('{')));
  await expect(Array.fromAsync(connectGateway(url, { subscribe: ['a'] }))).rejects.toMatchObject({
    code: 'ERR_PROTOCOL',
  });
  const error = new Error('onStatus failed');
  const onStatus = () => {
    throw error;
  };
  await expect(Array.fromAsync(connectGateway(url, { subscribe: ['a'], onStatus }))).rejects.toBe(error);
});
