// Compiled, never run, by types.test.ts.
import {
  createRouter,
  type MessageOf,
  type Reply,
  type ReplyOf,
  type RequesterTerminal,
  type RequestHandler,
  type RequestOf,
  type Router,
  type StreamMessageOf,
  type WorkerContext,
} from 'hotrail';
import { startGateway } from 'hotrail/gateway';
import mqemitter from 'hotrail/mqemitter';
import { instrumentRouter, instrumentWorker } from 'hotrail/opentelemetry';
import type originalMqemitter from 'mqemitter';
import { expectTypeOf } from 'vitest';

interface Topics {
  'sensor.?': number;
  alert: string;
}

interface Calls {
  stock: { request: { sku: string }; reply: number };
  find: { request: string; reply: Date | undefined };
  ping: { reply: 'pong' };
  health: { reply: { status: 'up' | 'down' } };
  log: { request: string };
  '[acme>price]': { request: string; reply: bigint };
}

const router = createRouter<Topics, Calls>();
expectTypeOf(await router.request('stock', { sku: 'bolt' })).toEqualTypeOf<number>();
expectTypeOf(await router.request('stock', { sku: 'bolt' }, { details: true })).toEqualTypeOf<Reply<number>>();
expectTypeOf(await router.request('ping')).toEqualTypeOf<'pong'>();
expectTypeOf(await router.broadcast('find', 'a')).toEqualTypeOf<Date>();
expectTypeOf(router.gather('find', 'a')).toEqualTypeOf<AsyncIterable<Reply<Date>>>();
await router.send('log', 'text');
router.handle('stock', async ({ sku }) => sku.length);
router.handle('ping', () => 'pong');
router.handle('health', async () => ({ status: 'up' }));
router.handle('log', (text) => console.log(text));
router.handle('stock', { worker: 'stock.js', key: ({ sku }) => sku });
// @ts-expect-error: unknown target
router.request('stok', { sku: 'bolt' });
// @ts-expect-error: wrong request
router.request('stock', 'bolt');
// @ts-expect-error: missing request
router.send('stock');
// @ts-expect-error: wrong reply
router.handle('stock', async () => 'seven');
// @ts-expect-error: unknown target
router.handle('stok', () => 7);

const prices = router.terminal({ standpoint: 'requester', name: 'prices', address: '[acme>price]' });
expectTypeOf(await prices.request('bolt')).toEqualTypeOf<bigint>();
// @ts-expect-error: wrong reply
router.terminal({ standpoint: 'responder', name: 'prices', address: '[acme>price]' }).handle((sku) => sku);

startGateway(router);
instrumentRouter(router);
expectTypeOf(router).toExtend<Router>();
expectTypeOf(router).toExtend<Router<Topics>>();

// Without a call map, type arguments and contextual types work as they do in 0.1.0.
for (const untyped of [createRouter(), createRouter<Topics>() as Router<Topics>] as Router<Topics>[]) {
  expectTypeOf(await untyped.request('any')).toBeUnknown();
  expectTypeOf(await untyped.request<number>('any', 1)).toEqualTypeOf<number>();
  expectTypeOf(await untyped.broadcast<number>('any', 1, { details: true })).toEqualTypeOf<Reply<number>>();
  expectTypeOf(untyped.gather<number>('any')).toEqualTypeOf<AsyncIterable<Reply<number>>>();
  const count: number = await untyped.request(`any.${Math.random()}`);
  untyped.handle<string>('any', (text) => text.repeat(count));
  untyped.handle('any', (value: { sku: string }) => value.sku);
  const requester: RequesterTerminal = untyped.terminal({ standpoint: 'requester', name: 'a', address: '[a]' });
  expectTypeOf(await requester.request<string>()).toEqualTypeOf<string>();
}

// The exports of a worker module.
export const setup = (context: WorkerContext<{ limit: number }, Topics>) => instrumentWorker(context);
export function handleMessage(
  { value }: MessageOf<Topics, 'sensor.?'> | StreamMessageOf<Topics, 'sensor.?'>,
  context: WorkerContext<{ limit: number }, Topics>,
) {
  if (value > context.data.limit) context.publish('alert', 'high');
  // @ts-expect-error: wrong value
  context.publish('alert', value);
}
export const handleRequest: RequestHandler<RequestOf<Calls, 'stock'>, ReplyOf<Calls, 'stock'>> = ({ sku }) =>
  sku.length;

mqemitter() satisfies originalMqemitter.MQEmitter;
mqemitter satisfies typeof originalMqemitter;
