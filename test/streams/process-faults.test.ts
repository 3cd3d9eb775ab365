import { test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { BACKEND_NAMES } from '../../scripts/soak/streams/backend.ts';
import { runFaultTest } from '../../scripts/soak/streams/fault-test.ts';
import { SINK_ERROR_CODE } from '../../scripts/soak/streams/protocol.ts';

// Each node, broker and directory has an 'exit' listener.
process.setMaxListeners(32);

for (const name of BACKEND_NAMES) {
  const options = { concurrent: true, timeout: 180_000, skip: name !== 'local' && !hasBroker(name) };

  test(
    `${name}: delivery guarantees hold through kills, freezes, restarts and sink failures`,
    options,
    async ({ expect }) => {
      const { confirmedCount, errorCounts } = await runFaultTest(name, { seed: 1, durationMs: 0, pauseMs: 0 });
      expect(confirmedCount).toBeGreaterThan(100);
      expect(errorCounts[SINK_ERROR_CODE]).toBeGreaterThan(0);
      expect(errorCounts.ERR_STREAM_LEASE_LOST > 0).toBe(name !== 'local');
    },
  );
}
