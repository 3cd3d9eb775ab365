import { listenUdp } from 'hotrail/udp';
import { expect, onTestFinished, test } from 'vitest';
import { parseEndpoint } from '#internal/common/endpoint.js';
import { defaultEngine } from '#internal/engine/load.js';
import { openEmitter } from '../lwes-adapter/support.js';
import { describeInNamespace } from '../support/namespace.js';
import { range } from '../support/range.js';
import { createTestRouter, getValues } from '../support/router.js';
import { waitUntil } from '../support/wait-until.js';
import { openSender, startUdpListener } from './support.js';

const PORT = 5000;

async function openSharedReceiver(ip) {
  const options = { ...parseEndpoint({ ip, port: PORT }), ringBytes: 2 ** 20, socketBufferBytes: 2 ** 20 };
  const receiver = await defaultEngine.udp.openReceiver({ ...options, reusePort: true }, () => {});
  onTestFinished(() => receiver.stop());
  return receiver;
}

describeInNamespace(import.meta.url, 'wildcard, IPv6 and multicast addresses', () => {
  test.for([
    ['127.0.0.1', '127.0.0.1'],
    ['0.0.0.0', '127.0.0.1'],
    ['::1', '::1'],
    ['::', '::1'],
    ['::', '127.0.0.1'],
  ])('a socket on %s that leaves its port group gets nothing more from %s', async ([ip, senderIp]) => {
    const [leaving, remaining] = [await openSharedReceiver(ip), await openSharedReceiver(ip)];
    const senders = await Promise.all(range(32).map(() => openSender({ ip: senderIp, port: PORT })));
    const getCounts = () => [leaving, remaining].map((receiver) => receiver.getCounters().received);
    await Promise.all(senders.map(({ send }) => send('1')));
    await waitUntil(() => expect(getCounts()[0] + getCounts()[1]).toBe(32));
    const [leavingCount, remainingCount] = getCounts();
    expect(Math.min(leavingCount, remainingCount)).toBeGreaterThan(0);
    leaving.leavePortGroup();
    await Promise.all(senders.map(({ send }) => send('2')));
    await waitUntil(() => expect(getCounts()).toEqual([leavingCount, remainingCount + 32]));
  });

  test('a listener on :: gives each sender in its own family', async () => {
    const decode = (_, publish, sender) => publish('a', sender.ip);
    const { listener, messages } = await startUdpListener({ ip: '::', decode });
    const ips = ['::1', '127.0.0.1', '::1'];
    for (const ip of ips) await (await openSender({ ip, port: listener.port })).send('x');
    await listener.close();
    expect(getValues(messages)).toEqual(ips);
  });

  test('with reusePort, every listener of a multicast group receives every datagram', async () => {
    const options = { ip: '239.1.2.3', port: PORT, reusePort: true };
    const listeners = [await listenUdp(createTestRouter(), options), await listenUdp(createTestRouter(), options)];
    const emitter = await openEmitter(options);
    for (const id of range(10)) emitter.send(Buffer.from(String(id)));
    await waitUntil(() => expect(listeners.map((listener) => listener.stats().events)).toEqual([10, 10]));
  });
});
