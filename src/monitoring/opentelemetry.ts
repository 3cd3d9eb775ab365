// The `hotrail/opentelemetry` entry point. No other entry point imports @opentelemetry/api.
import { type TracerProvider, trace } from '@opentelemetry/api';
import { checkKeys, checkOptional, createArgumentError } from '../common/validation.js';
import { getAdapterHost } from '../core/adapter-host.js';
import type { Router } from '../core/public.js';
import { THREAD_TRACING, type ThreadTracing } from '../core/tracer.js';
import type { WorkerContext } from '../workers/runtime/context.js';
import { SpanRecorder } from './span-recorder.js';

export interface TracingOptions {
  /** Default: the global provider. */
  tracerProvider?: TracerProvider;
  /** Records spans only within an existing trace, and never starts one. Default false. */
  requireParentSpan?: boolean;
}

function createRecorder(owner: string, options: TracingOptions): SpanRecorder {
  checkKeys(owner, options, ['tracerProvider', 'requireParentSpan']);
  const { tracerProvider = trace.getTracerProvider(), requireParentSpan = false } = options;
  checkOptional('requireParentSpan', requireParentSpan, 'boolean');
  if (typeof tracerProvider?.getTracer !== 'function')
    throw createArgumentError('tracerProvider', 'a TracerProvider', tracerProvider);
  return new SpanRecorder(tracerProvider.getTracer('hotrail'), requireParentSpan);
}

/** Records spans for `router`, and carries trace context in headers. Call it before `subscribe` and `handle`. */
export function instrumentRouter(router: Router, options: TracingOptions = {}): void {
  getAdapterHost(router).setTracer(createRecorder('instrumentRouter', options));
}

/** Records spans for the handler of a worker module. Call it in `setup`, with an SDK that is registered in the thread. */
export function instrumentWorker(context: WorkerContext, options: TracingOptions = {}): void {
  const tracing: ThreadTracing | undefined = Object(context)[THREAD_TRACING];
  if (!tracing) throw createArgumentError('context', "the argument of a worker module's setup", context);
  tracing.tracer = createRecorder('instrumentWorker', options);
}
