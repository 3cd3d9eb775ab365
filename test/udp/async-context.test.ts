import { AsyncLocalStorage } from 'node:async_hooks';
import { createSocket } from 'node:dgram';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { lwes } from 'hotrail';
import { startAutoRouter } from 'hotrail/autorouter';
import { listenUdp } from 'hotrail/udp';
import { expect, onTestFinished, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { createTestRouter } from '../support/router.js';

function sendDatagram(bytes, port) {
  const socket = createSocket('udp4');
  onTestFinished(() => void socket.close());
  socket.send(bytes, port, '127.0.0.1');
}

/** Each starts a source and sends it one message. */
const SOURCES = {
  lwes: async (router) => sendDatagram(lwes.encode('Click', {}), (await lwes.listen(router, { port: 0 })).port),
  udp: async (router) => sendDatagram('1', (await listenUdp(router, { port: 0, decode: 'json' })).port),
  async fifo(router) {
    const dir = createTemporaryDirectory();
    await startAutoRouter(router, { dir });
    await writeFile(join(dir, 'router'), '|router|event|PUBLISH|oven||TOPIC|oven.temp||JSON|410|\n');
  },
};

test.each(Object.keys(SOURCES))(
  'messages of the %s source do not inherit the context that started it',
  async (name) => {
    const storage = new AsyncLocalStorage();
    const router = createTestRouter();
    const { promise, resolve } = Promise.withResolvers();
    router.subscribe('*', () => resolve(storage.getStore() ?? 'none'));
    await storage.run('starter', () => SOURCES[name](router));
    expect(await promise).toBe('none');
  },
);
