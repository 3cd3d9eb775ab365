import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { startGateway } from 'hotrail/gateway';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect, findFreeUdpPort, getRejection, range, setUp, waitUntil } from './harness.js';

/** Sends large events, at the rate of a healthy client, until `isDone`. Returns their number. */
async function sendUntil({ subscribe, emit }, isDone: () => boolean, text = 'x'.repeat(30_000)) {
  const healthy = await subscribe({ requests: { E: ['n'] } });
  let count = 0;
  while (!isDone()) {
    const arrived = once(healthy.ws, 'message');
    await emit('E', { n: count++, text });
    await arrived;
    expect(count).toBeLessThan(5000);
  }
  expect(healthy.values('n')).toEqual(range(count));
  return count;
}

describe('a client that stops reading', () => {
  test('is closed with a reason at its byte limit, and every event is received or counted', async () => {
    const setup = await setUp({ maxClientBytes: 1 << 20 });
    const { gateway } = setup;
    const slow = await setup.subscribe();
    slow.ws.pause();
    const count = await sendUntil(setup, () => gateway.stats().closed.slow > 0);
    slow.ws.resume();
    expect(await slow.closed).toEqual({ code: 1008, reason: expect.stringContaining('--max-client-bytes') });
    const { dropped, sent, unconfirmed } = gateway.stats();
    expect(dropped.slow).toBeGreaterThan(0);
    expect(slow.values('n')).toEqual(range(count - dropped.slow));
    expect(slow.errors()).toEqual([expect.stringMatching(`--max-client-bytes.* ${dropped.slow} events`)]);
    expect([sent, unconfirmed]).toEqual([2 * count - dropped.slow, 0]);
  });

  test('loses nothing if it catches up in time', async () => {
    const setup = await setUp();
    const clients = [await setup.subscribe(), await setup.subscribe()];
    for (const { ws } of clients) ws.pause();
    const count = await sendUntil(setup, () => setup.gateway.stats().waiting > 100);
    for (const client of clients) {
      client.ws.resume();
      await client.received(count);
      expect(client.values('n')).toEqual(range(count));
      expect(new Set(client.values('text')).size).toBe(1);
    }
  });

  test('cannot accumulate error replies', async () => {
    const { gateway } = await setUp({ maxClientBytes: 1 << 20 });
    const client = await connect(gateway.url);
    client.ws.pause();
    for (const _ of range(100)) client.configure('\u0001'.repeat(60_000));
    await waitUntil(() => expect(gateway.stats().closed.slow).toBe(1));
    client.ws.terminate();
  });
});

describe('patterns', () => {
  const createFilterConfig = (value: string) => ({
    requests: { E: ['n'] },
    filters: [{ name: 'E', attribute: 'text', value }],
  });

  test('that cause exponential backtracking in Java are evaluated', async () => {
    const { subscribe, emit } = await setUp();
    const client = await subscribe(createFilterConfig('(a+)+b'));
    await emit('E', { n: 0, text: 'a'.repeat(60_000) });
    await emit('E', { n: 1, text: 'aab' });
    await client.received(1);
    expect(client.values('n')).toEqual([1]);
  });

  test('too large for a table give the same results', async () => {
    const { subscribe, emit } = await setUp();
    const client = await subscribe(createFilterConfig('.*a.{30}'));
    for (const n of range(6)) await emit('E', { n, text: `xxa${'b'.repeat(29 + (n % 2))}` });
    await client.received(3);
    expect(client.values('n')).toEqual([1, 3, 5]);
  });

  test('too expensive to keep up close their own client and no other', async () => {
    const setup = await setUp();
    const expensiveClient = await setup.subscribe(createFilterConfig('(.*a.{900}|.*b.{900})c'));
    const text = range(30_000).map((n) => 'ab'[Math.sin(n * n) > 0 ? 0 : 1]);
    await sendUntil(setup, () => setup.gateway.stats().closed.feedFailed > 0, `${text.join('')}c`);
    expect(await expensiveClient.closed).toEqual({ code: 1008, reason: expect.stringContaining('expensive') });
    expect(expensiveClient.errors()).toHaveLength(1);
  });
});

describe('a config past a limit is rejected with the name of its flag', () => {
  const filter = { name: 'E', attribute: 'n', value: '1' };

  test.each([
    ['--max-config-bytes', { padding: 'x'.repeat(65_536) }, { maxConfigBytes: 70_000 }],
    ['--max-filters', { filters: Array(65).fill(filter) }, { maxFilters: 65 }],
    ['--max-pattern-bytes', { filters: [{ ...filter, value: 'é'.repeat(513) }] }, { maxPatternBytes: 1026 }],
  ])('%s', async (flag, config, raised) => {
    expect(await (await setUp()).getConfigError(config)).toContain(flag);
    await (await setUp(raised)).subscribe(config);
  });

  test('--max-channels', async () => {
    const { subscribe, getConfigError } = await setUp({ maxChannels: 1 });
    await subscribe();
    await subscribe();
    expect(await getConfigError({ port: await findFreeUdpPort() })).toContain('--max-channels');
  });

  test('or, far past it, closes the connection', async () => {
    const { gateway } = await setUp();
    const client = await connect(gateway.url);
    client.configure('x'.repeat(1 << 20));
    expect((await client.closed).code).toBe(1009);
    expect(gateway.stats().closed.protocol).toBe(1);
  });
});

test('clients past the limit are rejected until one disconnects', async () => {
  const { gateway } = await setUp({ maxClients: 1 });
  const first = await connect(gateway.url);
  expect(await getRejection(gateway.url)).toMatchObject({
    status: 503,
    body: expect.stringContaining('--max-clients'),
  });
  first.ws.close();
  await waitUntil(() => expect(gateway.stats().clients).toBe(0));
  await connect(gateway.url);
});

describe('a peer that', () => {
  test('stops sending pongs is closed, and a responsive one is not', async () => {
    const { gateway, subscribe, emit } = await setUp({ pingInterval: 500 });
    const [responsive, unresponsive] = [await subscribe(), await subscribe({ batchSize: 2 })];
    for (const n of range(2)) await emit('E', { n });
    await unresponsive.received(2);
    await once(unresponsive.ws, 'ping');
    unresponsive.ws.pause();
    for (const n of range(3)) await emit('E', { n });
    await waitUntil(() => expect(gateway.stats().clients).toBe(1));
    expect(gateway.stats()).toMatchObject({ closed: { deadPeer: 1 }, dropped: { deadPeer: 1 }, unconfirmed: 2 });
    await emit('E');
    await responsive.received(6);
  });

  test('closes normally has its partial batch counted as dropped', async () => {
    const { router, gateway, subscribe, emit } = await setUp();
    const client = await subscribe({ batchSize: 3 });
    for (const n of range(5)) await emit('E', { n });
    await waitUntil(() => expect(gateway.stats()).toMatchObject({ sent: 3, batches: 1, waiting: 2 }));
    client.ws.close();
    await waitUntil(() => expect(gateway.stats().clients).toBe(0));
    expect(gateway.stats()).toMatchObject({ sent: 3, waiting: 0, dropped: { left: 2 }, unconfirmed: 0 });
    expect(JSON.stringify(router.stats().doors)).toContain(JSON.stringify(gateway.stats()));
  });
});

describe('closing', () => {
  test('the router sends partial batches first, and frees the port', async () => {
    const { router, gateway, subscribe, emit } = await setUp();
    const client = await subscribe({ batchSize: 100 });
    for (const n of range(3)) await emit('E', { n });
    await waitUntil(() => expect(gateway.stats().waiting).toBe(3));
    await router.close();
    expect((await client.closed).code).toBe(1001);
    expect(client.values('n')).toEqual(range(3));
    await expect(startGateway(router, { port: gateway.port })).rejects.toMatchObject({ code: 'ERR_CLOSED' });
    await setUp({ port: gateway.port });
  });

  test('applies closeTimeout to a stalled client or an idle connection', async () => {
    const { gateway, subscribe, emit, logged } = await setUp({ closeTimeout: 50 });
    const idle = connectTcp(gateway.port, '127.0.0.1').on('error', () => {});
    onTestFinished(() => void idle.destroy());
    (await subscribe({ batchSize: 100 })).ws.pause();
    await emit('E');
    await waitUntil(() => expect(gateway.stats().waiting).toBe(1));
    await Promise.all([gateway.close(), gateway.close()]);
    expect(gateway.stats()).toMatchObject({ clients: 0, sent: 1, unconfirmed: 1, closed: { shutdown: 1 } });
    expect(logged.at(-1)).toMatchObject({ message: 'Client cut off', unconfirmed: 1 });
  });
});
