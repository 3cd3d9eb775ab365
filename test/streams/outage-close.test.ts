import { describe, expect, test } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { createGate, createTestRouter, startTestBroker, TRANSPORTS, waitForStatus } from '../cluster/support.js';
import { setTiming, waitUntil } from './behavior/harness.js';
import { createJetStreamConfig } from './jetstream-support.js';

for (const [name, transport] of Object.entries(TRANSPORTS)) {
  describe.skipIf(!hasBroker(name))(`close() during an outage of ${name}`, () => {
    /** Stops the broker while a member runs a batch of `messageCount` messages, and then ends that call. */
    async function startOutage(messageCount: number) {
      setTiming({ leaseMs: 600_000 });
      const broker = await startTestBroker(name, name === 'nats' ? createJetStreamConfig() : '');
      const router = createTestRouter({ transport: transport(broker.url) });
      const stream = await router.openStream('events', { partitions: 1 });
      for (let index = 0; index < messageCount; index++) stream.publish('event', index);
      await stream.flush();
      const [started, released] = [createGate(), createGate()];
      const options = { group: 'main', batch: { size: messageCount || 1 } };
      const subscription = stream.subscribe('*', () => started.open() ?? released.opened, options);
      await (messageCount > 0 ? started.opened : subscription.ready);
      await broker.stop();
      await waitForStatus(router, 'disconnected');
      released.open();
      await waitUntil(() => expect(subscription.delivered).toBe(messageCount));
      return { router, stream, subscription };
    }

    test('does not wait for a member that is idle or has not joined', async () => {
      const { router, stream, subscription } = await startOutage(0);
      const joining = stream.subscribe('*', () => {}, { group: 'other' });
      await router.close({ timeout: 1900 });
      await Promise.all([subscription.closed, joining.closed]);
    });

    test('counts the acknowledgements that are unwritten at its timeout', async () => {
      const { router } = await startOutage(3);
      await expect(router.close({ timeout: 150 })).rejects.toMatchObject({ abandoned: { streams: 3 } });
    });

    test('reports unwritten acknowledgements once the lease has expired', async () => {
      const { router } = await startOutage(3);
      setTiming({ leaseMs: 1 });
      await router.close({ timeout: 1900 });
      expect(router.errors.filter(({ code }) => code === 'ERR_STREAM_LEASE_LOST')).toHaveLength(1);
    });
  });
}
