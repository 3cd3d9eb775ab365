import { AsyncLocalStorage } from 'node:async_hooks';
import type { Headers, Message } from '../../core/message.js';
import type { ThreadTracer } from '../../core/tracer.js';

const TRACE_HEADERS = ['traceparent', 'tracestate', 'baggage'];

/** Copies the W3C headers of the current message or request to what its handler publishes. It records no spans. */
export function createTraceForwarder(): ThreadTracer {
  const currentHeaders = new AsyncLocalStorage<Headers | undefined>();
  return {
    // A batch is an array, which has no `headers`.
    wrapMessageHandler: (handler) => (received, second) =>
      currentHeaders.run((received as Partial<Message>).headers, handler, received, second),
    wrapRequestHandler: (handler) => (value, request) => currentHeaders.run(request.headers, handler, value, request),
    getTraceHeaders() {
      const headers = currentHeaders.getStore();
      if (headers?.traceparent === undefined) return undefined;
      return Object.fromEntries(TRACE_HEADERS.filter((name) => name in headers).map((name) => [name, headers[name]]));
    },
  };
}
