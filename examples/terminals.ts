// Named endpoints, whose messages identify their sender.
import { createRouter } from 'hotrail';

const router = createRouter({ name: 'shop', description: 'The web shop' });

const audit = router.terminal({ standpoint: 'subscriber', name: 'audit', address: '[acme>>orders]' });
audit.subscribe(({ value, sender }) => console.log(`order ${value.id} from ${sender?.name}/${sender?.terminal?.name}`));

const checkout = router.terminal({ standpoint: 'publisher', name: 'checkout', address: '[Acme>EU>Orders]' });
checkout.publish({ id: 7 });

for (const { name, standpoint, address } of router.terminals()) console.log(name, standpoint, address);
await router.close();
