import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

/**
 * Sends `count` 340-byte `Flood` events to a loopback port from another process, in bursts of 32. The sender does
 * not exceed `eventsPerSecond` to catch up after a delay.
 */
export async function sendPacedFlood(port: number, count: number, eventsPerSecond: number): Promise<void> {
  const script = `
    import { lwes } from 'hotrail';
    const emitter = await lwes.createEmitter({ port: ${port} });
    const datagram = lwes.encode('Flood', { padding: 'x'.repeat(320) });
    const sleepBuffer = new Int32Array(new SharedArrayBuffer(4));
    for (let sentCount = 0; sentCount < ${count}; sentCount += 32) {
      const deadline = performance.now() + 32_000 / ${eventsPerSecond};
      for (let index = 0; index < 32; index++) emitter.send(datagram);
      await emitter.flush();
      // Sleeps before it spins, because a busy sender could keep the receiving thread off its core.
      Atomics.wait(sleepBuffer, 0, 0, Math.max(0, deadline - performance.now() - 0.08));
      while (performance.now() < deadline);
    }
    await emitter.close();`;
  await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script]);
}
