// fixtures/format-1 was written by Hotrail 0.2.0. It must never be regenerated: later versions have to read it whole.
import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createTestRouter } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { collect, readAll, waitForGroup } from './behavior/harness.js';

const STREAM_ID = '25bb6c31aa9a';
const matchId = (position, index) => expect.stringMatching(`^${STREAM_ID}-[0-9a-f]{8}-${position}-${index}$`);

async function openFixture() {
  const store = createTemporaryDirectory();
  cpSync(new URL('fixtures/format-1', import.meta.url), store, { recursive: true });
  const router = createTestRouter({ store });
  return { router, stream: await router.openStream('events', { create: false }) };
}

test('a local stream of format 1 has its settings, messages and group', async () => {
  const { router, stream } = await openFixture();
  expect(await router.listStreams()).toEqual(['events']);
  const lastError = { message: 'Invalid row', code: 'INVALID_ROW', time: 1_799_361_279_949 };
  expect(await stream.getInfo()).toMatchObject({
    key: 'user',
    partitions: 4,
    maxBytes: 1 << 20,
    maxAge: Infinity,
    overflow: 'error',
    messageCount: 5,
    byteCount: 476,
    groups: { warehouse: { pattern: '*', lag: 2, memberCount: 0, retries: 1, deadLetters: 0, missed: 0, lastError } },
  });
  const messages = await readAll(stream);
  expect(messages.map(({ id, partition, topic, timestamp }) => [id, partition, topic, timestamp])).toEqual([
    [matchId(1, 0), 3, 'ad.click', 1000],
    [matchId(1, 1), 3, 'ad.view', 3000],
    [matchId(1, 2), 3, 'ad.view', 4000],
    [matchId(2, 0), 1, 'ad.click', 2000],
    [matchId(3, 0), 0, 'lwes.Ad', 5000],
  ]);
  expect(messages[0]).toMatchObject({ headers: { trace: '1' }, type: 'Click' });
  expect(messages.slice(0, 4).map(({ value }) => value)).toEqual([
    { user: 'a', price: 1.5 },
    { user: 'a', isInvalid: true },
    { user: 'a', bytes: Buffer.from([0, 255]) },
    { user: 'b', count: 2n ** 63n },
  ]);
  expect(messages[4].value.get('user')).toBe('d');
  expect(router.errors).toEqual([]);
});

test('its group resumes at the failed message, and appends continue after the stored records', async () => {
  const { stream } = await openFixture();
  stream.publish('ad.click', { user: 'a' });
  await stream.flush();
  const { messages } = collect(stream, { group: 'warehouse' });
  await waitForGroup(stream, { lag: 0 }, 'warehouse');
  expect(messages.map(({ id, attempt }) => [id, attempt])).toEqual([
    [matchId(1, 1), 2],
    [matchId(1, 2), 1],
    [matchId(4, 0), 1],
  ]);
});
