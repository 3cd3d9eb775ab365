import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { engine, lwes } from 'hotrail';
import { expect, onTestFinished, test } from 'vitest';
import { describeInNamespace } from '../support/namespace.js';
import { expectSizesToArrive, openEmitter, startListener } from './support.js';

const SECOND_INTERFACE = [
  'ip link add near type veth peer name far',
  'ip addr add 10.9.0.1/24 dev near',
  'ip addr add fd09::1/64 dev near nodad',
  'ip link set near up',
  'ip link set far up',
  'ip link add other type veth peer name other-peer',
  'ip addr add fd0a::1/64 dev other nodad',
  'ip link set other up',
  'ip link set other-peer up',
  'ip -6 route add multicast ff05::22/128 dev other table local',
].join(' && ');

const getNames = (messages) => messages.map(({ value }) => value.name);

function defineTests() {
  test('groups and unicast on one port are isolated', async () => {
    const first = await startListener({ ip: '224.1.1.11', port: 9191 });
    const second = await startListener({ ip: '224.1.1.12', port: 9191 });
    const unicast = await startListener({ ip: '127.0.0.1', port: 9191 });
    const all = [first, second, unicast];
    for (const [n, { emitter }] of all.entries()) emitter.emit(`E${n}`);
    for (const { waitForMessages } of all) await waitForMessages(1);
    for (const { listener } of all) await listener.close();
    expect(all.map(({ messages }) => getNames(messages))).toEqual([['E0'], ['E1'], ['E2']]);
  });

  test('two routers receive one group', async () => {
    const first = await startListener({ ip: '224.1.1.11', port: 9192 });
    const second = await startListener({ ip: '224.1.1.11', port: 9192 });
    first.emitter.emit('E');
    await Promise.all([first.waitForMessages(1), second.waitForMessages(1)]);
  });

  test.each(['near', '10.9.0.1'])('the interface %s receives only its own traffic', async (name) => {
    const { listener, emitter, messages, waitForMessages } = await startListener({
      ip: '224.1.1.13',
      port: 9193,
      interface: name,
    });
    const loopbackEmitter = await openEmitter(listener, 'lo');
    loopbackEmitter.emit('OnLoopback');
    await loopbackEmitter.flush();
    emitter.emit('OnNear');
    await waitForMessages(1);
    expect([getNames(messages), messages[0].value.get('SenderIP')]).toEqual([['OnNear'], '10.9.0.1']);
  });

  test('one group on two interfaces is isolated only by the native engine', async () => {
    const near = await startListener({ ip: '224.1.1.14', port: 9194, interface: 'near' });
    const loopback = await startListener({ ip: '224.1.1.14', port: 9194, interface: 'lo' });
    near.emitter.emit('OnNear');
    await near.emitter.flush();
    await loopback.listener.close();
    expect(getNames(loopback.messages)).toEqual(engine === 'native' ? [] : ['OnNear']);
  });

  test.each([{ ip: '::1' }, { ip: 'ff05::11', interface: 'near' }])('IPv6: $ip', async (options) => {
    const { emitter, messages, waitForMessages } = await startListener({ port: 9195, ...options });
    emitter.emit('E');
    await waitForMessages(1);
    expect(messages[0].value.get('SenderIP')).toBe(options.interface ? 'fd09:0:0:0:0:0:0:1' : '0:0:0:0:0:0:0:1');
  });

  test.each([
    { ip: 'ff05::21', interface: 'other' },
    { ip: 'ff02::21', interface: 'other' },
    { ip: 'ff05::22', interface: undefined },
  ])('the IPv6 group $ip is received only on the joined interface ($interface)', async (options) => {
    const near = await startListener({ ip: options.ip, port: 9196, interface: 'near' });
    const other = await startListener({ ...options, port: 9196 });
    near.emitter.emit('OnNear');
    await near.waitForMessages(1);
    other.emitter.emit('OnOther');
    await expect.poll(() => getNames(other.messages)).toContain('OnOther');
    await near.listener.close();
    // dgram can bind a socket to an interface only through the scope of a link-local address.
    const isSeparated = engine === 'native' || options.ip.startsWith('ff02');
    const both = ['OnNear', 'OnOther'];
    expect([getNames(near.messages), getNames(other.messages)]).toEqual(
      isSeparated ? [['OnNear'], ['OnOther']] : [both, both],
    );
  });

  test('a listener on :: receives IPv4 and IPv6, and reports each sender in its own family', async () => {
    const { listener, messages, waitForMessages } = await startListener({ ip: '::' });
    for (const [index, ip] of ['127.0.0.1', '::1', '10.9.0.1', 'fd09::1', '::ffff:127.0.0.1'].entries()) {
      (await openEmitter({ ip, port: listener.port })).emit('E');
      await waitForMessages(index + 1);
    }
    const expected = ['127.0.0.1', '0:0:0:0:0:0:0:1', '10.9.0.1', 'fd09:0:0:0:0:0:0:1', '127.0.0.1'];
    expect(messages.map(({ value }) => value.get('SenderIP'))).toEqual(expected);
    await expect(startListener({ ip: '0.0.0.0', port: listener.port })).rejects.toMatchObject({
      code: 'ERR_CHANNEL',
      cause: { code: 'EADDRINUSE' },
    });
  });

  test('an IPv4-mapped address is the IPv4 address', async () => {
    const { listener, emitter, waitForMessages } = await startListener({ ip: '::FFFF:7f00:1' });
    emitter.emit('E');
    await waitForMessages(1);
    expect(listener.ip).toBe('127.0.0.1');
  });

  test.each([
    { type: 'udp4', group: '224.1.1.16', membership: '10.9.0.1', unicast: '127.0.0.1' },
    { type: 'udp6', group: 'ff05::16', membership: '::%near', unicast: '::1' },
  ])('a listener on :: ignores $group, which another socket joined', async (options) => {
    const { listener, messages } = await startListener({ ip: '::' });
    const socket = createSocket(options.type);
    onTestFinished(() => void socket.close());
    await once(socket.bind(0), 'listening');
    socket.addMembership(options.group, options.membership);
    const multicast = await openEmitter({ ip: options.group, port: listener.port }, 'near');
    multicast.emit('Multicast');
    await multicast.flush();
    (await openEmitter({ ip: options.unicast, port: listener.port })).emit('Unicast');
    await expect.poll(() => getNames(messages)).toContain('Unicast');
    // dgram cannot turn off IPV6_MULTICAST_ALL.
    const isExcluded = engine === 'native' || options.type === 'udp4';
    expect(getNames(messages)).toEqual(isExcluded ? ['Unicast'] : ['Multicast', 'Unicast']);
  });

  test('a batch of datagrams on both sides of the MTU arrives intact', async () => {
    const sizes = [300, 300, 200, 4000, 4000, 4000, 1473, 1473, 1472, 1472, 300, 300];
    await expectSizesToArrive(sizes, '224.1.1.15', '10.9.0.1');
    await expectSizesToArrive(sizes, '::1');
  });

  test('an unknown interface is rejected', async () => {
    await expect(startListener({ ip: '224.1.1.11', interface: 'eth9' })).rejects.toMatchObject({
      code: 'ERR_ARGUMENT',
      message: expect.stringContaining('eth9'),
    });
  });

  test('an emitter reports and counts a failed send', async () => {
    const errors = [];
    const emitter = await lwes.createEmitter({ ip: '10.77.0.1', onError: (error) => errors.push(error.code) });
    emitter.emit('E');
    await expect(emitter.close()).rejects.toMatchObject({ code: 'ERR_CHANNEL', cause: { code: 'ENETUNREACH' } });
    expect(emitter.stats()).toEqual({ sent: 0, failed: 1, waiting: 0 });
    await expect.poll(() => errors).toEqual(['ERR_CHANNEL']);
  });
}

describeInNamespace(import.meta.url, 'multicast', defineTests, SECOND_INTERFACE);
