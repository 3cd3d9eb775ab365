import { createRouter, type Message } from 'hotrail';
import { getTotalCpuMicros } from '../harness/broker-cpu.ts';
import { startBroker } from '../harness/brokers.ts';
import type { Comparison } from '../harness/comparison.ts';
import { startChild } from '../load/child.ts';
import { type IngestServer, startFastifyIngest } from '../peers/fastify-ingest.ts';
import { BATCH_SIZE, type DurableLog, openRedisLog } from '../peers/stream-logs.ts';
import { withTemporaryDirectory } from '../workloads/directory.ts';

const CLIENT_SCRIPT = new URL('../load/http-client-process.ts', import.meta.url);

type Pipeline = IngestServer & Pick<DurableLog, 'consume'>;

async function startPeerIngest(redisUrl: string): Promise<Pipeline> {
  const log = await openRedisLog(redisUrl);
  const { port, close } = await startFastifyIngest(log.append);
  return { port, consume: log.consume, close: () => Promise.all([close(), log.close()]) };
}

async function startHotrailIngest(redisUrl: string): Promise<Pipeline> {
  const [{ listenHttp }, { redisTransport }] = await Promise.all([import('hotrail/http'), import('hotrail/redis')]);
  const router = createRouter({ transport: redisTransport(redisUrl) });
  const stream = await router.openStream('events', { key: 'session' });
  return {
    port: (await listenHttp(router, { port: 0, stream })).port,
    async consume(count, onEvent) {
      const { promise, resolve } = Promise.withResolvers<void>();
      let remainingCount = count;
      const handleBatch = (messages: Message[]): void => {
        for (const { value } of messages as Message<{ id: number; url: string }>[]) onEvent(value.id, value.url);
        remainingCount -= messages.length;
        if (remainingCount === 0) resolve();
      };
      const subscription = stream.subscribe('*', handleBatch, { group: 'sink', batch: { size: BATCH_SIZE } });
      await promise;
      await subscription.unsubscribe();
    },
    close: () => router.close(),
  };
}

interface Workload {
  eventsPerRequest: number;
  connectionCount: number;
  requestCount: number;
  target: number;
}

/** Measures the server, which consumes while it receives, and Redis. The client is another process. */
function compareIngestion({ eventsPerRequest, connectionCount, requestCount, target }: Workload): Comparison {
  return {
    row: 20,
    title: `JSON Lines over HTTP into a Redis stream, ${eventsPerRequest} to a request`,
    peers: ['Fastify and ioredis'],
    metrics: [{ name: 'cpu', unit: 'µs CPU/event', target: { native: target } }],
    measure: withTemporaryDirectory(async ({ contender, quick }, directory) => {
      await using cleanup = new AsyncDisposableStack();
      const broker = await startBroker('redis', `appendonly yes\ndir "${directory}"`);
      cleanup.defer(() => broker.stop());
      const server = await (contender === 'hotrail' ? startHotrailIngest : startPeerIngest)(broker.url);
      cleanup.defer(async () => void (await server.close()));
      const client = await startChild(CLIENT_SCRIPT, [
        String(server.port),
        JSON.stringify({ eventsPerRequest, connectionCount }),
      ]);
      cleanup.defer(() => void client.close());
      let checksum = 0;
      const runPass = (count: number) =>
        Promise.all([
          client.request(count),
          server.consume(count * eventsPerRequest, (id, url) => (checksum += id + url.length)),
        ]);
      const count = quick ? requestCount / 4 : requestCount;
      await runPass(requestCount / 4);
      const startMicros = getTotalCpuMicros(broker);
      await runPass(count);
      const cpu = (getTotalCpuMicros(broker) - startMicros) / (count * eventsPerRequest);
      return { metrics: { cpu }, result: String(checksum) };
    }),
  };
}

export const comparisons: Comparison[] = [
  compareIngestion({ eventsPerRequest: 500, connectionCount: 8, requestCount: 400, target: 4 }),
  compareIngestion({ eventsPerRequest: 1, connectionCount: 64, requestCount: 40_000, target: 1.5 }),
];
