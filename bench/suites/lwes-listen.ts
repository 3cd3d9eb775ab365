import { createRouter, type EventView, lwes } from 'hotrail';
import type { Comparison } from '../harness/comparison.ts';
import { type Handler, measureListener, openDgramListener } from '../load/udp-listener.ts';
import { decodePlain } from '../peers/plain-decoder.ts';
import { getWorkloadTitle, WORKLOAD_NAMES, type WorkloadName } from '../workloads/events.ts';

async function listenWithHotrail(handler: Handler) {
  const router = createRouter();
  router.subscribe('lwes.*', ({ value }) =>
    handler((value as EventView).get('url'), (value as EventView).get('status')),
  );
  const { port } = await lwes.listen(router, { port: 0 });
  return { port, close: () => router.close() };
}

const listenWithDgram = (handler: Handler) =>
  openDgramListener((datagram) => {
    const { attrs } = decodePlain(datagram);
    handler(attrs.url, attrs.status);
  });

function createComparison(workload: WorkloadName, rate: number, burst: number): Comparison {
  const hasTarget = workload === 'typical' && burst > 1;
  return {
    row: 6,
    title: `lwes.listen and two attributes, ${getWorkloadTitle(workload)}${burst > 1 ? '' : ', evenly paced'}`,
    extended: !hasTarget,
    peers: ['dgram and plain decoder'],
    metrics: [{ name: 'CPU', unit: 'µs', target: hasTarget ? { native: 5, pure: 1.5 } : undefined }],
    measure: ({ contender, quick }) =>
      measureListener(contender === 'hotrail' ? listenWithHotrail : listenWithDgram, { workload, rate, burst, quick }),
  };
}

/** At or above the peer's maximum lossless rate. */
const getOfferedRate = (workload: WorkloadName) => (workload === 'large' ? 80_000 : 300_000);

export const comparisons = [
  ...WORKLOAD_NAMES.map((workload) => createComparison(workload, getOfferedRate(workload), 32)),
  createComparison('typical', 100_000, 1),
];
