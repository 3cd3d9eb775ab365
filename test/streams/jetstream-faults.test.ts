import { jetstreamManager } from '@nats-io/jetstream';
import { describe, expect, test } from 'vitest';
import { freeTcpPort, hasBroker } from '../../bench/harness/brokers.ts';
import { captureError, startProxy } from '../cluster/support.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { openConnection, startServer } from '../transports/nats-support.js';
import { connectStorage, createJetStreamConfig, openLog } from './jetstream-support.js';

const CURSORS = [{ partition: 0, position: 0 }];
const NO_WAIT = { maxBytesPerCursor: 8 << 20, waitMs: 0 };
const WAIT = { ...NO_WAIT, waitMs: 20_000 };

const createRecords = (text) => [{ partition: 0, messageCount: 1, bytes: Buffer.from(text) }];
const getTexts = (records) => records.map(({ bytes }) => String(bytes));
const openManager = async (url, options = {}) => jetstreamManager(await openConnection(url, options));
const listStreams = async (manager): Promise<any[]> => Array.fromAsync(manager.streams.list());

async function readTexts(log, position = 0): Promise<string[]> {
  const records = await log.read([{ partition: 0, position }], NO_WAIT);
  return records.length === 0 ? [] : [...getTexts(records), ...(await readTexts(log, records.at(-1).position + 1))];
}

/** Repeats `operate` while its outcome is unknown, as a writer does. */
async function retryUnavailable(operate) {
  const deadline = Date.now() + 40_000;
  while (true) {
    try {
      return await operate();
    } catch (error: any) {
      if (error.code !== 'ERR_STREAM_UNAVAILABLE' || Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 50));
    }
  }
}

/** Stores an append whose acknowledgement is lost. The writer stays disconnected until `repeatAppend`. */
async function loseAcknowledgement() {
  const server = await startServer(createJetStreamConfig());
  const proxy = await startProxy(server);
  const log = await openLog(connectStorage(proxy.url, { ignoreClusterUpdates: true }));
  const otherLog = await openLog(connectStorage(server.url));
  await log.append('writer', 1, createRecords('first'));
  proxy.silent.down = true;
  const failure = captureError(log.append('writer', 2, createRecords('second')));
  await waitUntil(async () => expect(await readTexts(otherLog)).toEqual(['first', 'second']));
  proxy.isRejecting = true;
  proxy.cut();
  expect(await failure).toMatchObject({ code: 'ERR_STREAM_UNAVAILABLE' });
  const repeatAppend = () => {
    proxy.silent.down = proxy.isRejecting = false;
    return retryUnavailable(() => log.append('writer', 2, createRecords('second')));
  };
  return { server, log, otherLog, repeatAppend };
}

describe.skipIf(!hasBroker('nats'))('JetStream', () => {
  test('a repeated append is stored once after a restart and many other writers', async () => {
    const { server, otherLog, repeatAppend } = await loseAcknowledgement();
    const others = range(20).map((index) => `other${index}`);
    for (const writer of others) await otherLog.append(writer, 1, createRecords(writer));
    await server.stop();
    await server.start();
    await repeatAppend();
    expect(await retryUnavailable(() => readTexts(otherLog))).toEqual(['first', 'second', ...others]);
  });

  test('a repeated append is not stored again after its record was trimmed', async () => {
    const { log, otherLog, repeatAppend } = await loseAcknowledgement();
    await otherLog.trim([{ partition: 0, position: await otherLog.findPosition(Infinity) }]);
    await repeatAppend();
    await log.append('writer', 3, createRecords('third'));
    expect(await readTexts(otherLog)).toEqual(['third']);
  });

  test('concurrent writers on one partition keep their order and an exact count', async () => {
    const { url } = await startServer(createJetStreamConfig());
    const logs = await Promise.all(range(3).map(() => openLog(connectStorage(url))));
    await Promise.all(
      logs.map(async (log, writer) => {
        for (const index of range(20)) await log.append(`w${writer}`, index + 1, createRecords(`${writer}-${index}`));
      }),
    );
    const texts = await readTexts(logs[0]);
    for (const writer of range(3)) {
      expect(texts.filter((text) => text[0] === `${writer}`)).toEqual(range(20).map((index) => `${writer}-${index}`));
    }
    expect(await logs[1].measure(CURSORS)).toMatchObject([{ messageCount: 60 }]);
  });

  test('a waiting read sends no requests, creates no consumer, and only maxBytes is reserved', async () => {
    const { url } = await startServer(createJetStreamConfig(`max_file_store: ${(8 << 20) + 1024}`));
    const connection = await openConnection(url);
    const log = await openLog(connectStorage(connection));
    const otherLog = await openLog(connectStorage(url));
    expect(await log.read(CURSORS, { ...WAIT, waitMs: 1 })).toEqual([]);
    const { outMsgs } = connection.stats();
    expect(await log.read(CURSORS, { ...WAIT, waitMs: 200 })).toEqual([]);
    expect(connection.stats().outMsgs - outMsgs).toBeLessThanOrEqual(1);
    const read = log.read(CURSORS, WAIT);
    await otherLog.append('writer', 1, createRecords('a'));
    expect(getTexts(await read)).toEqual(['a']);
    const streams = await listStreams(await openManager(url));
    expect(streams.map(({ state }) => state.consumer_count)).toEqual([0, 0]);
    await expect(openLog(connectStorage(url), {}, 'second')).rejects.toMatchObject({ code: 'ERR_STREAM_FULL' });
    expect(await (await connectStorage(url)).list()).toEqual(['events']);
  });

  test('a lower maxBytes deletes no record, and rejects appends until a trim', async () => {
    const { url } = await startServer(createJetStreamConfig());
    const log = await openLog(connectStorage(url));
    const records = createRecords('x'.repeat(100_000));
    for (const index of range(10)) await log.append('writer', index + 1, records);
    await log.reconfigure({ maxBytes: 500_000, metadata: '' });
    await expect(log.append('writer', 11, records)).rejects.toMatchObject({ code: 'ERR_STREAM_FULL' });
    expect(await readTexts(log)).toHaveLength(10);
    await log.trim([{ partition: 0, position: 10 }]);
    await log.append('writer', 11, records);
    const streams = await listStreams(await openManager(url));
    expect(streams.map(({ config }) => config.max_bytes)).toEqual([-1, 500_000]);
  });

  test('a server without JetStream, or without a cluster for replicas, is unsupported', async () => {
    const error = await captureError(openLog(connectStorage((await startServer()).url)));
    expect(error).toMatchObject({ code: 'ERR_STREAM_UNSUPPORTED', message: expect.stringContaining('-js') });
    const { url } = await startServer(createJetStreamConfig());
    expect(await captureError(openLog(connectStorage(url), { replicas: 3 }))).toMatchObject({
      code: 'ERR_STREAM_UNSUPPORTED',
    });
  });

  test('a full account rejects appends, keeps documents writable, and recovers after a trim', async () => {
    const account = 'accounts { app { jetstream { max_file: 1MB }, users: [{ user: app, password: secret }] } }';
    const { url } = await startServer(`${createJetStreamConfig()}\n${account}`);
    const log = await openLog(connectStorage(url, { user: 'app', pass: 'secret' }), { maxBytes: Infinity });
    let revision = 0;
    const writeDocument = async () => {
      revision = await log.writeDocument('group', 'x'.repeat(2000), revision);
      expect(await log.readDocument('group')).toMatchObject({ revision });
    };
    for (const _ of range(2)) await writeDocument();
    let sequence = 1;
    for (const size of [100_000, 10_000, 1000]) {
      const fill = async () => {
        for (; sequence < 100; sequence++) await log.append('writer', sequence, createRecords('x'.repeat(size)));
      };
      await expect(fill()).rejects.toMatchObject({ code: 'ERR_STREAM_FULL' });
    }
    await expect(log.writeDocument('group', 'x'.repeat(50_000), revision)).rejects.toMatchObject({
      code: 'ERR_STREAM_FULL',
    });
    expect(await log.readDocument('group')).toMatchObject({ revision });
    for (const _ of range(3)) await writeDocument();
    expect(await log.measure(CURSORS)).toMatchObject([{ messageCount: sequence - 1 }]);
    expect(await readTexts(log)).toHaveLength(sequence - 1);
    await log.trim([{ partition: 0, position: await log.findPosition(Infinity) }]);
    await log.append('writer', sequence, createRecords('last'));
    expect((await readTexts(log)).map((text) => text.slice(0, 4))).toEqual(['last']);
  });

  test('the documented permissions suffice, and each missing one gives ERR_STREAM_STORAGE', async () => {
    const publish = ['hotrail.stream.>', '$JS.API.STREAM.>', '$JS.API.DIRECT.GET.>'];
    const subscribe = ['hotrail.stream.>', '_INBOX.>'];
    const permissions = [
      { publish, subscribe },
      ...publish.map((_, index) => ({ publish: publish.toSpliced(index, 1), subscribe })),
      ...subscribe.map((_, index) => ({ publish, subscribe: subscribe.toSpliced(index, 1) })),
    ];
    const users = permissions.map((each, index) => ({ user: `user${index}`, password: 'secret', permissions: each }));
    const { url } = await startServer(`${createJetStreamConfig()}\nauthorization ${JSON.stringify({ users })}`);
    const useStream = async ({ user }) => {
      const log = await openLog(connectStorage(url, { user, pass: 'secret' }), {}, user);
      await log.append('writer', 1, createRecords('a'));
      return getTexts(await log.read(CURSORS, WAIT));
    };
    expect(await useStream(users[0])).toEqual(['a']);
    for (const user of users.slice(1)) {
      expect(await captureError(useStream(user))).toMatchObject({
        code: 'ERR_STREAM_STORAGE',
        message: expect.stringMatching(/permissions violation/i),
      });
    }
  });

  test('a cluster of three that loses its leader keeps every confirmed write', { timeout: 90_000 }, async () => {
    const ports = [await freeTcpPort(), await freeTcpPort(), await freeTcpPort()];
    const routes = JSON.stringify(ports.map((port) => `nats://127.0.0.1:${port}`));
    const servers = await Promise.all(
      ports.map((port, index) => {
        const cluster = `cluster { name: test, listen: "127.0.0.1:${port}", routes: ${routes} }`;
        return startServer(`server_name: "s${index}"\n${createJetStreamConfig()}\n${cluster}`);
      }),
    );
    const urls = servers.map(({ url }) => url);
    const manager = await jetstreamManager(await openConnection(urls), { checkAPI: false, timeout: 500 });
    await expect.poll(() => manager.streams.add({ name: 'probe', num_replicas: 3 }), { timeout: 30_000 }).toBeTruthy();
    const log = await retryUnavailable(() => openLog(connectStorage(urls), { replicas: 3 }));
    const streams = (await listStreams(manager)).filter(({ config }) => config.name !== 'probe');
    expect(streams.map(({ config }) => config.num_replicas)).toEqual([3, 3]);
    const revision = await log.writeDocument('group', 'text', 0);
    const texts = range(40).map(String);
    let stopped: Promise<void> | undefined;
    for (const [index, text] of texts.entries()) {
      if (index === 20) stopped = servers[Number(streams[1].cluster.leader.slice(1))].stop();
      await retryUnavailable(() => log.append('writer', index + 1, createRecords(text)));
    }
    await stopped;
    expect(await retryUnavailable(() => readTexts(log))).toEqual(texts);
    expect(await retryUnavailable(() => log.readDocument('group'))).toEqual({ text: 'text', revision });
  });
});
