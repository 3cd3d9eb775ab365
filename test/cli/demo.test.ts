import { expect, onTestFinished, test } from 'vitest';
import { startDemoEmitter } from '#internal/cli/demo-emitter.js';
import { connect, range, setUp, waitUntil } from '../gateway/harness.js';
import { describeInNamespace } from '../support/namespace.js';
import { parseJsonLines, startScript, startServe } from './command.js';

function getDemoEvent(count: number) {
  if (count % 2 === 0) return { name: 'Click', attrs: { enc: 1, count, url: 'http://www.example.com' } };
  if (count % 3 !== 0) return { name: 'Ad', attrs: { enc: 1, count, text: 'Buy my product' } };
  const attrs = { enc: 1, count, term: "the thing I'm searching for", lat: 51.503363, lon: -0.127625 };
  return { name: 'Search', attrs };
}

describeInNamespace(import.meta.url, 'the default ports', () => {
  test("serve -e sends the Java server's demo events to its group", async () => {
    const { url } = await startServe(['-e']);
    expect(url).toBe('ws://127.0.0.1:8887/websocket/lwes');
    const client = await connect(url);
    client.configure("{'ip':'224.0.0.69','port':9191,'batchSize':1,'requests':{'':[]}}");
    await client.received(1);
    expect(client.events()).toMatchObject(client.values('count').map(getDemoEvent));
  });

  test('the demo emitter cycles through its three events', async () => {
    const { subscribe, channel } = await setUp();
    const client = await subscribe();
    onTestFinished(await startDemoEmitter({ ...channel, interval: 1, onError: (error) => expect.fail(error.message) }));
    await client.received(6);
    expect(client.events().slice(0, 6)).toMatchObject(range(6).map(getDemoEvent));
  });

  test('the demo shows events, serves other clients too, and exits on SIGINT', async () => {
    const { child, output, exited } = startScript('examples/demo.ts', []);
    await waitUntil(() => expect(parseJsonLines(output.stdout)).not.toEqual([]));
    expect(output.stdout).toContain('Live page  http://127.0.0.1:8887/');
    const [shown] = parseJsonLines(output.stdout);
    expect(shown).toMatchObject(getDemoEvent(shown.attrs.count));
    const client = await connect('ws://127.0.0.1:8887/websocket/lwes');
    client.configure({ ip: '127.0.0.1', port: 9191, batchSize: 1, requests: { '': [] } });
    const second = await startScript('examples/demo.ts', []).exited;
    expect(second).toMatchObject({ status: 1, stderr: expect.stringMatching(/EADDRINUSE.*--port/s) });
    await client.received(1);
    child.kill('SIGINT');
    expect(await exited).toMatchObject({ status: 0, stderr: '' });
  });
});
