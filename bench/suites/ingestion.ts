// The CPU of the ingesting process alone, for each source and destination. Nothing consumes the streams.
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { createRouter, lwes, type Router, type Stream } from 'hotrail';
import { listenHttp } from 'hotrail/http';
import { listenUdp } from 'hotrail/udp';
import type { Comparison } from '../harness/comparison.ts';
import { getCpuMicros } from '../harness/timing.ts';
import { startChild } from '../load/child.ts';
import { startEmitter } from '../load/emitter.ts';
import type { HttpLoad } from '../load/http-client-process.ts';
import { BACKENDS, type BackendName } from '../load/stream-backends.ts';
import { openDgramListener } from '../load/udp-listener.ts';
import { type IngestServer, startFastifyIngest } from '../peers/fastify-ingest.ts';
import type { Attributes } from '../peers/stream-logs.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';
import { getRecordTitle, scaleCount } from '../workloads/records.ts';

const CLIENT_SCRIPT = new URL('../load/http-client-process.ts', import.meta.url);
/** Every peer keeps up with this rate. */
const DATAGRAM_RATE = 40_000;

type Destination = BackendName | 'live';
type Append = (values: (Attributes | Buffer)[]) => unknown;

interface Source {
  title: string;
  peer: string;
  key: string;
  /** The number of events in one pass. */
  eventCount: number;
  listen(router: Router, stream: Stream | undefined): Promise<IngestServer>;
  listenWithPeer(append: Append): Promise<IngestServer>;
  startSender(port: number): Promise<{ sendPass(): Promise<unknown>; close(): unknown }>;
}

function createHttpSource(options: Omit<HttpLoad, 'connectionCount'>, topicField?: string): Source {
  const { eventsPerRequest, workload, format } = options;
  const load: HttpLoad = { ...options, connectionCount: eventsPerRequest === 1 ? 64 : 8 };
  const requestCount = Math.ceil(Math.min(8000, scaleCount(workload ?? 'log', 100_000) / eventsPerRequest));
  const body = { array: 'an array', gzip: 'gzipped JSON Lines', lines: 'JSON Lines' }[format ?? 'lines'];
  const events = workload ? `, ${getRecordTitle(workload)}` : '';
  return {
    title: `HTTP (${body}, ${eventsPerRequest} to a request${events}${topicField ? ', topicField' : ''})`,
    peer: 'Fastify',
    key: workload ? 'user' : 'session',
    eventCount: requestCount * eventsPerRequest,
    listen: (router, stream) => listenHttp(router, { port: 0, stream, topicField }),
    listenWithPeer: startFastifyIngest,
    async startSender(port) {
      const client = await startChild(CLIENT_SCRIPT, [String(port), JSON.stringify(load)]);
      return { sendPass: () => client.request(requestCount), close: client.close };
    },
  };
}

/** The peer has one append in flight, and collects datagrams meanwhile. */
function listenWithDgram(append: Append, decode: (datagram: Buffer) => Attributes | Buffer): Promise<IngestServer> {
  const queue: (Attributes | Buffer)[] = [];
  let isAppending = false;
  return openDgramListener(async (datagram) => {
    queue.push(decode(datagram));
    if (isAppending) return;
    isAppending = true;
    await setImmediate();
    while (queue.length > 0) await append(queue.splice(0));
    isAppending = false;
  });
}

function createUdpSource(format: 'json' | 'lwes'): Source {
  const eventCount = DATAGRAM_RATE / 2;
  return {
    title: `${format.toUpperCase()} over UDP at ${DATAGRAM_RATE / 1000}k/s`,
    peer: 'dgram',
    key: 'session',
    eventCount,
    listen: (router, stream) => (format === 'json' ? listenUdp : lwes.listen)(router, { port: 0, stream }),
    listenWithPeer: (append) =>
      listenWithDgram(append, (datagram) => (format === 'json' ? JSON.parse(String(datagram)) : datagram)),
    async startSender(port) {
      const emitter = await startEmitter('typical', port, format);
      return {
        sendPass: () => emitter.send({ count: eventCount, rate: DATAGRAM_RATE, burst: 32 }),
        close: emitter.close,
      };
    },
  };
}

function compareIngestion(source: Source, destination: Destination): Comparison {
  const backend = destination === 'live' ? undefined : BACKENDS[destination];
  return {
    title: `${source.title} to a ${backend ? `${destination} stream` : 'live handler'}`,
    extended: true,
    peers: [backend ? `${source.peer} and ${backend.peer}` : source.peer],
    metrics: [{ name: 'cpu', unit: 'µs CPU/event' }],
    measure: withTemporaryDirectory(async ({ contender }, directory) => {
      await using cleanup = new AsyncDisposableStack();
      const broker = await backend?.startBroker(directory);
      cleanup.defer(() => broker?.stop());
      const location = broker?.url ?? directory;
      let [count, checksum] = [0, 0];
      const handleValue = (value: Attributes): void => {
        count++;
        checksum += (value.id as number) + (value.url as string).length;
      };
      let getCount = (): number => count;
      let server: IngestServer;
      if (contender === 'hotrail') {
        const router = cleanup.use(createRouter(await backend?.getRouterOptions(location)));
        const stream = backend && (await router.openStream('events', { key: source.key }));
        if (stream) getCount = () => router.stats().streams?.events.appended ?? 0;
        else router.subscribe('*', ({ value }) => handleValue(value));
        server = await source.listen(router, stream);
      } else {
        const log = await backend?.openPeerLog(location);
        cleanup.defer(async () => void (await log?.close()));
        server = await source.listenWithPeer((values) =>
          log ? log.append(values).then(() => (count += values.length)) : (values as Attributes[]).forEach(handleValue),
        );
      }
      cleanup.defer(async () => void (await server.close()));
      const sender = await source.startSender(server.port);
      cleanup.defer(() => void sender.close());
      /** Divides by the events that arrived, since UDP may lose some. */
      const runPass = async (): Promise<number> => {
        const [startCount, startMicros] = [getCount(), getCpuMicros()];
        await sender.sendPass();
        for (let retry = 0; retry < 100 && getCount() < startCount + source.eventCount; retry++) await sleep(20);
        return (getCpuMicros() - startMicros) / (getCount() - startCount);
      };
      await runPass();
      const cpu = await runPass();
      return { metrics: { cpu }, result: `${Math.round(getCount() / source.eventCount)} passes, ${checksum}` };
    }),
  };
}

const DESTINATIONS: Destination[] = ['live', 'local', 'Redis', 'JetStream'];

export const comparisons: Comparison[] = [
  ...DESTINATIONS.map((destination) => compareIngestion(createHttpSource({ eventsPerRequest: 500 }), destination)),
  compareIngestion(createHttpSource({ eventsPerRequest: 1 }), 'live'),
  compareIngestion(createHttpSource({ eventsPerRequest: 1 }), 'Redis'),
  compareIngestion(createHttpSource({ eventsPerRequest: 100, workload: 'order', format: 'array' }), 'Redis'),
  compareIngestion(createHttpSource({ eventsPerRequest: 500, workload: 'log', format: 'gzip' }), 'local'),
  compareIngestion(createHttpSource({ eventsPerRequest: 2000, workload: 'metric' }, 'kind'), 'live'),
  compareIngestion(createUdpSource('json'), 'Redis'),
  compareIngestion(createUdpSource('lwes'), 'Redis'),
];
