// A complete ingestion service: it receives LWES events over UDP, enriches them on worker threads and publishes the results.
// It sends itself 2,000 events and exits. A production service would add a transport and run until it receives a signal.
import { createRouter, lwes } from 'hotrail';
import type { Settings, Visit } from './ingestion-worker.ts';

const router = createRouter<{ 'visit.?': Visit; 'rejected.?': string }>({ retain: 0 });

const enrichment = router.subscribe('lwes.Page.View', {
  worker: new URL('./ingestion-worker.ts', import.meta.url),
  threads: 2,
  // All of one user's events go to one thread, in order, so that thread can count them without a lock.
  key: 'user',
  data: { secret: 'change me' } satisfies Settings,
});
await enrichment.ready;

const visits = new Map<string, number>();
const depths = new Map<string, number>();
let rejected = 0;
router.subscribe('visit.?', ({ topic, value }) => {
  visits.set(topic, (visits.get(topic) ?? 0) + 1);
  depths.set(value.visitor, value.depth);
});
router.subscribe('rejected.?', () => rejected++);

const listener = await lwes.listen(router, { ip: '127.0.0.1', port: 0 });
const emitter = await lwes.createEmitter({ ip: '127.0.0.1', port: listener.port });
for (let number = 0; number < 2000; number++) {
  const url = number % 100 === 99 ? 'not a URL' : `https://example.com/${number % 4 ? 'shop' : 'news'}/${number}`;
  emitter.emit('Page::View', { user: `user-${number % 10}`, url });
  if (number % 50 < 49) continue;
  // UDP has no backpressure, so the sender waits for each burst to arrive.
  await emitter.flush();
  while (listener.stats().published <= number) await new Promise(setImmediate);
}
await emitter.close();
await router.close();

for (const [topic, count] of [...visits].sort()) console.log(`${topic}: ${count}`);
console.log(
  `${depths.size} visitors, the most active with ${Math.max(...depths.values())} views; ${rejected} rejected`,
);
