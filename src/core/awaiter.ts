// Identifies the handler call or `for await` loop that awaits a `close()` or `flush()`, which must not wait for it.
//
// V8's async call sites give the exact chain of awaiters, and cost nothing until they are read. A process that has
// disabled them gets an AsyncLocalStorage instead. That is slower for every call, and also takes a task that a handler
// has started, but does not await, for the handler.

import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate, setTimeout } from 'node:timers/promises';

interface CallScope {
  /** The promise that `observeCall` returned. */
  ended?: Promise<unknown>;
}

const fallbackStorage = process.execArgv.some((flag) => /^--no[-_]?async[-_]stack[-_]traces$/.test(flag))
  ? new AsyncLocalStorage<{ call?: CallScope; loopFunctionId?: string }>()
  : undefined;
const scopesByResult = new WeakMap<Promise<unknown>, CallScope>();

const MIN_CHECK_DELAY_MS = 8;
const MAX_CHECK_DELAY_MS = 1000;
const MARKER_PREFIX = 'hotrailHandlerCall';
/** The function name under which each promise appears in an async call stack. */
const markers = new WeakMap<Promise<unknown>, string>();
let markerCount = 0;

/** Returns the function to call in place of `handler`, which is `handler` itself unless the fallback is in use. */
export function trackHandler<Args extends unknown[]>(handler: (...args: Args) => unknown): typeof handler {
  if (fallbackStorage === undefined) return handler;
  return (...args) => {
    const call: CallScope = {};
    return fallbackStorage.run({ call }, () => {
      const result = handler(...args);
      if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') return result;
      const promise = Promise.resolve(result).then();
      scopesByResult.set(promise, call);
      return promise;
    });
  };
}

/** Calls `then` on the `promise` of a tracked handler. `findAwaiter` identifies the call by the result. */
export function observeCall(
  promise: Promise<unknown>,
  onFulfilled: (value: unknown) => void,
  onRejected: (error: unknown) => void,
): Promise<void> {
  const ended = promise.then(onFulfilled, onRejected);
  const scope = fallbackStorage && scopesByResult.get(promise);
  if (scope) scope.ended = ended;
  return ended;
}

/** Creates the iterator result that passes `value` to the loop in the function `loopFunctionId`. */
export function createLoopResult<Value>(value: Value, loopFunctionId: string | undefined): IteratorYieldResult<Value> {
  if (fallbackStorage === undefined || loopFunctionId === undefined) return { done: false, value };
  return {
    done: false,
    // The loop reads `value` in its own continuation. `next()` may run on the stack of the loop's caller.
    get value() {
      fallbackStorage.enterWith({ ...fallbackStorage.getStore(), loopFunctionId });
      return value;
    },
  };
}

/**
 * Calls `check`, in which the functions below can identify whoever awaits this call, until it returns true or `done`
 * settles. Returns whether it returned true. It is repeated because a handler may begin to await its helper later.
 */
export async function checkAwaiters(done: Promise<unknown>, check: () => boolean): Promise<boolean> {
  const settled = Promise.allSettled([done]);
  // By the next iteration, a handler that awaits at once has returned its promise.
  let pause: Promise<unknown> = setImmediate();
  for (let delay = MIN_CHECK_DELAY_MS; !(await Promise.race([settled, pause])); delay *= 2) {
    if (check()) return true;
    pause = setTimeout(Math.min(delay, MAX_CHECK_DELAY_MS), undefined, { ref: false });
  }
  return false;
}

/** Finds the call that awaits the current async function. Each entry has the promise that `observeCall` returned. */
export function findAwaiter<Call>(calls: [Call, Promise<unknown>][]): Call | undefined {
  if (calls.length === 0) return undefined;
  if (fallbackStorage) return calls.find(([, ended]) => ended === fallbackStorage.getStore()?.call?.ended)?.[0];
  const callsByMarker = new Map<string | null, Call>();
  for (const [call, ended] of calls) callsByMarker.set(markers.getOrInsertComputed(ended, addMarker), call);
  const names = getAwaitingCallSites().map((site) => site.getFunctionName());
  return callsByMarker.get(names.find((name) => callsByMarker.has(name)) ?? null);
}

/** Identifies the functions that await the current async function. */
export function getAwaitingFunctionIds(): Set<string | undefined> {
  return new Set(
    fallbackStorage ? [fallbackStorage.getStore()?.loopFunctionId] : getAwaitingCallSites().map(getFunctionId),
  );
}

/** Identifies the function that called `callee`, which must be on the stack. */
export function getCallerId(callee: () => unknown): string | undefined {
  const [site] = captureCallSites(1, callee);
  return site && getFunctionId(site);
}

function getFunctionId(site: NodeJS.CallSite): string {
  return `${site.getFileName()}:${site.getEnclosingLineNumber()}:${site.getEnclosingColumnNumber()}`;
}

/** Makes a uniquely named function await `promise`, so that it ends every async call stack that leads there. */
function addMarker(promise: Promise<unknown>): string {
  const marker = `${MARKER_PREFIX}${++markerCount}`;
  void Object.defineProperty(async () => await promise, 'name', { value: marker })();
  return marker;
}

function getAwaitingCallSites(): NodeJS.CallSite[] {
  return captureCallSites(Infinity, getAwaitingCallSites).filter((site) => site.isAsync());
}

/** The call sites below `callee`, whatever the program has set `Error.prepareStackTrace` and `stackTraceLimit` to. */
function captureCallSites(maxCount: number, callee: () => unknown): NodeJS.CallSite[] {
  const { stackTraceLimit, prepareStackTrace } = Error;
  const holder: { stack?: unknown } = {};
  try {
    Reflect.set(Error, 'stackTraceLimit', maxCount);
    Reflect.set(Error, 'prepareStackTrace', (_: Error, sites: NodeJS.CallSite[]) => sites);
    Error.captureStackTrace(holder, callee);
    return Array.isArray(holder.stack) ? holder.stack : [];
  } finally {
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
    Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
  }
}
