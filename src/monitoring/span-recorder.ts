// Implements the core's tracing hooks with the OpenTelemetry API. Attributes follow its messaging conventions.
import {
  type Attributes,
  type Context,
  context,
  type Link,
  propagation,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  type SpanOptions,
  SpanStatusCode,
  type Tracer,
  trace,
} from '@opentelemetry/api';
import { toFailure } from '../core/adapter-host.js';
import type { Headers, Message } from '../core/message.js';
import type {
  EndSpan,
  HandlerInfo,
  MessageHandler,
  RouterTracer,
  ThreadTracer,
  TracedRequest,
  TracedRequestHandler,
} from '../core/tracer.js';

const DESTINATION = 'messaging.destination.name';
/** Its identifiers have the length of a real span's. */
const PLACEHOLDER_SPAN = { traceId: '1'.repeat(32), spanId: '1'.repeat(16), traceFlags: 1 };

/** The trace context in `headers` takes precedence over the active one. */
const extractContext = (headers: Headers): Context => propagation.extract(context.active(), headers);

/** Returns undefined if there is no trace context, or no propagator is registered. */
function createTraceHeaders(source: Context): Headers | undefined {
  const headers = {};
  propagation.inject(source, headers);
  return Object.keys(headers).length > 0 ? headers : undefined;
}

function injectContext(source: Context, carrier: { headers: Headers }): void {
  const traceHeaders = createTraceHeaders(source);
  if (traceHeaders) carrier.headers = { ...carrier.headers, ...traceHeaders };
}

function createLinks({ headers }: Message): Link[] {
  const spanContext = trace.getSpanContext(propagation.extract(ROOT_CONTEXT, headers));
  return spanContext ? [{ context: spanContext }] : [];
}

function endSpan(span: Span, failure?: { error: unknown }): void {
  if (failure) {
    const { code, message, name } = toFailure(failure.error);
    span.recordException(Error.isError(failure.error) ? failure.error : message);
    span.setAttribute('error.type', code === 'HANDLER_ERROR' ? (name ?? code) : code);
    span.setStatus({ code: SpanStatusCode.ERROR, message });
  }
  span.end();
}

/** Calls `run` with `span` active, and ends `span` when the result settles. */
function runInSpan(parent: Context, span: Span | undefined, run: () => unknown): unknown {
  if (span === undefined) return context.with(parent, run);
  const succeed = (value: unknown): unknown => {
    endSpan(span);
    return value;
  };
  const fail = (error: unknown): never => {
    endSpan(span, { error });
    throw error;
  };
  try {
    const result = context.with(trace.setSpan(parent, span), run);
    const isAsync = typeof (result as PromiseLike<unknown> | undefined)?.then === 'function';
    return isAsync ? Promise.resolve(result).then(succeed, fail) : succeed(result);
  } catch (error) {
    return fail(error);
  }
}

/** Records the spans of one router or one worker thread. Span names never contain a topic, whose number is unbounded. */
export class SpanRecorder implements RouterTracer, ThreadTracer {
  constructor(
    private readonly tracer: Tracer,
    private readonly requiresParentSpan: boolean,
  ) {}

  tracePublish(message: Message, stream: string | undefined, send: () => boolean): boolean {
    const parent = extractContext(message.headers);
    const attributes = { 'messaging.operation.type': 'send', [DESTINATION]: message.topic, 'hotrail.stream': stream };
    const span = this.startSpan('publish', stream, parent, { kind: SpanKind.PRODUCER, attributes });
    if (span) injectContext(trace.setSpan(parent, span), message);
    return runInSpan(parent, span, send) as boolean;
  }

  previewPublishHeaders(): Headers | undefined {
    const active = context.active();
    if (trace.getSpanContext(active)) return createTraceHeaders(active);
    return this.requiresParentSpan ? undefined : createTraceHeaders(trace.setSpanContext(active, PLACEHOLDER_SPAN));
  }

  continueHttpTrace(httpHeaders: object, run: () => void): void {
    const active = context.active();
    context.with(trace.getSpanContext(active) ? active : propagation.extract(active, httpHeaders), run);
  }

  startCall(call: TracedRequest): EndSpan | undefined {
    const parent = extractContext(call.headers);
    const kind = call.kind === 'send' ? SpanKind.PRODUCER : SpanKind.CLIENT;
    const span = this.startSpan(call.kind, call.target, parent, { kind, attributes: { [DESTINATION]: call.target } });
    if (span === undefined) return undefined;
    injectContext(trace.setSpan(parent, span), call);
    return (failure) => endSpan(span, failure);
  }

  wrapMessageHandler<Received, Second>(
    handler: MessageHandler<Received, Second>,
    { pattern, name, stream, group }: HandlerInfo,
  ): MessageHandler<Received, Second> {
    const commonAttributes: Attributes = {
      'messaging.operation.type': 'process',
      'messaging.destination.template': pattern,
      'messaging.destination.subscription.name': name,
      'messaging.consumer.group.name': group,
      'hotrail.stream': stream,
    };
    const startSpan = (parent: Context, attributes: Attributes, links?: Link[]): Span | undefined =>
      this.startSpan('process', name ?? pattern, parent, {
        kind: SpanKind.CONSUMER,
        attributes: { ...commonAttributes, ...attributes },
        links,
      });
    return (received, second) => {
      const run = (): unknown => handler(received, second);
      if (Array.isArray(received)) {
        const attributes = { 'messaging.batch.message_count': received.length };
        return runInSpan(ROOT_CONTEXT, startSpan(ROOT_CONTEXT, attributes, received.flatMap(createLinks)), run);
      }
      const { topic, headers, id } = received as Message & { id?: string };
      const parent = extractContext(headers);
      return runInSpan(parent, startSpan(parent, { [DESTINATION]: topic, 'messaging.message.id': id }), run);
    };
  }

  wrapRequestHandler<Request extends TracedRequest>(
    handler: TracedRequestHandler<Request>,
  ): TracedRequestHandler<Request> {
    return (value, request) => {
      const { target, headers } = request;
      const parent = extractContext(headers);
      const kind = request.kind === 'send' ? SpanKind.CONSUMER : SpanKind.SERVER;
      const span = this.startSpan('handle', target, parent, { kind, attributes: { [DESTINATION]: target } });
      return runInSpan(parent, span, () => handler(value, request));
    };
  }

  getTraceHeaders(): Headers | undefined {
    return createTraceHeaders(context.active());
  }

  /** Returns undefined if a parent span is required, and there is neither a parent nor a link. */
  private startSpan(
    operation: string,
    subject: string | undefined,
    parent: Context,
    options: SpanOptions,
  ): Span | undefined {
    if (this.requiresParentSpan && !trace.getSpanContext(parent) && !options.links?.length) return undefined;
    const attributes = { 'messaging.system': 'hotrail', 'messaging.operation.name': operation, ...options.attributes };
    const name = subject === undefined ? operation : `${operation} ${subject}`;
    return this.tracer.startSpan(name, { ...options, attributes }, parent);
  }
}
