// Compiled, never run, by router.test.ts.
import { createRouter, lwes, type Stream, type StreamSubscription } from 'hotrail';
import { expectTypeOf } from 'vitest';

interface Topics {
  'ad.click': { user: string; price: number };
  'ad.view': { user: string };
}

const router = createRouter<Topics>();
const stream = await router.openStream('events', { key: ({ value }) => value.user });
expectTypeOf(stream).toEqualTypeOf<Stream<Topics>>();
const deadLetter = await router.openStream<{ text: string }>('dead');

stream.publish('ad.view', { user: 'a' });
// @ts-expect-error: `price` is missing.
stream.publish('ad.click', { user: 'a' });
// @ts-expect-error: `group` is missing.
stream.subscribe('*', () => {}, {});

stream.subscribe(
  'ad.click',
  ({ value, id }) => expectTypeOf([value.price, id] as const).toEqualTypeOf<readonly [number, string]>(),
  { group: 'a' },
);
stream.subscribe('ad.click', ([{ value }]) => expectTypeOf(value.price).toBeNumber(), {
  group: 'a',
  batch: { size: 10 },
  retry: { attempts: 3 },
  deadLetter,
});
for await (const message of stream.subscribe('*', { group: 'a' })) {
  if (message.topic === 'ad.click') expectTypeOf(message.value.price).toBeNumber();
}
for await (const batch of stream.subscribe('*', { group: 'a', batch: { size: 10 } }))
  expectTypeOf(batch[0].attempt).toBeNumber();
for await (const { value } of stream.read()) expectTypeOf(value.user).toBeString();

const worker = new URL('./worker.js', import.meta.url);
expectTypeOf(
  stream.subscribe('*', { group: 'a', worker, threads: 2, batch: { size: 10 } }),
).toEqualTypeOf<StreamSubscription>();
// @ts-expect-error: the stream has the key.
stream.subscribe('*', { group: 'a', worker, key: 'user' });

router.createProducer({ name: 'source', stream });
await lwes.listen(router, { port: 0, stream });
expectTypeOf(router.stats().streams?.events.groups.a.lag).toEqualTypeOf<number | undefined>();
