// One fast publisher and two slow consumers: one needs every message, the other only the latest.
import { setImmediate as simulateWork } from 'node:timers/promises';
import { createRouter } from 'hotrail';

const router = createRouter<{ 'price.?': number }>();

const archive = router.subscribe('price.*', () => simulateWork(), { concurrency: 8, maxQueued: 1000 });

let shown = 0;
router.subscribe(
  'price.*',
  async ({ value }) => {
    await simulateWork();
    shown = value;
  },
  { overflow: 'latest' },
);

for (let price = 1; price <= 10_000; price++) {
  if (!router.publish('price.acme', price)) await router.flush();
}
await router.close();
console.log(`archived ${archive.delivered}, dropped ${archive.dropped}, showing ${shown}`);
