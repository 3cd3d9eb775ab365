import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { startServe } from '../cli/command.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { describeInNamespace } from '../support/namespace.js';
import { waitUntil } from '../support/wait-until.js';
import { compileTemplate, createClientHelpers, createLookup, formatNotice, startHarness } from './support.js';

const ADDRESSES = ['10.9.0.1', '10.9.0.2', '10.9.0.3'];

function collectText(socket) {
  const received = { socket, text: '' };
  socket.setEncoding('latin1').on('error', () => {});
  socket.on('data', (text) => (received.text += text));
  onTestFinished(() => void socket.destroy());
  return received;
}

const connectFrom = (host: string, localAddress: string) => collectText(connect({ host, port: 7001, localAddress }));

async function listenAsNode(port: number) {
  const links = [];
  const server = createServer((socket) => links.push(collectText(socket)));
  onTestFinished(() => void server.close());
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return links;
}

describeInNamespace(
  import.meta.url,
  'remote nodes',
  () => {
    test('a router that is killed and restarted is reconnected without any action by its clients', async () => {
      const remote = createClientHelpers(createTemporaryDirectory());
      const flags = ['--port', '0', '--fifo', remote.dir, '--node', 'nodeb', '--node-listen', '127.0.0.1:7002'];
      const first = await startServe(flags);
      const gauge = await remote.connect('gauge.one');
      const local = await startHarness({ peers: { nodeb: '127.0.0.1:7002' }, dialTimeout: 25_000 });
      const host = await local.connect('host');
      await local.write('|gauge.one@nodeb|event|BEFORE|host|\n');
      await gauge.expect('|gauge.one@nodeb|event|BEFORE|host@nodea|||\n');

      first.child.kill('SIGKILL');
      await first.exited;
      await waitUntil(() => expect(local.autoRouter.stats().links).toBe(0));
      await local.write('|gauge.one@nodeb|event|ONE|host|\n|gauge.one@nodeb|event|TWO|host|\n');
      await startServe(flags);
      await gauge.expect('|gauge.one@nodeb|event|ONE|host@nodea|||\n|gauge.one@nodeb|event|TWO|host@nodea|||\n');
      await remote.write('|host@nodea|event|BACK|gauge.one|\n');
      await host.expect('|host@nodea|event|BACK|gauge.one@nodeb|||\n');
      expect(local.errors).toEqual([]);
    });

    test('Node code queries a remote client and a remote handler', async () => {
      const peers = { nodea: '127.0.0.1:7001', nodeb: '127.0.0.1:7002' };
      const a = await startHarness({ peers, listen: peers.nodea });
      const b = await startHarness({ peers, listen: peers.nodeb, node: 'nodeb' });
      const gauge = await b.connect('gauge');
      b.router.handle('stock', () => 7);
      const reply = a.autoRouter.query('gauge@nodeb', 'READ', { MM: [] });
      await waitUntil(() => expect(gauge.peek()).toContain('\n'));
      const [, , , , sender, tid] = gauge.take().split('|');
      await b.write(`|${sender}|reply|READ|gauge|${tid}||MM|3.2|\n`);
      expect(await reply).toEqual({ sender: 'gauge@nodeb', status: undefined, tokens: { MM: ['3.2'] } });
      expect((await a.autoRouter.query('router@nodeb', 'REQUEST', { TARGET: 'stock' })).tokens).toEqual({
        JSON: ['7'],
      });
      await expect(a.autoRouter.query('ghost@nodeb', 'READ')).rejects.toMatchObject({
        status: expect.stringMatching(/^%TARGET/),
      });
      await expect(a.autoRouter.query('router@nodeb', 'SUBSCRIBE', { TOPIC: 'a' })).rejects.toMatchObject({
        status: expect.stringMatching(/^%MESSAGE rejected/),
      });
      a.autoRouter.send('ghost@nodeb', 'LOST');
      await waitUntil(() => expect(a.errors).toMatchObject([{ code: 'ERR_STATUS' }]));
    });

    test('many messages cross in order', async () => {
      const b = await startHarness({ listen: '127.0.0.1', node: 'nodeb' });
      const a = await startHarness({ lookup: createLookup({ nodeb: '127.0.0.1' }) });
      const values = [];
      b.router.subscribe('n', ({ value }) => void values.push(value));
      for (let index = 0; index < 20_000; index++) {
        a.autoRouter.send('router@nodeb', 'PUBLISH', { TOPIC: 'n', JSON: [index, ' '.repeat(500)] });
      }
      await a.autoRouter.close();
      await waitUntil(() => expect(values).toHaveLength(20_000));
      expect(values.every((value, index) => value === index)).toBe(true);
    });

    test('messages wait in a bounded queue, and bounce when the node stays unreachable', async () => {
      const { write, hyperScript, autoRouter } = await startHarness({
        peers: { nodeb: '127.0.0.1:7002' },
        dialTimeout: 300,
        maxQueuedBytes: 10_000,
      });
      const host = hyperScript('host');
      await write(`|gauge@nodeb|event|X|host||D|${'x'.repeat(462)}|||`.repeat(30));
      await host.expect(formatNotice('host@nodea', 'gauge').repeat(30));
      expect(autoRouter.stats()).toMatchObject({ undelivered: { overflow: 10, unreachable: 20 }, queuedBytes: 0 });
    });

    test('a link that is reset under load has its loss reported, and the rest is sent after reconnecting', async () => {
      const links = await listenAsNode(7002);
      const { autoRouter, errors } = await startHarness({ peers: { nodeb: '127.0.0.1:7002' } });
      autoRouter.send('gauge@nodeb', 'FIRST');
      await waitUntil(() => expect(links[0].text).toContain('FIRST'));
      links[0].socket.pause();
      const D = Array(9).fill('x'.repeat(500));
      while (autoRouter.stats().queuedBytes < 1_000_000) autoRouter.send('gauge@nodeb', 'BULK', { D });
      autoRouter.send('gauge@nodeb', 'LAST');
      links[0].socket.resetAndDestroy();
      await waitUntil(() => expect(links[1].text.slice(-100)).toContain('LAST'));
      expect(links[1].text).toMatch(/^\|gauge@nodeb\|event\|BULK/);
      expect(autoRouter.stats().brokenLinks).toBe(1);
      expect(autoRouter.stats().undelivered.interrupted).toBeGreaterThan(0);
      expect(errors).toContainEqual(expect.objectContaining({ code: 'ERR_AUTOROUTER', cause: expect.any(Error) }));
    });

    test('listening is opt-in, and a non-loopback address accepts only configured peers', async () => {
      const [own, peer, unlisted] = ADDRESSES;
      expect((await startHarness()).autoRouter.address).toBeUndefined();
      await expect(startHarness({ listen: own })).rejects.toMatchObject({ code: 'ERR_ARGUMENT' });
      const lookup = createLookup({ 'fab2.example': peer });
      const { autoRouter, connect } = await startHarness({ listen: own, peers: { fab2: 'fab2.example' }, lookup });
      const oven = await connect('oven');
      const rejected = connectFrom(own, unlisted);
      rejected.socket.write('|oven|event|STRANGER|x|||');
      await new Promise((resolve) => rejected.socket.on('close', resolve));
      connectFrom(own, peer).socket.write('|oven|event|PEER|gauge|||');
      await oven.expect('|oven|event|PEER|gauge@fab2|||\n');
      expect(autoRouter.stats().refusedConnections).toBe(1);
    });

    test('an inbound link cannot impersonate this node or a peer, or receive a peer’s messages', async () => {
      const nodeb = await listenAsNode(7002);
      const peers = { nodeb: '127.0.0.1:7002', nodec: '127.0.0.13' };
      const { write, connect } = await startHarness({ listen: '127.0.0.1', peers });
      const oven = await connect('oven');
      const caller = connectFrom('127.0.0.1', '127.0.0.1');
      caller.socket.write('|oven|event|A|x@nodea||||oven|event|B|x@nodec||||oven|event|C|x@nodeb|||');
      await oven.expect('|oven|event|C|x@nodeb|||\n');
      await write('|x@nodeb|event|SECRET|oven|\n');
      await waitUntil(() => expect(nodeb[0].text).toBe('|x@nodeb|event|SECRET|oven@nodea|||'));
      await waitUntil(() =>
        expect(caller.text).toMatch(compileTemplate(formatNotice('x@nodea', 'oven') + formatNotice('x@nodec', 'oven'))),
      );
    });

    test('inbound links from one address each receive their own replies, and their names are bounded', async () => {
      const { autoRouter, connect } = await startHarness({ listen: '127.0.0.1' });
      await connect('oven');
      const callers = [connectFrom('127.0.0.1', '127.0.0.1'), connectFrom('127.0.0.1', '127.0.0.1')];
      for (const [index, { socket }] of callers.entries()) socket.write(`|router|query|LIST|me|t${index}|||`);
      for (const [index, caller] of callers.entries()) {
        await waitUntil(() => expect(caller.text).toMatch(/LIST/));
        const reply = `|me@127.0.0.1:${caller.socket.localPort}|reply|LIST|router@nodea|t${index}||STATUS|$ACKNOWLEDGE|||`;
        expect(caller.text).toBe(reply);
      }
      callers[0].socket.write('|made|event|connect|me|\n');
      for (let index = 0; index < 20; index++) callers[0].socket.write(`|oven|event|X|me@alias${index}|||`);
      await waitUntil(() => expect(autoRouter.stats().undelivered).toMatchObject({ falseSender: 5, noTarget: 1 }));
      expect(autoRouter.clients()).toEqual(['oven']);
    });
  },
  ADDRESSES.map((address) => `ip addr add ${address}/32 dev lo`).join(' && '),
);
