// Counts its runs in a persistent topic. The first argument is the store directory.
import { createRouter } from 'hotrail';

const router = createRouter<{ runs: bigint }>({
  store: process.argv[2] ?? 'hotrail-store',
  topics: { runs: { persistent: true } },
});

const run = (router.read('runs')?.value ?? 0n) + 1n;
router.publish('runs', run);
await router.flush();
console.log(`run ${run} is on disk`);
await router.close();
