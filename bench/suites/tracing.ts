import { EventEmitter } from 'node:events';
import { context, propagation, type Tracer, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import { TracerProvider } from '@opentelemetry/sdk-trace';
import { createRouter } from 'hotrail';
import { instrumentRouter } from 'hotrail/opentelemetry';
import type { Comparison } from '../harness/comparison.ts';
import { measureNanos } from '../harness/timing.ts';
import { createRecords, type SampleRecord } from '../workloads/records.ts';

type Handler = (record: SampleRecord) => void;

function createTracedRouter(tracerProvider: TracerProvider, handler: Handler): Handler {
  const router = createRouter();
  instrumentRouter(router, { tracerProvider });
  router.subscribe('*', ({ value }) => handler(value));
  return (record) => router.publish(record.kind, record);
}

/** Records a producer span and a consumer span for each message, and passes their context in headers. */
function createTracedEmitter(tracer: Tracer, handler: Handler): Handler {
  const getOptions = ({ kind }: SampleRecord) => ({
    attributes: { 'messaging.system': 'events', 'messaging.destination.name': kind },
  });
  const emitter = new EventEmitter().on('record', (record, headers) => {
    tracer.startActiveSpan('process', getOptions(record), propagation.extract(context.active(), headers), (span) => {
      handler(record);
      span.end();
    });
  });
  return (record) =>
    tracer.startActiveSpan('publish', getOptions(record), (span) => {
      const headers = {};
      propagation.inject(context.active(), headers);
      emitter.emit('record', record, headers);
      span.end();
    });
}

export const comparisons: Comparison[] = [
  {
    title: 'publish to a handler with OpenTelemetry, every span sampled',
    extended: true,
    peers: ['EventEmitter with the same spans'],
    metrics: [{ name: 'time', unit: 'ns' }],
    measure({ contender, quick }) {
      context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
      propagation.setGlobalPropagator(new W3CTraceContextPropagator());
      const provider = new TracerProvider();
      let checksum = 0;
      const handler: Handler = ({ id }) => {
        if (trace.getActiveSpan()?.isRecording()) checksum += id;
      };
      const publish =
        contender === 'hotrail'
          ? createTracedRouter(provider, handler)
          : createTracedEmitter(provider.getTracer('bench'), handler);
      const records = createRecords('metric').slice(0, 2000);
      const publishRecords = (): void => records.forEach(publish);
      publishRecords();
      const result = String(checksum);
      return { metrics: { time: measureNanos(publishRecords, records.length, quick) }, result };
    },
  },
];
