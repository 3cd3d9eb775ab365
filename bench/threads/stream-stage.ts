// The worker of the stream interface benchmarks.
import type { Message, WorkerContext } from 'hotrail';
import type { SampleRecord } from '../workloads/records.ts';
import { computeChecksum } from './checksum.ts';

export interface StageData {
  /** The number of handled records and their checksum. */
  totals: Int32Array;
  /** Adds about 50 µs of arithmetic to each record. */
  isCpuBound: boolean;
}

export default function handleRecord({ value }: Message<SampleRecord>, { data }: WorkerContext<StageData>): void {
  Atomics.add(data.totals, 1, data.isCpuBound ? computeChecksum('busy', value) : value.id + value.url.length);
  Atomics.add(data.totals, 0, 1);
}
