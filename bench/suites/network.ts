import { createMemoryBus, createRouter, type SerializerName } from 'hotrail';
import { type BrokerName, startBroker } from '../harness/brokers.ts';
import type { Comparison, Trial, TrialOptions } from '../harness/comparison.ts';
import type { BusNode } from '../load/bus-nodes.ts';
import {
  measureEventRate,
  measureRequestRate,
  measureTailLatency,
  type RemoteProcess,
  type Traffic,
} from '../load/bus-rates.ts';
import { startChild } from '../load/child.ts';
import { GATHERED_NODES, getValueNumber, VALUE_TITLES } from '../workloads/bus-values.ts';

interface Setup extends Traffic {
  broker: BrokerName;
  peer: string;
  serializer?: SerializerName;
}

const LARGE_MESSAGE_CONFIG = { redis: 'client-output-buffer-limit pubsub 0 0 0', nats: 'max_payload: 8MB' };

async function measureOverBroker(
  { broker: name, kind, serializer = 'binary', isSpread }: Setup,
  role: 'worker' | 'redelivering' | 'responder' | 'gathered' | 'subscriber',
  contender: string,
  measure: (node: BusNode, remote: RemoteProcess) => Promise<Trial['metrics']>,
): Promise<Trial> {
  const { createBusNode: busNode } = await import('../load/bus-nodes.ts');
  const broker = await startBroker(name, kind === 'mebibyte' ? LARGE_MESSAGE_CONFIG[name] : '');
  const script = new URL('../load/bus-process.ts', import.meta.url);
  const starting = startChild<number, { sum: number }>(script, [
    role,
    contender,
    broker.url,
    serializer,
    isSpread ? '' : 'sensor',
  ]);
  const [child, node] = await Promise.all([starting, busNode(contender, broker.url, serializer)]);
  const metrics = await measure(node, child);
  child.close();
  return { metrics, result: 'checked' };
}

const formatLabel = ({ broker, kind, serializer, isSpread }: Setup) =>
  [broker === 'redis' ? 'Redis' : 'NATS', VALUE_TITLES[kind], serializer, isSpread && '5,000 topics']
    .filter(Boolean)
    .join(', ');

function createRequestComparison(row: number, setup: Setup, target?: number): Comparison {
  const maxInFlight = setup.kind === 'mebibyte' ? 8 : 256;
  const [busy, single] = [`${maxInFlight} in flight`, 'one in flight'];
  return {
    row,
    title: `Requests over ${formatLabel(setup)}`,
    extended: target === undefined,
    peers: [setup.peer],
    metrics: [
      { name: busy, unit: 'requests/s', higherIsBetter: true, target: { native: target } },
      { name: single, unit: 'µs', target: { native: target && 0.833 } },
    ],
    measure: ({ contender, quick }) =>
      measureOverBroker(setup, 'worker', contender, async (node) => ({
        [busy]: await measureRequestRate(node, setup.kind, maxInFlight, quick),
        [single]: 1e6 / (await measureRequestRate(node, setup.kind, 1, quick)),
      })),
  };
}

/** Moleculer finds a live node for an action as Hotrail does for a terminal. */
const terminalRequests: Comparison = {
  row: 11,
  title: 'Terminal requests over Redis, nested orders: p99 with 16 in flight',
  extended: true,
  peers: ['moleculer'],
  metrics: [{ name: 'p99', unit: 'µs' }],
  measure: ({ contender, quick }) =>
    measureOverBroker({ broker: 'redis', peer: 'moleculer', kind: 'order' }, 'responder', contender, async (node) => ({
      p99: await measureTailLatency(async (value) => node.request?.(value, '[acme>eu>stock]'), 'order', quick),
    })),
};

const REQUEST_RATE = { name: 'rate', unit: 'requests/s', higherIsBetter: true };

const redeliveredRequests: Comparison = {
  row: 11,
  title: 'Requests with redelivery over Redis, 100-byte objects: 256 in flight',
  extended: true,
  peers: ['ioredis streams'],
  metrics: [REQUEST_RATE],
  measure: ({ contender, quick }) =>
    measureOverBroker(
      { broker: 'redis', peer: 'ioredis streams', kind: 'object' },
      'redelivering',
      contender,
      async (node) => ({
        rate: await measureRequestRate(node, 'object', 256, quick),
      }),
    ),
};

/** Returns the reply, which must be the same from all nodes. */
async function gatherFromAll(node: BusNode, value: unknown): Promise<unknown> {
  const replies = (await node.gather?.(value, GATHERED_NODES)) ?? [];
  const matchingReplies = replies.filter((reply) => getValueNumber(reply) === getValueNumber(replies[0]));
  if (matchingReplies.length !== GATHERED_NODES) throw new Error('A reply is missing or incorrect');
  return replies[0];
}

const gathers: Comparison = {
  row: 12,
  title: `Gathers from ${GATHERED_NODES} nodes over NATS, 100-byte objects: 64 in flight`,
  extended: true,
  peers: ['nats.js'],
  metrics: [REQUEST_RATE],
  measure: ({ contender, quick }) =>
    measureOverBroker({ broker: 'nats', peer: 'nats.js', kind: 'object' }, 'gathered', contender, async (node) => ({
      rate: await measureRequestRate({ request: (value) => gatherFromAll(node, value) }, 'object', 64, quick),
    })),
};

const EVENT_RATE = { name: 'rate', unit: 'events/s', higherIsBetter: true };

function createEventComparison(setup: Setup, target?: number): Comparison {
  return {
    row: 13,
    title: `Events over ${formatLabel(setup)}`,
    extended: target === undefined,
    peers: [setup.peer],
    metrics: [{ ...EVENT_RATE, target: { native: target } }],
    measure: ({ contender, quick }) =>
      measureOverBroker(setup, 'subscriber', contender, async (node, remote) => ({
        rate: await measureEventRate(node, remote, setup, quick),
      })),
  };
}

/** Moleculer's Fake transporter is its memory bus: it also serializes. */
async function measureInProcess(overBus: boolean, { contender, quick }: TrialOptions): Promise<Trial> {
  const { createHotrailNode: hotrailNode, createMoleculerNode: moleculerNode } = await import('../load/bus-nodes.ts');
  const bus = createMemoryBus();
  const createHotrail = () => hotrailNode(createRouter({ transport: overBus ? bus.transport() : undefined }));
  const create = contender === 'hotrail' ? createHotrail : () => moleculerNode(overBus ? 'Fake' : undefined);
  const worker = create();
  await worker.handle?.((value) => value);
  return {
    metrics: { rate: await measureRequestRate(overBus ? create() : worker, 'object', 256, quick) },
    result: 'checked',
  };
}

const BROKERS = [
  {
    broker: 'redis',
    row: 11,
    requestPeer: 'moleculer',
    eventPeer: 'mqemitter-redis',
    requestTarget: 3,
    eventTarget: 5,
  },
  { broker: 'nats', row: 12, requestPeer: 'nats.js', eventPeer: 'nats.js', requestTarget: 2, eventTarget: 2 },
] as const;

const OTHER_SHAPES: Pick<Setup, 'kind' | 'serializer'>[] = [
  { kind: 'text' },
  { kind: 'mebibyte' },
  { kind: 'object', serializer: 'json' },
  { kind: 'object', serializer: 'cbor' },
];

export const comparisons: Comparison[] = [
  ...BROKERS.flatMap(({ broker, row, requestPeer, eventPeer, requestTarget, eventTarget }) => [
    createRequestComparison(row, { broker, peer: requestPeer, kind: 'object' }, requestTarget),
    createEventComparison({ broker, peer: eventPeer, kind: 'object' }, eventTarget),
    ...OTHER_SHAPES.map((shape) => createRequestComparison(row, { broker, peer: requestPeer, ...shape })),
    ...OTHER_SHAPES.map((shape) => createEventComparison({ broker, peer: eventPeer, ...shape })),
  ]),
  terminalRequests,
  redeliveredRequests,
  gathers,
  createEventComparison({ broker: 'nats', peer: 'nats.js', kind: 'order', isSpread: true }),
  createEventComparison({ broker: 'nats', peer: 'nats.js', kind: 'object', isSpread: true }),
  ...[true, false].map((overBus) => ({
    title: overBus ? 'Requests over the memory bus' : 'Requests with no transport',
    extended: true,
    peers: ['moleculer'],
    metrics: [REQUEST_RATE],
    measure: (options: TrialOptions) => measureInProcess(overBus, options),
  })),
];
