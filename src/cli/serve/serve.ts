import { readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { LIMIT_NAMES } from '../../adapters/gateway/limits.js';
import { formatEndpoint } from '../../common/endpoint.js';
import { ArgumentError, getErrorMessage } from '../../common/errors.js';
import type { ServerOptions } from '../../common/http/server-options.js';
import type { Gateway, GatewayLogger } from '../../gateway.js';
import { createRouter, engine, lwes, type Router, type RouterOptions, type Stream } from '../../index.js';
import { startDemoEmitter } from '../demo-emitter.js';
import { waitForStopSignal } from '../signals.js';
import { printStatus } from '../status.js';
import { createTransport } from '../transport.js';
import { mergeConfigFile } from './config-file.js';
import { startFifoRouter } from './fifo.js';
import type { ServeFlags } from './flags.js';
import { startHttpSource } from './http.js';
import { checkHttpFlags } from './http-flags.js';
import { createLogger, getErrorFields } from './log.js';
import { getDeclaredStreams, openStreams } from './streams.js';
import { getDeclaredTopics } from './topics.js';
import { startUdpSource } from './udp.js';
import { checkUdpFlags } from './udp-flags.js';

function readPem(flag: string, path: string | undefined): Buffer {
  if (path === undefined) throw new ArgumentError(`TLS requires both --tls-cert and --tls-key, and ${flag} is missing`);
  try {
    return readFileSync(path);
  } catch (cause) {
    throw new ArgumentError(`${flag} cannot be read: ${getErrorMessage(cause)}`, { cause });
  }
}

/** Returns the options that the gateway and the HTTP sources share. */
function getServerOptions({ token, auth, reusePort, tlsCert, tlsKey, allowOrigin }: ServeFlags): ServerOptions {
  const usesTls = tlsCert !== undefined || tlsKey !== undefined;
  const tls = usesTls ? { cert: readPem('--tls-cert', tlsCert), key: readPem('--tls-key', tlsKey) } : undefined;
  return { token, auth, reusePort, tls, allowOrigins: allowOrigin };
}

function checkFlagCombination(flags: ServeFlags): void {
  const { gateway, listen = [], http = [], udp = [], fifo, store, persist, transport, forward } = flags;
  checkHttpFlags(flags);
  checkUdpFlags(flags);
  if (persist?.length && !store) throw new ArgumentError('--persist requires --store');
  if (forward && !(transport && listen.length > 0))
    throw new ArgumentError('--forward requires --listen and --transport');
  if (!gateway && listen.length + http.length + udp.length === 0 && !fifo && !(store && transport)) {
    throw new ArgumentError('--no-gateway requires --listen, --http, --udp, --fifo, or both --store and --transport');
  }
}

async function createRouterOptions(flags: ServeFlags): Promise<RouterOptions> {
  const { router, name, store, serializer } = flags;
  const topics = getDeclaredTopics(flags);
  const transport = flags.transport ? await createTransport(flags.transport) : undefined;
  return { ...router, name, store, serializer, topics, transport };
}

/** The broker sends a node only the topics that it subscribes to, and the store needs them even with no client. */
function subscribeToPersistentTopics(router: Router, { topics = {} }: RouterOptions): void {
  for (const [pattern, meta] of Object.entries(topics)) {
    if (meta.persistent) router.subscribe(pattern, () => {}, { replay: false });
  }
}

/** Starts the LWES, HTTP and UDP listeners and the FIFO router, and appends their close functions to `closeCallbacks`. */
async function startSources(
  router: Router,
  flags: ServeFlags,
  streams: Map<string, Stream>,
  closeCallbacks: (() => unknown)[],
): Promise<void> {
  const { listen = [], forward, reusePort } = flags;
  for (const { stream: streamName = flags.listenStream, ...options } of listen) {
    const stream = streamName === undefined ? undefined : streams.get(streamName);
    const listener = await lwes.listen(router, { interface: flags.interface, forward, reusePort, stream, ...options });
    closeCallbacks.push(() => listener.close());
    printStatus(`Listening for LWES events on udp://${formatEndpoint(listener.ip, listener.port)}`);
  }
  for (const setting of flags.http ?? []) {
    const listener = await startHttpSource(router, setting, flags, getServerOptions(flags), streams);
    closeCallbacks.push(() => listener.close());
  }
  for (const setting of flags.udp ?? []) {
    const listener = await startUdpSource(router, setting, flags, streams);
    closeCallbacks.push(() => listener.close());
  }
  const autoRouter = await startFifoRouter(router, flags);
  if (autoRouter) closeCallbacks.push(() => autoRouter.close());
}

async function openGateway(router: Router, flags: ServeFlags, logger: GatewayLogger): Promise<Gateway> {
  const { port, host, expose } = flags;
  const { startGateway } = await import('../../gateway.js');
  return startGateway(router, {
    ...getServerOptions(flags),
    ...{ port, host, expose, logger },
    ...Object.fromEntries(LIMIT_NAMES.map((name) => [name, flags[name]])),
    interface: flags.interface,
    allowChannels: flags.allowChannel,
  });
}

/** Runs until SIGINT or SIGTERM, then drains. */
export async function runServe(command: Command): Promise<void> {
  const flags = mergeConfigFile(command);
  const { logLevel, logFile, logMbs, emit } = flags;
  checkFlagCombination(flags);
  const declaredStreams = getDeclaredStreams(flags);
  const file = logFile ?? (logMbs === undefined ? undefined : 'lwesws.log');
  const log = createLogger({ level: logLevel, file, fileBytes: (logMbs ?? 5) * 2 ** 20 });
  const onError = (error: Error) => log.error(getErrorFields(error), error.name);
  const stopped = waitForStopSignal();
  const options = await createRouterOptions(flags);
  const onStatus = (status: string) => log[status === 'disconnected' ? 'warn' : 'info']({ status }, 'Transport');
  const router = createRouter({ ...options, onError, onStatus });
  const closeCallbacks: (() => unknown)[] = [];
  try {
    if (options.transport) subscribeToPersistentTopics(router, options);
    const streams = await openStreams(router, declaredStreams, stopped, onError);
    if (streams === undefined) return;
    await startSources(router, flags, streams, closeCallbacks);
    const gateway = flags.gateway ? await openGateway(router, flags, log) : undefined;
    if (emit) closeCallbacks.push(await startDemoEmitter({ ...emit, interface: flags.interface, onError }));
    if (gateway) printStatus(`Serving ${gateway.url}/websocket/lwes and the live page at ${gateway.pageUrl}`);
    printStatus(`Ready (${engine} engine)`);
    log.info({ signal: await stopped }, 'Draining');
    // Close the sources first, so that the gateway delivers every event that they have received.
    await Promise.all(closeCallbacks.splice(0).map((close) => close()));
    const { doors } = router.stats();
    await gateway?.close();
    log.info({ ...router.stats(), doors: { ...doors, gateway: gateway?.stats() } }, 'Stopped');
  } finally {
    await Promise.allSettled(closeCallbacks.map((close) => close()));
    await router.close();
  }
}
