import { once } from 'node:events';
import { WebSocket } from 'ws';
import { connectGateway, GatewayClientError } from '../../client/index.js';
import { ArgumentError, HotrailError } from '../../common/errors.js';
import type { CommandRun } from '../run.js';
import { printStatus } from '../status.js';
import type { EventPrinter } from './event-printer.js';
import { DEFAULT_CHANNEL, type TailFlags } from './flags.js';
import { createSelectionConfig } from './selection.js';

const IDLE_TIMEOUT_MS = 30_000;
const CLOSE_TIMEOUT_MS = 250;
const BATCH_SIZE = 100;
/** The socket is paused when this much has been received and not printed. */
const MAX_BUFFER_BYTES = 1 << 20;
const MAX_REASON_LENGTH = 500;
/** Cannot match inside a string, where quotes are escaped. */
const EVENT_SEPARATOR = /,(?=\{"name":)/;

/** Splitting instead of parsing preserves the gateway's text of each number. */
const splitEvents = (json: string): string[] => json.slice(1, -1).split(EVENT_SEPARATOR);

/** Unlike the standard WebSocket, `ws` can be paused, and exposes the response to a rejected handshake. */
function openWebSocket(url: string, token: string | undefined): WebSocket {
  try {
    // The client reports errors, unless the run stopped before it attached its listener.
    return new WebSocket(url, { headers: token ? { authorization: `Bearer ${token}` } : {} }).on('error', () => {});
  } catch (cause) {
    // The URL may contain a token, and so may the cause's message.
    throw new ArgumentError('The URL or --token is invalid; a gateway URL has the form ws://127.0.0.1:8887', { cause });
  }
}

async function closeWebSocket(ws: WebSocket): Promise<void> {
  if (ws.readyState === WebSocket.CLOSING)
    await once(ws, 'close', { signal: AbortSignal.timeout(CLOSE_TIMEOUT_MS) }).catch(() => {});
  ws.terminate();
}

/** Prints the events from the gateway at `url` until the run stops. The gateway applies the selection flags. */
export async function tailGateway(
  url: string,
  flags: TailFlags,
  run: CommandRun,
  printer: EventPrinter,
): Promise<void> {
  const { requests, filters } = createSelectionConfig(flags);
  const { signal } = run;
  const ws = openWebSocket(url, flags.token);
  const { host } = new URL(url);

  let failure: HotrailError | undefined;
  const stopWithError = (message: string) => {
    if (!signal.aborted) failure = new HotrailError('ERR_GATEWAY', message);
    run.stop();
  };
  ws.on('unexpected-response', (_, response) => {
    const reportRejection = (body: unknown = '') => {
      const reason = String(body).slice(0, MAX_REASON_LENGTH);
      stopWithError(`The gateway at ${host} rejected the connection (${response.statusCode}) ${reason}`.trim());
    };
    response.on('data', reportRejection).on('close', reportRejection);
  });

  const client = connectGateway(url, {
    channel: flags.channel ?? DEFAULT_CHANNEL,
    requests: Object.fromEntries(requests),
    filters,
    batchSize: Math.min(BATCH_SIZE, run.remainingCount),
    bigints: false,
    reconnect: false,
    idleTimeout: IDLE_TIMEOUT_MS,
    maxBufferBytes: MAX_BUFFER_BYTES,
    signal,
    createSocket: () => ws,
    parseBatch: splitEvents,
    onStatus: ({ state }) => state === 'connected' && printStatus(`Connected to ${host}`),
  });
  try {
    for await (const events of client.batches()) {
      try {
        printer.printEvents(events);
      } catch {
        stopWithError(
          `The gateway at ${host} sent an unexpected message: ${events.join().slice(0, MAX_REASON_LENGTH)}`,
        );
      }
      // An error on standard output stops the run.
      if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain', { signal }).catch(() => {});
    }
  } catch (error) {
    if (!(error instanceof GatewayClientError)) throw error;
    stopWithError(error.message);
  } finally {
    await closeWebSocket(ws);
  }
  if (failure) throw failure;
}
