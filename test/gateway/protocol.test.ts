import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { lwes } from 'hotrail';
import { describe, expect, test, vi } from 'vitest';
import { connect, findFreeUdpPort, JAVA_PATH, range, setUp, waitUntil } from './harness.js';

describe('paths', () => {
  const attrs = {
    address: { type: 'ip_addr', value: '1.2.3.4' },
    byte: { type: 'byte', value: 255 },
    bytes: { type: 'byte_array', value: [0, 255] },
    small: 5n,
    large: 2n ** 53n + 1n,
  };
  const requests = { V: Object.keys(attrs) };

  test('select the value format, and filter on the same text', async () => {
    const { subscribe, emit } = await setUp();
    const config = { requests, filters: [{ name: 'V', attribute: 'byte', value: '-1' }] };
    const [java, plain] = [await subscribe(config, JAVA_PATH), await subscribe(config, '/')];
    await emit('V', attrs);
    await Promise.all([java.received(1), plain.received(1)]);
    expect(java.events()[0].attrs).toMatchObject({
      address: { inetAddressAsBytes: 'AQIDBA==' },
      byte: -1,
      bytes: 'AP8=',
    });
    expect(java.frames[0]).toContain('"large":9007199254740993');
    expect(plain.events()).toEqual([
      { name: 'V', attrs: { address: '1.2.3.4', byte: 255, bytes: [0, 255], small: 5, large: '9007199254740993' } },
    ]);
  });
});

describe('configs', () => {
  test('only the first valid one counts, also when they are sent back to back', async () => {
    const { gateway, createConfig, emit } = await setUp();
    const client = await connect(gateway.url);
    client.ws.send(Buffer.from(JSON.stringify(createConfig({ requests: { Binary: [] } }))));
    client.configure('nonsense');
    client.configure(createConfig({ filters: [{ name: '(', attribute: 'n', value: '1' }] }));
    client.configure(createConfig({ requests: { First: ['n'] } }));
    client.configure(createConfig({ requests: { Second: ['n'] } }));
    client.configure('more nonsense');
    await waitUntil(() => expect(gateway.stats().subscribed).toBe(1));
    await client.roundTrip();
    for (const name of ['Binary', 'Second', 'First']) await emit(name, { n: 1 });
    await client.received(1);
    expect(client.events()).toEqual([{ name: 'First', attrs: { n: 1 } }]);
    expect(client.errors()).toEqual([expect.stringMatching(/JSON/), expect.stringMatching(/^filters\[0]\.name/)]);
    expect(gateway.stats().badConfigs).toBe(2);
  });

  test.each([
    [{ batchSize: 0 }, 'batchSize'],
    [{ batchSize: -1 }, 'batchSize'],
    [{ maxSecs: 0 }, 'maxSecs'],
    [{ maxSecs: -1 }, 'maxSecs'],
    [{ maxSecs: 2147484 }, 'maxSecs'],
    [{ port: 0 }, 'port'],
    [{ port: 65536 }, 'port'],
    [{ ip: 'ff02::1%lo' }, 'ip'],
    [{ requests: { A: ['n', null] } }, "requests['A']"],
    [{ filters: [null] }, 'filters[0]'],
  ])('%j gets an error reply that names the key', async (config, key) => {
    const { getConfigError, reported } = await setUp();
    expect((await getConfigError(config)).slice(0, key.length + 5)).toMatch(`${key} `);
    expect(reported).toEqual([]);
  });

  test.each([
    ['a byte order mark and CRLF', (text) => `\ufeff${text.replaceAll(',', ',\r\n')}\r\n`],
    ['a spare closing brace on a later line', (text) => `${text.replaceAll(',', ',\n')}\n}`],
    ['a trailing NUL', (text) => `${text}\0`],
  ])('one with %s is accepted', async (_, transform) => {
    const { subscribe, createConfig, emit } = await setUp();
    const client = await subscribe(transform(JSON.stringify(createConfig({ requests: { é: ['n'] } }))));
    await emit('é', { n: 1 });
    await client.received(1);
    expect(client.events()).toEqual([{ name: 'é', attrs: { n: 1 } }]);
  });

  test("a line separator in one is text, and does not reach the server's console", async () => {
    const warn = vi.spyOn(console, 'warn');
    const { subscribe, emit } = await setUp();
    const client = await subscribe({ requests: { 'a\u2028': ['n'] } });
    await emit('a\u2028', { n: 1 });
    await client.received(1);
    expect(warn).not.toHaveBeenCalled();
  });

  test('one nested thousands deep gets an ordinary error reply', async () => {
    const { getConfigError, reported } = await setUp();
    expect(await getConfigError(`{"port":${'['.repeat(30_000)}${']'.repeat(30_000)}}`)).toMatch(/^port /);
    expect(reported).toEqual([]);
  });
});

describe('clients of one channel', () => {
  test('keep their own attribute lists and batch sizes, and outlive each other', async () => {
    const { subscribe, emit, gateway } = await setUp();
    const narrow = await subscribe({ requests: { A: ['n'] }, batchSize: 2 });
    const wide = await subscribe({ requests: { A: ['n', 'm'] } });
    await emit('A', { n: 1, m: 2, o: 3 });
    await wide.received(1);
    expect(wide.events()).toEqual([{ name: 'A', attrs: { n: 1, m: 2 } }]);
    wide.ws.close();
    await waitUntil(() => expect(gateway.stats().clients).toBe(1));
    await emit('A', { n: 4, m: 5 });
    await narrow.received(2);
    expect(narrow.messages.map(({ data }) => data.map(({ attrs }) => attrs))).toEqual([[{ n: 1 }, { n: 4 }]]);
  });

  test('get a burst in order, whatever their batch size', async () => {
    const { subscribe, emit } = await setUp();
    const sizes = [1, 7, 100, 700];
    const clients = [];
    for (const batchSize of sizes) clients.push(await subscribe({ batchSize }));
    for (const hundred of range(7)) {
      await Promise.all(range(100).map((n) => emit('E', { n: hundred * 100 + n, text: 'x'.repeat(500) })));
      await clients[0].received(hundred * 100 + 100);
    }
    for (const [index, client] of clients.entries()) {
      await client.received(700);
      expect(client.values('n')).toEqual(range(700));
      expect(new Set(client.messages.map(({ data }) => data.length))).toEqual(new Set([sizes[index]]));
    }
  });
});

describe('messages', () => {
  test('are framed correctly on both sides of each length boundary', async () => {
    const { subscribe, emit } = await setUp();
    const client = await subscribe({ requests: { E: ['s'] }, batchSize: 2 });
    const bare = '{"type":"data","msg":"","data":[{"name":"E","attrs":{"s":""}},{"name":"E","attrs":{"s":""}}]}'.length;
    const lengths = [125, 126, 127, 65_535, 65_536, 65_537];
    for (const [index, length] of lengths.entries()) {
      for (const round of [Math.floor, Math.ceil]) await emit('E', { s: 'x'.repeat(round((length - bare) / 2)) });
      await client.received(2 * index + 2);
    }
    expect(client.frames.map((frame) => frame.length)).toEqual(lengths);
  });

  test('carry the largest datagram, a long name and a non-ASCII key', async () => {
    const { subscribe, emitter, channel } = await setUp();
    const client = await subscribe();
    const name = 'N'.repeat(200);
    const withText = (s: string) => Buffer.from([200, ...Buffer.from(name), ...lwes.encode('N', { clé: s }).slice(2)]);
    const text = 'x'.repeat(65_507 - withText('').length);
    await emitter.send(withText(text), channel);
    await client.received(1);
    expect(client.events()).toMatchObject([{ name, attrs: { clé: text } }]);
  });

  test('come maxSecs after the previous send, not after the config', async () => {
    const { subscribe, emit } = await setUp();
    const client = await subscribe({ maxSecs: 1 });
    await new Promise((resolve) => setTimeout(resolve, 400));
    const emitted = performance.now();
    await emit('E');
    await waitUntil(() => expect(client.messages.slice(-2).map(({ data }) => data.length)).toEqual([1, 0]));
    expect(performance.now() - emitted).toBeGreaterThan(900);
  });
});

describe('channels', () => {
  const bind = async ({ ip, port }) => {
    const socket = createSocket('udp4');
    await once(socket.bind(port, ip), 'listening').catch((error) => {
      socket.close();
      throw error;
    });
    return () => once(socket.close(), 'close');
  };

  test('open with their first client and close with their last', async () => {
    const { subscribe, channel, emit } = await setUp();
    await (await bind(channel))();
    const first = await subscribe();
    await expect(bind(channel)).rejects.toThrow('EADDRINUSE');
    first.ws.close();
    await waitUntil(async () => (await bind(channel))());
    const second = await subscribe();
    await emit('E');
    await second.received(1);
  });

  test('that cannot be bound give each client an error, and can be opened later', async () => {
    const { getConfigError, subscribe, channel, emit } = await setUp();
    const release = await bind(channel);
    for (const _ of range(2)) expect(await getConfigError({})).toMatch(/EADDRINUSE|in use/);
    await release();
    const client = await subscribe();
    await emit('E');
    await client.received(1);
  });

  test('are not left open by a client that disconnects while its filters compile', async () => {
    const { gateway, createConfig, subscribe, reported } = await setUp({ maxChannels: 1 });
    const client = await connect(gateway.url);
    client.configure(createConfig({ filters: [{ name: '.*', attribute: 'n', value: '[a-z]{1,20}\\d+' }] }));
    client.ws.close();
    await waitUntil(() => expect(gateway.stats().closed.left).toBe(1));
    await waitUntil(async () => subscribe({ port: await findFreeUdpPort() }));
    expect(reported).toEqual([]);
  });
});
