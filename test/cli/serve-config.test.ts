import { existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { lwes } from 'hotrail';
import { describe, expect, test } from 'vitest';
import { collectMessages, createTestRouter, describeBroker, TRANSPORTS } from '../cluster/support.js';
import { connect, openEmitter, range } from '../gateway/harness.js';
import { waitUntil } from '../support/wait-until.js';
import { parseJsonLines, startCli, startServe } from './command.js';
import { writeTemporaryFile } from './traffic.js';

const getChannel = ({ stderr }) => ({ ip: '127.0.0.1', port: Number(/udp:\/\/127\.0\.0\.1:(\d+)/.exec(stderr)?.[1]) });
const fetchFrom = (url: string, path: string) => fetch(new URL(path, url.replace('ws', 'http')));

async function subscribeClient({ url, output }, config) {
  const client = await connect(url);
  client.configure(config);
  await waitUntil(() => expect(output.stdout).toContain('Client subscribed'));
  return client;
}

describe('a config file', () => {
  test('with a BOM and CRLF starts listeners and FIFOs, is overridden by flags, and drains on SIGTERM', async () => {
    const text = `// Comments are fine.
      { name: 'café', port: 1, logLevel: 'INFO', expose: 'ads.*', emit: false, allowOrigin: [],
        listen: [{ port: 0, prefix: 'ads', filters: [{ name: 'E', attribute: 'keep', value: 'true' }] }],

        fifo: '.', fifoMode: 660, node: 'here', peer: ['a=127.0.0.1:1', 'b=127.0.0.1:2'], }`;
    const file = writeTemporaryFile('hotrail.json5', `\ufeff${text.replaceAll('\n', '\r\n')}`);
    const server = await startServe(['-c', file, '-p', '0']);
    expect((await (await fetchFrom(server.url, '/overview')).json()).name).toBe('café');
    expect(statSync(join(dirname(file), 'router')).mode & 0o777).toBe(0o660);
    const client = await subscribeClient(server, { subscribe: ['ads.E'], batchSize: 1000 });
    const emitter = await openEmitter();
    for (const n of range(40)) await emitter.send(lwes.encode('E', { n, keep: n < 30 }), getChannel(server.output));
    server.child.kill('SIGTERM');
    expect([(await client.closed).code, (await server.exited).status]).toEqual([1001, 0]);
    expect(client.events().map(({ value }) => value.attrs.n)).toEqual(range(30));
  });

  test.each([
    ['{ prot: 1 }', /no option 'prot'.* port,/],
    ['{ port: 1.5 }', /port \(1.5\) is invalid.*integer/],
    ['{ auth: "no" }', /auth \('no'\) is invalid.*true or false/],
    ['{ token: 123456 }', /: token is invalid\. It must be a non-empty string/],
    ['{ expose: ["a", 1] }', /expose\[1]/],
    ['{ listen: [{ port: 0, prefx: "a" }] }', /no option 'prefx'/],
    ['{ router: { retian: 0 } }', /no option 'retian'/],
    ['{ router: { transport: "redis://127.0.0.1:1" } }', /transport .*top-level/],
    ['{ expose: "a",\n  "expose": "b" }', /line 2: 'expose'/],
    ['{ topics: { a: { persistant: true } } }', /topics\['a'] has no option 'persistant'/],
    ['{ store: "d", persist: "a.*", topics: { "*": { retain: 5 } } }', /overlaps --persist/],
    ['{ store: "d", persist: "a.*", topics: { "a.b": { retain: 5 } } }', /overlaps --persist/],
    ['{ store: "d", persist: "[a>]" }', /\[a>]' is malformed/],
    ['{ listen: { port: 0, filters: [{ name: "(", attribute: "a", value: "b" }] } }', /filters\[0].name/],
    ['{ persist: "a.*" }', /--persist .*--store/],
    ['{ gateway: false }', /--no-gateway/],
    ['{\n  port: 0\n  host: "x" }', /not valid JSON5.* 3:3/],
    [Buffer.from('\ufeff{}', 'utf16le'), /save it as UTF-8/],
  ])('%s exits with 2 and identifies the invalid key', async (content, message) => {
    const { exited } = startCli(['serve', '-p', '0', '--config', writeTemporaryFile('hotrail.json5', content)]);
    expect(await exited).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
  });
});

describeBroker('redis', 'with a transport', (broker) => {
  test("it forwards events, and its store keeps other nodes' messages across a restart", async () => {
    const file = writeTemporaryFile(
      'c.json5',
      `{ store: 'data', persist: ['config.*'], topics: { 'config.*': { retain: 2, meta: { unit: 'C' } } }, transport: { url: '${broker().url}' } }`,
    );
    const first = await startServe(['-c', file, '--no-gateway', '--listen', '127.0.0.1:0', '--forward', '-l', 'info']);
    const router = createTestRouter({ transport: TRANSPORTS.redis(broker().url) });
    const events = await collectMessages(router, 'lwes.E');
    await waitUntil(() => expect(first.output.stdout).toContain('"connected"'));
    await (await openEmitter()).send(lwes.encode('E', { n: 7 }), getChannel(first.output));
    await waitUntil(() => expect(events.values().map((view) => view.get('n'))).toEqual([7]));
    // Only the server has declared the topic, so only it can replay it to a later subscriber.
    await waitUntil(async () => {
      router.publish('config.limit', 5);
      expect((await router.once('config.limit', { timeout: 500 })).value).toBe(5);
    });
    first.child.kill('SIGTERM');
    expect([(await first.exited).status, existsSync(join(dirname(file), 'data'))]).toEqual([0, true]);

    const second = await startServe(['-c', file, '-p', '0', '-l', 'info', '--expose', 'config.*']);
    const client = await subscribeClient(second, { subscribe: ['config.*'], batchSize: 1 });
    await client.received(1);
    expect(client.events()).toMatchObject([{ topic: 'config.limit', value: 5, retained: true }]);
    await waitUntil(async () => expect((await fetchFrom(second.url, '/healthz')).status).toBe(200));
    const metrics = await (await fetchFrom(second.url, '/metrics')).text();
    expect(metrics).toContain('\nhotrail_network_connected 1\n');
  });

  test('a rejected password fails /healthz, and is not logged', async () => {
    const url = broker().url.replace('//', '//me:sesame@');
    const { output, child, exited, ...server } = await startServe(['-p', '0', '-l', 'trace', '-t', url]);
    await waitUntil(() =>
      expect(parseJsonLines(output.stdout)).toContainEqual(expect.objectContaining({ level: 'error' })),
    );
    expect((await fetchFrom(server.url, '/healthz')).status).toBe(503);
    child.kill('SIGTERM');
    const { stdout, stderr, status } = await exited;
    expect([status, stdout + stderr]).toEqual([0, expect.not.stringContaining('sesame')]);
  });
});
