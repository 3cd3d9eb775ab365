import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { getThreadCpuMicros } from '../harness/broker-cpu.ts';
import type { Comparison } from '../harness/comparison.ts';
import type { FanOutClient } from '../load/fan-out-clients.ts';
import { type GatewayPath, startHotrailServer, startNatsServer } from '../load/fan-out-servers.ts';
import { BURST_SIZE } from '../load/measurements.ts';
import { getWorkloadTitle, type WorkloadName } from '../workloads/events.ts';

interface Case {
  row: number;
  path: GatewayPath;
  clientCount: number;
  /** Events per second. */
  rate: number;
  peer?: 'nats-server' | 'by channel';
  workload?: WorkloadName;
  burst?: number;
  /** The clients count whole batches, so a batch must stay below the size in bytes at which it is sent early. */
  batchSize?: number;
  target?: number;
}

/** The gateway's default. */
const BATCH_SIZE = 100;
const VERIFIED_COUNT = 2000;
const DELIVERY_TIMEOUT_MS = 20_000;

async function waitForDelivery(clients: FanOutClient[], count: number): Promise<void> {
  const deadline = Date.now() + DELIVERY_TIMEOUT_MS;
  for (const client of clients) {
    while (client.receivedCount !== count) {
      if (client.failure) throw client.failure;
      if (client.receivedCount > count || Date.now() > deadline)
        throw new Error(`A client received ${client.receivedCount} of ${count} events`);
      await sleep(5);
    }
  }
}

/** Covers the events and their order. Only the gateway adds the receipt attributes. */
function computeDigest({ events = [] }: FanOutClient): string {
  const hash = createHash('sha256');
  for (const { name, attrs } of events)
    hash.update(JSON.stringify([name, { ...attrs, ReceiptTime: 0, SenderIP: 0, SenderPort: 0 }]));
  return `${events.length} events, ${hash.digest('hex').slice(0, 16)}`;
}

function createComparison(setup: Case): Comparison {
  const {
    row,
    path,
    clientCount,
    rate,
    peer = 'nats-server',
    workload = 'typical',
    burst = BURST_SIZE,
    target,
  } = setup;
  const details = [
    `${clientCount === 1 ? '1 client' : `${clientCount.toLocaleString('en')} clients`} by ${path}`,
    `${rate / 1000}k events/s`,
    workload !== 'typical' && getWorkloadTitle(workload),
    burst !== BURST_SIZE && `bursts of ${burst}`,
    setup.batchSize && `batchSize ${setup.batchSize}`,
    peer === 'by channel' && 'against the channel path',
  ];
  return {
    row,
    title: `Gateway, ${details.filter(Boolean).join(', ')}`,
    extended: !target,
    peers: [peer],
    metrics: [{ name: 'cpu', unit: 'ns CPU/delivery', target: target ? { native: target } : undefined }],
    async measure({ contender, quick }) {
      const server = await (contender === 'nats-server'
        ? startNatsServer(workload)
        : startHotrailServer(workload, contender === 'hotrail' ? path : 'channel', setup.batchSize ?? BATCH_SIZE));
      const clients: FanOutClient[] = [];
      let sentCount = 0;
      const deliver = async (count: number, eventsPerSecond = rate) => {
        await server.emitter.send({ count, rate: eventsPerSecond, burst });
        sentCount += count;
        await waitForDelivery(clients, sentCount);
      };
      try {
        while (clients.length < clientCount) clients.push(await server.connect());
        const verifiedClients = [clients[0], clients[clientCount - 1]];
        for (const client of verifiedClients) client.events = [];
        await deliver(VERIFIED_COUNT, Math.min(rate, 10_000));
        const result = verifiedClients.map(computeDigest).join('; ');
        for (const client of verifiedClients) client.events = undefined;
        // Until its code is optimized, the pure engine overflows the socket's buffer at the full rate.
        await deliver(rate, rate / 2);
        const count = quick ? rate : 3 * rate;
        const startMicros = getThreadCpuMicros(server.pid);
        await deliver(count);
        const cpu = ((getThreadCpuMicros(server.pid) - startMicros) * 1000) / (count * clientCount);
        return { metrics: { cpu }, result };
      } finally {
        for (const client of clients) client.close();
        server.emitter.close();
        await server.close();
      }
    },
  };
}

const PATHS = ['channel', 'topic'] as const;

const cases: Case[] = [
  ...PATHS.map((path) => ({ row: 22, path, clientCount: 100, rate: 10_000, target: 4 })),
  { row: 23, path: 'topic', clientCount: 1, rate: 100_000, peer: 'by channel', target: 0.667 },
  { row: 23, path: 'topic', clientCount: 1, rate: 100_000 },
  ...PATHS.flatMap((path): Case[] => [
    // nats-server writes each burst at once, so here both servers write a batch at a time.
    { row: 22, path, clientCount: 100, rate: 10_000, burst: BATCH_SIZE },
    { row: 22, path, clientCount: 100, rate: 10_000, burst: 1 },
    { row: 22, path, clientCount: 1000, rate: 1000, batchSize: 50 },
    { row: 22, path, clientCount: 100, rate: 1000, workload: 'large', batchSize: 50 },
  ]),
];

export const comparisons = cases.map(createComparison);
