import { natsTransport } from 'hotrail/nats';
import { expect, test } from 'vitest';
import { captureError, collectMessages, describeBroker } from '../cluster/support.js';
import { waitUntil } from '../support/wait-until.js';
import { createNode, openConnection, startServer } from './nats-support.js';

describeBroker('nats', 'NATS', (broker) => {
  test('routers share a supplied connection through a restart, and leave it open', async () => {
    const server = await startServer();
    const shared = await openConnection(server.url, { reconnectTimeWait: 20, maxReconnectAttempts: -1 });
    const [a, b] = [createNode(shared), createNode(shared)];
    const { values } = await collectMessages(b, 'x');
    await b.handle('work', () => 'done').ready;
    await server.stop();
    await waitUntil(() => expect(a.stats().network.status).toBe('disconnected'));
    a.publish('x', 'buffered');
    const call = a.request('work');
    await server.start();
    expect([await call, values()]).toEqual(['done', ['buffered']]);
    await Promise.all([a.close(), b.close()]);
    await shared.flush();
    expect((shared as any).protocol.subscriptions.size()).toBe(0);
  });

  test('a message over max_payload is rejected, and frames stay within it', async () => {
    const { url } = await startServer('max_payload: 2000');
    const [a, b] = [createNode(url), createNode(url)];
    const { messages } = await collectMessages(b, 'x');
    await Promise.all([a.handle('echo', (text) => text).ready, collectMessages(a, 'y')]);
    expect(() => a.publish('x', 'y'.repeat(2000))).toThrow(expect.objectContaining({ code: 'ERR_LIMIT' }));
    for (let n = 0; n < 100; n++) a.publish('x', 'y'.repeat(n * 15));
    const texts = Array.from({ length: 50 }, (_, n) => 'y'.repeat(n * 30));
    expect(await Promise.all(texts.map((text) => b.request('echo', text)))).toEqual(texts);
    expect([messages.length, a.errors, b.errors]).toEqual([100, [], []]);
  });

  test('a handler list over max_payload reaches existing and new nodes', async () => {
    const { url } = await startServer('max_payload: 2000');
    const [worker, existingNode] = [createNode(url), createNode(url)];
    await collectMessages(existingNode, 'x');
    for (const batch of ['a', 'b']) {
      await Promise.all(Array.from({ length: 200 }, (_, n) => worker.handle(`[${batch}>${n}]`, () => n).ready));
    }
    for (const caller of [existingNode, createNode(url)]) {
      await waitUntil(async () => expect(await caller.request('[b>199]')).toBe(199));
      expect(await caller.request('[a>199]')).toBe(199);
    }
    expect(worker.errors).toEqual([]);
  });

  test('credentials come from the URL, and denied operations are reported', async () => {
    const permissions = '{ subscribe: { deny: "hotrail.evt.secret.*" }, publish: { deny: "hotrail.evt.locked.*" } }';
    const { port } = await startServer(
      `authorization { users = [{ user: ann, password: "p@ss", permissions: ${permissions} }] }`,
    );
    const router = createNode(`nats://ann:p%40ss@127.0.0.1:${port}`);
    await collectMessages(router, 'open');
    expect((await captureError(collectMessages(router, 'secret'))).message).toContain('Permissions Violation');
    router.publish('locked', 1, { serializer: 'json' });
    await waitUntil(() => expect(router.errors.join()).toContain('Publish to'));
    const unauthorized = createNode(`nats://ann:wrong@127.0.0.1:${port}`);
    await waitUntil(() => expect(unauthorized.errors[0].message).toContain('Authorization'));
  });

  test('a malformed offer is counted and skipped', async () => {
    const [raw, router] = [await openConnection(broker().url), createNode(broker().url)];
    await router.handle('work', () => 'fine').ready;
    for (const malformed of ['', 'abc', '\x01\0\0\0x']) raw.publish('hotrail.req.work.work', malformed);
    await waitUntil(() => expect(router.stats().network.junk).toBe(3));
    expect(await router.request('work')).toBe('fine');
  });

  test('invalid URLs and connections are rejected', async () => {
    const connecting = openConnection(broker().url, { noEcho: true });
    for (const source of ['nats://user:100%@127.0.0.1', 'localhost', connecting]) {
      expect(() => natsTransport(source as any)).toThrow(expect.objectContaining({ code: 'ERR_ARGUMENT' }));
    }
    const noEchoConnection = await connecting;
    expect(() => natsTransport(noEchoConnection)).toThrow(expect.objectContaining({ code: 'ERR_UNSUPPORTED' }));
  });
});
