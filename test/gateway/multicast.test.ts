import { readFileSync } from 'node:fs';
import { lwes } from 'hotrail';
import { expect, onTestFinished, test } from 'vitest';
import { startDemoEmitter } from '#internal/cli/demo-emitter.js';
import { describeInNamespace } from '../support/namespace.js';
import { connect, JAVA_PATH, openEmitter, setUp, waitUntil } from './harness.js';

const GROUP = { ip: '224.0.0.69', port: 9191 };
/** A veth pair inside the namespace, which simulates an external network. */
const SECOND_INTERFACE = [
  'ip link add wire type veth peer name far',
  'ip address add 192.0.2.1/24 dev wire',
  'ip link set wire up',
  'ip link set far up',
].join(' && ');

const countSentPackets = () =>
  Number(/^\s*wire:(.*)/m.exec(readFileSync('/proc/net/dev', 'utf8'))?.[1].trim().split(/\s+/)[9]);

function defineTests() {
  test('groups on one port are isolated, and receive no unicast', async () => {
    const { subscribe, emit } = await setUp({}, GROUP);
    const other = { ...GROUP, ip: '224.0.0.70' };
    const [first, second] = [await subscribe(), await subscribe(other)];
    await emit('E', { n: 0 }, { ...GROUP, ip: '127.0.0.1' });
    for (const n of [1, 2, 3, 4]) await emit('E', { n }, n % 2 ? GROUP : other);
    await Promise.all([first.received(2), second.received(2)]);
    expect([first.values('n'), second.values('n')]).toEqual([
      [1, 3],
      [2, 4],
    ]);
  });

  test('port 400 does not receive the event named 0 on port 40', async () => {
    const { subscribe, emit } = await setUp({ allowChannels: ['multicast:40-400'] }, { ...GROUP, port: 400 });
    const [high, low] = [await subscribe(), await subscribe({ port: 40, requests: { 0: [] } })];
    await emit('0', { n: 1 }, { ...GROUP, port: 40 });
    await low.received(1);
    await emit('Own', { n: 2 });
    await high.received(1);
    expect(high.values('n')).toEqual([2]);
  });

  test("an IPv6 channel gives all 16 bytes of the sender's address", async () => {
    const channel = { ip: '::1', port: 9191 };
    const { subscribe } = await setUp({ host: '::1' }, channel);
    const [java, plain] = [await subscribe({}, JAVA_PATH), await subscribe()];
    await (await openEmitter('::1')).send(lwes.encode('E', {}), channel);
    await Promise.all([java.received(1), plain.received(1)]);
    expect(java.values('SenderIP')).toEqual([{ inetAddressAsBytes: 'AAAAAAAAAAAAAAAAAAAAAQ==' }]);
    expect(plain.values('SenderIP')).toEqual(['0:0:0:0:0:0:0:1']);
  });

  test('serves beyond loopback with a token, or with auth: false', async () => {
    for (const options of [{ token: 'secret' }, { auth: false }]) {
      const { gateway } = await setUp({ host: '0.0.0.0', ...options });
      await connect(`ws://192.0.2.1:${gateway.port}/?token=secret`);
      expect(gateway.stats().accepted).toBe(1);
    }
  });

  test('listens on 127.0.0.1:8887 by default', async () => {
    const { gateway } = await setUp({ port: undefined });
    expect(gateway.url).toBe('ws://127.0.0.1:8887');
    await expect(connect('ws://192.0.2.1:8887')).rejects.toThrow('ECONNREFUSED');
  });

  test("the demo emitter's multicast stays on the host, with or without a listener", async () => {
    const endpoint = { ...GROUP, interface: '192.0.2.1' };
    const { subscribe } = await setUp({ interface: endpoint.interface }, GROUP);
    const before = countSentPackets();
    onTestFinished(
      await startDemoEmitter({ ...endpoint, interval: 1, onError: (error) => expect.fail(error.message) }),
    );
    await waitUntil(async () => {
      const client = await subscribe();
      await client.received(1);
      client.ws.close();
      await client.closed;
      await new Promise((resolve) => setTimeout(resolve, 100));
      expect(client.values('count')[0]).toBeGreaterThan(200);
    });
    // Membership reports and IPv6 discovery account for a few.
    expect(countSentPackets() - before).toBeLessThan(40);
  });
}

describeInNamespace(import.meta.url, 'multicast and other interfaces', defineTests, SECOND_INTERFACE);
