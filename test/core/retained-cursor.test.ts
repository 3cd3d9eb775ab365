import { describe, expect, test } from 'vitest';
import { getCore } from '#internal/core/core.js';
import { createTestRouter, range } from './support.js';

const openCursor = (router, patterns) => getCore(router).bus.retention.openCursor(patterns);

function readMessages(cursor, maxCount = Infinity) {
  const messages = [];
  while (!cursor.isDone && messages.length < maxCount) {
    const message = cursor.read();
    if (message) messages.push(message);
  }
  return messages;
}

const getTopics = (messages) => messages.map(({ topic }) => topic).sort();

describe.each([20, 3000])('a cursor over %i topics', (topicCount) => {
  function createFilledRouter(options) {
    const router = createTestRouter({ topics: { 'declared.*': { retain: 2 } }, ...options });
    for (const index of range(topicCount)) {
      for (const prefix of ['declared', 'plain']) router.publish(`${prefix}.${index}`, 'old');
    }
    return router;
  }

  test('returns what retained() does, each topic once', () => {
    const router = createFilledRouter();
    expect(getTopics(readMessages(openCursor(router, ['*', 'plain.*'])))).toEqual(getTopics(router.retained()));
    expect(readMessages(openCursor(router, ['?.7', '[PLAIN>7]']))).toEqual(
      expect.arrayContaining(router.retained('?.7')),
    );
    expect(readMessages(openCursor(router, ['other.*']))).toEqual([]);
  });

  test('skips topics that are published or cleared after it opens, and misses no other', () => {
    const router = createFilledRouter();
    const cursor = openCursor(router, ['*']);
    const firstTopics = getTopics(readMessages(cursor, 3));
    const unchangedTopics = getTopics(router.retained()).filter((topic) => !/\.1[01]$/.test(topic));
    for (const prefix of ['declared', 'plain']) {
      router.publish(`${prefix}.10`, 'new');
      router.publish(`${prefix}.added`, 'new');
      router.clear(`${prefix}.11`);
    }
    for (const index of [10, 12]) router.publishMeta(`plain.${index}`, {});
    expect([...firstTopics, ...getTopics(readMessages(cursor))].sort()).toEqual(unchangedTopics);
  });

  test('returns no value from a slot that eviction reused', () => {
    const router = createFilledRouter({ maxLastValues: topicCount });
    const cursor = openCursor(router, ['plain.*']);
    readMessages(cursor, 1);
    for (const index of range(topicCount / 2)) router.publish(`plain.new${index}`, 'new');
    expect(readMessages(cursor).map(({ value }) => value)).toEqual(range(topicCount / 2).map(() => 'old'));
  });
});

test('one read examines a bounded number of topics', () => {
  const router = createTestRouter();
  for (const index of range(10_000)) router.publish(`t.${index}`, index);
  const cursor = openCursor(router, ['*.9999']);
  expect([cursor.read(), cursor.isDone]).toEqual([undefined, false]);
  expect(getTopics(readMessages(cursor))).toEqual(['t.9999']);
});

test('retained() is exact while the index of last values is only partly updated', () => {
  const router = createTestRouter({ maxLastValues: 3000 });
  const getTopic = (index) => (index % 100 === 0 ? `t.${index}${'.x'.repeat(20)}` : `t.${index}`);
  for (const round of range(6)) {
    for (const index of range(2500)) router.publish(getTopic((round * 1700 + index) % 4000), index);
    const expectedTopics = range(4000)
      .map(getTopic)
      .filter((topic) => router.read(topic));
    expect(router.retained('t.*').map(({ topic }) => topic)).toEqual(
      [2, 22].flatMap((depth) => expectedTopics.filter((topic) => topic.split('.').length === depth)),
    );
  }
});
