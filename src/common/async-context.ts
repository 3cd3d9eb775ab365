import { AsyncResource } from 'node:async_hooks';

/** The stores of every `AsyncLocalStorage` at one point in time. Enter it with `runInAsyncScope`. */
export type AsyncContext = Pick<AsyncResource, 'runInAsyncScope'>;

const OPTIONS = { requireManualDestroy: true };

/** Captures the current context, for work that is queued now and runs later on another caller's stack. */
export function captureContext(): AsyncContext {
  return new AsyncResource('hotrail', OPTIONS);
}

/** The context in which this module was loaded. Work that has no caller in this thread runs in it. */
export const ROOT_CONTEXT: AsyncContext = captureContext();
