// A shop and two depots on one bus. Pass a redis:// or nats:// URL; the default is an in-memory bus.
import { createMemoryBus, createRouter, type Transport } from 'hotrail';
import { natsTransport } from 'hotrail/nats';
import { redisTransport } from 'hotrail/redis';

const [url] = process.argv.slice(2);
const bus = createMemoryBus();

function createTransport(): Transport {
  if (url === undefined) return bus.transport();
  return url.startsWith('redis') ? redisTransport(url) : natsTransport(url);
}

async function openDepot(nodeId: string, stock: Record<string, number>) {
  const depot = createRouter({ nodeId, transport: createTransport() });
  const order = (sku: string) => {
    if (sku !== 'bolt') throw Object.assign(new Error(`We do not sell ${sku}`), { code: 'UNKNOWN_SKU' });
    depot.publish(`orders.${sku}.placed`, { sku });
    return 'accepted';
  };
  await depot.handle('stock', (sku: string) => stock[sku]).ready;
  await depot.handle('order', order, { concurrency: 8 }).ready;
  return depot;
}

const depots = [await openDepot('lyon', { bolt: 7 }), await openDepot('turin', { bolt: 5, nut: 40 })];
const shop = createRouter({ transport: createTransport() });

console.log(`Nuts in the first depot that has any: ${await shop.broadcast('stock', 'nut')}`);

let bolts = 0;
let replies = 0;
for await (const { value = 0 } of shop.gather<number>('stock', 'bolt', { timeout: 10_000 })) {
  bolts += value;
  if (++replies === depots.length) break;
}
console.log(`Bolts in all depots: ${bolts}`);

const orders = shop.subscribe('orders.?.placed');
await orders.ready;
console.log(`The order was ${await shop.request('order', 'bolt')}`);
for await (const { topic } of orders) {
  console.log(`Received ${topic}`);
  break;
}

await shop.request('order', 'glue').catch(({ code, message }) => console.log(`${code}: ${message}`));

await Promise.all([shop, ...depots].map((router) => router.close()));
