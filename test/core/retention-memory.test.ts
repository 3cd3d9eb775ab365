import { lwes } from 'hotrail';
import { expect, test, vi } from 'vitest';
import { createText, MIB, measureLiveBytes } from '../support/memory.js';
import { createTestRouter, range } from './support.js';

const LIMIT_BYTES = 4 * MIB;
const createSlice = (length = 36) => createText().slice(0, length);

class Wrapper {
  #id = 1;
  body = createText();
  getId() {
    return this.#id;
  }
}

function createSlabView() {
  const slab = Buffer.alloc(65_536);
  return lwes.view(slab.subarray(0, lwes.encode('Click', { user: 'ann' }).copy(slab)));
}

/** Each returns the arguments of a publish that allocates about 64 KiB. */
const PUBLISH_ARGUMENTS = {
  'a sliced string': (topic) => [topic, createSlice()],
  'a long sliced string': (topic) => [topic, createText(200_000).slice(0, 17_000)],
  'a sliced member': (topic) => [topic, { id: createSlice() }],
  'a sliced Map key': (topic) => [topic, new Map([[createSlice(), 1]])],
  'a sliced topic': () => [createSlice(), 1],
  'a sliced header and type': (topic) => [topic, 1, { headers: { id: createSlice() }, type: createSlice() }],
  'a large header': (topic) => [topic, 1, { headers: { body: createText() } }],
  'a two-byte string': (topic) => [topic, `€${createText(32_768)}`],
  'a Buffer view': (topic) => [topic, Buffer.alloc(65_536).subarray(0, 16)],
  'a scattered pooled Buffer': (topic) => [
    topic,
    range(8)
      .map(() => Buffer.allocUnsafe(8000))[0]
      .subarray(0, 16),
  ],
  'an LWES view': (topic) => [topic, createSlabView()],
  'one large element': (topic) => [topic, range(20).map((index) => (index === 1 ? createText() : 'x'))],
  'an error': (topic) => [topic, new Error(createText())],
  'an instance that cannot be copied': (topic) => [topic, new Wrapper()],
};

test.each(Object.entries(PUBLISH_ARGUMENTS))('last values stay within twice their limit with %s', async (_, create) => {
  const router = createTestRouter({ maxLastValueBytes: LIMIT_BYTES });
  const initialBytes = await measureLiveBytes();
  for (const index of range(400)) router.publish(...create(`t.${index}`));
  expect((await measureLiveBytes()) - initialBytes).toBeLessThan(2 * LIMIT_BYTES);
  expect(router.stats().retention.lastValues).toBeGreaterThan(25);
  // A pending compaction timer keeps the values alive, which would raise the next test's `initialBytes`.
  for (const { topic } of router.retained()) router.clear(topic);
});

test('last values release the sources of slices that were allocated before the publish', async () => {
  const router = createTestRouter();
  const initialBytes = await measureLiveBytes();
  const slices = range(200).map(() => createSlice());
  for (const [index, slice] of slices.splice(0).entries()) router.publish(`t.${index}`, slice);
  await vi.waitFor(async () => expect((await measureLiveBytes()) - initialBytes).toBeLessThan(2 * MIB), 10_000);
});

test('small values are charged for their topics and slots', async () => {
  const router = createTestRouter({ maxLastValueBytes: LIMIT_BYTES });
  const initialBytes = await measureLiveBytes();
  for (const index of range(60_000)) router.publish(`device.${index}.${'x'.repeat(100)}`, index);
  // Empties the route cache, which has its own limit.
  router.subscribe('*', () => {});
  await vi.waitFor(() => expect(router.stats().cachedRoutes).toBe(0), 10_000);
  expect((await measureLiveBytes()) - initialBytes).toBeLessThan(2 * LIMIT_BYTES);
});

test('declared topics keep no source of a sliced topic, value or header alive', async () => {
  const router = createTestRouter({ topics: { '*': { retain: 2 } } });
  const initialBytes = await measureLiveBytes();
  for (const _ of range(200)) {
    router.publishMeta(createSlice(), { unit: createSlice() });
    router.publish(createSlice(), [createSlice(), Buffer.alloc(65_536).subarray(0, 16)], { type: createSlice() });
  }
  expect((await measureLiveBytes()) - initialBytes).toBeLessThan(2 * MIB);
});

test('cached routes are bounded in bytes, and released after unsubscribing', async () => {
  const router = createTestRouter({ retain: 0 });
  const initialBytes = await measureLiveBytes();
  for (const _ of range(1000)) router.subscribe('t.*', () => {});
  for (const index of range(6000)) router.publish(`t.${index}`, 1);
  expect((await measureLiveBytes()) - initialBytes).toBeLessThan(20 * MIB);
  router.unsubscribe('t.*');
  await vi.waitFor(() => expect(router.stats().cachedRoutes).toBe(0), 10_000);
  expect((await measureLiveBytes()) - initialBytes).toBeLessThan(2 * MIB);
});
