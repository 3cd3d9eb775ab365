import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Trial } from '../harness/comparison.ts';
import { getCpuMicros } from '../harness/timing.ts';
import { EVENT_COUNT, type WorkloadName } from '../workloads/events.ts';
import { startEmitter } from './emitter.ts';

export type Handler = (url: unknown, status: unknown) => void;

interface OpenListener {
  port: number;
  close(): Promise<unknown>;
}

interface ListenerLoad {
  workload: WorkloadName;
  format?: 'lwes' | 'json';
  rate: number;
  burst: number;
  quick: boolean;
}

export async function openDgramListener(onDatagram: (datagram: Buffer) => void): Promise<OpenListener> {
  const socket = createSocket({ type: 'udp4', recvBufferSize: 4 * 2 ** 20 }, onDatagram);
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  return { port: socket.address().port, close: async () => void socket.close() };
}

/** Measures this process's CPU time, on all threads, for each event that reaches the handler. */
export async function measureListener(
  listen: (handler: Handler) => Promise<OpenListener>,
  { workload, format, rate, burst, quick }: ListenerLoad,
): Promise<Trial> {
  let count = 0;
  let checksum = 0;
  const listener = await listen((url, status) => {
    count++;
    checksum = (checksum * 31 + (url as string).length + ((status as number) ?? 0)) | 0;
  });
  const emitter = await startEmitter(workload, listener.port, format);
  const receive = async (seconds: number) => {
    const before = { count, cpu: getCpuMicros() };
    await emitter.send({ count: Math.round(rate * seconds), rate, burst });
    for (let previousCount = -1; previousCount < count; await sleep(20)) previousCount = count;
    return (getCpuMicros() - before.cpu) / (count - before.count);
  };
  await emitter.send({ count: EVENT_COUNT, rate: 10_000, burst: 32 });
  for (let wait = 0; wait < 100 && count < EVENT_COUNT; wait++) await sleep(10);
  const result = `${count} events, ${checksum}`;
  await receive(0.4);
  const CPU = await receive(quick ? 0.5 : 2);
  emitter.close();
  await listener.close();
  return { metrics: { CPU }, result };
}
