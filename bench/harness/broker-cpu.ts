import { readdirSync, readFileSync } from 'node:fs';
import type { Broker } from './brokers.ts';
import { getCpuMicros } from './timing.ts';

const MICROS_PER_TICK = 10_000;

/** Returns the CPU time of the exited children of `pid`, such as those that rewrite Redis's append-only file. */
function getChildCpuMicros(pid: number | undefined): number {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [userTicks, systemTicks] = stat
    .slice(stat.lastIndexOf(')') + 2)
    .split(' ')
    .slice(13, 15);
  return (Number(userTicks) + Number(systemTicks)) * MICROS_PER_TICK;
}

/** Returns the CPU time of the running threads of `pid`, in microseconds. */
export function getThreadCpuMicros(pid: number | undefined): number {
  const tasks = `/proc/${pid}/task`;
  const readNanos = (task: string) => Number.parseInt(readFileSync(`${tasks}/${task}/schedstat`, 'utf8'), 10);
  return readdirSync(tasks).reduce((sum, task) => sum + readNanos(task), 0) / 1000;
}

/** Returns the CPU time of this process and of the broker's threads and children, in microseconds. */
export function getTotalCpuMicros(broker: Broker | undefined): number {
  if (broker === undefined) return getCpuMicros();
  return getCpuMicros() + getThreadCpuMicros(broker.pid) + getChildCpuMicros(broker.pid);
}
