import { lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { findFreeUdpPort, setUp, waitUntil } from './harness.js';

const filters = [{ name: '.*', attribute: 'consent', value: 'true' }];

async function startListener(gatewayOptions: object, listenerOptions = {}) {
  const setup = await setUp(gatewayOptions);
  const listener = await lwes.listen(setup.router, { ...setup.channel, ...listenerOptions });
  return { ...setup, listener };
}

async function expectRejection({ getConfigError, gateway }, config = {}) {
  expect(await getConfigError(config)).toContain('not exposed');
  expect(gateway.stats().subscribed).toBe(0);
}

describe("a listener's channel", () => {
  test.each([
    [['agg.*'], {}],
    [[], {}],
    [['lwes.Ad.*'], {}],
    [['lwes.?', 'lwes.?.?'], {}],
    [['lwes.*.Click'], {}],
    [['[lwes>>>'], {}],
    [['lwes.*'], { prefix: 'raw' }],
    [['lwes.*'], { prefix: '' }],
    [['*'], { filters }],
    [['agg.*'], { forward: true }],
  ])('is rejected with expose %j and the listener %j', async (expose, listenerOptions) => {
    await expectRejection(await startListener({ expose }, listenerOptions));
  });

  test.each([
    [{ expose: ['lwes.*'] }, {}],
    [{ expose: ['*'] }, { prefix: '' }],
    [{ expose: ['[LWES>'] }, {}],
    [{ expose: ['lwes.?', 'lwes.?.?.*'] }, {}],
    [{ expose: ['ads.?.*'] }, { prefix: 'ads.eu' }],
    [{ expose: ['agg.*'], allowChannels: ['loopback'] }, { filters }],
    [{}, { filters }],
  ])('is readable with %j and the listener %j', async (gatewayOptions, listenerOptions) => {
    const { subscribe, emit } = await startListener(gatewayOptions, listenerOptions);
    const client = await subscribe();
    await emit('Ad::Click', { n: 1 });
    await client.received(1);
    expect(client.values('n')).toEqual([1]);
  });

  test.each([
    ['127.0.0.1', '::ffff:127.0.0.1'],
    ['127.0.0.1', '0:0:0:0:0:ffff:7f00:1'],
    ['::ffff:127.0.0.1', '127.0.0.1'],
  ])('on %s is rejected as %s', async (listenerIp, ip) => {
    await expectRejection(await startListener({ expose: ['agg.*'] }, { ip: listenerIp }), { ip });
  });

  test('is rejected on the port that the system chose, also after the listener has closed', async () => {
    const setup = await startListener({ expose: ['agg.*'] }, { port: 0 });
    await expectRejection(setup, { port: setup.listener.port });
    await setup.listener.close();
    await expectRejection(setup, { port: setup.listener.port });
  });

  test('does not affect other addresses and ports, nor does a listener that failed to start', async () => {
    const { router, subscribe, gateway } = await startListener({ expose: ['agg.*'] });
    const port = await findFreeUdpPort();
    await expect(lwes.listen(router, { port, ringBytes: 1 })).rejects.toMatchObject({ code: 'ERR_ARGUMENT' });
    await subscribe({ ip: '127.0.0.2' });
    await subscribe({ port });
    expect(gateway.stats().subscribed).toBe(2);
  });

  test('is readable only while an unfiltered, exposed listener shares it', async () => {
    const { router, channel, listener, subscribe } = await startListener({ expose: ['lwes.*'] });
    await lwes.listen(router, { ...channel, prefix: 'private', filters });
    const client = await subscribe();
    await listener.close();
    expect((await client.closed).code).toBe(1008);
  });

  test('closes a client that joined first, which keeps only the earlier events', async () => {
    const { router, gateway, channel, subscribe, emit } = await setUp({ expose: ['agg.*'] });
    const client = await subscribe({ batchSize: 10 });
    await emit('E', { n: 1 });
    await waitUntil(() => expect(gateway.stats().waiting).toBe(1));
    const listener = await lwes.listen(router, channel);
    await emit('E', { n: 2 });
    await waitUntil(() => expect(listener.stats().events).toBe(1));
    expect([(await client.closed).code, client.values('n')]).toEqual([1008, [1]]);
    expect(gateway.stats()).toMatchObject({ closed: { notExposed: 1 }, dropped: { notExposed: 0 } });
  });
});

test.each([[{}], [{ allowChannels: ['127.0.0.2'] }]])(
  '/overview and /metrics name only what is exposed, with %j',
  async (options) => {
    const { router, gateway, emit, listener } = await startListener({ expose: ['open.*'], ...options });
    const exposed = await lwes.listen(router, { port: 0, prefix: 'open' });
    router.terminal({ standpoint: 'publisher', name: 'visible', address: '[open>a]' });
    router.terminal({ standpoint: 'publisher', name: 'Secret', address: '[private>a]' });
    const readPath = async (path: string) => (await fetch(gateway.pageUrl + path)).text();
    await readPath('overview');
    await emit('Secret');
    await emit('Public', {}, exposed);
    await waitUntil(() => expect([listener.stats().events, exposed.stats().events]).toEqual([1, 1]));
    const overview = await readPath('overview');
    expect(JSON.parse(overview)).toMatchObject({
      names: [['Public', expect.any(Number)]],
      channels: [`127.0.0.1:${exposed.port}`],
      terminals: [{ name: 'visible' }],
    });
    expect(overview + (await readPath('metrics'))).not.toContain('Secret');
  },
);
