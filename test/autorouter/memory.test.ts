import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MIB, measureLiveBytes } from '../support/memory.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { FifoReader, startHarness, waitForTicks } from './support.js';

const formatSubscribe = (name: string, topic = 't') => `|router|event|SUBSCRIBE|${name}||TOPIC|${topic}|\n`;
const formatBulk = (target: string, index: number) =>
  `|${target}|event|BULK|host|${index}||D|${Array(8).fill('x'.repeat(500)).join('|')}|||`;
const parseBouncedTids = (text: string) => Array.from(text.matchAll(/\|router\|(\d+)\|/g), ([, tid]) => Number(tid));
const filterEvictions = (errors: any[]) => errors.filter(({ limit }) => limit === 'maxTotalBytes');

describe('maxTotalBytes', () => {
  test('bounds the memory of 60 stalled subscribers, counts each loss, and does not evict one that reads', async () => {
    const maxTotalBytes = 16 * MIB;
    const { router, autoRouter, write, connect } = await startHarness({ maxTotalBytes });
    const healthy = await connect('healthy');
    await write(
      [...range(60).map((index) => `stalled${index}`), 'healthy'].map((name) => formatSubscribe(name)).join(''),
    );
    const baseline = await measureLiveBytes();
    let [receivedCount, peakBytes] = [0, 0];
    for (const round of range(100)) {
      for (const _ of range(10)) router.publish('t', 'x'.repeat(4000));
      await waitForTicks(1);
      receivedCount += healthy.take().split('\n').length - 1;
      if (round % 10 === 9) peakBytes = Math.max(peakBytes, (await measureLiveBytes()) - baseline);
    }
    expect(receivedCount).toBe(1000);
    expect(peakBytes).toBeLessThan(2 * maxTotalBytes);
    expect(autoRouter.stats().evictions).toBe(61 - autoRouter.clients().length);
    healthy.close();
    await autoRouter.close();
    const { forwarded, undelivered, evictions } = autoRouter.stats();
    expect(evictions).toBeGreaterThan(50);
    expect(undelivered.overflow + undelivered.unread).toBeGreaterThanOrEqual(forwarded - 1000);
    expect(undelivered.overflow + undelivered.unread).toBeLessThanOrEqual(forwarded - 1000 + evictions);
  });

  test('holds during one synchronous burst', async () => {
    const { router, autoRouter, write } = await startHarness({ maxTotalBytes: 4 * MIB });
    await write(
      range(20)
        .map((index) => formatSubscribe(`stalled${index}`))
        .join(''),
    );
    let peakBytes = 0;
    for (const index of range(1000)) {
      router.publish('t', 'x'.repeat(4000));
      if (index % 20 === 0) peakBytes = Math.max(peakBytes, autoRouter.stats().queuedBytes);
    }
    expect(peakBytes).toBeLessThan(8 * MIB);
  });

  test('closes the client with the largest queue, and bounces what it did not receive', async () => {
    const { autoRouter, write, path, hyperScript, errors } = await startHarness({ maxTotalBytes: 400_000 });
    const [host, slow, slowest] = ['host', 'slow', 'slowest'].map(hyperScript);
    for (const index of range(40)) await write(formatBulk('slow', index));
    let sentCount = 0;
    for (; autoRouter.stats().evictions === 0 && sentCount < 200; sentCount++)
      await write(formatBulk('slowest', sentCount));
    expect([filterEvictions(errors).length, existsSync(path('.router/slowest'))]).toEqual([1, false]);
    const bounced = parseBouncedTids(host.take());
    const delivered = range(bounced[0]);
    expect([...delivered, ...bounced]).toEqual(range(sentCount));
    expect(autoRouter.stats()).toMatchObject({ bounced: bounced.length, undelivered: { overflow: bounced.length } });
    await waitUntil(() => expect(slowest.peek()).toBe(delivered.map((index) => formatBulk('slowest', index)).join('')));
    await waitUntil(() =>
      expect(slow.peek()).toBe(
        range(40)
          .map((index) => formatBulk('slow', index))
          .join(''),
      ),
    );
  });

  test('discards only the queue of a declared client', async () => {
    const { router, autoRouter, write, path } = await startHarness({ maxTotalBytes: 200_000, clients: ['oven'] });
    await write(formatSubscribe('oven'));
    for (const index of range(2000)) router.publish('t', `${index} ${'x'.repeat(400)}`);
    const oven = new FifoReader(path('oven'));
    await waitUntil(() => expect([oven.peek(), autoRouter.stats().queuedBytes][1]).toBe(0));
    router.publish('t', 'last');
    await waitUntil(() => expect(oven.peek()).toMatch(/last\|\|\|\n$/));
    const lines = oven.take().trimEnd().split('\n');
    expect(lines.filter((line) => !/^\|oven\|.*\|VALUE\|(\d+ x{400}|last)\|\|\|$/.test(line))).toEqual([]);
    expect(autoRouter.stats().evictions).toBeGreaterThan(1);
    expect(lines.length + autoRouter.stats().undelivered.overflow).toBe(2001);
  });

  test('closes a link whose peer does not read', async () => {
    const sockets = [];
    const server = createServer({ pauseOnConnect: true }, (socket) => sockets.push(socket));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => {
      for (const socket of sockets) socket.destroy();
      server.close();
    });
    const { autoRouter, errors } = await startHarness({
      maxTotalBytes: MIB,
      peers: { far: `127.0.0.1:${server.address().port}` },
    });
    autoRouter.send('oven@far', 'FIRST');
    await waitUntil(() => expect(autoRouter.stats().links).toBe(1));
    for (let count = 0; count < 20_000 && autoRouter.stats().evictions === 0; count++) {
      autoRouter.send('oven@far', 'BULK', { D: Array(8).fill('x'.repeat(500)) });
      await undefined;
    }
    await waitUntil(() => expect(autoRouter.stats()).toMatchObject({ evictions: 1, links: 0, queuedBytes: 0 }));
    expect(autoRouter.stats().undelivered.overflow).toBeGreaterThan(200);
    expect(errors.length).toBeGreaterThan(0);
  });
});

test('a large backlog bounces in slices, completely', async () => {
  const { router, autoRouter, write } = await startHarness();
  await write(formatSubscribe('oven'));
  for (const index of range(20_000)) router.publish('t', index);
  await write('|router|event|DISCONNECT|oven|\n');
  expect(autoRouter.stats().undelivered.unread).toBeLessThan(5000);
  await waitUntil(() => expect(autoRouter.stats()).toMatchObject({ queuedBytes: 0, undelivered: { unread: 20_000 } }));
});

describe('live memory stays within twice maxQueuedBytes', () => {
  test.each([
    ['short messages, one in each microtask', 't', 1],
    ['values cut from two-byte strings', 'two-byte', `€${'x'.repeat(400)}`.slice(1)],
  ])('for %s', async (_, topic, value) => {
    const maxQueuedBytes = 4 * MIB;
    const { router, autoRouter, write } = await startHarness({ maxQueuedBytes });
    await write(formatSubscribe('a', topic));
    const baseline = await measureLiveBytes();
    for (let round = 0; round < 200 && autoRouter.stats().undelivered.overflow === 0; round++) {
      for (let index = 0; index < 1000; index++) await router.publish(topic, value);
    }
    expect(autoRouter.stats().queuedBytes).toBeGreaterThan(maxQueuedBytes - 1000);
    expect((await measureLiveBytes()) - baseline).toBeLessThan(1.5 * maxQueuedBytes);
  });
});

test('a stalled client does not retain the read that its message came in', async () => {
  const { autoRouter, write } = await startHarness();
  const names = range(100).map((index) => `c${index}`);
  await write(names.map((name) => `|router|event|CONNECT|${name}|\n`).join(''));
  // Each FIFO is filled exactly: 16 lines of 4,096 bytes.
  for (const name of names) {
    const line = `${`|${name}|event|FILL|host||D${`|${'x'.repeat(500)}`.repeat(8)}|`.padEnd(4092, 'x')}|||`;
    for (const _ of range(2)) await write(line.repeat(8));
  }
  const baseline = await measureLiveBytes();
  for (const name of names) await write(`|${name}|event|BLOCKED|host|||${' '.repeat(60_000)}`);
  expect(autoRouter.stats().queuedBytes).toBeGreaterThan(100 * 20);
  expect((await measureLiveBytes()) - baseline).toBeLessThan(2 * MIB);
});
