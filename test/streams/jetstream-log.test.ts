import { describe } from 'vitest';
import { hasBroker } from '../../bench/harness/brokers.ts';
import { startServer } from '../transports/nats-support.js';
import { connectStorage, createJetStreamConfig } from './jetstream-support.js';
import { testStreamStorage } from './log-conformance.js';

describe.skipIf(!hasBroker('nats'))('JetStream', () => {
  testStreamStorage(() => {
    const server = startServer(createJetStreamConfig());
    return async () => connectStorage((await server).url, { prefix: 'a.b [*]:' });
  });
});
