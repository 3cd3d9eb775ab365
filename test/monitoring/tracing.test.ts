import { execFileSync } from 'node:child_process';
import { setImmediate } from 'node:timers/promises';
import { context, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { ArgumentError, createMemoryBus } from 'hotrail';
import { instrumentRouter, instrumentWorker } from 'hotrail/opentelemetry';
import { expect, test } from 'vitest';
import { createTemporaryDirectory } from '../support/directory.js';
import { createTestRouter } from '../support/router.js';
import { waitUntil } from '../support/wait-until.js';
import { createModuleUrl } from '../workers/support.js';
import { createTracing } from './sdk.js';

const getSpanId = (span) => span.spanContext().spanId;

function createHarness(tracingOptions = {}) {
  const { exporter, tracerProvider } = createTracing();
  const getSpans = (name?) => exporter.getFinishedSpans().filter((span) => !name || span.name === name);
  const listAncestry = (span) =>
    span
      ? [...listAncestry(getSpans().find((other) => getSpanId(other) === span.parentSpanContext?.spanId)), span.name]
      : [];
  return {
    getSpans,
    /** Waits until a span has the last of `names`, and its ancestors the others. */
    waitForAncestry: (...names) => waitUntil(() => expect(getSpans().map(listAncestry)).toContainEqual(names)),
    runInSpan: (name, run) =>
      tracerProvider.getTracer('test').startActiveSpan(name, (span) => Promise.try(run).finally(() => span.end())),
    createRouter(options = {}) {
      const router = createTestRouter(options);
      instrumentRouter(router, { tracerProvider, ...tracingOptions });
      return router;
    },
  };
}

test('queued and nested messages stay in the trace of their publisher', async () => {
  const { createRouter, runInSpan, waitForAncestry, getSpans } = createHarness();
  const router = createRouter();
  router.subscribe('order.*', () => setImmediate().then(() => router.publish('audit', 1)), { name: 'billing' });
  router.subscribe('audit', () => {});
  const headers = { tenant: 'acme' };
  await Promise.all(
    ['first', 'second'].map((name) => runInSpan(name, () => router.publish('order.1', 1, { headers }))),
  );
  for (const name of ['first', 'second'])
    await waitForAncestry(name, 'publish', 'process billing', 'publish', 'process audit');
  expect(getSpans('process billing')[0]).toMatchObject({
    kind: SpanKind.CONSUMER,
    attributes: { 'messaging.system': 'hotrail', 'messaging.destination.name': 'order.1' },
  });
  expect(router.read('order.1').headers).toEqual({ tenant: 'acme', traceparent: expect.stringMatching(/^00-/) });
  expect(headers).toEqual({ tenant: 'acme' });
});

test.each(['binary', 'json'])('trace context and baggage cross a broker in %s', async (serializer) => {
  const { createRouter, runInSpan, waitForAncestry, getSpans } = createHarness();
  const bus = createMemoryBus();
  const [caller, worker] = [0, 1].map(() => createRouter({ transport: bus.transport(), serializer }));
  await worker.subscribe('event', () => {}).ready;
  await worker.handle('tenant', () => propagation.getActiveBaggage()?.getEntry('tenant')?.value).ready;
  const baggageContext = propagation.setBaggage(
    context.active(),
    propagation.createBaggage({ tenant: { value: 'acme' } }),
  );
  await runInSpan('root', () => caller.publish('event', 1));
  expect(await context.with(baggageContext, () => runInSpan('root', () => caller.request('tenant')))).toBe('acme');
  await runInSpan('root', () => caller.send('tenant'));
  await runInSpan('root', () => Array.fromAsync(caller.gather('tenant', 1, { timeout: 50 })));
  await waitForAncestry('root', 'publish', 'process event');
  for (const kind of ['request', 'send']) await waitForAncestry('root', `${kind} tenant`, 'handle tenant');
  await waitForAncestry('root', 'gather tenant');
  expect(getSpans('publish')).toHaveLength(1);
});

test('a failure sets the status of its spans, and still reaches the caller or onError', async () => {
  const { createRouter, getSpans } = createHarness();
  const router = createRouter();
  const error = Object.assign(new Error('Out of stock'), { code: 'E_STOCK' });
  router.handle('stock', () => Promise.reject(error));
  router.subscribe('event', () => {
    throw error;
  });
  router.publish('event', 1);
  await expect(router.request('stock')).rejects.toMatchObject({ code: 'E_STOCK' });
  await expect(router.request('absent', 1, { timeout: 1 })).rejects.toMatchObject({ code: 'ERR_TIMEOUT' });
  const failed = getSpans().filter(({ status }) => status.code === SpanStatusCode.ERROR);
  expect(failed.map(({ name, attributes }) => [name, attributes['error.type']])).toEqual([
    ['process event', 'E_STOCK'],
    ['handle stock', 'E_STOCK'],
    ['request stock', 'E_STOCK'],
    ['request absent', 'ERR_TIMEOUT'],
  ]);
  expect(router.errors).toEqual([error]);
});

test('a stream stores trace context, and a batch links to each publish', async () => {
  const { createRouter, runInSpan, waitForAncestry, getSpans } = createHarness();
  const store = createTemporaryDirectory();
  const writer = createRouter({ store });
  const written = await writer.openStream('events', { partitions: 1 });
  for (const name of ['first', 'second']) await runInSpan(name, () => written.publish('click', name));
  await writer.close();
  const events = await createRouter({ store }).openStream('events');
  events.subscribe('*', () => {}, { group: 'single', name: 'single' });
  events.subscribe('*', () => {}, { group: 'batch', name: 'batch', batch: { size: 2, maxWait: 10_000 } });
  for (const name of ['first', 'second']) await waitForAncestry(name, 'publish events', 'process single');
  await waitForAncestry('process batch');
  const [{ links, attributes }] = getSpans('process batch');
  expect(links.map((link) => link.context.spanId)).toEqual(getSpans('publish events').map(getSpanId));
  expect(attributes).toMatchObject({ 'messaging.batch.message_count': 2, 'messaging.consumer.group.name': 'batch' });
});

test('a thread with no SDK passes trace context on to what it publishes and appends', async () => {
  const { createRouter, runInSpan, waitForAncestry } = createHarness();
  const router = createRouter({ store: createTemporaryDirectory() });
  const events = await router.openStream('events');
  const subscribeWorker = (source, pattern, call, options) =>
    source.subscribe(pattern, {
      worker: createModuleUrl(`export default async (_, { publish }) => { await sleep(1); ${call}; }`),
      threads: 1,
      ...options,
    });
  subscribeWorker(router, 'in', `publish('stored', 1, { stream: 'events' })`, { concurrency: 2 });
  subscribeWorker(events, 'stored', `publish('out', 1)`, { group: 'enrich' });
  router.subscribe('out', () => {});
  await Promise.all(['first', 'second'].map((name) => runInSpan(name, () => router.publish('in', 1))));
  for (const name of ['first', 'second'])
    await waitForAncestry(name, 'publish', 'publish events', 'publish', 'process out');
});

test.each(['message', 'batch', 'request'])('instrumentWorker records the span of a %s in its thread', async (kind) => {
  const { createRouter, getSpans } = createHarness();
  const router = createRouter();
  const options = { worker: new URL('./traced-worker.js', import.meta.url), threads: 1 };
  const threadSpans = router.once('spans');
  if (kind === 'request') {
    router.handle('in', options);
    await router.request('in');
  } else {
    await router.subscribe('in', { ...options, batch: kind === 'batch' ? { size: 1 } : undefined }).ready;
    router.publish('in', 1);
  }
  await router.close({ timeout: 20_000 });
  const findSpan = (destination) =>
    getSpans().find(({ attributes }) => attributes['messaging.destination.name'] === destination);
  const inputId = getSpanId(findSpan('in'));
  expect((await threadSpans).value).toEqual([
    {
      name: kind === 'request' ? 'handle in' : 'process in',
      id: findSpan('out').parentSpanContext.spanId,
      ...(kind === 'batch' ? { linkIds: [inputId] } : { parentId: inputId, linkIds: [] }),
    },
  ]);
});

test('requireParentSpan starts no trace, and a malformed traceparent is no parent', async () => {
  const { createRouter, runInSpan, getSpans } = createHarness({ requireParentSpan: true });
  const router = createRouter();
  const activeSpans = [];
  router.subscribe('event', () => activeSpans.push(trace.getActiveSpan()));
  router.publish('event', 1);
  router.publish('event', 1, { headers: { traceparent: 'malformed' } });
  expect(activeSpans).toEqual([undefined, undefined]);
  await runInSpan('root', () => router.publish('event', 1));
  expect(getSpans().map(({ name }) => name)).toEqual(['process event', 'publish', 'root']);
});

test('a traced handler can await close()', async () => {
  const { createRouter, waitForAncestry } = createHarness();
  const router = createRouter();
  router.subscribe('stop', async () => void (await router.close({ timeout: 60_000 })));
  router.publish('stop', 1);
  await waitForAncestry('publish', 'process stop');
  expect(router.errors).toEqual([]);
});

test('rejects a late or repeated call, and invalid arguments', () => {
  const subscribed = createTestRouter();
  subscribed.subscribe('event', () => {});
  for (const router of [subscribed, createHarness().createRouter(), {}])
    expect(() => instrumentRouter(router)).toThrow(ArgumentError);
  expect(() => instrumentRouter(createTestRouter(), { tracerProvider: {} })).toThrow(ArgumentError);
  expect(() => instrumentWorker({})).toThrow(ArgumentError);
});

test('the other entry points do not load @opentelemetry/api', () => {
  const program = `
    const { registerHooks, createRequire } = await import('node:module');
    let count = 0;
    registerHooks({ resolve: (name, context, next) => ((count += name === '@opentelemetry/api'), next(name, context)) });
    const { exports } = createRequire(import.meta.url)('hotrail/package.json');
    for (const path of Object.keys(exports)) if (!/opentelemetry|json/.test(path)) await import('hotrail' + path.slice(1));
    const countBefore = count;
    await import('hotrail/opentelemetry');
    console.log(countBefore, count > 0);`;
  expect(
    execFileSync(process.execPath, ['--input-type=module', '-e', program], {
      encoding: 'utf8',
      env: { NO_COLOR: '1' },
    }),
  ).toBe('0 true\n');
});
