import { readFileSync } from 'node:fs';
import { compileScript } from '../harness/compile.ts';
import { startChild } from './child.ts';

export interface Usage {
  cpuMicros: number;
  peakMebibytes: number;
}

/** A server that implements the gateway protocol. */
export interface Server {
  url: string;
  getUsage(): Promise<Usage>;
  close(): void;
}

/** /proc reports CPU time in units of 10 ms (USER_HZ), regardless of the kernel's tick rate. */
const MICROS_PER_TICK = 10_000;

/** Starts `hotrail` or the plain gateway in a child process. */
export async function startServer(contender: string): Promise<Server> {
  const script = compileScript(new URL('./server-process.ts', import.meta.url));
  const child = await startChild<null, Usage>(script, [contender]);
  return { url: child.readyMessage as string, getUsage: () => child.request(null), close: child.close };
}

/** Wraps a server that is already running. Without `pid`, its resource usage is NaN. */
export function attachToServer(url: string, pid?: number): Server {
  const read = (file: string) => readFileSync(`/proc/${pid}/${file}`, 'utf8');
  return {
    url,
    async getUsage() {
      if (pid === undefined) return { cpuMicros: NaN, peakMebibytes: NaN };
      const [user, system] = read('stat').replace(/.*\) /s, '').split(' ').slice(11, 13).map(Number);
      const peakKibibytes = Number(/VmHWM:\s*(\d+)/.exec(read('status'))?.[1]);
      return { cpuMicros: (user + system) * MICROS_PER_TICK, peakMebibytes: peakKibibytes / 1024 };
    },
    close() {},
  };
}
