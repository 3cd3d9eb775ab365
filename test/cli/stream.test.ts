import { spawnSync } from 'node:child_process';
import { closeSync, existsSync, openSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { parseJsonLines, startCli, startServe } from './command.js';
import {
  createStoreLocation,
  describeJetStreamLocation,
  describeRedisLocation,
  failMessages,
} from './stream-support.js';

const getValues = (lines) => lines.map(({ value }) => value);
const getSortedIndexes = (lines) => lines.map(({ value }) => value.index).sort((left, right) => left - right);
const readMessages = async (router, name) => Array.fromAsync((await router.openStream(name)).read());
const getInfo = (location, name = 'events') =>
  location.useRouter(async (router) => (await router.openStream(name)).getInfo());

async function appendEvents(router, count, padding = '') {
  const stream = await router.openStream('events', { key: 'index' });
  for (const index of range(count)) stream.publish('ad.click', { index, padding });
  await stream.flush();
  return stream;
}

function testEveryCommand(createLocation) {
  test('appends, lists, reads, consumes, resets and deletes', async () => {
    const { run, useRouter } = await createLocation();
    await useRouter((router) => router.openStream('events'));
    const typed = { topic: 'ad.a', value: { id: 1 }, headers: { source: 'shell' }, valueTypes: { id: 'bigint' } };
    const input = [typed, { topic: 'ad.a', value: 2 }, { topic: 'other', value: 3 }].map((line) =>
      JSON.stringify(line),
    );
    expect(await run('pub --stream events', input.join('\n'))).toMatchObject({ status: 0, stderr: '' });
    const { lines } = await run('stream read events ad.*');
    expect(lines).toMatchObject([{ ...typed, id: expect.any(String), attempt: 1 }, { value: 2 }]);
    expect((await run('stream consume events ad.* -g archive --create -n 1')).lines).toEqual([lines[0]]);
    expect(await run('stream consume events -g archive --no-follow')).toMatchObject({ status: 0, lines: [lines[1]] });
    expect((await run('stream reset events -g archive --from 1h')).lines).toEqual([
      { stream: 'events', group: 'archive', lag: 3 },
    ]);
    expect((await run('stream list')).lines).toMatchObject([
      { name: 'events', messageCount: 3, groups: { archive: { pattern: 'ad.*' } } },
    ]);
    expect((await run('stream delete events -g archive')).status).toBe(0);
    expect((await run('stream info events')).lines[0].groups).toEqual({});
    expect((await run('stream delete events')).status).toBe(0);
    expect(await useRouter((router) => router.listStreams())).toEqual([]);
  });
}

describe('an interrupted or repeated command', () => {
  test('consume acknowledges exactly the written lines when it is interrupted with a full pipe', async () => {
    const location = createStoreLocation();
    await location.useRouter((router) => appendEvents(router, 2000, 'x'.repeat(1000)));
    const { child, output, exited } = location.start('stream consume events -g archive --create');
    await new Promise((resolve) => child.stdout.once('data', () => resolve(child.stdout.pause())));
    await waitUntil(() =>
      expect(child.stdout.readableLength).toBeGreaterThanOrEqual(child.stdout.readableHighWaterMark),
    );
    child.kill('SIGINT');
    expect((await exited).status).toBe(0);
    const remaining = await location.run('stream consume events -g archive --no-follow');
    expect(remaining.lines.length).toBeGreaterThan(0);
    expect(getSortedIndexes([...parseJsonLines(output.stdout), ...remaining.lines])).toEqual(range(2000));
  });

  test('consume into a file acknowledges exactly --count lines, and none if the sync fails', async () => {
    const location = createStoreLocation();
    await location.useRouter((router) => appendEvents(router, 5000));
    const directory = createTemporaryDirectory();
    function consumeToFile(file: string, flags: string[], nodeFlags: string[] = []) {
      const command = ['dist/cli/main.js', ...'stream consume events -g archive --create --no-follow'.split(' ')];
      const descriptor = openSync(join(directory, file), 'a');
      const { status } = spawnSync(process.execPath, [...nodeFlags, ...command, ...flags, ...location.flags], {
        stdio: ['ignore', descriptor, 'ignore'],
        timeout: 20_000,
      });
      closeSync(descriptor);
      return { status, lines: parseJsonLines(readFileSync(join(directory, file), 'utf8')) };
    }
    const failSync = "process.getBuiltinModule('fs').fdatasync = (_, callback) => callback(new Error('EIO'))";
    expect(consumeToFile('unsynced', [], ['--import', `data:text/javascript,${failSync}`]).status).toBe(1);
    const counted = consumeToFile('archive', ['--count', '4500']);
    expect([counted.status, counted.lines.length]).toEqual([0, 4500]);
    expect(getSortedIndexes(consumeToFile('archive', []).lines)).toEqual(range(5000));
  });

  test('redrive restores messages in their partitions, and repeats none', async () => {
    const { run, useRouter } = createStoreLocation();
    const originals = await useRouter(async (router) => {
      const stream = await router.openStream('events', { key: ({ value }) => value.index });
      for (const index of range(5))
        stream.publish('a', { index, id: 1n }, { headers: { source: 'test' }, type: 'Click' });
      await stream.flush();
      await failMessages(router, stream);
      return readMessages(router, 'events');
    });
    expect(await run('stream redrive dead -n 2')).toMatchObject({ status: 0, lines: [{ redriven: 2 }] });
    expect(await run('stream redrive dead')).toMatchObject({ status: 0, lines: [{ redriven: 3 }] });
    expect(await run('stream redrive dead')).toMatchObject({ status: 0, lines: [{ redriven: 0 }] });
    const normalize = (messages) =>
      messages
        .map(({ topic, value, timestamp, headers, type, partition }) => ({
          topic,
          value,
          timestamp,
          headers,
          type,
          partition,
        }))
        .sort((left, right) => left.value.index - right.value.index);
    const messages = await useRouter((router) => readMessages(router, 'events'));
    expect(normalize(messages.slice(5))).toEqual(normalize(originals));
  });
});

describeJetStreamLocation(testEveryCommand);

describeRedisLocation((createLocation) => {
  test('redrive ends although the messages fail again at once', async () => {
    const { run, useRouter } = await createLocation();
    await useRouter(async (router) => {
      const stream = await appendEvents(router, 20);
      await failMessages(router, stream, true);
      const waitForDeadLetters = (count) =>
        waitUntil(async () => expect((await stream.getInfo()).groups.sink.deadLetters).toBe(count));
      await waitForDeadLetters(20);
      expect(await run('stream redrive dead')).toMatchObject({ status: 0, lines: [{ redriven: 20 }] });
      await waitForDeadLetters(40);
      expect((await (await router.openStream('dead')).getInfo()).groups['hotrail-redrive']).toMatchObject({
        lag: 20,
        retries: 0,
      });
    });
  });

  test('an interrupted redrive continues without a loss or a duplicate', async () => {
    const { run, start, useRouter } = await createLocation();
    await useRouter(async (router) => {
      const [events, dead] = [await router.openStream('events'), await router.openStream('dead', { key: 'index' })];
      for (const index of range(20_000)) dead.publish('a', { index }, { headers: { 'hotrail-stream': 'events' } });
      await dead.flush();
      const { child, exited } = start('stream redrive dead');
      for await (const _ of events.read('*', { follow: true })) break;
      child.kill('SIGINT');
      const [first] = parseJsonLines((await exited).stdout);
      expect((await run('stream redrive dead')).lines).toEqual([{ redriven: 20_000 - first.redriven }]);
      expect(getSortedIndexes(await readMessages(router, 'events'))).toEqual(range(20_000));
    });
  });
});

describe('a store', () => {
  testEveryCommand(createStoreLocation);

  test('a mistyped name creates and deletes nothing', async () => {
    const location = createStoreLocation();
    await location.useRouter((router) => appendEvents(router, 1));
    for (const [command, status] of [
      ['pub a 1 --stream evnts', 1],
      ['stream consume evnts -g a --create', 1],
      ['stream consume events -g constructor', 1],
      ['stream reset events -g a --from start', 1],
      ['stream reset events -g a --from 2027-02-30T00:00Z', 2],
      ['stream redrive events', 2],
      ['stream delete evnts', 1],
      ['stream delete events --group=', 2],
    ]) {
      expect([command, await location.run(command)]).toMatchObject([command, { status, stdout: '' }]);
    }
    const { lines } = await location.run('stream list');
    expect(lines.map(({ name, groups }) => [name, groups])).toEqual([['events', {}]]);
    const directory = createTemporaryDirectory();
    expect((await startCli(['stream', 'list', '--store', join(directory, 'typo')]).exited).status).toBe(2);
    expect(readdirSync(directory)).toEqual([]);
  });

  test('consume acknowledges nothing when its pipe is closed or its device is full', async () => {
    const location = createStoreLocation();
    await location.useRouter((router) => appendEvents(router, 3));
    const command = 'stream consume events -g archive --create';
    const { child, exited } = location.start(command);
    child.stdout.destroy();
    expect((await exited).status).toBe(0);
    if (existsSync('/dev/full')) {
      const descriptor = openSync('/dev/full', 'w');
      const args = ['dist/cli/main.js', ...command.split(' '), ...location.flags];
      const { status } = spawnSync(process.execPath, args, {
        stdio: ['ignore', descriptor, 'ignore'],
        timeout: 20_000,
      });
      closeSync(descriptor);
      expect(status).toBe(1);
    }
    expect((await getInfo(location)).groups.archive).toMatchObject({ lag: 3, retries: 0 });
  });

  test('redrive keeps a dead letter whose stream is missing', async () => {
    const location = createStoreLocation();
    await location.useRouter(async (router) => {
      await failMessages(router, await appendEvents(router, 2));
      await router.deleteStream('events');
    });
    expect(await location.run('stream redrive dead')).toMatchObject({ status: 1, lines: [{ redriven: 0 }] });
    expect((await getInfo(location, 'dead')).groups['hotrail-redrive'].lag).toBe(2);
  });

  test('redrive stops at a full stream, and later continues without a duplicate', async () => {
    const { run, useRouter } = createStoreLocation();
    await useRouter(async (router) => {
      await router.openStream('events', { maxBytes: 65_536 });
      const dead = await router.openStream('dead');
      for (const index of range(30))
        dead.publish('a', { index, padding: 'x'.repeat(4000) }, { headers: { 'hotrail-stream': 'events' } });
    });
    expect((await run('stream redrive dead --timeout 1s')).status).toBe(1);
    await useRouter((router) => router.openStream('events', { maxBytes: 1 << 20 }));
    expect((await run('stream redrive dead')).status).toBe(0);
    expect(getSortedIndexes(await useRouter((router) => readMessages(router, 'events')))).toEqual(range(30));
  });

  test('the advice for a store that a server holds works', async () => {
    const { run, flags } = createStoreLocation();
    const server = await startServe(['-p', '0', '--stream', 'events', ...flags]);
    const { status, stderr } = await run('pub a 1 --stream events');
    expect(status).toBe(1);
    for (const text of [`process ${server.child.pid}`, '/metrics']) expect(stderr).toContain(text);
    const metrics = await fetch(new URL('/metrics', server.url.replace('ws', 'http')));
    expect(await metrics.text()).toContain('stream="events"');
    server.child.kill('SIGTERM');
    await server.exited;
    expect((await run('pub a 1 --stream events')).status).toBe(0);
    expect(getValues((await run('stream read events')).lines)).toEqual([1]);
  });
});
