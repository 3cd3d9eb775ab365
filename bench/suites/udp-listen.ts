import { createRouter } from 'hotrail';
import { type DatagramDecoder, listenUdp } from 'hotrail/udp';
import type { Comparison } from '../harness/comparison.ts';
import { type Handler, measureListener, openDgramListener } from '../load/udp-listener.ts';
import { getWorkloadTitle, type WorkloadName } from '../workloads/events.ts';

const RATE = 100_000;

const parseInDecoder: DatagramDecoder = (bytes, publish) => publish('udp', JSON.parse(bytes.toString()));

async function listenWithHotrail(handler: Handler, decode: 'json' | DatagramDecoder) {
  const router = createRouter();
  router.subscribe('udp', ({ value }) => {
    const { url, status } = value as Record<string, unknown>;
    handler(url, status);
  });
  const { port } = await listenUdp(router, { port: 0, decode });
  return { port, close: () => router.close() };
}

const listenWithDgram = (handler: Handler) =>
  openDgramListener((datagram) => {
    const { url, status } = JSON.parse(datagram.toString());
    handler(url, status);
  });

function createComparison(workload: WorkloadName, decode: 'json' | DatagramDecoder): Comparison {
  return {
    title: `listenUdp with ${decode === 'json' ? 'JSON' : 'a decode function'}, ${getWorkloadTitle(workload)}`,
    extended: workload !== 'typical' || decode !== 'json',
    peers: ['dgram and JSON.parse'],
    metrics: [{ name: 'CPU', unit: 'µs' }],
    measure({ contender, quick }) {
      const listen =
        contender === 'hotrail' ? (handler: Handler) => listenWithHotrail(handler, decode) : listenWithDgram;
      return measureListener(listen, { workload, format: 'json', rate: RATE, burst: 32, quick });
    },
  };
}

export const comparisons = [
  createComparison('typical', 'json'),
  createComparison('small', 'json'),
  createComparison('typical', parseInDecoder),
];
