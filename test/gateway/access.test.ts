import { readFileSync } from 'node:fs';
import { createRouter } from 'hotrail';
import { startGateway } from 'hotrail/gateway';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ChannelPolicy } from '#internal/adapters/gateway/channel-policy.js';
import { connect, getRejection, makeCertificate, range, setUp } from './harness.js';

describe('a token', () => {
  const token = 'open+sesame/42';

  test('is accepted only in the Authorization header or the query', async () => {
    const { gateway, logged } = await setUp({ token });
    await connect(gateway.url, { headers: { Authorization: `Bearer ${token}` } });
    await connect(`${gateway.url}/websocket/lwes?token=${encodeURIComponent(token)}`);
    await connect(`${gateway.url}/?token=${token}`);
    for (const query of ['', '?token=', '?token=open', `?token=${encodeURIComponent(token)}0`]) {
      const rejection = await getRejection(`${gateway.url}/${query}`);
      expect(rejection).toMatchObject({ status: 401, headers: { 'www-authenticate': 'Bearer' } });
      expect(rejection.body).toContain('--token');
    }
    expect((await getRejection(gateway.url, { headers: { Authorization: token } })).status).toBe(401);
    expect((await getRejection(`${gateway.url}/elsewhere?token=${encodeURIComponent(token)}`)).status).toBe(404);
    expect(gateway.stats()).toMatchObject({ accepted: 3, refused: { token: 5, path: 1 } });
    expect(logged).toHaveLength(9);
    expect(JSON.stringify([logged, gateway.stats()])).not.toMatch(/open|sesame/);
  });

  test('allows any origin, unless some are listed', async () => {
    const options = { origin: 'https://other.example', headers: { Authorization: `Bearer ${token}` } };
    await connect((await setUp({ token })).gateway.url, options);
    const { gateway } = await setUp({ token, allowOrigins: ['https://app.example'] });
    expect((await getRejection(gateway.url, options)).status).toBe(403);
  });
});

describe('without a token', () => {
  test('clients with no origin, and same-origin pages, are accepted', async () => {
    const { gateway } = await setUp();
    await connect(gateway.url);
    await connect(gateway.url, { headers: { Host: 'gateway.internal' } });
    await connect(gateway.url, { origin: `http://127.0.0.1:${gateway.port}` });
    await connect(gateway.url, { origin: 'http://localhost:8887', headers: { Host: 'localhost:8887' } });
    await connect(gateway.url, { origin: 'http://[::1]:8887', headers: { Host: '[::1]:8887' } });
    expect(gateway.stats().accepted).toBe(5);
  });

  test.each([
    ['another site', { origin: 'https://other.example' }],
    ['another port', { origin: 'http://127.0.0.1:1' }],
    ['a sandboxed page or a file', { origin: 'null' }],
    [
      'a name rebound to this machine',
      { origin: 'http://other.example:8887', headers: { Host: 'other.example:8887' } },
    ],
    [
      'a name with localhost as a prefix',
      { origin: 'http://localhost.example', headers: { Host: 'localhost.example' } },
    ],
    ['an old browser', { origin: 'https://other.example', protocolVersion: 8 }],
  ])('%s is rejected, with the flag that would allow it', async (_, options) => {
    const { gateway } = await setUp();
    const { status, body } = await getRejection(gateway.url, options);
    expect([status, gateway.stats().refused.origin]).toEqual([403, 1]);
    expect(body).toContain(`--allow-origin '${options.origin}'`);
    await connect((await setUp({ allowOrigins: [options.origin] })).gateway.url, options);
  });

  test('an allowed origin may be written as it is in the address bar, and * allows all', async () => {
    const { gateway } = await setUp({ allowOrigins: ['HTTPS://App.Example:443/'] });
    await connect(gateway.url, { origin: 'https://app.example' });
    expect((await getRejection(gateway.url, { origin: 'http://app.example' })).status).toBe(403);
    await connect((await setUp({ allowOrigins: ['*'] })).gateway.url, { origin: 'http://app.example' });
  });
});

describe('TLS', () => {
  test('carries events in order, and rejects plaintext clients', async () => {
    const paths = makeCertificate();
    const [cert, key] = [readFileSync(paths.cert), readFileSync(paths.key)];
    const { gateway, subscribe, emit } = await setUp({ tls: { cert, key } });
    expect(gateway.url).toMatch(/^wss:/);
    await expect(connect(gateway.url.replace('wss', 'ws'))).rejects.toThrow();
    const own = { origin: 'https://gateway.test', headers: { Host: 'gateway.test' } };
    const client = await subscribe({ batchSize: 5 }, '/', { ca: cert, ...own });
    for (const round of range(10)) {
      await Promise.all(range(20).map((n) => emit('E', { n: round * 20 + n, text: 'x'.repeat(3000) })));
      await client.received(round * 20 + 20);
    }
    expect(client.values('n')).toEqual(range(200));
  });
});

describe('channels', () => {
  const isAllowed = (rules: string[], ip: string, port: number) => new ChannelPolicy(rules).isAllowed(ip, port);

  test.each([
    ['0.0.0.0', 9191, '0.0.0.0:9191'],
    ['::', 9191, '[::]:9191'],
    ['192.0.2.1', 9191, '192.0.2.1:9191'],
    ['::ffff:192.0.2.1', 9191, '[::ffff:192.0.2.1]:9191'],
    ['127.0.0.1', 1023, '127.0.0.1:1023'],
  ])('%s port %d is rejected by default, with a rule that would allow it', async (ip, port, rule) => {
    const { getConfigError } = await setUp();
    expect(await getConfigError({ ip, port })).toContain(`--allow-channel ${rule} would`);
    expect(isAllowed([rule], ip, port)).toBe(true);
  });

  test('that are listed replace the default', async () => {
    const { getConfigError, subscribe } = await setUp({ allowChannels: ['127.0.0.2'] });
    expect(await getConfigError({})).toContain('--allow-channel');
    await subscribe({ ip: '127.0.0.2' });
  });

  test.each([
    ['239.1.0.0/16', '239.1.2.3', 1024, true],
    ['239.1.0.0/16', '239.2.0.1', 1024, false],
    ['239.1.0.0/16', '239.1.2.3', 1023, false],
    ['[ff15::]/16:9000-9100', 'ff15::7', 9100, true],
    ['[ff15::]/16:9000-9100', 'ff15::7', 9101, false],
    ['multicast', 'ff02::1', 9191, true],
    ['multicast', '240.0.0.1', 9191, false],
    ['*:514', '192.0.2.1', 514, true],
  ])('the rule %s, for %s port %d: %s', (rule, ip, port, expected) => {
    expect(isAllowed([rule], ip, port)).toBe(expected);
  });
});

describe('startGateway', () => {
  test.each([
    [{ host: '0.0.0.0' }, /--token.*--no-auth/],
    [{ host: '::' }, /--token.*--no-auth/],
    [{ host: '' }, /^host /],
    [{ token: '' }, /^token /],
    [{ token: 'two words' }, /^token (?!.*two)/],
    [{ token: 'a', auth: false }, /token.*auth/],
    [{ auth: 'no' }, /^auth /],
    [{ port: '80' }, /^port /],
    [{ maxClients: 0 }, /^maxClients /],
    [{ tls: { key: 'private' } }, /^tls (?!.*private)/],
    [{ allowOrigin: ['*'] }, /'allowOrigin'/],
    [{ allowOrigins: 'https://app.example' }, /^allowOrigins /],
    [{ allowOrigins: ['localhost:3000'] }, /--allow-origin/],
    [{ allowOrigins: ['https://*.example'] }, /--allow-origin/],
    ...['localhost', '10.0.0.0/33', '10.0.0.1:0', '10.0.0.1:9-8', '::1', 'multicast/4'].map((rule) => [
      { allowChannels: [rule] },
      /--allow-channel/,
    ]),
  ])('rejects %j', async (options, message) => {
    const router = createRouter();
    onTestFinished(() => router.close());
    await expect(startGateway(router, { port: 0, ...options })).rejects.toMatchObject({
      code: 'ERR_ARGUMENT',
      message: expect.stringMatching(message),
    });
  });

  test('rejects an invalid certificate', async () => {
    await expect(setUp({ tls: { cert: 'x', key: 'x' } })).rejects.toMatchObject({ code: 'ERR_GATEWAY' });
  });

  test('rejects a port that is in use', async () => {
    const { router, gateway } = await setUp();
    await expect(startGateway(router, { port: gateway.port })).rejects.toMatchObject({
      code: 'ERR_GATEWAY',
      cause: { code: 'EADDRINUSE', port: gateway.port },
    });
  });

  test('responds to a plain HTTP request with the WebSocket paths', async () => {
    const { gateway } = await setUp();
    const response = await fetch(`${gateway.pageUrl}websocket/lwes`);
    expect([response.status, await response.text()]).toEqual([404, expect.stringContaining('/websocket/lwes')]);
  });
});
