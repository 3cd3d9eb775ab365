import { randomBytes } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';

export const MIB = 2 ** 20;

/** Heap and external bytes after garbage collection. Backing stores are freed by the collection after their owner's. */
export async function measureLiveBytes() {
  for (let pass = 0; pass < 2; pass++) {
    await setImmediate();
    globalThis.gc();
  }
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** A flat string that shares no memory with another. */
export const createText = (length = 65_536) => randomBytes(length / 2).toString('hex');
