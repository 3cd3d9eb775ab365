// Publishes `count` events of 10 KB on 'job.row', obeying backpressure, and exits. Arguments: broker name, URL, count.
import { createRouter } from 'hotrail';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';

const [name, url, count] = process.argv.slice(2);
const router = createRouter({ transport: (name === 'redis' ? redisTransport : natsTransport)(url) });
const row = Buffer.alloc(10_000);
for (let index = 0; index < Number(count); index++) if (!router.publish('job.row', row)) await router.flush();
await router.close();
