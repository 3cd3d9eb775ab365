import { setImmediate } from 'node:timers/promises';
import * as fc from 'fast-check';
import { lwes } from 'hotrail';
import { expect, test } from 'vitest';
import { EarlyEvents } from '#internal/channels/lwes/early-events.js';
import { EventDispatcher } from '#internal/channels/lwes/event-dispatcher.js';
import { ALL_EVENTS, openFilteredQueue } from '#internal/channels/lwes/filtered-queue.js';
import { takeRecords } from '#internal/channels/lwes/record-backlog.js';
import { addMarker } from '#internal/common/event-queue.js';
import { defaultEngine } from '#internal/engine/load.js';
import { buildSimpleTable } from '#internal/filters/simple-patterns.js';
import { connect, range, setUp, waitUntil } from '../gateway/harness.js';
import { createBatch, createValueFilters, readTexts } from './support.js';

const FILTERS = { tables: [{ attribute: 'v', value: buildSimpleTable('a.*') }] };
/** One needs the thread to compile, and the other also to match. */
const THREAD_PATTERNS = ['(?u)a.*', 'a.*|.*c.{20}'];
const createText = (index: number) => `${index % 3 ? 'a' : 'b'}${index}`;
const getMatchingTexts = (count: number) => range(count).flatMap((index) => (index % 3 ? [createText(index)] : []));

/** Sends before the filter has compiled, as far as the thread's start-up allows, and after its first event. */
async function sendAroundCompilation({ router, emit }, getTexts: () => string[]) {
  await waitUntil(() => expect(router.stats().doors.lwes?.channels).toBe(1));
  for (const index of range(30)) await emit('E', { v: createText(index) });
  await waitUntil(() => expect(getTexts()).not.toEqual([]));
  for (const index of range(30)) await emit('E', { v: createText(30 + index) });
  await waitUntil(() => expect(getTexts()).toEqual(getMatchingTexts(60)));
}

test.each(THREAD_PATTERNS)('a gateway client receives the events that arrive while %s compiles', async (pattern) => {
  const setup = await setUp();
  const client = await connect(setup.gateway.url);
  client.configure(setup.createConfig({ batchSize: 8, filters: createValueFilters(pattern) }));
  await sendAroundCompilation(setup, () => client.values('v'));
});

test('a listener publishes and counts the events that arrive while its filter compiles', async () => {
  const setup = await setUp();
  const texts = [];
  setup.router.subscribe('lwes.E', ({ value }) => void texts.push(value.get('v')));
  const listener = lwes.listen(setup.router, { ...setup.channel, filters: createValueFilters(THREAD_PATTERNS[0]) });
  await sendAroundCompilation(setup, () => texts);
  expect((await listener).stats()).toMatchObject({ events: 60, published: 40, filtered: 20, unchecked: 0 });
});

test('an invalid filter leaves no channel open', async () => {
  const { router, channel } = await setUp();
  const listener = lwes.listen(router, { ...channel, filters: createValueFilters('(') });
  await expect(listener).rejects.toMatchObject({ code: 'ERR_PATTERN' });
  expect(router.stats().doors.lwes.channels).toBe(0);
});

test('a queue that begins with early events has the same bytes as one that was open throughout', async () => {
  const counts = fc.array(fc.tuple(fc.nat(5), fc.nat(5)), { maxLength: 6 });
  await fc.assert(
    fc.property(fc.constantFrom('plain', 'lines', 'records'), fc.nat(9), counts, async (format, earlyCount, steps) => {
      const dispatcher = new EventDispatcher(defaultEngine);
      const spec = { requests: ALL_EVENTS, format, onEvents() {}, onFailure: expect.unreachable };
      let sentCount = 0;
      const send = (count) => dispatcher.pushAll(createBatch(range(count).map(() => createText(sentCount++))));
      const expected = openFilteredQueue(dispatcher, FILTERS, spec);
      const readers = new Set();
      const early = new EarlyEvents(dispatcher, ALL_EVENTS, readers);
      send(earlyCount);
      const queue = early.openQueue(FILTERS, spec);
      await queue.waitForPending();
      expect(readers.size).toBe(0);
      for (const [sendCount, maxTakeCount] of steps) {
        send(sendCount);
        expect([queue.count, queue.byteLength]).toEqual([expected.count, expected.byteLength]);
        const takeCount = Math.min(maxTakeCount, queue.count);
        if (takeCount > 0) expect(takeRecords(queue, takeCount)).toEqual(takeRecords(expected, takeCount));
      }
    }),
  );
});

test('a marker runs between the events that arrived before it and those that arrived after it', async () => {
  const steps = fc.array(fc.constantFrom('send', 'send', 'mark', 'yield'), { maxLength: 20, size: 'max' });
  await fc.assert(
    fc.property(steps, steps, fc.boolean(), async (earlySteps, laterSteps, isThreaded) => {
      const dispatcher = new EventDispatcher(defaultEngine);
      const early = new EarlyEvents(dispatcher, ALL_EVENTS, new Set());
      const slow = isThreaded ? { filterBatch: (batch: Buffer) => setImmediate(batch), close() {} } : undefined;
      const spec = { requests: ALL_EVENTS, format: 'records', onEvents() {}, onFailure: expect.unreachable };
      const [expectedCounts, markedCounts] = [[], []];
      let sentCount = 0;
      let queue;
      for (const step of [...earlySteps, 'open', ...laterSteps]) {
        if (step === 'open') queue = early.openQueue({ ...FILTERS, slow }, spec);
        else if (step === 'send') dispatcher.pushAll(createBatch([createText(sentCount++)]));
        else if (step === 'yield') await setImmediate();
        else {
          expectedCounts.push(getMatchingTexts(sentCount).length);
          addMarker(queue ?? early, () => markedCounts.push(queue?.count ?? 0));
        }
      }
      await queue.waitForPending();
      queue.close();
      expect(markedCounts).toEqual(expectedCounts);
    }),
  );
});

test('early events are bounded for each reader and in total, and those dropped are counted', async () => {
  const dispatcher = new EventDispatcher(defaultEngine);
  const readers = new Set<EarlyEvents>();
  const early = new EarlyEvents(dispatcher, ALL_EVENTS, readers);
  const texts = range(200).map((index) => `a${index}`.padEnd(50_000));
  for (const text of texts) dispatcher.pushAll(createBatch([text]));
  expect(early.records.byteLength).toBeLessThanOrEqual(8 << 20);
  for (const _ of range(31)) new EarlyEvents(dispatcher, ALL_EVENTS, readers);
  expect(early.records.byteLength).toBeLessThanOrEqual(2 << 20);

  const losses = [];
  const onFailure = (error, lostCount) => losses.push([error.code, lostCount]);
  const queue = early.openQueue(FILTERS, { requests: ALL_EVENTS, format: 'records', onEvents() {}, onFailure });
  await waitUntil(() => expect(queue.unfilteredCount).toBe(0));
  const lostCount = texts.length - queue.count;
  expect(queue.count).toBeGreaterThan(15);
  expect(losses).toEqual([['ERR_LIMIT', lostCount]]);
  expect(readTexts(takeRecords(queue))).toEqual(texts.slice(lostCount));
});

test("a queue with a threaded filter moves to the channel's selector once it has caught up", async () => {
  const dispatcher = new EventDispatcher(defaultEngine);
  const readers = new Set<EarlyEvents>();
  const early = new EarlyEvents(dispatcher, ALL_EVENTS, readers);
  const slow = { filterBatch: (batch: Buffer) => setImmediate(batch), close() {} };
  const texts = range(20).map((index) => `a${index}`);
  dispatcher.pushAll(createBatch(texts.slice(0, 5)));
  const spec = { requests: ALL_EVENTS, format: 'records', onEvents() {}, onFailure: expect.unreachable };
  const queue = early.openQueue({ ...FILTERS, slow }, spec);
  for (const text of texts.slice(5)) {
    dispatcher.pushAll(createBatch([text]));
    await queue.waitForPending();
  }
  expect(readers.size).toBe(0);
  expect(readTexts(takeRecords(queue))).toEqual(texts);
});
