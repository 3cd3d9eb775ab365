import { AsyncLocalStorage } from 'node:async_hooks';
import mqemitter from 'hotrail/mqemitter';
import { expect, test } from 'vitest';
import { createModuleUrl, ECHO } from '../workers/support.js';
import { createTestRouter, nextIteration } from './support.js';

const storage = new AsyncLocalStorage();
const TENANTS = ['a', 'b', 'c'];
const OWN_CONTEXTS = TENANTS.map((tenant) => [tenant, tenant]);

function publishAsTenants(router, topic) {
  for (const tenant of TENANTS) storage.run(tenant, () => router.publish(topic, tenant));
}

function recordContexts(router, topic, options?) {
  const contexts = [];
  const handler = async ({ value }) => {
    await nextIteration();
    contexts.push([value, storage.getStore()]);
  };
  router.subscribe(topic, handler, options);
  return contexts;
}

test.each([
  ['error', OWN_CONTEXTS],
  ['drop-oldest', OWN_CONTEXTS],
  ['latest', [OWN_CONTEXTS[0], OWN_CONTEXTS[2]]],
])("a queued message runs in its publisher's context under overflow '%s'", async (overflow, expected) => {
  const router = createTestRouter();
  const contexts = recordContexts(router, 'in', { overflow });
  publishAsTenants(router, 'in');
  await router.close();
  expect(contexts).toEqual(expected);
});

test("a nested message runs in its publisher's context", async () => {
  const router = createTestRouter();
  const contexts = recordContexts(router, 'in');
  router.subscribe('batch', () => publishAsTenants(router, 'in'));
  storage.run('outer', () => router.publish('batch', 0));
  await router.close();
  expect(contexts).toEqual(OWN_CONTEXTS);
});

test("a replay runs in the subscriber's context, also when a publish triggers it", async () => {
  const router = createTestRouter();
  router.publish('in', 'retained');
  const contexts = storage.run('subscriber', () => recordContexts(router, 'in', { replay: true }));
  publishAsTenants(router, 'in');
  await router.close();
  expect(contexts).toEqual([['retained', 'subscriber'], ...OWN_CONTEXTS]);
});

test("what a thread publishes runs in no publisher's context", async () => {
  const router = createTestRouter();
  const contexts = recordContexts(router, 'out', { maxQueued: 2 });
  await storage.run('subscriber', () => router.subscribe('in', { worker: createModuleUrl(ECHO), threads: 1 }).ready);
  publishAsTenants(router, 'in');
  await router.close();
  expect(contexts).toEqual(TENANTS.map((tenant) => [tenant, undefined]));
});

test("a message that mqemitter queues runs in its emitter's context", async () => {
  const contexts = [];
  const emitter = mqemitter({ concurrency: 1 }).on('in', ({ tenant }, done) => {
    contexts.push([tenant, storage.getStore()]);
    setImmediate(done);
  });
  const emit = (tenant) => new Promise((resolve) => emitter.emit({ topic: 'in', tenant }, resolve));
  await Promise.all(TENANTS.map((tenant) => storage.run(tenant, emit, tenant)));
  expect(contexts).toEqual(OWN_CONTEXTS);
});
