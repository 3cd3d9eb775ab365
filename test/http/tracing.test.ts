import { once } from 'node:events';
import { createServer } from 'node:http';
import { createHttpHandler, listenHttp } from 'hotrail/http';
import { natsTransport } from 'hotrail/nats';
import { instrumentRouter } from 'hotrail/opentelemetry';
import { redisTransport } from 'hotrail/redis';
import { expect, onTestFinished, test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { createTracing } from '../monitoring/sdk.js';
import { createJetStreamConfig } from '../streams/jetstream-support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { createTestRouter } from '../support/router.js';
import { startTestBroker } from '../support/servers.js';
import { waitUntil } from '../support/wait-until.js';
import { post, startSource, toJsonLines } from './harness.js';

const TRACE_ID = 'ab'.repeat(16);
const SPAN_ID = 'cd'.repeat(8);
const traceparent = `00-${TRACE_ID}-${SPAN_ID}-01`;

function createHarness() {
  const { exporter, tracerProvider } = createTracing();
  const getSpans = (name) => exporter.getFinishedSpans().filter((span) => span.name === name);
  return {
    tracer: tracerProvider.getTracer('test'),
    getSpans,
    getParentIds: (name) => getSpans(name).map((span) => span.parentSpanContext?.spanId),
    createRouter(options = {}) {
      const router = createTestRouter(options);
      instrumentRouter(router, { tracerProvider });
      return router;
    },
  };
}

test.each([1, 300_000])('values of %i characters continue the trace of their request only', async (length) => {
  const { createRouter, getParentIds, tracer } = createHarness();
  const router = createRouter();
  const { send, messages } = await tracer.startActiveSpan('startup', () => startSource({}, router));
  const body = toJsonLines(['a'.repeat(length), 'b']);
  await send(body, { traceparent, baggage: 'tenant=acme' });
  await send(body);
  await send('1', { traceparent: 'malformed' });
  expect(getParentIds('publish')).toEqual([SPAN_ID, SPAN_ID, undefined, undefined, undefined]);
  expect(messages[1].headers).toEqual({ traceparent: expect.stringContaining(TRACE_ID), baggage: 'tenant=acme' });
});

test('the active span of a server takes precedence over the traceparent header', async () => {
  const { createRouter, getParentIds, tracer } = createHarness();
  const handler = createHttpHandler(createRouter());
  let serverSpanId: unknown;
  const server = createServer((request, response) =>
    tracer.startActiveSpan('POST', (span) => {
      serverSpanId = span.spanContext().spanId;
      handler(request, response);
    }),
  );
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  await post(`http://127.0.0.1:${(server.address() as any).port}/events/a`, '1', { traceparent });
  expect(getParentIds('publish')).toEqual([serverSpanId]);
});

test('a preflight response allows the trace headers', async () => {
  const { listener } = await startSource({ allowOrigins: ['https://app.example'] });
  const { headers } = await fetch(`${listener.url}/a`, {
    method: 'OPTIONS',
    headers: { origin: 'https://app.example' },
  });
  expect(headers.get('access-control-allow-headers')).toContain('traceparent, tracestate, baggage');
});

test.each([{}, { traceparent, baggage: `padding=${'a'.repeat(2000)}` }])(
  'a value that only its trace headers make too large rejects the whole request (%#)',
  async (headers) => {
    const router = createHarness().createRouter({ store: createTemporaryDirectory() });
    const stream = await router.openStream('events', { maxBytes: 1 << 20, overflow: 'drop-oldest' });
    const { send } = await startSource({ stream }, router);
    // A binary search ends with the shortest value that is rejected.
    let acceptedLength = 1;
    let rejectedLength = 1 << 19;
    while (rejectedLength - acceptedLength > 1) {
      const length = (acceptedLength + rejectedLength) >> 1;
      const { status, accepted } = await send(toJsonLines([1, 'a'.repeat(length)]), headers);
      expect({ status, accepted }).toEqual(status === 202 ? { status, accepted: 2 } : { status: 413, accepted: 0 });
      if (status === 202) acceptedLength = length;
      else rejectedLength = length;
    }
    expect(rejectedLength).toBeLessThan(1 << 19);
  },
);

for (const [name, createTransport] of [
  ['redis', redisTransport],
  ['nats', natsTransport],
] as const) {
  test.skipIf(!hasBroker(name))(`a trace crosses ${name} in a message, a request and a stream`, async () => {
    const { createRouter, getSpans } = createHarness();
    const { url } = await startTestBroker(name, name === 'nats' ? createJetStreamConfig() : '');
    const [source, consumer] = [0, 1].map(() => createRouter({ transport: createTransport(url) }));
    await source.handle('lookup', () => 1).ready;
    await consumer.subscribe('http.live', () => consumer.request('lookup'), { name: 'live' }).ready;
    const stream = await source.openStream('events');
    (await consumer.openStream('events')).subscribe('*', () => {}, { group: 'sink', name: 'stored' });
    await post(`${(await listenHttp(source, { port: 0 })).url}/live`, '{}', { traceparent });
    await post(`${(await listenHttp(source, { port: 0, stream })).url}/stored`, '{}', { traceparent });
    for (const [parentName, childName] of [
      ['publish', 'process live'],
      ['process live', 'request lookup'],
      ['request lookup', 'handle lookup'],
      ['publish events', 'process stored'],
    ]) {
      await waitUntil(() =>
        expect(getSpans(childName)).toMatchObject([
          { parentSpanContext: { traceId: TRACE_ID, spanId: getSpans(parentName)[0].spanContext().spanId } },
        ]),
      );
    }
  });
}
