// Sends valid and malformed datagrams to a JSON listener that overflows, and to listeners that replace each other on a port.
import { lwes, type Message } from 'hotrail';
import { listenUdp, type UdpListener } from 'hotrail/udp';
import { SequenceChecker, sum } from '../assertions.ts';
import { blockThread } from '../jobs.ts';
import { type Round, repeat, type Scenario } from '../round.ts';
import type { TestCluster } from '../test-cluster.ts';

const DATAGRAMS_PER_TICK = 40;
/** More than the ring holds. */
const BURST_SIZE = 4000;
const RING_BYTES = 1 << 19;
const STALL_MS = 50;
const PADDING = 'x'.repeat(200);

function getOutcomeCounts(listener: UdpListener) {
  const { published, rejected, unwanted, badNames, malformed, ringOverflows, kernelDrops } = listener.stats();
  return { published, rejected, unwanted, badNames, malformed, ringOverflows, kernelDrops };
}

function createJsonDatagram(number: number): Buffer {
  if (number % 101 === 100) return Buffer.from('{"type":');
  const type = number % 53 === 52 ? '*' : number % 7 === 6 ? `other.${number}` : 'click';
  return Buffer.from(JSON.stringify({ type, number, padding: PADDING }));
}

export async function startUdpScenario(cluster: TestCluster): Promise<Scenario> {
  const { hub } = cluster;
  const jsonListener = await listenUdp(hub, { port: 0, prefix: 'json', topicField: 'type', ringBytes: RING_BYTES });
  const openSharedListener = (port: number) =>
    listenUdp(hub, { port, reusePort: true, decode: (bytes, publish) => publish('binary', bytes.readUInt32BE()) });
  let sharedListener = await openSharedListener(0);
  const jsonSender = await lwes.createEmitter({ port: jsonListener.port });
  const binarySender = await lwes.createEmitter({ port: sharedListener.port });
  cluster.cleanups.push(() => Promise.all([jsonSender.close(), binarySender.close()]));

  const sequence = new SequenceChecker('A JSON listener');
  hub.subscribe('json.click', ({ value }: Message) => sequence.add((value as { number: number }).number));
  hub.subscribe('binary', () => {});
  const sentCounts = { json: 0, binary: 0 };
  let closedListenerCount = 0;
  const sendJson = () => jsonSender.send(createJsonDatagram(sentCounts.json++));
  // A datagram shorter than 4 bytes makes the decoder throw.
  const sendBinary = () => binarySender.send(Buffer.alloc(sentCounts.binary++ % 40));

  async function replaceSharedListener(round: Round): Promise<void> {
    await round.waitForRandomTime(0, 0.8);
    const previous = sharedListener;
    sharedListener = await openSharedListener(previous.port);
    await previous.close();
    closedListenerCount += sum(getOutcomeCounts(previous));
  }

  async function sendBurst(round: Round): Promise<void> {
    await round.waitForRandomTime(0, 0.8);
    repeat(BURST_SIZE, sendJson);
    const flushed = jsonSender.flush();
    blockThread(STALL_MS);
    await flushed;
  }

  return async (round) => {
    await Promise.all([
      round.runEachTick(() => {
        repeat(DATAGRAMS_PER_TICK, sendJson);
        repeat(DATAGRAMS_PER_TICK, sendBinary);
      }),
      replaceSharedListener(round),
      round.number % 4 === 3 && sendBurst(round),
    ]);
    await cluster.waitForEqualSums('JSON datagrams', () => [{ sent: sentCounts.json }, getOutcomeCounts(jsonListener)]);
    await cluster.waitForEqualSums('JSON listener', () => [
      { published: jsonListener.stats().published },
      { arrived: sequence.count },
    ]);
    await cluster.waitForEqualSums('shared UDP port', () => [
      { sent: sentCounts.binary },
      { closedListeners: closedListenerCount, ...getOutcomeCounts(sharedListener) },
    ]);
  };
}
