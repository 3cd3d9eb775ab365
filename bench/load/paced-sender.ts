import { getMonotonicMicros, type Load, type LoadReport } from './emitter.ts';

/** Linux's approximate timer slack. Shorter intervals between bursts are timed by busy-waiting. */
const TIMER_SLACK_MICROS = 55;

const neverSignalled = new Int32Array(new SharedArrayBuffer(4));

function waitUntil(dueMicros: number, spin: boolean): void {
  for (
    let remainingMicros = dueMicros - getMonotonicMicros();
    remainingMicros > 0;
    remainingMicros = dueMicros - getMonotonicMicros()
  ) {
    if (!spin) Atomics.wait(neverSignalled, 0, 0, remainingMicros / 1000);
  }
}

/** Returns a function that cycles through `events`, and passes each burst of them to `sendBurst` as one buffer. */
export function createPacedSender(
  events: Buffer[],
  sendBurst: (burst: Buffer) => Promise<unknown>,
): (load: Load) => Promise<LoadReport> {
  const bytes = Buffer.concat(events);
  const offsets = [0];
  for (const [index, event] of events.entries()) offsets.push(offsets[index] + event.length);
  let nextIndex = 0;
  return async ({ count, rate, burst, timed }) => {
    const spin = burst === 1 && 1e6 / rate < 2 * TIMER_SLACK_MICROS;
    const sentAt = [];
    const start = getMonotonicMicros();
    for (let sent = 0; sent < count;) {
      const size = Math.min(burst, count - sent, events.length - nextIndex);
      waitUntil(start + (sent * 1e6) / rate, spin);
      if (timed) sentAt.push(getMonotonicMicros());
      await sendBurst(bytes.subarray(offsets[nextIndex], offsets[nextIndex + size]));
      nextIndex = (nextIndex + size) % events.length;
      sent += size;
    }
    return { startedAt: start, seconds: (getMonotonicMicros() - start) / 1e6, sentAt };
  };
}
