import { createHash } from 'node:crypto';
import { lwes } from 'hotrail';
import type { Comparison } from '../harness/comparison.ts';
import { measureNanos } from '../harness/timing.ts';
import { decodePlain } from '../peers/plain-decoder.ts';
import { encodePlain } from '../peers/plain-encoder.ts';
import {
  createSampleEvents,
  EVENT_COUNT,
  getWorkloadTitle,
  type SampleEvent,
  WORKLOAD_NAMES,
} from '../workloads/events.ts';
import { createMixedEvents } from '../workloads/mixed-events.ts';
import { TELEMETRY } from '../workloads/telemetry.ts';

interface Workload {
  title: string;
  events(): SampleEvent[];
}

const WORKLOADS: Workload[] = [
  ...WORKLOAD_NAMES.map((name) => ({ title: getWorkloadTitle(name), events: () => createSampleEvents(name) })),
  ...TELEMETRY,
  { title: '12 event types with their own keys', events: createMixedEvents },
];
const [TYPICAL] = WORKLOADS;

type Read = (datagram: Buffer) => unknown;

const computeDigest = (results: unknown[]) =>
  createHash('sha1')
    .update(JSON.stringify(results, (_key, value) => (typeof value === 'bigint' ? `${value}n` : value)))
    .digest('hex');

function createReadComparison(
  row: number,
  title: string,
  native: number | undefined,
  readWithHotrail: Read,
  readWithPeer: Read,
) {
  return (workload: Workload): Comparison => ({
    row,
    title: `${title}, ${workload.title}`,
    extended: !native || workload !== TYPICAL,
    peers: ['plain decoder'],
    metrics: [{ name: 'time', unit: 'ns', target: native && workload === TYPICAL ? { native, pure: 1.5 } : undefined }],
    measure({ contender, quick }) {
      const read = contender === 'hotrail' ? readWithHotrail : readWithPeer;
      const datagrams = workload.events().map(({ name, attrs }) => lwes.encode(name, attrs));
      // The latest results stay reachable, so that none can be optimised away.
      const latest = new Array(16).fill(undefined);
      const pass = () => {
        for (let i = 0; i < EVENT_COUNT; i++) latest[i & 15] = read(datagrams[i]);
      };
      const time = measureNanos(pass, EVENT_COUNT, quick);
      return { metrics: { time }, result: computeDigest(datagrams.map(read)) };
    },
  });
}

/** One attribute near the start and one near the end. The smallest events lack the second. */
function readTwoWithView(datagram: Buffer): unknown {
  const view = lwes.view(datagram);
  return [view.get('url'), view.get('status')];
}

function readTwoWithPlainDecoder(datagram: Buffer): unknown {
  const { attrs } = decodePlain(datagram);
  return [attrs.url, attrs.status];
}

const MANY_KEYS = 'mobile id user country price session status time agent absent'.split(' ');

function readManyWithView(datagram: Buffer): unknown {
  const view = lwes.view(datagram);
  return [view.name, MANY_KEYS.map((key) => view.get(key))];
}

function readManyWithPlainDecoder(datagram: Buffer): unknown {
  const { name, attrs } = decodePlain(datagram);
  return [name, MANY_KEYS.map((key) => attrs[key])];
}

function createEncodeComparison(workload: Workload): Comparison {
  return {
    title: `lwes.encode, ${workload.title}`,
    extended: true,
    peers: ['plain encoder'],
    metrics: [{ name: 'time', unit: 'ns' }],
    measure({ contender, quick }) {
      const events = workload.events() as Parameters<typeof encodePlain>[0][];
      const encode: typeof encodePlain =
        contender === 'hotrail' ? ({ name, attrs }) => lwes.encode(name, attrs) : encodePlain;
      const time = measureNanos(() => events.map(encode), EVENT_COUNT, quick);
      return { metrics: { time }, result: computeDigest(events.map(encode)) };
    },
  };
}

export const comparisons = [
  ...WORKLOADS.map(createReadComparison(4, 'lwes.decode', 4, lwes.decode, decodePlain)),
  ...WORKLOADS.map(
    createReadComparison(5, 'lwes.view and two attributes', 10, readTwoWithView, readTwoWithPlainDecoder),
  ),
  createReadComparison(
    5,
    'lwes.view, its name and ten attributes',
    undefined,
    readManyWithView,
    readManyWithPlainDecoder,
  )(TYPICAL),
  ...WORKLOADS.map(createEncodeComparison),
];
