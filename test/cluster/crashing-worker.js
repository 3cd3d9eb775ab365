// Pulls requests and never replies, until it is killed.
import { createRouter } from 'hotrail';
import { redisTransport } from 'hotrail/redis';

const [url, target, redeliver] = process.argv.slice(2);
const router = createRouter({ transport: redisTransport(url, { lease: 200 }) });
router.handle(target, () => new Promise(() => process.send('took')), { redeliver: redeliver === 'true' });
process.on('disconnect', () => process.exit());
