import { once } from 'node:events';
import { startGateway } from 'hotrail/gateway';
import { expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { createTestRouter } from '../support/router.js';
import { waitUntil } from '../support/wait-until.js';

test('a large message that is partly written when its client leaves counts as dropped, not as sent', async () => {
  const router = createTestRouter();
  const gateway = await startGateway(router, { port: 0, expose: ['video'], maxClientBytes: 64 << 20 });
  const socket = new WebSocket(gateway.url);
  let receivedCount = 0;
  socket.on('message', (text) => (receivedCount += JSON.parse(String(text)).data.length));
  await once(socket, 'open');
  socket.send(JSON.stringify({ subscribe: ['video'], batchSize: 1 }));
  await waitUntil(() => expect(gateway.stats().subscribed).toBe(1));
  socket.pause();
  router.publish('video', 'x'.repeat(32 << 20));
  expect(gateway.stats()).toMatchObject({ sent: 0, waiting: 1 });

  socket.close();
  socket.resume();
  await once(socket, 'close');
  await waitUntil(() => expect(gateway.stats().subscribed).toBe(0));
  expect({ receivedCount, ...gateway.stats() }).toMatchObject({
    receivedCount: 0,
    sent: 0,
    waiting: 0,
    dropped: { left: 1 },
  });
});
