import { beforeEach, expect, test, vi } from 'vitest';
import { ClientBackpressure, GatewayBackpressure } from '#internal/adapters/gateway/client-backpressure.js';
import { MIB } from '../support/memory.js';

const WATER_MARKS = { lowWaterBytes: 2 * MIB, highWaterBytes: 3 * MIB };
const DURATION_MS = 60_000;
const STEP_MS = 10;

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] });
  return () => void vi.useRealTimers();
});

/** Calls `runStep` every `STEP_MS`, and returns the time for which it returned true. */
function measureBlockedMs(runStep: (elapsedMs: number) => boolean) {
  let blockedMs = 0;
  for (let elapsedMs = 0; elapsedMs < DURATION_MS; elapsedMs += STEP_MS) {
    if (runStep(elapsedMs)) blockedMs += STEP_MS;
    vi.advanceTimersByTime(STEP_MS);
  }
  return blockedMs;
}

test.each([
  [0, 2000],
  [MIB / 2, 4000],
  [2 * MIB, DURATION_MS],
])('a client that reads %d bytes/s of a large message blocks publishers for %d ms', (bytesPerSecond, expectedMs) => {
  const gateway = new GatewayBackpressure(2000);
  const client = new ClientBackpressure(WATER_MARKS, gateway);
  gateway.addPublishedBytes(200 * MIB);
  const blockedMs = measureBlockedMs((elapsedMs) => {
    client.update(4 * MIB, (bytesPerSecond * elapsedMs) / 1000);
    return client.isBlocking;
  });
  expect(Math.abs(blockedMs - expectedMs)).toBeLessThanOrEqual(100);
});

test('with a new stalled client every second, a fast publisher still advances by 1 MiB/s', () => {
  const gateway = new GatewayBackpressure(2000);
  let publishedBytes = 0;
  measureBlockedMs((elapsedMs) => {
    if (elapsedMs % 1000 === 0) new ClientBackpressure(WATER_MARKS, gateway).update(4 * MIB, 0);
    for (; !gateway.isBlocking; publishedBytes += 1000) gateway.addPublishedBytes(1000);
    return true;
  });
  expect(publishedBytes / MIB).toBeCloseTo(58, 0);
});

test('a client whose backlog a UDP source keeps high releases publishers at least every drainTimeout', () => {
  const gateway = new GatewayBackpressure(2000);
  const client = new ClientBackpressure(WATER_MARKS, gateway);
  const releaseTimes = [performance.now()];
  client.onRelease = () => releaseTimes.push(performance.now());
  measureBlockedMs((elapsedMs) => {
    gateway.addPublishedBytes((2 * MIB * STEP_MS) / 1000);
    client.update(4 * MIB, (2 * MIB * elapsedMs) / 1000);
    return client.isBlocking;
  });
  const gapsMs = [...releaseTimes.slice(1), performance.now()].map((time, index) => time - releaseTimes[index]);
  expect(Math.max(...gapsMs)).toBeLessThanOrEqual(2100);
});
