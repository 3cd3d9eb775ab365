// One node receives datagrams and forwards them to another. Both run in this process, so the metric is their total CPU time.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createRouter, type EventView, lwes } from 'hotrail';
import { startBroker } from '../harness/brokers.ts';
import type { Comparison } from '../harness/comparison.ts';
import { getCpuMicros } from '../harness/timing.ts';
import { startEmitter } from '../load/emitter.ts';
import { decodePlain } from '../peers/plain-decoder.ts';
import { EVENT_COUNT, getWorkloadTitle } from '../workloads/events.ts';

type Handler = (url: unknown, status: unknown) => void;

/** A rate that the peer sustains without loss. */
const RATE = 50_000;

/** Returns the UDP port. */
async function relayWithHotrail(url: string, handler: Handler): Promise<number> {
  const { natsTransport } = await import('hotrail/nats');
  const [source, destination] = [url, url].map((server) => createRouter({ transport: natsTransport(server) }));
  await destination.subscribe('lwes.*', ({ value }) =>
    handler((value as EventView).get('url'), (value as EventView).get('status')),
  ).ready;
  return (await lwes.listen(source, { port: 0, forward: true })).port;
}

/** Forwards each datagram unchanged, on a subject derived from its event name. */
async function relayWithNats(url: string, handler: Handler): Promise<number> {
  const { connect } = await import('@nats-io/transport-node');
  const [source, destination] = await Promise.all([connect({ servers: url }), connect({ servers: url })]);
  destination.subscribe('lwes.>', {
    callback(_, { data }) {
      const { attrs } = decodePlain(Buffer.from(data.buffer, data.byteOffset, data.length));
      handler(attrs.url, attrs.status);
    },
  });
  await destination.flush();
  const socket = createSocket({ type: 'udp4', recvBufferSize: 4 * 2 ** 20 }, (datagram) =>
    source.publish(`lwes.${datagram.toString('utf8', 1, 1 + datagram[0]).replaceAll('::', '.')}`, datagram),
  );
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  return socket.address().port;
}

export const comparisons: Comparison[] = [
  {
    row: 13,
    title: `LWES events forwarded over NATS, ${getWorkloadTitle('typical')}`,
    extended: true,
    peers: ['dgram, nats.js and plain decoder'],
    metrics: [{ name: 'CPU', unit: 'µs' }],
    async measure({ contender }) {
      let [count, checksum] = [0, 0];
      const relay = contender === 'hotrail' ? relayWithHotrail : relayWithNats;
      const port = await relay((await startBroker('nats')).url, (url, status) => {
        count++;
        checksum = (checksum * 31 + (url as string).length + (status as number)) | 0;
      });
      const emitter = await startEmitter('typical', port);
      const measureCpuPerEvent = async (sent: number, rate: number) => {
        const before = { count, cpu: getCpuMicros() };
        await emitter.send({ count: sent, rate, burst: 32 });
        for (let wait = 0; wait < 100 && count - before.count < sent; wait++) await sleep(10);
        return (getCpuMicros() - before.cpu) / (count - before.count);
      };
      await measureCpuPerEvent(EVENT_COUNT, 20_000);
      const result = `${count} events, ${checksum}`;
      await measureCpuPerEvent(RATE * 0.4, RATE);
      const CPU = await measureCpuPerEvent(RATE * 0.5, RATE);
      emitter.close();
      return { metrics: { CPU }, result };
    },
  },
];
