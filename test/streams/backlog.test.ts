// BACKLOG_COUNT=5000000 runs these tests with a larger backlog, and the same memory bound.
import { expect, onTestFinished, test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { BACKEND_NAMES, createRouterOptions, startBackend } from '../../scripts/soak/streams/backend.ts';
import { createTestRouter } from '../cluster/support.js';
import { createTemporaryDirectory } from '../support/directory.js';
import { MIB, measureLiveBytes } from '../support/memory.js';
import { appendEvents } from './behavior/harness.js';

const MESSAGE_COUNT = Number(process.env.BACKLOG_COUNT ?? 100_000);
/** The default backlog has few messages, so they are large enough to exceed the bound in total. */
const PADDING_BYTES = process.env.BACKLOG_COUNT ? 100 : 800;
const USER_COUNT = 1000;
const SAMPLE_COUNT = 10;
const MAX_GROWTH_BYTES = 40 * MIB;

for (const name of BACKEND_NAMES) {
  const options = { timeout: MESSAGE_COUNT, skip: name !== 'local' && !hasBroker(name) };

  test(`${name}: a backlog drains in order and in constant memory`, options, async ({ annotate }) => {
    const { location, broker } = await startBackend(name, createTemporaryDirectory());
    onTestFinished(() => broker?.stop());
    const router = createTestRouter(await createRouterOptions(location));
    const stream = await router.openStream('events', { key: 'user', maxBytes: 4096 * MIB });
    const baselineBytes = await measureLiveBytes();
    await appendEvents(stream, MESSAGE_COUNT, { userCount: USER_COUNT, padding: PADDING_BYTES });
    const { byteCount } = await stream.getInfo();
    expect(byteCount).toBeGreaterThan(2 * MAX_GROWTH_BYTES);

    const nextIndexes = Array.from({ length: USER_COUNT }, (_, user) => user);
    const samples: number[] = [];
    const startTime = performance.now();
    let [handledCount, inOrderCount] = [0, 0];
    for await (const batch of stream.subscribe('*', { group: 'main', batch: { size: 1000 } })) {
      for (const { value } of batch) {
        if (value.index === nextIndexes[value.user]) inOrderCount++;
        nextIndexes[value.user] += USER_COUNT;
      }
      handledCount += batch.length;
      if (handledCount > (samples.length * MESSAGE_COUNT) / SAMPLE_COUNT)
        samples.push((await measureLiveBytes()) - baselineBytes);
      if (handledCount >= MESSAGE_COUNT) break;
    }
    const drainMs = Math.round(performance.now() - startTime);
    await annotate(
      `${byteCount} bytes in ${drainMs} ms; growth in MiB: ${samples.map((bytes) => Math.round(bytes / MIB))}`,
    );
    expect([handledCount, inOrderCount, router.errors]).toEqual([MESSAGE_COUNT, MESSAGE_COUNT, []]);
    expect(Math.max(...samples)).toBeLessThan(MAX_GROWTH_BYTES);
  });
}
