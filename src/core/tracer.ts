// The hooks through which `hotrail/opentelemetry` observes a router or a worker thread. Without it, none is installed.
import type { Headers, Message } from './message.js';

/** Describes a subscription to its spans. */
export interface HandlerInfo {
  readonly pattern: string;
  readonly name?: string;
  readonly stream?: string;
  readonly group?: string;
}

/** An outgoing or incoming request. */
export interface TracedRequest {
  readonly kind: string;
  readonly target: string;
  readonly headers: Headers;
}

/** Ends a span. `failure` is present if its operation failed. */
export type EndSpan = (failure?: { error: unknown }) => void;

export type MessageHandler<Received = never, Second = never> = (received: Received, second: Second) => unknown;
export type TracedRequestHandler<Request extends TracedRequest> = (value: unknown, request: Request) => unknown;

export interface HandlerTracer {
  /** The first argument of `handler` is a message or an array of messages. */
  wrapMessageHandler<Received, Second>(
    handler: MessageHandler<Received, Second>,
    info: HandlerInfo,
  ): MessageHandler<Received, Second>;
  wrapRequestHandler<Request extends TracedRequest>(
    handler: TracedRequestHandler<Request>,
  ): TracedRequestHandler<Request>;
}

/** Its methods may replace the `headers` of a `message` or `call`, which nothing has read yet. */
export interface RouterTracer extends HandlerTracer {
  /** Calls `send` and returns its result. `stream` is the name of the stream that `message` is appended to. */
  tracePublish(message: Message, stream: string | undefined, send: () => boolean): boolean;
  startCall(call: TracedRequest): EndSpan | undefined;
  /** Returns headers of the size that `tracePublish` would add in the current context, and records no span. */
  previewPublishHeaders(): Headers | undefined;
  /** Calls `run` in the trace context that `httpHeaders` carry, unless a span is already active. */
  continueHttpTrace(httpHeaders: object, run: () => void): void;
}

export interface ThreadTracer extends HandlerTracer {
  /** Returns the headers that carry the current trace context, if there is one. */
  getTraceHeaders(): Headers | undefined;
}

/** The property of a worker's context that holds its `ThreadTracing`. It is registered, because a bundle may copy it. */
export const THREAD_TRACING = Symbol.for('hotrail.threadTracing');

export interface ThreadTracing {
  /** The runtime wraps the handler with it when `setup` has finished. */
  tracer: ThreadTracer | undefined;
}
