import * as fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { getCore } from '#internal/core/core.js';
import { createTestRouter, range } from './support.js';

const createDotted = (...segments: string[]) =>
  fc
    .tuple(
      fc.constantFrom('', '', 'a.a.a.a.a.a.a.'),
      fc.array(fc.constantFrom(...segments), { minLength: 1, maxLength: 3 }),
    )
    .map(([prefix, parts]) => prefix + parts.join('.'));
const terminal = fc.constantFrom('[a]', '[A>b]', '[a>', '[>b]', '[a>b>a]');
const address = fc.oneof({ weight: 6, arbitrary: createDotted('a', 'a', 'b', 'b', 'A', '', '?', '*') }, terminal);

test('a cached route equals a fresh match after any changes', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const operation = fc.constantFrom('subscribe', 'subscribe', 'unsubscribe', 'declare', 'clear', 'evict');
  const steps = fc.array(fc.tuple(operation, address, fc.nat(7)), { minLength: 10, maxLength: 30 });
  await fc.assert(
    fc.property(
      fc.array(address, { minLength: 30, maxLength: 30 }),
      steps,
      fc.boolean(),
      (addresses, changes, hasTerminals) => {
        const topics = addresses.map((topic) => (hasTerminals || topic[0] !== '[' ? topic : 'a'));
        const router = createTestRouter();
        const { routes } = getCore(router).bus;
        const subscriptions = [];
        const describeRoute = ({ targets, policy }) => `${targets.map(({ id }) => id)} ${policy?.key}`;
        for (const [kind, pattern, choice] of changes) {
          if (kind === 'subscribe') subscriptions.push(router.subscribe(pattern, () => {}));
          else if (kind === 'unsubscribe') subscriptions[choice]?.unsubscribe();
          else if (kind === 'declare') router.publishMeta(topics[choice], { retain: 2 });
          else if (kind === 'clear') router.clear(topics[choice], { meta: true });
          else vi.advanceTimersByTime(1000);
          // The others fall several changes behind.
          const usedTopics = topics.filter((_, index) => index % (choice + 1) === 0);
          expect(usedTopics.map((topic) => describeRoute(routes.get(topic)))).toEqual(
            usedTopics.map((topic) => describeRoute(routes.resolve(topic))),
          );
        }
      },
    ),
    { numRuns: 200 },
  );
});

test.each(['site.3.device.7', 'site.3.*', '?.?.?.7', 'site.?.device.7'])(
  '%s invalidates only the routes that it matches',
  (pattern) => {
    const router = createTestRouter();
    const topics = range(900).map((index) => `site.${index % 30}.device.${Math.floor(index / 30)}`);
    const publishAll = () => topics.map((topic) => router.publish(topic, 1));
    publishAll();
    const match = vi.spyOn(getCore(router).bus, 'match');
    const subscription = router.subscribe(pattern, () => {});
    publishAll();
    expect(subscription.delivered).toBe(pattern === 'site.3.device.7' ? 1 : 30);
    expect(match).toHaveBeenCalledTimes(subscription.delivered);
  },
);

test('a stale route releases its consumers, and the other routes stay cached', () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const router = createTestRouter();
  const subscription = router.subscribe('a.*', () => {});
  const [matched] = ['a.1', 'b.1'].map((topic) => getCore(router).bus.routes.get(topic));
  subscription.unsubscribe();
  vi.advanceTimersByTime(1000);
  expect([matched.targets, router.stats().cachedRoutes]).toEqual([[], 2]);
});
