import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { createRouterOptions, startBackend } from '../../scripts/soak/streams/backend.ts';
import { createTestRouter } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { MIB } from '../support/memory.js';
import { createPadding, getOpenStream, range, readAll, waitUntil } from './behavior/harness.js';

/** Copies the stream `events` to the stream `copy`. */
const COPY_PROGRAM = `
import { createRouter } from 'hotrail/pure';
import { createRouterOptions } from './scripts/soak/streams/backend.ts';
const router = createRouter(await createRouterOptions(JSON.parse(process.argv[1])));
const [events, copy] = [await router.openStream('events'), await router.openStream('copy')];
for (const { topic, value } of await Array.fromAsync(events.read())) copy.publish(topic, value);
await router.close();`;

/** Appends several records to the stream `events` while the process can open no file. */
const EXHAUSTING_PROGRAM = `
import { openSync } from 'node:fs';
import { createRouter } from 'hotrail';
import { createRouterOptions } from './scripts/soak/streams/backend.ts';
const router = createRouter(await createRouterOptions(JSON.parse(process.argv[1])));
const events = await router.openStream('events');
events.publish('event', 0);
await events.flush();
try {
  while (true) openSync('/dev/null');
} catch {}
for (let index = 1; index < 600; index++) events.publish('event', 'x'.repeat(1000));
await router.close();`;

const readValues = async (stream) => (await readAll(stream)).map(({ value }) => value);
const getByteCount = async (stream) => (await stream.getInfo()).byteCount;

async function appendValues(stream, values) {
  for (const value of values) if (!stream.publish('event', value)) await stream.flush();
  await stream.flush();
}

for (const name of ['redis', 'nats'] as const) {
  describe.skipIf(!hasBroker(name))(name, () => {
    async function setUp() {
      const { location, broker } = await startBackend(name, createTemporaryDirectory());
      onTestFinished(() => broker?.stop());
      const router = createTestRouter(await createRouterOptions(location));
      return { location, router, stream: await router.openStream('events') };
    }

    test('repetitive messages are stored compressed, and others at their own size', async () => {
      const { router, stream } = await setUp();
      const random = await router.openStream('random');
      const repetitiveValues = range(100).map((index) => createPadding(1000, index % 2));
      const randomValues = range(100).map((index) => createPadding(1000, index));
      await Promise.all([appendValues(stream, repetitiveValues), appendValues(random, randomValues)]);
      expect([await readValues(stream), await readValues(random)]).toEqual([repetitiveValues, randomValues]);
      expect(await getByteCount(stream)).toBeLessThan(10_000);
      expect(await getByteCount(random)).toBeGreaterThan(100_000);
    });

    test('a process that cannot load native files reads and writes the same format', async () => {
      const { location, router, stream } = await setUp();
      const values = range(100).map((index) => ({ index, text: 'größe '.repeat(index) }));
      await appendValues(stream, values);
      const args = ['--no-addons', '--input-type=module', '--eval', COPY_PROGRAM, JSON.stringify(location)];
      await promisify(execFile)(process.execPath, args);
      const copy = await router.openStream('copy');
      expect(await readValues(copy)).toEqual(values);
      expect(await getByteCount(copy)).toBeLessThan(10_000);
    });

    test('a process that has no free file descriptor at its first large record loses nothing', async () => {
      const { location, stream } = await setUp();
      const args = ['--input-type=module', '--eval', EXHAUSTING_PROGRAM, JSON.stringify(location)];
      await promisify(execFile)('sh', ['-c', 'ulimit -n 256 && exec "$@"', 'sh', process.execPath, ...args]);
      expect((await stream.getInfo()).messageCount).toBe(600);
    });

    test('the prefetch limit of a member counts decompressed bytes', async () => {
      const { router } = await setUp();
      const stream = await router.openStream('users', { key: 'user' });
      const text = 'x'.repeat(4000);
      await appendValues(
        stream,
        range(16_000).map((user) => ({ user, text })),
      );
      const bufferedCounts: number[] = [];
      const { consumers } = getOpenStream(router, stream);
      stream.subscribe('*', () => void bufferedCounts.push([...consumers][0].member.bufferedCount), { group: 'main' });
      await waitUntil(() => expect(bufferedCounts).toHaveLength(16_000));
      expect(Math.max(...bufferedCounts) * text.length).toBeLessThan(24 * MIB);
    });
  });
}
