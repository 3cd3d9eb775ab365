import type { WorkloadName } from '../workloads/events.ts';
import { startChild } from './child.ts';

export interface Load {
  count: number;
  /** Events per second. */
  rate: number;
  /** Events sent together: 32 for the usual load, 1 for even pacing. */
  burst: number;
  /** Records `sentAt`. */
  timed?: boolean;
}

export interface LoadReport {
  /** `getMonotonicMicros()` at the first event. */
  startedAt: number;
  seconds: number;
  /** `getMonotonicMicros()` just before each burst. */
  sentAt: number[];
}

export interface Emitter {
  /** Sends the workload's events in order, continuing after the last event of the previous load. */
  send(load: Load): Promise<LoadReport>;
  close(): void;
}

/** Reads the monotonic clock, which all processes share. */
export function getMonotonicMicros(): number {
  const [seconds, nanos] = process.hrtime();
  return seconds * 1e6 + nanos / 1000;
}

/** Starts a process that sends to 127.0.0.1. It always uses the native engine, so every contender receives the same load. */
export async function startEmitter(
  workload: WorkloadName,
  port: number,
  format: 'lwes' | 'json' = 'lwes',
): Promise<Emitter> {
  const script = new URL('./emitter-process.ts', import.meta.url);
  const child = await startChild<Load, LoadReport>(script, [workload, String(port), format], {
    HOTRAIL_ENGINE: 'native',
  });
  return { send: child.request, close: child.close };
}
