import { getErrorCode } from '../../common/errors.js';
import { createRouter, type Router, TimeoutError } from '../../index.js';
import type { CommandRun } from '../run.js';
import { printStatus, reportErrorOnce } from '../status.js';
import { createTransport } from '../transport.js';
import type { LocationFlags } from './flags.js';
import { openStoreRouter } from './store.js';

export const getTimeoutMs = ({ timeout = 10 }: LocationFlags): number => timeout * 1000;

/** A message without its key is still appended, so that error does not set the exit code. */
function reportRouterError(error: Error): void {
  if (getErrorCode(error) === 'ERR_STREAM_KEY_MISSING') printStatus(`warning: ${error.message}`);
  else reportErrorOnce(error.message);
}

/**
 * Opens a router on the broker or the store, runs `work`, and closes the router. An error before the first connection rejects.
 * A later error is printed and sets the exit code to 1.
 */
export async function runWithRouter(
  flags: LocationFlags,
  run: CommandRun,
  work: (router: Router) => Promise<void>,
): Promise<void> {
  const { transport: url, prefix, serializer, store } = flags;
  const timeout = getTimeoutMs(flags);
  if (store !== undefined) {
    const router = openStoreRouter(store, reportRouterError);
    return work(router).finally(() => router.close({ timeout }));
  }
  const transport = await createTransport({ url, prefix });
  const connected = Promise.withResolvers<void>();
  let hasConnected = false;
  const router = createRouter({
    transport,
    serializer,
    retain: 0,
    onStatus: (status) => {
      if (status !== 'connected') return;
      hasConnected = true;
      connected.resolve();
    },
    onError: (error) => (hasConnected ? reportRouterError(error) : connected.reject(error)),
  });
  const timer = setTimeout(
    () => connected.reject(new TimeoutError(`No connection to the broker within --timeout (${timeout} ms)`)),
    timeout,
  );
  try {
    await Promise.race([connected.promise, run.stopped]);
    if (!run.signal.aborted) await work(router);
    else if (!run.isInterrupted) throw new TimeoutError('No connection to the broker within --duration');
  } finally {
    clearTimeout(timer);
    await router.close({ timeout });
  }
}
