import { collectMessages, createTestRouter } from '../core/support.js';

export { collectMessages, createTestRouter, getValues, range } from '../core/support.js';
export { waitUntil } from '../support/wait-until.js';

/** Returns a data URL for `source`, which can call `sleep`, and `block(flags)` to block until `release(flags)`. */
export const createModuleUrl = (source) =>
  new URL(
    `data:text/javascript,${encodeURIComponent(`
      import { setTimeout as sleep } from 'node:timers/promises';
      const block = (flags) => { Atomics.add(flags, 1, 1); Atomics.notify(flags, 1); Atomics.wait(flags, 0, 0); };
      ${source}`)}`,
  );

export const createSharedFlags = (length = 4) => new Int32Array(new SharedArrayBuffer(length * 4));
export const getBlockCount = (flags) => Atomics.load(flags, 1);

export function release(flags) {
  Atomics.store(flags, 0, 1);
  Atomics.notify(flags, 0);
}

export const ECHO = `export default ({ value }, { publish }) => publish('out', value)`;

/** Creates a router that delivers `in.*` to the module, and collects the messages on `out`. */
export async function subscribeWorker(source, options = {}, routerOptions = {}) {
  const failures = [];
  const onError = (error, context) => failures.push({ error, ...context });
  const router = createTestRouter({ onError, ...routerOptions });
  const out = collectMessages(router, 'out');
  const sub = router.subscribe('in.*', { worker: createModuleUrl(source), threads: 1, ...options });
  await sub.ready;
  return { router, sub, out, failures };
}
