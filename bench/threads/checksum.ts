// The handlers of the worker benchmarks. Hotrail calls the default export; piscina calls `task` once per message.
import { workerData } from 'node:worker_threads';
import type { EventView, Message, WorkerContext } from 'hotrail';
import { decodePlain } from '../peers/plain-decoder.ts';

export interface Reading {
  id: number;
  celsius: number;
  unit: string;
  site: string;
  ok: boolean;
}

export interface Order {
  id: string;
  note: string;
  lines: { sku: string; quantity: number; price: number; tags: string[] }[];
}

export type Work = 'reading' | 'order' | 'event' | 'bytes' | 'busy';

export interface ChecksumData {
  work: Work;
  /** A checksum, in shared memory. */
  sum: Int32Array;
}

/** About 50 µs of arithmetic. A wall-clock loop would make two threads on one core appear twice as fast. */
function burnCpu(seed: number): number {
  let state = seed + 1;
  for (let round = 0; round < 34_000; round++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
  }
  return state;
}

export function computeChecksum(work: Work, value: unknown): number {
  if (work === 'reading') return (value as Reading).id + (value as Reading).site.length;
  if (work === 'order')
    return (value as Order).lines.reduce((sum, line) => sum + line.quantity, (value as Order).note.length);
  if (work === 'busy') return burnCpu((value as Reading).id);
  if (work === 'bytes') return (value as Uint8Array).length + ((value as Uint8Array).at(-1) as number);
  return ((value as EventView).get('id') as number) + ((value as EventView).get('url') as string).length;
}

export default function handler({ value }: Message, { data }: WorkerContext<ChecksumData>): void {
  Atomics.add(data.sum, 0, computeChecksum(data.work, value));
}

function computePlainChecksum(datagram: Uint8Array): number {
  const { attrs } = decodePlain(Buffer.from(datagram.buffer, datagram.byteOffset, datagram.length));
  return (attrs.id as number) + (attrs.url as string).length;
}

export function task({ value }: Pick<Message, 'topic' | 'value'>): void {
  const { work, sum } = workerData as ChecksumData;
  Atomics.add(sum, 0, work === 'event' ? computePlainChecksum(value as Uint8Array) : computeChecksum(work, value));
}
