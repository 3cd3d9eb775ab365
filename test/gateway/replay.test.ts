import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { range, setUp, waitUntil } from './harness.js';

function getCpuMs() {
  const { user, system } = process.threadCpuUsage();
  return (user + system) / 1000;
}

test.each([
  [20, ['device.*']],
  [4, range(64).map((n) => `device.*.${n === 0 ? 'temp' : `other${n}`}`)],
  [4, range(64).map((n) => `device.${'*.'.repeat(n >> 1)}${n % 2 ? 'temp' : '?'}`)],
])('%d clients replay 65,536 topics without a long event loop stall (%#)', async (clientCount, patterns) => {
  const { router, gateway } = await setUp({ expose: ['device.*'], closeTimeout: 1 });
  for (const n of range(65_536)) router.publish(`device.${crypto.randomUUID()}.temp`, n);
  const sockets = range(clientCount).map(() => new WebSocket(gateway.url));
  await Promise.all(sockets.map((ws) => once(ws, 'open')));
  let [previousMs, maxStallMs] = [getCpuMs(), 0];
  const timer = setInterval(() => {
    maxStallMs = Math.max(maxStallMs, getCpuMs() - previousMs);
    previousMs = getCpuMs();
  }, 1);
  onTestFinished(() => clearInterval(timer));
  for (const ws of sockets) ws.send(JSON.stringify({ subscribe: patterns }));
  await waitUntil(() => expect(gateway.stats().sent).toBeGreaterThan(20_000));
  for (const ws of sockets) ws.terminate();
  expect(maxStallMs).toBeLessThan(50);
});

test('messages published during a replay follow it, and no topic gets an older value after a newer one', async () => {
  const { router, gateway, subscribe } = await setUp({ expose: ['*'] });
  const padding = 'x'.repeat(5000);
  for (const n of range(3000)) router.publish(`t.${n}`, { version: 1, padding });
  const client = await subscribe(JSON.stringify({ subscribe: ['t.*', 't.?'], batchSize: 7 }));
  client.ws.pause();
  for (let n = 0; n < 3000; n += 2) router.publish(`t.${n}`, { version: 2 });
  client.ws.resume();
  await gateway.close();
  const events = client.events();
  const [replayed, live] = [events.slice(0, -1500), events.slice(-1500)];
  expect(live.map(({ topic, value, retained }) => [topic, value.version, retained])).toEqual(
    range(1500).map((n) => [`t.${2 * n}`, 2, false]),
  );
  expect(replayed.filter(({ value, retained }) => !retained || value.version !== 1)).toEqual([]);
  expect(new Set(replayed.map(({ topic }) => topic)).size).toBe(replayed.length);
  expect(new Set(events.map(({ topic }) => topic)).size).toBe(3000);
});
