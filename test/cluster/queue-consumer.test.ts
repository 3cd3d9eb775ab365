import { expect, onTestFinished, test, vi } from 'vitest';
import { waitUntil } from '../support/wait-until.js';
import { createTestRouter, describeTransports } from './support.js';

describeTransports((createBus) => {
  test('a worker that is descheduled just after an empty pull continues to pull requests', async () => {
    const connect = createBus();
    const transport = connect();
    const open = transport.queues.open.bind(transport.queues);
    const now = performance.now.bind(performance);
    let pullCount = 0;
    let skippedMs = 0;
    // Between the first pull and the second, each reading of the clock advances it by 50 ms.
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => {
      if (pullCount === 1) skippedMs += 50;
      return now() + skippedMs;
    });
    onTestFinished(() => clock.mockRestore());
    transport.queues.open = (...parameters) => {
      const reader = open(...parameters);
      const take = reader.take.bind(reader);
      return Object.assign(reader, { take: async (max) => (++pullCount === 1 ? [] : take(max)) });
    };
    const [worker, caller] = [createTestRouter({ transport }), createTestRouter({ transport: connect() })];
    await worker.handle('double', (value) => value * 2).ready;
    await waitUntil(() => expect(pullCount).toBeGreaterThan(1));

    const replies = await Promise.all([1, 2, 3].map((value) => caller.request('double', value, { timeout: 10_000 })));
    expect([replies, worker.errors]).toEqual([[2, 4, 6], []]);
  });
});
