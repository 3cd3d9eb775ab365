// Sends valid and malformed datagrams to listeners that filter, forward, overflow, open and close.
import assert from 'node:assert/strict';
import { createRouter, type EventView, engine, type Listener, lwes, type Message } from 'hotrail';
import { sendPacedFlood } from '../../../bench/load/paced-flood.ts';
import { SequenceChecker } from '../assertions.ts';
import { blockThread } from '../jobs.ts';
import { type Round, repeat, type Scenario } from '../round.ts';
import type { TestCluster } from '../test-cluster.ts';

const MESSAGES_PER_TICK = 40;
/** More than the ring holds. */
const BURST_SIZE = 4000;
const RING_BYTES = 1 << 19;
const STALL_MS = 50;
const PADDING = 'x'.repeat(200);

const getNumber = ({ value }: Message) => (value as EventView).get('number') as number;

function getOutcomeCounts(listener: Listener) {
  const { published, rejected, unwanted, filtered, malformed, ringOverflows, kernelDrops } = listener.stats();
  return { published, rejected, unwanted, filtered, malformed, ringOverflows, kernelDrops };
}

/**
 * Checks that the native receive thread loses under 1% of 100,000 events/s with Linux's default socket buffer, across
 * a 200 ms event loop stall. The result depends on the scheduler, so call it before the scenarios start.
 */
export async function checkKernelDrops(): Promise<void> {
  if (engine !== 'native') return;
  const eventCount = 64_000;
  const router = createRouter();
  // Linux doubles the requested size.
  const listener = await lwes.listen(router, { port: 0, socketBufferBytes: 104 * 1024 });
  router.subscribe('lwes.Flood', () => {});
  void router.once('lwes.Flood').then(() => blockThread(200));
  await sendPacedFlood(listener.port, eventCount, 100_000);
  await router.close();
  const { kernelDrops } = listener.stats();
  assert(kernelDrops < eventCount / 100, `kernelDrops is ${kernelDrops} of ${eventCount} events; the limit is 1%`);
}

export async function startListenerScenario(cluster: TestCluster): Promise<Scenario> {
  const { hub, peer } = cluster;
  const all = await lwes.listen(hub, { port: 0, prefix: 'all', ringBytes: RING_BYTES });
  const filters = [{ name: 'Ad::.*', attribute: 'number', value: '.*[05]' }];
  const filtering = await lwes.listen(hub, { port: all.port, prefix: 'picked', filters, forward: true });
  const emitter = await lwes.createEmitter({ port: all.port });
  cluster.cleanups.push(() => emitter.close());

  const [localSequence, remoteSequence] = [
    new SequenceChecker('A listener'),
    new SequenceChecker('A forwarding listener'),
  ];
  let [sent, matching] = [0, 0];
  hub.subscribe('all.Ad.*', (message) => {
    localSequence.add(getNumber(message));
    if (getNumber(message) % 5 === 0) matching++;
  });
  await peer.subscribe('picked.*', (message) => remoteSequence.add(getNumber(message))).ready;
  cluster.remoteFlows.push({ sent: () => filtering.stats().published, arrivals: remoteSequence });

  function emit(): void {
    const number = sent++;
    if (number % 101 === 100) emitter.send(Buffer.from('\x09not an event'));
    else emitter.emit(number % 7 === 6 ? `Other::${number % 100}` : 'Ad::Click', { number, padding: PADDING });
  }

  const transientCounts = { sent: 0, counted: 0 };

  /** Has its own socket and filter. Closing it must deliver every event that it has received. */
  async function runTransientListener(round: Round): Promise<void> {
    await round.waitForRandomTime(0, 0.8);
    const roundFilters = [{ name: '.*', attribute: 'round', value: `(${round.number})+` }];
    const listener = await lwes.listen(hub, { port: 0, prefix: 'visitor', filters: roundFilters });
    const sender = await lwes.createEmitter({ port: listener.port });
    const subscription = hub.subscribe('visitor.*', () => void transientCounts.counted++);
    repeat(50, () => sender.emit('Visit', { round: round.number }));
    await sender.close();
    await listener.close();
    subscription.unsubscribe();
    transientCounts.sent += 50;
  }

  async function sendBurst(round: Round): Promise<void> {
    await round.waitForRandomTime(0, 0.8);
    repeat(BURST_SIZE, emit);
    const flushed = emitter.flush();
    blockThread(STALL_MS);
    await flushed;
  }

  const waitForDatagrams = () => cluster.waitForEqualSums('datagrams', () => [{ sent }, getOutcomeCounts(all)]);

  return async (round) => {
    await Promise.all([
      round.runEachTick(() => repeat(MESSAGES_PER_TICK, emit)),
      runTransientListener(round),
      round.number % 4 === 2 && sendBurst(round),
    ]);
    await Promise.all([cluster.recovered, waitForDatagrams()]);
    // A gap is detected only when a later event arrives.
    repeat(MESSAGES_PER_TICK, emit);
    await waitForDatagrams();
    await cluster.waitForEqualSums('listener', () => [
      { published: all.stats().published },
      { arrived: localSequence.count },
    ]);
    await cluster.waitForEqualSums('filtered datagrams', () => [{ sent }, getOutcomeCounts(filtering)]);
    await cluster.waitForEqualSums('filter', () => [{ matching }, { published: filtering.stats().published }]);
    await cluster.waitForEqualSums('transient listeners', () => [
      { sent: transientCounts.sent },
      { arrived: transientCounts.counted },
    ]);
  };
}
