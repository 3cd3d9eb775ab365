import { natsTransport } from 'hotrail/nats';
import { describe } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { startServer } from '../transports/nats-support.js';
import { testStreamBehavior } from './behavior/suite.js';
import { createJetStreamConfig } from './jetstream-support.js';

describe.skipIf(!hasBroker('nats'))('JetStream', () => {
  testStreamBehavior({
    async createSite() {
      const { url } = await startServer(createJetStreamConfig());
      return () => ({ transport: natsTransport(url) });
    },
  });
});
