import { setImmediate } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createGate } from '../cluster/support.js';
import { MIB, measureLiveBytes } from '../support/memory.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { FifoReader, runShell, startHarness, waitForTicks } from './support.js';

const formatPublications = (sender: string, topic: string, count: number) =>
  range(count)
    .map((index) => `|router|event|PUBLISH|${sender}||TOPIC|${topic}||JSON|${index}|\n`)
    .join('');

/** A subscription that handles nothing until `resume` is called. */
function subscribeStalled(router, topic: string) {
  const { open, opened } = createGate();
  const values = [];
  const subscription = router.subscribe(topic, ({ value }) => opened.then(() => values.push(value)), { maxQueued: 10 });
  onTestFinished(() => open());
  return { values, subscription, resume: open };
}

function subscribeSlow(router, topic: string) {
  const values = [];
  router.subscribe(topic, ({ value }) => setImmediate().then(() => values.push(value)), { maxQueued: 10 });
  return values;
}

describe('a stalled subscriber', () => {
  test('loses nothing however long it stalls, and is reported', async () => {
    const { router, write, errors } = await startHarness();
    const { values, resume } = subscribeStalled(router, 'rows');
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    await write(formatPublications('loader', 'rows', 500));
    await vi.advanceTimersByTimeAsync(120_000);
    vi.useRealTimers();
    expect(errors.map(({ code, cause }) => [code, cause.subscriptions])).toEqual([['ERR_AUTOROUTER', ['rows']]]);
    resume();
    await waitUntil(() => expect(values).toEqual(range(500)));
    expect(router.stats().producers.autorouter.published).toBe(500);
  });

  test('does not block a sender that waits for another subscriber', async () => {
    const { router, write } = await startHarness();
    subscribeStalled(router, 'rows');
    const alarms = subscribeSlow(router, 'alarms');
    await write(formatPublications('loader', 'rows', 100) + formatPublications('oven', 'alarms', 300));
    await waitUntil(() => expect(alarms).toEqual(range(300)));
  });

  test("overflows alone when its sender's calls exceed maxQueuedBytes", async () => {
    const { router, autoRouter, write } = await startHarness({ maxQueuedBytes: 200_000 });
    const { subscription } = subscribeStalled(router, 'rows');
    const alarms = subscribeSlow(router, 'alarms');
    let rowCount = 0;
    router.subscribe('rows', () => void rowCount++);
    await write(formatPublications('loader', 'rows', 1000));
    await write(formatPublications('oven', 'alarms', 300));
    await waitUntil(() => expect(alarms).toEqual(range(300)));
    await autoRouter.close();
    expect([rowCount, subscription.delivered + subscription.queued + subscription.dropped]).toEqual([1000, 1000]);
  });

  test.each([
    ['one sender', 'me'],
    ['many senders', 's&'],
  ])('keeps the deferred calls of %s within twice maxQueuedBytes', async (_, sender) => {
    const maxQueuedBytes = 4 * MIB;
    const { router, autoRouter, dir } = await startHarness({ maxQueuedBytes });
    // Fills the address cache, which has a limit of its own.
    await runShell(dir, `seq 8000 | sed 's/.*/|router|event|PUBLISH|s&||TOPIC|u||JSON|1|/' > "$AUTOFIFO/router"`);
    subscribeStalled(router, 't');
    const baseline = await measureLiveBytes();
    await runShell(
      dir,
      `seq 50000 | sed 's/.*/|router|event|PUBLISH|${sender}||TOPIC|t||JSON|1|/' > "$AUTOFIFO/router"`,
    );
    await waitUntil(() => expect(autoRouter.stats().received).toBe(58_000));
    expect((await measureLiveBytes()) - baseline).toBeLessThan(2 * maxQueuedBytes);
  });
});

describe('a subscribed client', () => {
  test('that reads loses nothing to a producer that obeys backpressure', async () => {
    const { router, autoRouter, dir, write } = await startHarness({ maxQueuedBytes: 200_000 });
    await write('|router|event|SUBSCRIBE|logger||TOPIC|t|\n');
    const output = runShell(dir, 'echo ready > "$AUTOFIFO/ready"; head -n 50000 "$AUTOFIFO/logger" | cut -d "|" -f 11');
    await runShell(dir, 'until [ -f "$AUTOFIFO/ready" ]; do sleep 0.01; done');
    for (const index of range(50_000)) if (!router.publish('t', index)) await router.flush();
    expect(autoRouter.stats().undelivered.overflow).toBe(0);
    expect(await output).toBe(`${range(50_000).join('\n')}\n`);
  });

  test('that reads is not evicted when many clients share a small maxTotalBytes', async () => {
    const clients = range(12).map((index) => `logger${index}`);
    const { router, autoRouter, path, write } = await startHarness({ clients, maxTotalBytes: MIB });
    await write(clients.map((name) => `|router|event|SUBSCRIBE|${name}||TOPIC|t|\n`).join(''));
    const readers = clients.map((name) => new FifoReader(path(name)));
    const countLines = () => readers.map((reader) => reader.peek().split('\n').length - 1);
    const readTimer = setInterval(countLines, 10);
    onTestFinished(() => clearInterval(readTimer));
    for (const _ of range(1000)) if (!router.publish('t', 'x'.repeat(400))) await router.flush();
    expect(autoRouter.stats().evictions).toBe(0);
    await waitUntil(() => expect(countLines()).toEqual(clients.map(() => 1000)));
  });

  test('that does not read stops blocking the producer, and its losses are counted', async () => {
    const { router, autoRouter, write } = await startHarness({ maxQueuedBytes: 100_000 });
    await write('|router|event|SUBSCRIBE|logger||TOPIC|t|\n');
    for (const index of range(10_000)) if (!router.publish('t', index)) await router.flush();
    const { forwarded, undelivered } = autoRouter.stats();
    expect([forwarded + undelivered.overflow, undelivered.overflow > 0]).toEqual([10_000, true]);
  });

  test('receives each value as it was at publish', async () => {
    const { router, write, connect } = await startHarness();
    const logger = await connect('logger');
    router.subscribe('row', ({ value }) => void Object.assign(value, { isChanged: true }));
    router.subscribe('start', () => {
      const row = { id: 0 };
      for (row.id = 1; row.id <= 3; row.id++) router.publish('row', row);
    });
    await write('|router|event|SUBSCRIBE|logger||TOPIC|row|\n');
    router.publish('start', null);
    router.publish('row', { id: 4 });
    await waitForTicks();
    expect(logger.take().match(/{.*}/g)).toEqual(range(4).map((index) => `{"id":${index + 1}}`));
  });

  test('receives a long replay in slices, followed by live values as they were, and then the reply', async () => {
    const { router, autoRouter, write, connect } = await startHarness();
    const logger = await connect('logger');
    for (const index of range(5000)) router.publish(`row.${index}`, index);
    await write('|router|query|SUBSCRIBE|logger|t1||TOPIC|row.*||REPLAY|\n');
    expect(autoRouter.stats().forwarded).toBeLessThan(2500);
    const row = [5000];
    router.publish('row.live', row);
    row[0] = 0;
    await waitUntil(() => expect(logger.peek()).toMatch(/\$ACK\|{3}\n$/));
    const values = Array.from(logger.take().matchAll(/JSON\|([^|]+)/g), ([, json]) => JSON.parse(json));
    expect(values.pop()).toEqual([5000]);
    expect(values.sort((a, b) => a - b)).toEqual(range(5000));
  });

  test('receives a retained value as it was at publish', async () => {
    const { router, write, connect } = await startHarness();
    const logger = await connect('logger');
    const row = { id: 1 };
    router.publish('row', row);
    row.id = 2;
    await write('|router|event|SUBSCRIBE|logger||TOPIC|row||REPLAY|\n');
    await logger.expect('|logger|event|PUBLISH|router||TOPIC|row||JSON|{"id":1}|||\n');
  });
});
