// Compiled, never run, by types.test.ts.
import { createRouter, type Message, type ValueOf } from 'hotrail';
import { expectTypeOf } from 'vitest';

interface Order {
  id: string;
}

interface Topics {
  'sensor.?.temp': number;
  'sensor.?.label': string;
  'order.placed': Order;
  'log.*': string[];
}

const router = createRouter<Topics>();

router.publish('sensor.1.temp', 21.5);
router.publish(`sensor.${Math.random()}.temp`, 21.5);
router.publish('[order>placed]', { id: 'a' });
expectTypeOf(router.publish<'sensor.1.temp'>)
  .parameter(1)
  .toEqualTypeOf<number>();
expectTypeOf<ValueOf<Topics, `sensor.${string}.label`>>().toEqualTypeOf<string>();
expectTypeOf<ValueOf<Topics, 'log'>>().toEqualTypeOf<string[]>();
expectTypeOf<ValueOf<Topics, 'order.plaecd'>>().toBeNever();

router.subscribe('sensor.?.temp', ({ value }) => expectTypeOf(value).toEqualTypeOf<number>());
router.subscribe('*.placed', ({ value }) => expectTypeOf(value).toEqualTypeOf<Order | string[]>());
router.subscribe('[ORDER>', ({ value }) => expectTypeOf(value).toEqualTypeOf<Order>());
router.subscribe('unknown', (message) => expectTypeOf(message).toEqualTypeOf<Message>());
router.subscribe('*', (message) => {
  if (message.topic === 'order.placed') expectTypeOf(message.value).toEqualTypeOf<Order>();
});
for await (const { value } of router.subscribe('sensor.7.*')) expectTypeOf(value).toEqualTypeOf<number | string>();

const batch = { size: 10 };
router.subscribe('sensor.?.temp', ([{ value }]) => expectTypeOf(value).toEqualTypeOf<number>(), { batch });
router.subscribe('sensor.?.temp', ({ value }) => expectTypeOf(value).toEqualTypeOf<number>(), { concurrency: 2 });
for await (const [{ value }] of router.subscribe('order.?', { batch })) expectTypeOf(value).toEqualTypeOf<Order>();
const audit = router.terminal({ standpoint: 'subscriber', name: 'audit', address: '[order>placed]' });
audit.subscribe(([{ value }]) => expectTypeOf(value).toEqualTypeOf<Order>(), { batch });
for await (const [{ value }] of audit.subscribe({ batch })) expectTypeOf(value).toEqualTypeOf<Order>();

expectTypeOf((await router.once('order.?')).value).toEqualTypeOf<Order>();
expectTypeOf(router.read('sensor.1.temp')?.value).toEqualTypeOf<number | undefined>();
const orders = router.terminal({ standpoint: 'publisher', name: 'orders', address: '[order>placed]' });
expectTypeOf(orders.publish).parameter(0).toEqualTypeOf<Order>();
expectTypeOf(orders).not.toHaveProperty('subscribe');

const producer = router.createProducer({ name: 'orders' });
expectTypeOf(producer.publish<'order.placed'>)
  .parameter(1)
  .toEqualTypeOf<Order>();

const untyped = createRouter();
untyped.publish('anything', new Map());
untyped.subscribe('anything', ({ value }) => expectTypeOf(value).toBeAny());
