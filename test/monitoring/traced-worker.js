import { instrumentWorker } from 'hotrail/opentelemetry';
import { createTracing } from './sdk.js';

const { exporter, tracerProvider } = createTracing();
let context;

export function setup(workerContext) {
  context = workerContext;
  instrumentWorker(context, { tracerProvider });
}

export default () => context.publish('out', 1);

export function teardown() {
  const summaries = exporter.getFinishedSpans().map((span) => ({
    name: span.name,
    id: span.spanContext().spanId,
    parentId: span.parentSpanContext?.spanId,
    linkIds: span.links.map((link) => link.context.spanId),
  }));
  context.publish('spans', summaries);
}
