// Fills the tables of a router past their limits, by passing frames directly to its transport's message handler.
import { expect, test } from 'vitest';
import { EnvelopeKind } from '#internal/codec/envelope.js';
import { FrameWriter } from '#internal/codec/frame-writer.js';
import { MIB, measureLiveBytes } from '../support/memory.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { collectMessages, createMinimalBus, createNodeFactory, createTestRouter } from './support.js';

/** This many topics from `getLongTopic` take more than 32 MiB. */
const TOPIC_COUNT = 34_000;
const getLongTopic = (index) => `s.${`${index}`.padStart(1000, '0')}`;

function createReceiver(options = {}) {
  const transport = createMinimalBus().transport();
  let handler;
  const setMessageHandler = (messageHandler) => {
    handler = messageHandler;
    transport.setMessageHandler(handler);
  };
  const router = createTestRouter({ transport: { ...transport, setMessageHandler }, maxLastValues: 1, ...options });
  /** Delivers one frame from the node `origin`. Each envelope is a list of arguments for `FrameWriter.add`. */
  function receive(origin, envelopes, stream = 0) {
    const writer = new FrameWriter({ source: 'peer', origin }, stream);
    for (const envelope of envelopes) writer.add(...envelope);
    return handler(writer.take());
  }
  return { router, receive, getStats: () => router.stats().network };
}

test('the sequence table stays within twice its limit, and keeps the streams that are in use', async () => {
  const { router, receive, getStats } = createReceiver();
  await collectMessages(router, 'a.x');
  const receiveEvent = (topic, stream) => receive(7, [[EnvelopeKind.Event, topic, 0, 0, 1]], stream);
  const initialBytes = await measureLiveBytes();
  for (const index of range(50_000)) {
    await receiveEvent(`${index}`.padStart(1000, 's'), index + 2);
    if (index % 1000 === 0) await receiveEvent('a.x', 1);
  }
  expect((await measureLiveBytes()) - initialBytes).toBeLessThan(32 * MIB);
  // Every frame has the sequence number 0, so it is a duplicate exactly when its stream is still in the table.
  await receiveEvent('evicted', 2);
  expect(getStats()).toMatchObject({ duplicates: 49, missed: 0, junk: 0 });
});

test('a publisher with more first segments than streams loses no event', async () => {
  const createNode = createNodeFactory(createMinimalBus().transport);
  const [publisher, subscriber] = [createNode(), createNode()];
  const { values } = await collectMessages(subscriber, 'a.x');
  for (const index of range(9000)) {
    if (!publisher.publish(index % 1000 === 0 ? 'a.x' : `s${index}.x`, index)) await publisher.flush();
  }
  await waitUntil(() => expect(values()).toEqual(range(9).map((index) => index * 1000)));
  expect(subscriber.stats().network).toMatchObject({ missed: 0, gaps: 0, duplicates: 0, junk: 0 });
});

test('announcements past 128 MiB are rejected until a node leaves', async () => {
  const { receive, getStats } = createReceiver();
  const instance = { name: '', description: 'x'.repeat(7.5 * MIB), nodeId: 'peer' };
  const announcement = { instance, heartbeat: 3_600_000, listings: [[1, { target: 'work' }]], from: 0, total: 1 };
  const announce = (origin) => receive(origin, [[EnvelopeKind.Presence, 'here', 0, 1, announcement]]);
  for (const origin of range(18)) await announce(origin + 1);
  expect(getStats()).toMatchObject({ peers: 17, junk: 1 });
  await receive(1, [[EnvelopeKind.Presence, 'bye', 0, 0, undefined]]);
  await announce(18);
  expect(getStats()).toMatchObject({ peers: 17, junk: 1 });
});

test('replay queries past 32 MiB are rejected until the pending ones are served', async () => {
  const { router, receive, getStats } = createReceiver({ topics: { a: { retain: 1 } } });
  router.publish('a', 1);
  await router.flush();
  const createQuery = (pattern) => [EnvelopeKind.ValueQuery, pattern, 0, 1, 1];
  const { sent } = getStats();
  const patterns = range(TOPIC_COUNT).map((index) => (index === 29_000 ? 'a' : getLongTopic(0)));
  await receive(7, patterns.map(createQuery));
  const { junk } = getStats();
  expect(junk).toBeGreaterThan(0);
  await waitUntil(() => expect(getStats().sent).toBe(sent + 1));
  await receive(7, [createQuery(getLongTopic(0)), createQuery('a')]);
  await waitUntil(() => expect(getStats()).toMatchObject({ sent: sent + 2, junk }));
});

const createReplay = (topic) => [EnvelopeKind.Retained, topic, 1, 1, 'retained'];

test('a replay ends when its live topics exceed 32 MiB', async () => {
  const { router, receive, getStats } = createReceiver();
  const { messages } = await collectMessages(router, 's.*');
  await receive(7, [createReplay('s.before')]);
  await receive(
    7,
    range(TOPIC_COUNT).map((index) => [EnvelopeKind.Event, getLongTopic(index), 0, 0, 'live']),
    1,
  );
  await receive(7, [createReplay(getLongTopic(0))]);
  expect(messages.filter(({ retained }) => retained).map(({ topic }) => topic)).toEqual(['s.before']);
  expect([messages.length, getStats().lateReplays]).toEqual([TOPIC_COUNT + 1, 1]);
});

test('a replay of more than 32 MiB of topics is complete, but no longer deduplicates replicas', async () => {
  const { router, receive } = createReceiver();
  const { messages } = await collectMessages(router, 's.*');
  for (const origin of [7, 8]) await receive(origin, [createReplay('s.shared')]);
  expect(messages).toHaveLength(1);
  await receive(7, range(TOPIC_COUNT).map(getLongTopic).map(createReplay));
  await receive(9, [createReplay('s.shared')]);
  expect(messages).toHaveLength(TOPIC_COUNT + 2);
});
