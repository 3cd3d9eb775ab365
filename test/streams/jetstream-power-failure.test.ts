import { cpSync, globSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { natsTransport } from 'hotrail/nats';
import { expect, test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { createTestRouter } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { range } from '../support/range.js';
import { waitUntil } from '../support/wait-until.js';
import { startServer } from '../transports/nats-support.js';

test.skipIf(!hasBroker('nats')).each([
  ['the same router', false],
  ['a new router', true],
])('after the server loses its latest records, %s reports that and receives every later one', async (_, isReplaced) => {
  const [directory, snapshot] = [createTemporaryDirectory(), createTemporaryDirectory()];
  const server = await startServer(`jetstream { store_dir: "${directory}" }`);
  const received = [];
  async function openNode() {
    const router = createTestRouter({ transport: natsTransport(server.url) });
    const stream = await router.openStream('events');
    stream.subscribe('*', ({ value }) => received.push(value), { group: 'sink' });
    return { router, stream };
  }
  let node = await openNode();
  async function appendAndReceive(values) {
    for (const value of values) {
      node.stream.publish('event', value);
      await node.stream.flush();
    }
    await waitUntil(() => expect(received).toContain(values.at(-1)));
  }

  await appendAndReceive([0, 1]);
  const [records] = globSync('jetstream/*/streams/*_R_events_*', { cwd: directory }).map((path) =>
    join(directory, path),
  );
  cpSync(records, snapshot, { recursive: true });
  await appendAndReceive([2, 3, 4]);
  if (isReplaced) await node.router.close();
  await server.stop();
  rmSync(records, { recursive: true });
  cpSync(snapshot, records, { recursive: true });
  await server.start();
  if (isReplaced) node = await openNode();
  await appendAndReceive([5, 6]);

  expect([...new Set(received)]).toEqual(range(7));
  expect(node.router.errors).toContainEqual(expect.objectContaining({ code: 'ERR_STREAM_CORRUPT', stream: 'events' }));
  expect((await node.stream.getInfo()).messageCount).toBe(4);
});
