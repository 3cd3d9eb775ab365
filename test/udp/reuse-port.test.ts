import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { Worker } from 'node:worker_threads';
import { lwes } from 'hotrail';
import { startAutoRouter } from 'hotrail/autorouter';
import { listenUdp } from 'hotrail/udp';
import { expect, onTestFinished, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { createTestRouter } from '../support/router.js';
import { waitUntil } from '../support/wait-until.js';

const sumField = (results, key) => results.reduce((sum, result) => sum + result[key], 0);

async function readStoredIds(store) {
  const router = createTestRouter({ store });
  const stream = await router.openStream('events');
  return Array.fromAsync(stream.read('*'), ({ value }) => value.id ?? value.get('id'));
}

test.for(['json', 'lwes'])('a rolling restart of cluster workers stores or counts all %s datagrams', async (format) => {
  const args = ['test/udp/cluster-program.js', format, createTemporaryDirectory()];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { timeout: 25_000 });
  const { sentCount, results } = JSON.parse(stdout);
  const idsByWorker = await Promise.all(results.map(({ store }) => readStoredIds(store)));
  expect(idsByWorker.map((ids) => ids.length > 0)).toEqual([true, true, true, true]);
  expect(idsByWorker.map((ids) => ids.length)).toEqual(results.map(({ published }) => published));
  const lostCount = sumField(results, 'kernelDrops') + sumField(results, 'ringOverflows');
  expect([new Set(idsByWorker.flat()).size + lostCount, stderr]).toEqual([sentCount, '']);
});

/** Sends from another thread until `state[0]` is set, so that datagrams arrive while a socket closes. */
const SENDER_PROGRAM = `
  import { parentPort, workerData } from 'node:worker_threads';
  const { port, state, entryUrl } = workerData;
  const { lwes } = await import(entryUrl);
  const senders = await Promise.all(Array.from({ length: 16 }, () => lwes.createEmitter({ port })));
  let sentCount = 0;
  for (; Atomics.load(state, 0) === 0 && sentCount < 2e6; sentCount += senders.length) {
    for (const sender of senders) sender.send(Buffer.from('1'));
    await Promise.all(senders.map((sender) => sender.flush()));
  }
  await Promise.all(senders.map((sender) => sender.close()));
  parentPort.postMessage(sentCount);`;

test('no datagram is lost uncounted while listeners replace each other', async () => {
  const router = createTestRouter();
  const listeners = [await listenUdp(router, { port: 0, reusePort: true })];
  const { port } = listeners[0];
  const state = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { port, state, entryUrl: new URL('../../dist/index.js', import.meta.url).href };
  const sender = new Worker(new URL(`data:text/javascript,${encodeURIComponent(SENDER_PROGRAM)}`), { workerData });
  onTestFinished(() => void sender.terminate());
  const finished = once(sender, 'message');
  await waitUntil(() => expect(listeners[0].stats().events).toBeGreaterThan(0));
  for (let index = 0; index < 40; index++) {
    listeners.push(await listenUdp(router, { port, reusePort: true }));
    await listeners[index].close();
  }
  Atomics.store(state, 0, 1);
  const [sentCount] = await finished;
  await listeners[40].close();
  const counts = listeners.map((listener) => listener.stats());
  expect(sumField(counts, 'events') + sumField(counts, 'kernelDrops') + sumField(counts, 'ringOverflows')).toBe(
    sentCount,
  );
});

test.for([
  [true, false],
  [false, true],
])('a port that was bound with reusePort %s rejects a listener with %s', async ([first, second]) => {
  const { port } = await listenUdp(createTestRouter(), { port: 0, reusePort: first });
  await expect(listenUdp(createTestRouter(), { port, reusePort: second })).rejects.toMatchObject({
    code: 'ERR_CHANNEL',
    cause: { code: 'EADDRINUSE' },
  });
});

test('an LWES listener rejects reusePort for a socket that its router has bound without it', async () => {
  const router = createTestRouter();
  const { port } = await lwes.listen(router, { port: 0 });
  await expect(lwes.listen(router, { port, reusePort: true })).rejects.toMatchObject({ code: 'ERR_ARGUMENT' });
});

test('AutoRouters share a TCP port only with reusePort', async () => {
  const startOnPort = (port, reusePort) =>
    startAutoRouter(createTestRouter(), { dir: createTemporaryDirectory(), listen: `127.0.0.1:${port}`, reusePort });
  const { address } = await startOnPort(0, true);
  expect((await startOnPort(address.port, true)).address).toEqual(address);
  await expect(startOnPort(address.port, false)).rejects.toMatchObject({ cause: { code: 'EADDRINUSE' } });
});
