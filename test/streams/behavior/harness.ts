import { createHash } from 'node:crypto';
import { createRouter } from 'hotrail';
import { expect, onTestFinished } from 'vitest';
import { getCore } from '#internal/core/core.js';
import { STREAM_TIMING } from '#internal/streams/timing.js';
import { range } from '../../support/range.js';
import { waitUntil } from '../../support/wait-until.js';

export { range, waitUntil };

export interface StreamBackend {
  /** Prepares an empty directory or broker for one test, and returns a function that creates a router's options. */
  createSite(): (() => object) | Promise<() => object>;
  /** Only one router at a time can open it, so all the nodes of a test are that router. */
  isExclusive?: boolean;
}

export const FAST_RETRY = { minDelay: 1, maxDelay: 2 };

/** Changes the intervals of streams for one test. */
export function setTiming(changes) {
  const previous = { ...STREAM_TIMING };
  Object.assign(STREAM_TIMING, changes);
  onTestFinished(() => void Object.assign(STREAM_TIMING, previous));
}

/** Opens the stream `events`. `openNode` opens it on another router; each router collects its `errors`. */
export async function setUp(backend: StreamBackend, streamOptions = {}) {
  setTiming({ heartbeatMs: 25, maintenanceMs: 50 });
  const createOptions = await backend.createSite();
  let latest: any;
  const openRouter = () => {
    if (backend.isExclusive && latest && latest.stats().state !== 'closed') return latest;
    const errors: any[] = [];
    const router = createRouter({ onError: (error) => errors.push(error), ...createOptions() });
    onTestFinished(() => router.close({ timeout: 100 }).catch(() => {}));
    latest = Object.assign(router, { errors });
    return latest;
  };
  const openNode = async (options = streamOptions) => {
    const router = openRouter();
    return { router, stream: await router.openStream('events', options) };
  };
  return { ...(await openNode()), openRouter, openNode };
}

const RANDOM_TEXT = createHash('shake128', { outputLength: 1 << 20 })
  .update('padding')
  .digest('base64');

/** Returns text that compression does not shorten, so that a record has the same size on every backend. */
export function createPadding(length, index) {
  const start = (index * length) % (RANDOM_TEXT.length - length);
  return RANDOM_TEXT.slice(start, start + length);
}

/** Appends the values `{ user, index }`, with `userCount` users in rotation, and flushes. */
export async function appendEvents(stream, count, { start = 0, userCount = 32, padding = 0 } = {}) {
  for (let index = start; index < start + count; index++) {
    const value = { user: index % userCount, index, ...(padding > 0 && { padding: createPadding(padding, index) }) };
    if (!stream.publish('event', value)) await stream.flush();
  }
  await stream.flush();
}

export const getIndexes = (messages) => messages.map(({ value }) => value.index);
export const getSortedIndexes = (messages) => getIndexes(messages).sort((left, right) => left - right);
export const getCodes = (errors) => errors.map(({ code }) => code);
export const readAll = (stream, options?, pattern = '*'): Promise<any[]> =>
  Array.fromAsync(stream.read(pattern, options));
export const getGroup = async (stream, group = 'main') => (await stream.getInfo()).groups[group];
export const waitForGroup = (stream, expected, group = 'main') =>
  waitUntil(async () => expect(await getGroup(stream, group)).toMatchObject(expected));
export const waitForCount = (items, count) => waitUntil(() => expect(items.length).toBeGreaterThanOrEqual(count));

/** Subscribes, by default in the group `main`, and collects the messages. */
export function collect(stream, options = {}, pattern = '*') {
  const messages: any[] = [];
  const subscription = stream.subscribe(pattern, (message) => void messages.push(message), {
    group: 'main',
    ...options,
  });
  return { messages, subscription };
}

export function expectOrderPerUser(messages) {
  for (const userMessages of Map.groupBy(messages, ({ value }: any) => value.user).values()) {
    expect(getIndexes(userMessages)).toEqual(getSortedIndexes(userMessages));
  }
}

export function catchError(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
}

/** Returns the internal state of a stream, for injecting faults. */
export const getOpenStream = (router, stream): any => getCore(router).bus.sinks.get(stream);

/** Blocks the latest member's access to its group, as in a frozen process. Returns the function that unblocks it. */
export function freezeMember(router, stream) {
  const { membership } = [...getOpenStream(router, stream).consumers].at(-1).member;
  const { promise, resolve } = Promise.withResolvers<void>();
  const commit = membership.commit.bind(membership);
  membership.commit = () => promise.then(commit);
  onTestFinished(() => resolve());
  return resolve;
}

/** Ends the latest member without another write, as a crash does. */
export function crashMember(router, stream) {
  [...getOpenStream(router, stream).consumers].at(-1).stop();
}

/** Delays every append to `stream` until the returned function is called. */
export function blockAppends(router, stream) {
  const { writer } = getOpenStream(router, stream);
  const { promise, resolve } = Promise.withResolvers<void>();
  const appendOnce = writer.appendOnce.bind(writer);
  writer.appendOnce = (records) => promise.then(() => appendOnce(records));
  return resolve;
}

/** Resolves after the group `main` has been written `count` more times. */
export async function waitForCommits(router, stream, count = 3) {
  const { log } = getOpenStream(router, stream).context;
  const revisions = new Set();
  await waitUntil(async () =>
    expect(revisions.add((await log.readDocument('main')).revision).size).toBeGreaterThan(count),
  );
}

/** Appends until the log rejects a flush. Returns how many messages `publish` accepted, and the error. */
export async function fillStream(stream, start = 0) {
  for (let count = 4; count <= 4000; count += 4) {
    const error = await appendEvents(stream, 4, { start: start + count - 4, padding: 1000 }).catch((thrown) => thrown);
    if (error) return { count, error };
  }
  throw new Error('The stream accepted 4000 messages of 1000 bytes');
}
